import { setTimeout as sleep } from 'node:timers/promises';
import { LATE, withDeadline } from '../base/deadline.js';
import { libc, SYSCALL } from './libc.js';

const MEMBARRIER_CMD_GLOBAL = 1;
/** Hundreds of times the longest walk. */
const FALLBACK_MS = 100;
/** This is as long as several grace periods. After that, libuv's threads are taken to be waiting for a disk. */
const POOL_TIMEOUT_MS = 250;

const membarrier = libc.func('long syscall(long call, long command, long flags, long cpu)');
const CALL = [SYSCALL.membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0] as const;

let isPoolStuck = false;

async function barrierInPool(): Promise<number | undefined> {
  if (isPoolStuck) return undefined;
  const queued = new Promise<number>((resolve) =>
    membarrier.async(...CALL, (_: unknown, result: number) => {
      isPoolStuck = false;
      resolve(result);
    }),
  );
  const result = await withDeadline(queued, POOL_TIMEOUT_MS);
  isPoolStuck = result === LATE;
  return result === LATE ? undefined : result;
}

/**
 * Resolves once every BPF program that was running at the call has ended. They run inside RCU read sections,
 * and this membarrier command waits for those. A kernel with `nohz_full` CPUs refuses it.
 */
export async function runningProgramsEnded(): Promise<void> {
  const result: number = (await barrierInPool()) ?? membarrier(...CALL);
  if (result !== 0) await sleep(FALLBACK_MS);
}
