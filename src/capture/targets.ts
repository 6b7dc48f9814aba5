import { UsageError } from '../base/errors.js';
import type { Settings } from '../config/settings.js';
import { readProc, statusField } from '../linux/procfs.js';
import { u32, WANT } from '../linux/records.js';
import type { ExpectedProgram } from '../targets/command-files.js';
import { withDescendants } from '../targets/family.js';
import type { Kernel } from './kernel.js';

/** Which processes to profile. With no pid and no program, all of them that the settings allow. */
export interface Targets {
  /** These and their descendants. */
  pids: number[];
  /** The programs that are likely to be run by a command that stackprobe is about to start, or by its descendants. */
  programs?: ExpectedProgram[];
  /** This is set once the command has been started. */
  commandPid?: number;
  /** In a single recording, what a process had not freed when it exited stays in the profile. */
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

/** Gives the `WANT` bits, which tell the probes what to capture. */
export function wantFlagsOf({ general, flame_name }: Settings, targets: Targets): number {
  const wants: Partial<Record<keyof typeof WANT, boolean>> = {
    kernel_stack: general.kernel_stack,
    user_stack: general.user_stack,
    thread_names: general.thread_names,
    kernel_thread_waits: general.kernel_threads,
    runtime_c_frames: general.native_stack,
    followed_only: isSelection(targets),
    every_start: flame_name.memleak || flame_name.alloc || flame_name.tasks,
    held_execs: flame_name.memleak && targets.programs !== undefined,
  };
  return Object.entries(WANT).reduce((sum, [name, bit]) => sum + (wants[name as keyof typeof WANT] ? bit : 0), 0);
}
