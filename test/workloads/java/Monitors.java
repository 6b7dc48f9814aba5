package demo;

import java.util.concurrent.CyclicBarrier;

// One thread keeps another waiting for a monitor, for 250 ms at a time, in which HotSpot looks again three times.
public class Monitors {
  static final Object LOCK = new Object();
  static final CyclicBarrier IS_HELD = new CyclicBarrier(2), WAS_TAKEN = new CyclicBarrier(2);
  static int taken;

  static Object holdsLock() throws Exception {
    for (int i = 0; i < 10; i++) {
      synchronized (LOCK) {
        IS_HELD.await();
        Thread.sleep(250);
      }
      WAS_TAKEN.await();
    }
    return null;
  }

  static void stallsOnLock() {
    synchronized (LOCK) {
      taken++;
    }
  }

  public static void main(String[] args) throws Exception {
    new Thread(new java.util.concurrent.FutureTask<>(Monitors::holdsLock)).start();
    for (int i = 0; i < 10; i++) {
      IS_HELD.await();
      stallsOnLock();
      WAS_TAKEN.await();
    }
  }
}
