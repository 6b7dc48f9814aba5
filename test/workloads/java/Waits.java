package demo;

/** One thread sleeps while it holds a lock, and another waits for the lock. */
public class Waits {
  static synchronized void hold() throws InterruptedException {
    new Thread(Waits::contend).start();
    System.out.println("ready");
    for (;;) Thread.sleep(20);
  }

  static void contend() {
    synchronized (Waits.class) {
      System.out.println("unreachable");
    }
  }

  public static void main(String[] args) throws InterruptedException { hold(); }
}
