import { libc } from './libc.js';

/** This is far longer than a process with nothing left to do takes to end. */
const TIMEOUT_MS = 2000;

/** Node does not end while one of its threads waits for a disk, not even in `process.exit`. */
export function exitEvenIfStuck(): void {
  setTimeout(() => libc.func('void _exit(int status)')(Number(process.exitCode ?? 0)), TIMEOUT_MS).unref();
}
