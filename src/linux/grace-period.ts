import { setTimeout as sleep } from 'node:timers/promises';
import { libc, SYSCALL } from './libc.js';

const MEMBARRIER_CMD_GLOBAL = 1;
/** Hundreds of times the longest walk. */
const FALLBACK_MS = 100;

const membarrier = libc.func('long syscall(long call, long command, long flags, long cpu)');

/**
 * Resolves once every BPF program that was running at the call has ended. They run inside RCU read sections,
 * and this membarrier command waits for those. A kernel with `nohz_full` CPUs refuses it.
 */
export function runningProgramsEnded(): Promise<void> {
  return new Promise((resolve) => {
    membarrier.async(SYSCALL.membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0, (_: unknown, result: number) =>
      resolve(result === 0 ? undefined : sleep(FALLBACK_MS)),
    );
  });
}
