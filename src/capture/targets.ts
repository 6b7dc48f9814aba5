import { UsageError } from '../base/errors.js';
import { readProc, statusField } from '../linux/procfs.js';
import { u32 } from '../linux/records.js';
import type { ExpectedProgram } from '../targets/command-files.js';
import { withDescendants } from '../targets/family.js';
import type { Kernel } from './kernel.js';

/** Which processes to profile. With no pid and no program, all of them that the settings allow. */
export interface Targets {
  /** These and their descendants. */
  pids: number[];
  /** For a command that stackprobe is about to start, and its descendants: the programs that it is likely to run. */
  programs?: ExpectedProgram[];
  /** Once it has been started. */
  commandPid?: number;
  /** For a single recording: what a process had not freed when it exited stays in the profile. */
  isRecording?: boolean;
  /** Whether to learn each process's parent and command line. */
  wantsLineage?: boolean;
}

export function isSelection({ pids, programs }: Targets): boolean {
  return pids.length > 0 || programs !== undefined;
}

export function checkPids(pids: number[]): void {
  for (const pid of pids) {
    const [owner] = statusField(readProc(`${pid}/status`), 'Tgid');
    if (owner === undefined) throw new UsageError(`there is no process ${pid}`);
    if (Number(owner) !== pid) throw new UsageError(`${pid} is a thread; its process is ${owner}`);
  }
}

/** Has the kernel follow these processes and their descendants. */
export function followTargets(kernel: Kernel, pids: number[]): void {
  const name = (pid: number) => kernel.map('named_pids').set(u32(pid), u32(1));
  // In this order, a child is either there to be listed or is seen being forked.
  for (const pid of pids) name(pid);
  kernel.watchProcesses();
  for (const pid of withDescendants(pids)) name(pid);
}
