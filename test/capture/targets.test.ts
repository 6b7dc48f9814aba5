import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { ISOLATED, scratch, stackprobe } from '../support/cli.js';
import { build, record, recordWork, startRecord, startWorkload } from '../support/recording.js';
import { needsKernel, slowTest } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'unshare');
const named = (name) => build('recursion.c', [], { name });
const commsOf = (stacks) => new Set(stacks.all.map(({ stack }) => /^\[\d+\]([^;]*)/.exec(stack)[1]));

/** Runs the shell code, then stackprobe, in a PID namespace of their own. */
const after = (script) => [...ISOLATED, 'sh', '-c', `${script}\nexec "$@"`, 'sh'];

test('--pid takes a process, its present children and its later ones, and no other', KERNEL, async (t) => {
  const [early, late, stranger] = ['early', 'late', 'stranger'].map(named);
  await startWorkload(t, ['sh', '-c', `echo ready; exec ${stranger} 1 60000`]);
  const script = `${early} 1 60000 & echo ready; read go; (${late} 1 300; true); kill $!`;
  const parent = await startWorkload(t, ['sh', '-c', script]);
  const recording = startRecord(['--frequency', 1000, '--pid', parent.pid]);
  await recording.started();
  parent.child.stdin.end('\n');
  const comms = commsOf(await recording.done);
  comms.delete('sh');
  assert.deepEqual(comms, new Set(['early', 'late']));
});

test('the host is its own PID namespace and those inside it, under its own pids', KERNEL, async (t) => {
  const [outside, beside, nested] = ['outside', 'beside', 'nested'].map(named);
  await startWorkload(t, ['sh', '-c', `echo ready; exec ${outside} 1 60000`]);
  const prefix = after(`${beside} 1 60000 & unshare --pid --fork ${nested} 1 60000 &`);
  const stacks = await record(['--frequency', 1000, '--duration', 1], { prefix });
  assert.ok(stacks.weight(/^\[2\]beside;_start;.*;bottom/) > 0, stacks.text);
  assert.ok(stacks.weight(/^\[([3-9]|\d\d)\]nested;_start;.*;bottom/) > 0, stacks.text);
  assert.equal(stacks.weight(/outside|swapper|^\[0\]/), 0);
});

slowTest('the application list picks and excludes, later processes too', KERNEL, async () => {
  const [server, cli, other] = ['redis-server', 'redis-cli', 'other'].map(named);
  const prefix = after(`${cli} 1 60000 & ${other} 1 60000 & (sleep 1; ${server} 1 60000 & ${other} 2 60000) &`);
  const entries = '{ comm = "redis" }, { comm = "cli$"; switch = "off" }, { comm = "other"; cmdline = " 2 6" }';
  const args = ['--frequency', 1000, '--duration', 2];
  const picked = await record(args, {
    prefix,
    config: `general = { whitelist_enable = true }; application = (${entries})`,
  });
  assert.deepEqual(commsOf(picked), new Set(['redis-server', 'other']));
  assert.equal(picked.weight(/^\[3\]other/), 0);
  const unpicked = commsOf(await record(args, { prefix, config: `application = (${entries})` }));
  assert.ok(unpicked.has('other') && unpicked.has('redis-server') && !unpicked.has('redis-cli'));
});

test("record writes its profile, then exits with the command's status", KERNEL, async () => {
  const failed = await record(['--', 'sh', '-c', `${named('child')} 1 200; exit 7`], { status: 7 });
  failed.assertShare(/\]child;.*bottom/, 80);
  await record(['--', 'sh', '-c', 'kill -TERM $$'], { status: 143 });
});

test('Ctrl-C still writes the profile', KERNEL, async (t) => {
  const { pid } = await startWorkload(t, ['sh', '-c', `echo ready; exec ${named('busy')} 1 60000`]);
  (await recordWork(pid, 0.1, ['--frequency', 1000])).assertShare(/\]busy;.*bottom/, 95);
});

test('with -o -, standard output holds the profile alone', KERNEL, async () => {
  const { stdout, stderr } = await stackprobe([
    'record',
    '-o',
    '-',
    '--',
    'sh',
    '-c',
    `echo hello; ${named('child')} 1 100`,
  ]);
  assert.match(stdout, /^(\[\d+\].* \d+\n)+$/);
  assert.match(stderr, /^hello$/m);
});

test('wrong arguments name their cause', KERNEL, async () => {
  const cwd = scratch();
  for (const [args, status, message] of [
    [['--frequency', '5001', '--', 'true'], 2, /from 1 to 5000/],
    [['--duration', 'soon', '--', 'true'], 2, /--duration/],
    [['--type', 'cpu', '--', 'true'], 2, /oncpu, offcpu/],
    [['--pid', '4194304'], 2, /there is no process 4194304/],
    [['-o', join(cwd, 'no/x.svg'), '--', 'true'], 2, /does not exist/],
    [['--', 'no-such-program'], 1, /cannot run no-such-program/],
  ]) {
    const result = await stackprobe(['record', ...args], { cwd });
    assert.equal(result.status, status, result.stderr);
    assert.match(result.stderr, message);
  }
});
