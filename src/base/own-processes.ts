import type { ChildProcess } from 'node:child_process';

/** The notice of a process may be read after it has gone. */
const REMEMBERED_MS = 2000;

const helpers = new Set<number | undefined>();

/** Notes a process as one of stackprobe's own. */
export function asHelper(child: ChildProcess): ChildProcess {
  helpers.add(child.pid);
  return child.on('exit', () => setTimeout(() => helpers.delete(child.pid), REMEMBERED_MS).unref());
}

export const isOwnProcess = (pid: number): boolean => pid === process.pid || helpers.has(pid);
