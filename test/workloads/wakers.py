"""One thread keeps another waiting for a lock, for 50 ms at a time."""
import threading
import time

lock, is_held, was_taken = threading.Lock(), threading.Event(), threading.Event()


def holds_lock():
    for _ in range(40):
        with lock:
            is_held.set()
            time.sleep(0.05)
        was_taken.wait()
        was_taken.clear()


def stalls_on_lock():
    with lock:
        pass


threading.Thread(target=holds_lock).start()
for _ in range(40):
    is_held.wait()
    is_held.clear()
    stalls_on_lock()
    was_taken.set()
