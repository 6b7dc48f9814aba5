import { libc, SystemError } from './libc.js';

const flock: (fd: number, operation: number) => number = libc.func('int flock(int fd, int operation)');

// From <sys/file.h>.
const LOCK_EX = 2;
const LOCK_NB = 4;

/** Takes an exclusive lock that lasts until the file is closed or the process dies. False if another holds it. */
export function tryLock(fd: number): boolean {
  if (flock(fd, LOCK_EX | LOCK_NB) === 0) return true;
  const error = new SystemError('flock');
  if (error.code === 'EAGAIN') return false;
  throw error;
}
