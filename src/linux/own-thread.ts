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
