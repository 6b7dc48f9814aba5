// Works at two depths, one on each side of the kernel walker's limit, each with a leaf of its own.
public class Depths {
  static volatile long sink;

  static void shallowLeaf() {
    for (int i = 0; i < 20000; i++) sink += i;
  }

  static void deepLeaf() {
    for (int i = 0; i < 20000; i++) sink -= i;
  }

  static void descend(int depth, boolean isDeep) {
    if (depth > 0) descend(depth - 1, isDeep);
    else if (isDeep) deepLeaf();
    else shallowLeaf();
  }

  static void serve() {
    descend(20, false);
    descend(200, true);
  }

  public static void main(String[] args) {
    for (int round = 0; round < 3000; round++) serve();
    System.out.println("ready");
    while (true) serve();
  }
}
