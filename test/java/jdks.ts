import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { REPO, scratch, stackprobe, start, until } from '../support/cli.js';

export const WORKLOADS = join(REPO, 'test/workloads/java');

/** Debian's JDK, or those whose folders STACKPROBE_TEST_JDKS lists, with colons between. */
export const JDKS = (process.env.STACKPROBE_TEST_JDKS ?? '/usr/lib/jvm/default-java').split(':').map((home) => {
  let classes = '';
  return {
    home,
    javac: join(home, 'bin/javac'),
    /** The folder of the compiled workloads. */
    get classes() {
      if (classes) return classes;
      classes = scratch();
      chmodSync(classes, 0o755);
      const sources = readdirSync(WORKLOADS).filter((name) => name.endsWith('.java'));
      execFileSync(this.javac, ['-d', classes, ...sources], { cwd: WORKLOADS });
      return classes;
    },
    command(...args) {
      return [join(home, 'bin/java'), '-XX:-UsePerfData', '-cp', this.classes, ...args];
    },
  };
});

/** Starts a workload that prints "ready", and ends it with the test. */
export async function startReady(t, command) {
  const program = start(command);
  t.after(() => program.child.kill('SIGKILL'));
  await until('the JVM to be ready', () => program.output.stdout.includes('ready') || program.child.exitCode !== null);
  assert.equal(program.child.exitCode, null, program.output.stderr);
  return program;
}

/** Runs `record`, and returns each stack's frames and weight. */
export async function recordStacks(args, general = '') {
  const settings = join(scratch(), 'stackprobe.conf');
  writeFileSync(settings, `general = { ${general} };`);
  const { status, stdout, stderr } = await stackprobe(['record', '-c', settings, '-o', '-', ...args.map(String)]);
  assert.equal(status, 0, stderr);
  return parseStacks(stdout);
}

export const parseStacks = (folded) =>
  [...folded.matchAll(/^(\[.*) (\d+)$/gm)].map(([, text, weight]) => ({
    text,
    frames: text.split(';'),
    weight: Number(weight),
  }));

export const weightOf = (stacks) => stacks.reduce((sum, { weight }) => sum + weight, 0);

export function assertShare(stacks, isGood, minShare) {
  const bad = stacks.filter((stack) => !isGood(stack)).sort((a, b) => b.weight - a.weight);
  const share = 1 - weightOf(bad) / weightOf(stacks);
  const examples = bad
    .slice(0, 5)
    .map(({ text, weight }) => `${weight} ${text.replace(/(?<=.{300}).+(?=.{400})/, '…')}`);
  assert.ok(share >= minShare, `only ${(share * 100).toFixed(2)}% are right; the others:\n${examples.join('\n')}`);
  return share;
}

/** A stack of Deep.java from the thread's entry, with every level down to its leaf. */
export function isWholeDeep({ frames }, depth = 300) {
  const methods = frames.flatMap((frame) => /^demo\.Deep\.(\w+)_\[j\]$/.exec(frame)?.[1] ?? []);
  const levels = methods.filter((name) => name.length === 1).join('');
  return (
    !frames.includes('[truncated]') &&
    !frames.includes('[unknown]') &&
    methods[0] === 'main' &&
    'abc'.repeat(depth).startsWith(levels) &&
    (methods.includes('work') ? levels.length === depth : levels.length <= depth)
  );
}

/** Leaves out the threads that the JVM names: its compilers and collectors. The launcher's thread keeps its name. */
export const ofMainThread = (stacks) =>
  stacks.filter(
    ({ frames, text }) => frames.includes('[Thread]java') && !/;(java_start|thread_native_entry);/.test(text),
  );
