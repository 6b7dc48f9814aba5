package demo;

// Calls a method on the lines before and after a hot loop, until it is killed.
public class Once {
  static volatile int sink;

  static int total(int rounds) {
    int sum = new Object().hashCode(); // once
    for (int index = 0; index < rounds; index++) {
      sum = (sum ^ (sum >>> 7)) * 31 + index;
    }
    return sum + new Object().hashCode(); // once
  }

  public static void main(String[] args) {
    System.out.println("ready");
    // Short calls have it compiled as a whole, and not only from within its loop.
    for (int call = 0; call < 30000; call++) sink = total(100);
    while (true) sink = total(300000);
  }
}
