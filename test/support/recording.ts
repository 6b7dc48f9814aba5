import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { extname, join, parse } from 'node:path';
import { REPO, STACKPROBE, scratch, start, until } from './cli.js';

export const WORKLOADS = join(REPO, 'test/workloads');

const COMPILERS = {
  '.c': (source, out) => ['gcc', '-O2', '-fomit-frame-pointer', '-pthread', source, '-o', out],
  '.cpp': (source, out) => ['g++', '-O2', '-fomit-frame-pointer', '-pthread', source, '-o', out],
  '.rs': (source, out) => ['rustc', '-O', '-Cforce-frame-pointers=no', source, '-o', out],
  '.go': (source, out, flags) => ['go', 'build', ...flags.splice(0), '-o', out, source],
};

/** Compiles a program in test/workloads, by default optimized and without frame pointers, and returns its path. */
export function build(file, flags = [], { name = parse(file).name, compiler, folder = scratch() } = {}) {
  const rest = [...flags];
  const [usual, ...args] = COMPILERS[extname(file)](join(WORKLOADS, file), join(folder, name), rest);
  execFileSync(compiler ?? usual, [...args, ...rest], { stdio: 'pipe' });
  return join(folder, name);
}

export function configFile(text) {
  const path = join(scratch(), 'stackprobe.conf');
  writeFileSync(path, text);
  return path;
}

/** Folded text, to ask questions of. A pattern is tried on each whole stack. */
export class Stacks {
  constructor(text) {
    this.text = text;
    this.all = [...text.matchAll(/^(?!# )(.*) (\d+)$/gm)].map(([, stack, weight]) => ({
      stack,
      weight: Number(weight),
    }));
    this.total = this.weight(/^/);
  }

  matching(pattern) {
    return this.all.filter(({ stack }) => pattern.test(stack));
  }

  only(pattern) {
    return new Stacks(this.matching(pattern).reduce((text, { stack, weight }) => `${text}${stack} ${weight}\n`, ''));
  }

  weight(pattern) {
    return this.matching(pattern).reduce((sum, { weight }) => sum + weight, 0);
  }

  percent(pattern) {
    return (100 * this.weight(pattern)) / this.total;
  }

  /** Fails with the heaviest stacks that do not match. Returns the share. */
  assertShare(pattern, minPercent) {
    const others = this.all.filter(({ stack }) => !pattern.test(stack)).sort((one, other) => other.weight - one.weight);
    const shown = others
      .slice(0, 8)
      .map(({ stack, weight }) => `${stack.replace(/^(.{150}).{9,}(.{450})$/, '$1…$2')} ${weight}`);
    const percent = this.percent(pattern);
    assert.ok(percent >= minPercent, `${pattern} has ${percent}% of ${this.total}. Others:\n${shown.join('\n')}`);
    return percent;
  }
}

export function assertNear(actual, expected, percent, what = 'the weight') {
  assert.ok(
    Math.abs(actual - expected) <= (expected * percent) / 100,
    `${what} is ${actual}, not ${expected} ± ${percent}%`,
  );
}

/** Whole by the walker's own account, before any graft. */
export function assertWhole(t, stacks, minPercent = 99) {
  const cut = Object.values(stacks.accounting.cut).reduce((sum, weight) => sum + weight, 0);
  const percent = 100 - (100 * cut) / stacks.total;
  t.diagnostic(
    `${percent.toFixed(2)}% whole of ${stacks.accounting.samples} samples ${JSON.stringify(stacks.accounting.cut)}`,
  );
  stacks.assertShare(/^(?!.*\[truncated\])/, minPercent);
  assert.ok(percent >= minPercent, JSON.stringify(stacks.accounting.cut));
}

/** Starts `record`. `done` resolves to its stacks, with its `stdout`, `stderr` and `accounting`. */
export function startRecord(args, { config = '', prefix = [], env, status = 0 } = {}) {
  const output = join(scratch(), 'profile.folded');
  const command = [...prefix, ...STACKPROBE, 'record', '-c', configFile(config), '-o', output, ...args.map(String)];
  const running = start(command, { env: { ...process.env, STACKPROBE_DEBUG: '1', ...env } });
  const done = running.done.then((result) => {
    assert.equal(result.status, status, result.stderr.slice(-4000));
    const accounting = JSON.parse(/debug: (\{"samples".*)/.exec(result.stderr)[1]);
    return Object.assign(new Stacks(readFileSync(output, 'utf8')), result, { accounting });
  });
  const isRecording = () => running.output.stderr.includes('stackprobe: recording') || running.child.exitCode !== null;
  return { ...running, done, started: () => until('the recording to start', isRecording) };
}

export function record(args, options) {
  return startRecord(args, options).done;
}

/** Records a process until it has used this much CPU time, however long a busy machine makes it wait for that. */
export async function recordWork(pid, cpuSeconds, args, options) {
  const usedSeconds = () => {
    const [user, system] = readFileSync(`/proc/${pid}/stat`, 'latin1').split(') ').at(-1).split(' ').slice(11);
    return (Number(user) + Number(system)) / 100;
  };
  const recording = startRecord([...args, '--pid', pid], options);
  await recording.started();
  const wanted = usedSeconds() + cpuSeconds;
  await until(`${cpuSeconds} s of CPU time`, () => usedSeconds() >= wanted, 180_000);
  recording.child.kill('SIGINT');
  return recording.done;
}

/** Starts a program that ends with the test, and waits until it prints `ready`. */
export async function startWorkload(t, command, options) {
  const running = start(command, options);
  t.after(() => running.child.kill('SIGKILL'));
  await until(`${command[0]} to be ready`, () => {
    assert.ok(!running.child.exitCode, running.output.stderr);
    return running.output.stdout.includes('ready');
  });
  return running;
}
