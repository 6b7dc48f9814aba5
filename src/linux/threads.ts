// Keeps work off threads that may be waiting for a hung disk.
import { access } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { libc, SystemError } from './libc.js';

const POLL_MS = 4;

const create = libc.func('int pthread_create(_Out_ uintptr_t *thread, void *attributes, void *start, void *argument)');
const tryJoin = libc.func('int pthread_tryjoin_np(uintptr_t thread, void *result)');

/** Calls a C function of one pointer in a new thread. Those of libuv's pool may all be waiting for a hung disk. */
export async function callInOwnThread(functionAddress: bigint, argument: bigint): Promise<void> {
  const thread = [0];
  const errno: number = create(thread, null, functionAddress, argument);
  if (errno !== 0) throw new SystemError('cannot start a thread', errno);
  do await sleep(POLL_MS);
  while (tryJoin(thread[0], null) !== 0);
}

/** libuv's pool has one thread for each writer and each call that `Handles` has under way, and a few that nothing can block. */
const POOL_THREADS = '16';

/** libuv reads its variable once, at the first use of its pool. A command that we start does not inherit it. */
export function enlargeThreadPool(): void {
  if (process.env.UV_THREADPOOL_SIZE) return;
  process.env.UV_THREADPOOL_SIZE = POOL_THREADS;
  access('/', () => {});
  delete process.env.UV_THREADPOOL_SIZE;
}
