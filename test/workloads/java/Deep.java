package demo;

import java.util.function.LongSupplier;
import java.util.function.LongUnaryOperator;

/** Calls a, b, c, a, … down to a depth, and works there. The way down and up gets samples too. */
public class Deep {
  static final LongUnaryOperator[] STEPS = {n -> n * 31 + 7, n -> n ^ (n >>> 7), Long::reverse};
  static final LongSupplier[] WORKERS = {Deep::work, Deep::work, Deep::work};
  static volatile long sink;
  static volatile boolean isStopped;
  static int turn;

  static long a(int depth) { return depth == 1 ? bottom() : b(depth - 1) + 1; }
  static long b(int depth) { return depth == 1 ? bottom() : c(depth - 1) + 2; }
  static long c(int depth) { return depth == 1 ? bottom() : a(depth - 1) + 3; }

  /** Three receivers keep the JIT from copying the work into each level of the recursion. */
  static long bottom() { return WORKERS[turn = (turn + 1) % 3].getAsLong(); }

  static long work() {
    long sum = System.nanoTime();
    for (int i = 0; i < 600; i++) sum = STEPS[i % 3].applyAsLong(inlined(sum));
    return sum + new StringBuilder().append(sum).toString().toCharArray().clone().length;
  }

  static long inlined(long n) { return n + (n >>> 3); }

  static void stopAtInput() {
    try {
      isStopped = System.in.read() >= 0;
    } catch (java.io.IOException error) {
      isStopped = true;
    }
  }

  /** Arguments: seconds, and then the depths to take turns at. Any input ends it early. */
  public static void main(String[] args) {
    int[] depths = new int[args.length - 1];
    for (int i = 0; i < depths.length; i++) depths[i] = Integer.parseInt(args[i + 1]);
    Thread reader = new Thread(Deep::stopAtInput);
    reader.setDaemon(true);
    reader.start();
    System.out.println("ready");
    for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1000000000L; !isStopped && System.nanoTime() < end; ) {
      for (int depth : depths) sink += a(depth);
    }
    System.out.println("done");
  }
}
