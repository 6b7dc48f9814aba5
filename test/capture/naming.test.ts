import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { openElf } from '../elf/fixtures.js';
import { ISOLATED, scratch, stackprobe } from '../support/cli.js';
import { build, record, startWorkload, WORKLOADS } from '../support/recording.js';
import { needsKernel, slowTest } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');
const FAST = ['--frequency', 2000, '--'];
const withLeaf = (leaf, flags = [], name = leaf) => build('recursion.c', [`-DLEAF=${leaf}`, ...flags], { name });

test('a shell loop of 50 ms programs is named, though each is deleted as it ends', KERNEL, async (t) => {
  const [program, copy] = [withLeaf('brief', ['-Wl,--build-id=none']), join(scratch(), 'brief')];
  const loop = `for i in $(seq 40); do cp ${program} ${copy}; ${copy} 1 50; rm ${copy}; done`;
  const stacks = (await record(['--frequency', 1000, '--', 'nice', '-n', 5, 'sh', '-c', loop])).only(/\]brief/);
  t.diagnostic(`${stacks.assertShare(/;brief(;|$)/, 95).toFixed(1)}% named`);
});

test('a binary that is replaced while it runs keeps its own names', KERNEL, async (t) => {
  const [old, fresh] = [withLeaf('old_leaf', [], 'server'), withLeaf('new_leaf')];
  const { pid } = await startWorkload(t, ['sh', '-c', `echo ready; exec ${old} 1 60000`]);
  while (readFileSync(`/proc/${pid}/comm`, 'utf8') !== 'server\n');
  renameSync(fresh, old);
  const stacks = await record(['--pid', pid, ...FAST, old, 1, 300]);
  stacks.only(new RegExp(`^\\[${pid}\\]`)).assertShare(/;main;descend;old_leaf/, 99);
  stacks.only(new RegExp(`^\\[(?!${pid}\\])`)).assertShare(/;main;descend;new_leaf/, 95);
});

test('libraries loaded in turn at one address each keep their names', KERNEL, async () => {
  const libraries = ['first', 'second'].flatMap((name) => [
    withLeaf(name, ['-shared', '-fPIC'], `lib${name}.so`),
    name,
  ]);
  const stacks = await record([...FAST, build('situations.c'), 'dlopen', 500, ...libraries]);
  for (const name of ['first', 'second']) stacks.assertShare(new RegExp(`;main;load_and_call;${name}`), 40);
});

test('a process that execs is two processes under one pid', KERNEL, async () => {
  const stacks = await record([...FAST, build('situations.c'), 'exec', 500, withLeaf('after'), 1, 500]);
  const [, pid] = /^\[(\d+)\]/.exec(stacks.text);
  stacks.assertShare(new RegExp(`^\\[${pid}\\]situations;.*;main;before_exec`), 40);
  stacks.assertShare(new RegExp(`^\\[${pid}\\]after;.*;descend;after`), 40);
});

test('the program behind wrappers has its table before its first sample', KERNEL, async () => {
  const stacks = await record([
    ...FAST,
    'env',
    'MODE=fast',
    'timeout',
    '60',
    'nice',
    '-n',
    0,
    withLeaf('wrapped'),
    1,
    100,
  ]);
  stacks.only(/\]wrapped;/).assertShare(/;_start;.*;main;descend;wrapped/, 80);
  assert.equal(stacks.accounting.cut.table_pending, undefined);
});

test('a reused pid does not inherit its names', KERNEL, async () => {
  const reusing = (leaf) => `echo 499 >/proc/sys/kernel/ns_last_pid; ${withLeaf(leaf)} 1 400`;
  const stacks = await record([...FAST, 'sh', '-c', `${reusing('one')}; ${reusing('two')}; true`], {
    prefix: ISOLATED,
  });
  for (const leaf of ['one', 'two']) stacks.assertShare(new RegExp(`^\\[500\\]${leaf};(.*;)?${leaf}(;|$)`), 45);
});

test('a separate debug file names a stripped program, from a debug_dir of its application', KERNEL, async () => {
  const [program, debugDir] = [withLeaf('secret', [], 'stripped'), scratch()];
  const { buildId } = openElf(program);
  mkdirSync(join(debugDir, '.build-id', buildId.slice(0, 2)), { recursive: true });
  const debugFile = join(debugDir, '.build-id', buildId.slice(0, 2), `${buildId.slice(2)}.debug`);
  execFileSync('objcopy', ['--only-keep-debug', program, debugFile]);
  execFileSync('strip', [program]);
  const command = [...FAST, 'sh', '-c', `${program} 1 500; true`];
  (await record(command)).assertShare(/;stripped\+0x[0-9a-f]+;stripped\+0x[0-9a-f]+/, 85);
  const config = `application = ({ comm = "stripped"; debug_dir = "${debugDir}" })`;
  (await record(command, { config })).assertShare(/;main;descend;secret/, 85);
});

test('a FIFO or a link in place of a perf map costs only its names', KERNEL, async () => {
  for (const plant of ['mkfifo /tmp/perf-1.map', 'ln -s /dev/zero /tmp/perf-1.map']) {
    const script = `mount -t tmpfs none /tmp; ${plant}; exec "$0" -e 'for (let i = 0; i < 3e8; i++);'`;
    const config = 'general = { unwind = "kernel" }';
    const stacks = await record([...FAST, ...ISOLATED, 'sh', '-c', script, process.execPath], { config });
    assert.ok(stacks.weight(/\[unknown\]/) > 0 && stacks.weight(/;v8::/) > 0);
  }
});

slowTest(
  "a JVM's stacks that the kernel's walker cut are grafted under main",
  needsKernel('javac', 'jcmd'),
  async (t) => {
    const classes = scratch();
    execFileSync('javac', ['-d', classes, join(WORKLOADS, 'Depths.java')]);
    const flags = ['-XX:+PreserveFramePointer', '-XX:-Inline', '-Xcomp', '-XX:CompileCommand=compileonly,Depths::*'];
    const { pid } = await startWorkload(t, ['java', ...flags, '-cp', classes, 'Depths']);
    t.after(() => rmSync(`/tmp/perf-${pid}.map`, { force: true }));
    execFileSync('jcmd', [String(pid), 'Compiler.perfmap']);
    const config = 'general = { unwind = "kernel" }';
    const stacks = await record(['--frequency', 2000, '--duration', 2, '--pid', pid], { config });
    t.diagnostic(`${stacks.accounting.grafted} µs grafted of ${stacks.accounting.cut.depth_limit} cut`);
    assert.ok(stacks.accounting.cut.depth_limit > stacks.total / 4);
    stacks.assertShare(/;Depths\.main_\[j\];Depths\.serve_\[j\];.*;Depths\.deepLeaf_\[j\]/, 35);
    stacks.assertShare(/;Depths\.main_\[j\];Depths\.serve_\[j\](;Depths\.descend_\[j\]){21};Depths\.shallowLeaf/, 35);
  },
);

test('hostile process and function names give well-formed XML', needsKernel('gcc', 'xmllint'), async () => {
  const program = withLeaf('XXXXXXXXXXXX');
  const hostile = '<&">;\x1b\n\xe2\x82]]>';
  writeFileSync(program, readFileSync(program, 'latin1').replaceAll('XXXXXXXXXXXX', hostile), 'latin1');
  const script = `${program} 1 200; ${build('situations.c')} renamed 200 "$(printf '<&">;\\033\\n\\342\\202')"`;
  const svg = join(scratch(), 'hostile.svg');
  assert.equal((await stackprobe(['record', '-o', svg, '--', 'sh', '-c', script])).status, 0);
  const { status, stdout, stderr } = spawnSync('xmllint', ['--xpath', 'string(/)', svg], { encoding: 'utf8' });
  assert.equal(status, 0, stderr);
  assert.ok(stdout.includes('<&">:??\ufffd]]>'), 'the function');
  assert.match(stdout, /\[\d+\]<&">:\?\?\ufffd/);
});
