import { access } from 'node:fs';

/** One for each writer and each call that `Handles` has under way, and a few that nothing can block. */
const THREADS = '16';

/** libuv reads its variable once, at the first use of its pool. A command that we start does not inherit it. */
export function enlargeThreadPool(): void {
  if (process.env.UV_THREADPOOL_SIZE) return;
  process.env.UV_THREADPOOL_SIZE = THREADS;
  access('/', () => {});
  delete process.env.UV_THREADPOOL_SIZE;
}
