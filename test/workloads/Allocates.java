/** Allocates 150 MiB of bytes and 50 MiB of longs a second. */
public class Allocates {
  static volatile Object sink;

  static void bytes() { sink = new byte[3056]; }

  static void longs() { sink = new long[126]; }

  public static void main(String[] words) throws Exception {
    java.util.Random random = new java.util.Random(1);
    System.out.println("ready");
    for (long began = System.nanoTime(), made = 0; ; Thread.sleep(1)) {
      for (; made < 102400e-9 * (System.nanoTime() - began); made++) {
        if (random.nextBoolean()) bytes();
        else longs();
      }
    }
  }
}
