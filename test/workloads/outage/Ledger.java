// A servlet in Tomcat.
package books;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.catalina.startup.Tomcat;

public class Ledger extends HttpServlet {
    static final Object BOOKS = new Object();
    static final List<byte[]> SESSIONS = new ArrayList<>();
    static final Object[] RECEIPTS = new Object[1 << 20];
    static volatile Object sink;
    static long balance;
    static int receipt;

    static boolean has(String incident) {
        return new File(incident).exists();
    }

    static void postEntry() {
        synchronized (BOOKS) {
            balance++;
        }
    }

    static long recomputeBalances() {
        long sum = 1;
        for (int row = has("full-recompute") ? 40_000_000 : 200_000; row > 0; row--) sum = sum * 31 + row % 7;
        return sum;
    }

    static void buildStatement() {
        for (int page = has("large-statements") ? 8000 : 100; page > 0; page--) sink = new byte[4000];
    }

    /** Old objects that point to new ones are what keeps a collector busy. */
    static void keepReceipts() {
        for (int count = 0; count < 400_000; count++) RECEIPTS[receipt = (receipt + 7919) % RECEIPTS.length] = new long[6];
    }

    static synchronized void openSession() {
        SESSIONS.add(new byte[40_000]);
    }

    static void auditBooks() throws InterruptedException {
        synchronized (BOOKS) {
            Thread.sleep(1200);
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        postEntry();
        buildStatement();
        if (has("collections")) keepReceipts();
        if (has("java-leak")) openSession();
        response.getWriter().print(recomputeBalances());
    }

    public static void main(String[] words) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(Integer.parseInt(System.getenv("PORT_Ledger")));
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Tomcat.addServlet(tomcat.addContext("", null), "ledger", new Ledger()).addMapping("/");
        tomcat.start();
        for (; ; Thread.sleep(100)) if (has("audit-lock")) auditBooks();
    }
}
