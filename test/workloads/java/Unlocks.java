package demo;

// Three threads take turns at a monitor, until it is killed. `take` is inlined, and only it ever holds the monitor.
public class Unlocks {
  static final Object LOCK = new Object();
  static volatile long sink;

  static void take() {
    synchronized (LOCK) {
      for (int i = 0; i < 200; i++) sink += i;
    }
  }

  static void bystander() {
    sink += new Object().hashCode();
  }

  static void turn() {
    take();
    bystander();
  }

  static void work() {
    while (true) turn();
  }

  public static void main(String[] args) {
    for (int i = 0; i < 3; i++) new Thread(Unlocks::work).start();
    System.out.println("ready");
  }
}
