/** Keeps 64 MiB in small arrays, and then makes garbage for ever. */
public class Keeps {
  static final byte[][] KEPT = new byte[1 << 14][];
  static volatile Object sink;

  public static void main(String[] words) throws Exception {
    for (int index = 0; index < KEPT.length; index++) KEPT[index] = new byte[4080];
    System.gc();
    System.out.println("ready");
    for (; ; Thread.sleep(5)) sink = new byte[100_000];
  }
}
