// Some locks are waited for with a timeout, only to look again. Such a wait is ended by the holder, not by the timer.
import type { FrameTable } from '../profile/frame-table.js';
import { TIMER } from '../profile/frames.js';
import type { LongWait } from '../profile/sample.js';

/** HotSpot's monitors, Python's interpreter lock, and PostgreSQL's locks, which look for a deadlock. */
const LOOKS_AGAIN = /^(ObjectMonitor::([eE]nter|[rR]eenter)\w*|take_gil|ProcSleep)$/;
/** Between two parts of one wait, the thread waits for a CPU and then runs for a moment. */
const MAX_GAP_MS = 100;
/** A thread that has not been heard of for so long is gone. */
const MAX_KEPT_MS = 3600_000;

export class Rechecks {
  /** The waits that are not over, by thread and in the order of their ends. */
  private readonly begun = new Map<number, { fromMs: number; untilMs: number }>();

  /** Takes one stack's waits in order, and gives those that are over, each from its true start. */
  joined(waits: LongWait[], frames: Int32Array, table: FrameTable): LongWait[] {
    const mayJoin = waits.some(({ waker, threadId }) => waker === TIMER || this.begun.has(threadId));
    if (!mayJoin || !frames.some((id) => LOOKS_AGAIN.test(table.rowOf(id).name))) return waits;
    for (const [threadId, { untilMs }] of this.begun) {
      if (untilMs > waits[0].untilMs - MAX_KEPT_MS) break;
      this.begun.delete(threadId);
    }
    return waits.flatMap((wait) => {
      const earlier = this.begun.get(wait.threadId);
      const fromMs = earlier && Math.abs(wait.fromMs - earlier.untilMs) <= MAX_GAP_MS ? earlier.fromMs : wait.fromMs;
      this.begun.delete(wait.threadId);
      if (wait.waker !== TIMER) return { ...wait, fromMs };
      this.begun.set(wait.threadId, { fromMs, untilMs: wait.untilMs });
      return [];
    });
  }
}
