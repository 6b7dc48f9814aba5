package demo;

// Reads the clock until it is killed. Compiled code makes that call with no debug record, as it does to release a monitor.
public class LeafCalls {
  static volatile long sink;

  static void stamp() {
    sink = System.nanoTime();
  }

  static void bystander() {
    if (sink % 64 == 0) sink = new Object().hashCode();
  }

  static void turn() {
    stamp();
    bystander();
  }

  public static void main(String[] args) {
    for (int i = 0; i < 200000; i++) turn();
    System.out.println("ready");
    while (true) turn();
  }
}
