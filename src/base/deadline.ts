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
