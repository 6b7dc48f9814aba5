// The service collects its garbage every few seconds. Its peaks say when that last was, and its lows what it really keeps.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const READ_EVERY_MS = 100;

/** Waits this long, and gives the least private memory that the process had meanwhile. */
export async function leastPrivateMb(pid, lengthMs) {
  let least = Infinity;
  for (const untilMs = performance.now() + lengthMs; performance.now() < untilMs; await sleep(READ_EVERY_MS))
    least = Math.min(least, Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024);
  return least;
}

/** Takes the lows of many stretches, some of which had no collection, and gives their lower quartile. */
export const levelAfterCollections = (lows) => Math.round(lows.toSorted((one, other) => one - other)[lows.length >> 2]);
