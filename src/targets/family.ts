import { closeSync, openSync, readSync } from 'node:fs';
import { allPids, readProc, statusField } from '../linux/procfs.js';

const STATUS_BYTES = 4096;

/** A zombie that is the only thread left has. One whose other threads still run has not. */
export function hasExited(status: string | undefined): boolean {
  return !status || (statusField(status, 'State')[0] === 'Z' && Number(statusField(status, 'Threads')[0]) <= 1);
}

/** Tells whether the process that has a pid now is still running, and never takes a later one for it. */
export class Life {
  private fd?: number;

  constructor(pid: number) {
    try {
      this.fd = openSync(`/proc/${pid}/status`, 'r');
    } catch {
      // It is gone already.
    }
  }

  get isAlive(): boolean {
    const status = Buffer.allocUnsafe(STATUS_BYTES);
    try {
      return (
        this.fd !== undefined && !hasExited(status.toString('latin1', 0, readSync(this.fd, status, 0, STATUS_BYTES, 0)))
      );
    } catch {
      return false;
    }
  }

  close(): void {
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
  }
}

export const parentOf = (pid: number): number => Number(statusField(readProc(`${pid}/status`), 'PPid')[0]);

/** These processes and all their descendants, apart from stackprobe itself unless it is named. */
export function withDescendants(pids: number[]): number[] {
  if (pids.length === 0) return [];
  const children = new Map<number, number[]>();
  for (const pid of allPids()) {
    const parent = parentOf(pid);
    if (pid !== process.pid && !children.get(parent)?.push(pid)) children.set(parent, [pid]);
  }
  const family = new Set(pids);
  for (const pid of family) for (const child of children.get(pid) ?? []) family.add(child);
  return [...family];
}
