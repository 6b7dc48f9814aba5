import { allPids, readProc } from '../linux/procfs.js';

export interface ProcessStat {
  parent: number;
  /** With the pid, this tells a process from a later one. */
  startTicks: number;
  hasExited: boolean;
  isKernelThread: boolean;
}

/** From <linux/sched.h>. */
const PF_KTHREAD = 0x00200000;

/** Fields are counted from after the name, which may hold anything (proc_pid_stat(5)). */
export function statOf(pid: number): ProcessStat | undefined {
  const text = readProc(`${pid}/stat`);
  if (!text) return undefined;
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  const [state, parent, threads, startTicks] = [fields[0], fields[1], fields[17], fields[19]];
  return {
    parent: Number(parent),
    startTicks: Number(startTicks),
    hasExited: state === 'Z' && Number(threads) <= 1,
    isKernelThread: (Number(fields[6]) & PF_KTHREAD) !== 0,
  };
}

/** A test of whether the process that has this pid now is still running. */
export function watchLife(pid: number): () => boolean {
  const startTicks = statOf(pid)?.startTicks;
  return () => {
    const stat = statOf(pid);
    return stat !== undefined && stat.startTicks === startTicks && !stat.hasExited;
  };
}

/** These processes and all their descendants, apart from stackprobe itself unless it is named. */
export function withDescendants(pids: number[]): number[] {
  if (pids.length === 0) return [];
  const children = new Map<number, number[]>();
  for (const pid of allPids()) {
    const parent = statOf(pid)?.parent;
    if (parent === undefined || pid === process.pid) continue;
    if (!children.get(parent)?.push(pid)) children.set(parent, [pid]);
  }
  const family = new Set(pids);
  for (const pid of family) for (const child of children.get(pid) ?? []) family.add(child);
  return [...family];
}
