package demo;

/** Java calls C, which calls Java, which calls C, which spends its time in the kernel. */
public class Native {
  static native void callBack();
  static native void readZeros();

  static void calledFromC() { readZeros(); }

  public static void main(String[] args) {
    System.load(args[0]);
    System.out.println("ready");
    for (;;) callBack();
  }
}
