package demo;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

// A virtual thread yields and then works, 31 calls deep, until it is killed. It runs on JDK 21 and later.
// An argument makes it wait for that many milliseconds first.
public class Virtual {
  static volatile long sink;

  static void work() {
    long sum = 0;
    for (int i = 0; i < 3000000; i++) sum += (sum ^ i) * 31;
    sink = sum;
  }

  static void descend(int depth) {
    if (depth > 0) {
      descend(depth - 1);
      sink++;
    } else {
      Thread.yield();
      work();
    }
  }

  static void request() {
    System.out.println("ready");
    while (true) descend(30);
  }

  public static void main(String[] args) throws Exception {
    if (args.length > 0) Thread.sleep(Long.parseLong(args[0]));
    Object threads = Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    ((ExecutorService) threads).submit(Virtual::request).get();
  }
}
