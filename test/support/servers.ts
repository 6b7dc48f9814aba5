import { createServer } from 'node:net';
import { start, until } from './cli.js';

export function freePort() {
  return new Promise((resolve) => {
    const server = createServer().listen(0, '127.0.0.1', () => {
      const { port } = server.address();
      server.close(() => resolve(String(port)));
    });
  });
}

/** Starts a program that is interrupted, and waited for, when the test ends. */
export function background(t, command, options) {
  const running = start(command, options);
  t.after(() => running.child.kill('SIGINT') && running.done);
  return running;
}

export function answering(url) {
  const isOk = async () => (await fetch(url).catch(() => undefined))?.ok;
  return until(`an answer from ${url}`, isOk);
}
