import { InvalidArgumentError } from 'commander';

/** This is PID_MAX_LIMIT in <linux/threads.h>. */
const MAX_PID = 2 ** 22;

export function numberBetween(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = /^\d*\.?\d+$/.test(text) ? Number(text) : Number.NaN;
    if (!(value >= min && value <= max)) throw new InvalidArgumentError(`It must be a number from ${min} to ${max}.`);
    return value;
  };
}

/** Collects a repeated `--pid`, which also takes a list as `pidof` and `pgrep` print it. */
export function addPid(text: string, pids: number[] = []): number[] {
  const words = text.trim().split(/[\s,]+/);
  if (!words.every((word) => /^[1-9]\d*$/.test(word) && Number(word) <= MAX_PID)) {
    throw new InvalidArgumentError('It must be a process id.');
  }
  return [...pids, ...words.map(Number)];
}
