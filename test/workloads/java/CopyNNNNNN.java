package demo;

import java.util.function.LongUnaryOperator;

/** The template that Churn copies. The branch that is first taken late undoes the compiled code. */
public class CopyNNNNNN implements LongUnaryOperator {
  public long applyAsLong(long seed) {
    for (int round = 0; round < 3000; round++) seed += outer_NNNNNN(seed, round > 2500);
    return seed;
  }

  static long outer_NNNNNN(long seed, boolean isLate) {
    for (int i = 0; i < 400; i++) seed = inner_NNNNNN(seed, isLate);
    return seed;
  }

  static long inner_NNNNNN(long n, boolean isLate) { return isLate ? n / 3 + 11 : n * 31 + (n >>> 5); }
}
