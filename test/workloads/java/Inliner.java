package demo;

// It stands for what Kotlin compiles: the test renames its source file, and the map puts line 7 in another file.
public class Inliner {
  static volatile long sink;
  static void price() {
    for (long i = 0; i < 300000; i++) sink += i;
  }

  public static void main(String[] args) {
    System.out.println("ready");
    while (true) price();
  }

  static String map() {
    return "SMAP\nInlinerXX.kt\nKotlin\n*S Kotlin\n*F\n+ 1 InlinerXX.kt\ndemo/Inliner\n+ 2 Steps.kt\ndemo/StepsKt\n"
        + "*L\n1#1,5:1\n20#2,3:6\n*S KotlinDebug\n*F\n+ 1 InlinerXX.kt\ndemo/Inliner\n*L\n4#1:6,3\n*E\n";
  }
}
