import { closeSync, openSync, readdirSync, readSync } from 'node:fs';

const chunk = Buffer.allocUnsafe(64 << 10);

/**
 * A file under /proc, up to a size; undefined if its process is gone or the file is closed to us. Not for a target's
 * `maps`, `cmdline` or `stat`, which wait for locks that it can hold for ever.
 */
export function readProc(path: string, maxBytes: number = chunk.length): string | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(`/proc/${path}`, 'r');
    const parts: Buffer[] = [];
    for (let bytes = 0; bytes < maxBytes; ) {
      const count = readSync(fd, chunk, 0, Math.min(chunk.length, maxBytes - bytes), null);
      if (count === 0) break;
      parts.push(Buffer.from(chunk.subarray(0, count)));
      bytes += count;
    }
    return Buffer.concat(parts).toString();
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** The words after a key in /proc/PID/status. */
export function statusField(status: string | undefined, key: string): string[] {
  return new RegExp(`^${key}:\\s*(.*)$`, 'm').exec(status ?? '')?.[1].split(/\s+/) ?? [];
}

/** A number from /proc/sys, such as `kernel/perf_event_paranoid`. */
export function sysctl(name: string): number | undefined {
  const text = readProc(`sys/${name}`);
  return text === undefined ? undefined : Number(text);
}

function numbersIn(folder: string): number[] {
  try {
    return readdirSync(folder).map(Number).filter(Number.isInteger);
  } catch {
    return [];
  }
}

export function allPids(): number[] {
  return numbersIn('/proc');
}

export function threadsOf(pid: number): number[] {
  return numbersIn(`/proc/${pid}/task`);
}
