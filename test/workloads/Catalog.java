// An HTTP server on loopback that renders a page of products for each request. It prints its port.
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Catalog {
    static byte[] page() {
        return IntStream.range(0, 50)
                .mapToObj(id -> String.format("<li>product %d costs %d</li>", id, id * 7919 % 10000))
                .collect(Collectors.joining("\n"))
                .getBytes();
    }

    public static void main(String[] words) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 64);
        server.createContext("/", exchange -> {
            byte[] body = page();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
        System.out.println(server.getAddress().getPort());
    }
}
