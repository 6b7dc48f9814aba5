package demo;

// Spends three times as long in one call of a method as in another, until it is killed.
public class Lines {
  static volatile long sink;

  static long mix(long seed, long rounds) {
    for (long i = 0; i < rounds; i++) seed = (seed ^ (seed >>> 7)) * 31 + i; // innermost
    return seed;
  }

  static void price() {
    sink = mix(sink, 300000); // hot
    sink = mix(sink, 100000); // cool
  }

  public static void main(String[] args) {
    System.out.println("ready");
    while (true) price();
  }
}
