import { libc, SystemError } from './libc.js';

const flock: (fd: number, operation: number) => number = libc.func('int flock(int fd, int operation)');

// These are from <sys/file.h>.
const LOCK_SH = 1;
const LOCK_EX = 2;
const LOCK_NB = 4;

/** Takes a lock that lasts until the file is closed or the process dies. False if another holds it. */
export function tryLock(fd: number, { isShared = false } = {}): boolean {
  if (flock(fd, (isShared ? LOCK_SH : LOCK_EX) | LOCK_NB) === 0) return true;
  const error = new SystemError('flock');
  if (error.code === 'EAGAIN') return false;
  throw error;
}
