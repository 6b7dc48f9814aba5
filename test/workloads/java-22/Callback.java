import java.lang.foreign.*;
import java.lang.invoke.*;

// C's bsearch calls back into Java through the foreign function API, until the program is killed.
public class Callback {
  static volatile long sink;

  static int order(long key, long item) {
    for (int i = 0; i < 50000; i++) sink += i;
    return 1;
  }

  public static void main(String[] args) throws Throwable {
    ValueLayout word = ValueLayout.JAVA_LONG;
    Linker linker = Linker.nativeLinker();
    FunctionDescriptor orders = FunctionDescriptor.of(ValueLayout.JAVA_INT, word, word);
    MethodHandle order = MethodHandles.lookup().findStatic(Callback.class, "order", orders.toMethodType());
    long callback = linker.upcallStub(order, orders, Arena.global()).address();
    MemorySegment bsearch = linker.defaultLookup().find("bsearch").get();
    MethodHandle search = linker.downcallHandle(bsearch, FunctionDescriptor.of(word, word, word, word, word, word));
    System.out.println("ready");
    while (true) sink = (long) search.invokeExact(0L, 0L, 1L << 30, 1L, callback);
  }
}
