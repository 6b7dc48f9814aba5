package demo;

// Spends its time in the intrinsic for String.compareTo, which pushes a register in the middle of a compiled method.
public class Compares {
  static final String[] WORDS = {"order-000001", "order-000002", "order-000003"};
  static volatile int sink;

  static void compare() {
    for (int i = 0; i < 1000; i++) sink = WORDS[i % 3].compareTo(WORDS[(i + 1) % 3]);
  }

  public static void main(String[] args) {
    for (int round = 0; ; round++) {
      compare();
      if (round == 20000) System.out.println("ready");
    }
  }
}
