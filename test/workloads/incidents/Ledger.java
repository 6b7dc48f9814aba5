import java.util.concurrent.Executors;

// Posts entries from a pool of threads. AT seconds after its start, an audit keeps their lock for most of six seconds.
public class Ledger {
  static final Object BOOKS = new Object();
  static long balance;

  static void postEntry() {
    synchronized (BOOKS) {
      for (int i = 0; i < 100000; i++) balance = balance * 31 + i;
    }
  }

  static Object auditBooks(double seconds) throws InterruptedException {
    Thread.sleep((long) (1000 * seconds));
    for (int i = 0; i < 20; i++) {
      synchronized (BOOKS) {
        Thread.sleep(290);
      }
      Thread.sleep(10);
    }
    Thread.currentThread().join();
    return null;
  }

  public static void main(String[] args) throws Exception {
    Executors.newSingleThreadExecutor().submit(() -> auditBooks(Double.parseDouble(args[0])));
    var pool = Executors.newFixedThreadPool(6);
    for (; ; Thread.sleep(25)) pool.execute(Ledger::postEntry);
  }
}
