/** What `withDeadline` gives in place of a result. */
export const LATE = Symbol('late');

/** Stops waiting after this long. The work itself goes on, and a failure that comes late is dropped. */
export async function withDeadline<T>(work: Promise<T>, ms: number): Promise<T | typeof LATE> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<typeof LATE>((resolve) => {
    // A timer can run before answers that came while this process was busy or stopped, so those get their turn first.
    timer = setTimeout(() => setImmediate(resolve, LATE), ms);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}

const TICK_MS = 100;

/** The same, for blaming another: the time in which this thread is too busy to hear an answer does not count. */
export function withAttentiveDeadline<T>(work: Promise<T>, ms: number): Promise<T | typeof LATE> {
  let [timer, ticks]: [NodeJS.Timeout | undefined, number] = [undefined, 0];
  const late = new Promise<typeof LATE>((resolve) => {
    timer = setInterval(() => ++ticks * TICK_MS >= ms && resolve(LATE), TICK_MS);
  });
  return Promise.race([work, late]).finally(() => clearInterval(timer));
}
