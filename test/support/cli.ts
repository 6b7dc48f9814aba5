import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const REPO = fileURLToPath(new URL('../..', import.meta.url));
export const STACKPROBE = [process.execPath, join(REPO, 'dist/cli/main.js')];
/** The libraries that this Node brings with it, such as `libnode.so`. A copy of it needs them too. */
export const librariesOfNode = () =>
  process.report
    .getReport()
    .sharedObjects.filter((path) => /^\/(?!lib|usr\/lib).*\.so\.\d+$/.test(path))
    .map((path) => resolve(path));
/** Runs a command in a PID namespace of its own, so that "the whole host" is only what the test started. */
export const ISOLATED = ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'];

const folders = [];
const children = new Set();
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  for (const folder of folders) rmSync(folder, { recursive: true, force: true });
});

/** A new folder that is removed when the test file ends. */
export function scratch() {
  folders.push(mkdtempSync(join(tmpdir(), 'stackprobe-test-')));
  return folders.at(-1);
}

// Each test file has a cache of its own, so that none is left on the machine and no file's tests depend on another's.
process.env.STACKPROBE_CACHE_DIR = scratch();

/** Starts a command. `output` fills as it runs, and `done` resolves to its status and output. */
export function start([command, ...args], { input, ...options } = {}) {
  // Node takes longer over those certificates than over starting, and tests reach no server that needs them.
  const unset = [command, ...args].includes(STACKPROBE[1]) && { NODE_EXTRA_CA_CERTS: undefined };
  const child = spawn(command, args, { ...options, env: { ...(options.env ?? process.env), ...unset } });
  children.add(child);
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  if (input !== undefined) child.stdin.on('error', () => {}).end(input);
  const done = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (status, signal) => {
      children.delete(child);
      resolve({ status, signal, ...output });
    });
  });
  return { child, pid: child.pid, output, done };
}

/** Runs the built command line to its end. */
export function stackprobe(args, options) {
  return start([...STACKPROBE, ...args], options).done;
}

/** Waits until the function returns something truthy, and returns that. */
export async function until(what, check, timeoutMs = 60_000, everyMs = 25) {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await sleep(everyMs)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`timed out waiting for ${what}`);
}
