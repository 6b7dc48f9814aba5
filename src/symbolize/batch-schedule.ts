// When a runtime's new code is read. Large batches cost far less, but code has no name if its process ends first.

/** Until a process of the service's is this old, the probes announce each piece of its runtime's code at once. */
export const YOUNG_SECONDS = 20;
/** In an older process, new code is found when the ring of samples is read, and waits for a time within these bounds. */
const WAIT_MS = { least: 500, most: 5000 };
/** New code waits for no more than this share of its process's age. */
const MAX_WAIT_SHARE = 1 / 40;

export const maxWaitMs = (ageMs: number): number =>
  Math.max(WAIT_MS.least, Math.min(WAIT_MS.most, MAX_WAIT_SHARE * ageMs));

/** Gives the time until the ring is next read, for the ages of the processes that have runtimes. */
export function readDelayMs(agesMs: Iterable<number>): number {
  let delayMs = WAIT_MS.most;
  for (const ageMs of agesMs) delayMs = Math.min(delayMs, Math.max(1000 * YOUNG_SECONDS - ageMs, maxWaitMs(ageMs)));
  return delayMs;
}
