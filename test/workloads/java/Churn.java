package demo;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongUnaryOperator;

/**
 * Loads, compiles, deoptimizes and unloads copies of one class without end. A copy's number is in its method names,
 * and decides which lane calls it, so a name that belongs to another copy shows.
 */
public class Churn {
  static volatile long sink;

  static class Loader extends ClassLoader {
    Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
  }

  static void lane0(LongUnaryOperator copy) { sink += copy.applyAsLong(0); }
  static void lane1(LongUnaryOperator copy) { sink += copy.applyAsLong(1); }
  static void lane2(LongUnaryOperator copy) { sink += copy.applyAsLong(2); }

  /** Arguments: seconds, and the folder of the classes. */
  public static void main(String[] args) throws Exception {
    byte[] bytes = Files.readAllBytes(Paths.get(args[1], "demo/CopyNNNNNN.class"));
    String template = new String(bytes, StandardCharsets.ISO_8859_1);
    System.out.println("ready");
    long end = System.nanoTime() + Long.parseLong(args[0]) * 1000000000L;
    for (int number = 100000; System.nanoTime() < end; number++) {
      // Every other copy keeps the template's class name, so that only its methods tell it apart.
      String text = template.replace(number % 2 == 0 ? "NNNNNN" : "_NNNNNN", (number % 2 == 0 ? "" : "_") + number);
      Class<?> loaded = new Loader().define(text.getBytes(StandardCharsets.ISO_8859_1));
      LongUnaryOperator copy = (LongUnaryOperator) loaded.getConstructor().newInstance();
      if (number % 3 == 0) lane0(copy);
      else if (number % 3 == 1) lane1(copy);
      else lane2(copy);
      if (number % 10 == 0) System.gc();
    }
  }
}
