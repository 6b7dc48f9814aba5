import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { findSymbols } from '../../src/binary/elf/symbol-tables.js';
import { loopIn } from '../../src/runtimes/loop.js';
import { startService } from '../agent/running-service.js';
import { compile, openElf } from '../elf/fixtures.js';
import { ISOLATED, scratch } from '../support/cli.js';
import { record, Stacks, startRecord, startWorkload, WORKLOADS } from '../support/recording.js';
import { hasProgram, needsKernel, needsPrograms, slowTest, variants } from '../support/requirements.js';
import { assertNoPythonMisnamed } from '../support/shop.js';
import { PYTHONS, SYSTEM_PYTHON } from './pythons.js';

const KERNEL = needsKernel(...PYTHONS);
const SHOP = join(WORKLOADS, 'shop.py');
const SWITCHES = join(WORKLOADS, 'switches.py');

const py = (name) => `${name} \\(workloads/shop\\.py\\)_\\[p\\]`;
/** These Python functions, in this order, with nothing but native frames between them. */
const calls = (...names) => new RegExp(names.map((name) => `;${py(name)}`).join('(?:;[^;]*[^\\];])*'));

async function profile(t, command, args = [], options = {}) {
  const { pid } = await startWorkload(t, command);
  return record(['--frequency', 2000, '--duration', 1, '--pid', pid, ...args], options);
}

slowTest("a greenlet's stack ends at its own first frame", needsKernel(SYSTEM_PYTHON), async () => {
  const stacks = await record(['--frequency', 2000, '--', SYSTEM_PYTHON, SWITCHES, 'greenlets']);
  assert.ok(stacks.percent(/;spin \(/) > 50, stacks.text);
  stacks.only(/;spin \(/).assertShare(/^(?!.*(\[truncated\]|;_start;|;in_greenlets )).*\.serve \(.*;spin \(/, 97);
});

for (const python of PYTHONS) {
  const minor = () => Number(execFileSync(python, ['-c', 'import sys; print(sys.version_info[1])']));
  const method = (owner, name) => (minor() >= 11 ? `${owner}\\.${name}` : name);

  test(`${python}: every Python frame is there, with the right shares`, KERNEL, async (t) => {
    const stacks = await profile(t, [python, SHOP, 'shares'], ['--duration', 3]);
    const outer = ['<module>', 'main', 'shares', method('Cart', 'total')];
    const whole = stacks.assertShare(new RegExp(`^[^;]*;_start;.*${calls(...outer, '[\\w.]+', 'burn').source}`), 98);
    const shares = ['sixty', 'thirty', 'ten'].map((name) => stacks.percent(calls(method('Cart', name), 'burn')));
    t.diagnostic(
      `3.${minor()}: ${whole.toFixed(1)}% of ${stacks.accounting.samples} whole; ${shares.map((share) => share.toFixed(1))}`,
    );
    for (const [index, expected] of [60, 30, 10].entries())
      assert.ok(Math.abs(shares[index] - expected) <= 5, `${shares}`);
  });

  test(
    `${python}: a callback shows under the C function that calls it, unless C frames are hidden`,
    KERNEL,
    async (t) => {
      const stacks = await profile(t, [python, SHOP, 'callback']);
      stacks.assertShare(new RegExp(`;${py('callback')};([^;]+;){2,}_PyEval_EvalFrameDefault;${py('by_price')};`), 97);
      const hidden = await profile(t, [python, SHOP, 'callback'], [], { config: 'general = { native_stack = false }' });
      hidden.assertShare(new RegExp(['<module>', 'main', 'callback', 'by_price', 'burn'].map(py).join(';')), 97);
    },
  );

  slowTest(`${python}: a sub-interpreter's frames follow those that started it`, KERNEL, async () => {
    const stacks = await record(['--frequency', 2000, '--', python, SWITCHES, 'subinterpreter']);
    assert.ok(stacks.percent(/;spin \(/) > 75, stacks.text);
    stacks.only(/;spin \(/).assertShare(/;_start;.*;in_subinterpreter \(.*;<module> \(<string>\).*;spin \(/, 97);
  });

  if (hasProgram(python) && minor() >= 12) {
    test(`${python}: its own perf trampolines hide nothing`, KERNEL, async (t) => {
      const { pid } = await startWorkload(t, [python, '-X', 'perf', SHOP, 'shares']);
      t.after(() => rmSync(`/tmp/perf-${pid}.map`, { force: true }));
      const stacks = await record(['--frequency', 2000, '--duration', 1, '--pid', pid]);
      stacks.assertShare(/^[^;]*;_start;.*;main \(.*;shares \(.*;Cart\.total \(.*;burn \(/, 97);
    });
  }

  test(`${python}: generators, coroutines and names in any script`, KERNEL, async (t) => {
    const stacks = await profile(t, [python, SHOP, 'suspended']);
    stacks.assertShare(calls('suspended', 'produce', 'burn'), 20);
    stacks.assertShare(
      new RegExp(`${py('suspended')};.*run \\(asyncio/runners\\.py\\).*${calls('handle', 'fetch', 'burn').source}`),
      20,
    );
    stacks.assertShare(calls('suspended', method('Größe', '__init__'), '计算𠀀', 'burn'), 20);
  });

  slowTest(`${python}: each thread has its own stack, with or without the GIL, running or stuck`, KERNEL, async (t) => {
    const { pid } = await startWorkload(t, [python, SHOP, 'threads']);
    const running = await record(['--frequency', 2000, '--duration', 1, '--pid', pid]);
    running.only(/;deflate(;|$)/).assertShare(new RegExp(`${py('compresses')};.*;deflate`), 98);
    running.assertShare(new RegExp(py('matches')), 15);
    assert.equal(running.weight(/compresses.*matches|matches.*(compresses|deflate)/), 0);
    const waiting = await record(['--type', 'offcpu', '--duration', 1, '--pid', pid]);
    assert.ok(waiting.weight(new RegExp(`${py('stuck')};.*futex`)) > 950_000, waiting.text);
  });
}

slowTest('a renamed copy in a container, and a virtual environment, are recognized', KERNEL, async (t) => {
  const folder = scratch();
  const inContainer = `mount -t tmpfs none ${folder}; cp ${SYSTEM_PYTHON} ${folder}/till; exec ${folder}/till ${SHOP} shares`;
  (await profile(t, [...ISOLATED, 'sh', '-c', inContainer])).assertShare(new RegExp(`\\]till;.*${py('burn')}`), 95);
  execFileSync(SYSTEM_PYTHON, ['-m', 'venv', '--without-pip', '--copies', folder]);
  (await profile(t, [join(folder, 'bin/python'), SHOP, 'shares'])).assertShare(calls('burn'), 95);
});

test('a worker that is forked during the recording has its Python stack', KERNEL, async (t) => {
  const { pid, child } = await startWorkload(t, [SYSTEM_PYTHON, SHOP, 'forks']);
  const recording = startRecord(['--frequency', 2000, '--pid', pid]);
  await recording.started();
  child.stdin.end('\n');
  (await recording.done).only(new RegExp(`^\\[(?!${pid}\\])`)).assertShare(calls('main', 'forks', 'burn'), 90);
});

for (const type of variants(['mem', 'memleak'], (type) => type === 'memleak')) {
  test(`${type} has Python frames too`, KERNEL, async () => {
    const script =
      'import os, time\ndef hoards(): return [bytearray(1 << 20) for _ in range(64)]\ntime.sleep(1)\nkept = hoards()\nos._exit(0)';
    const stacks = await record([
      '--type',
      type,
      '--',
      SYSTEM_PYTHON,
      '-c',
      `for _ in range(10 ** 6): str(_)\n${script}`,
    ]);
    stacks.assertShare(/;hoards \(<string>\)_\[p\];/, 80);
  });
}

test('an unsupported version keeps its native frames, with one message', KERNEL, async (t) => {
  const future = join(scratch(), 'python-future');
  copyFileSync(realpathSync(SYSTEM_PYTHON), future);
  const elf = openElf(future);
  const minorAt = elf.offsetOfAddress(findSymbols(elf, ['Py_Version']).get('Py_Version').address) + 2;
  writeFileSync(future, readFileSync(future).fill(99, minorAt, minorAt + 1));
  const stacks = await profile(t, [future, SHOP, 'shares']);
  stacks.assertShare(/;_start;.*;_PyEval_EvalFrameDefault/, 99);
  assert.equal(stacks.weight(/_\[p\]/), 0);
  assert.equal(
    stacks.stderr.match(/Python 3\.99 has an unknown table of offsets, so it keeps its native frames/g).length,
    1,
  );
});

test('functions that come and go never get a wrong name', KERNEL, async (t) => {
  const config =
    'general = { aggregation_period = 1; period = 2; whitelist_enable = true }; application = ({ comm = "python" })';
  const setUp = [0.3, 40].map((ms) => `${SYSTEM_PYTHON} ${SHOP} churn ${ms} >/dev/null &`).join('\n');
  const service = await startService(t, config, { setUp });
  // Each function runs for some CPU time, so a busy machine shows fewer of them in a second.
  await service.stores({ test: (text) => assertNoPythonMisnamed(new Stacks(text)) > 50 });
  await service.stop();
  assert.ok(assertNoPythonMisnamed(new Stacks(service.stored())) > 50);
});

test("a function's cold part is found without its symbol", needsPrograms('gcc'), () => {
  const cases = Array.from({ length: 20 }, (_, at) => `if (__builtin_expect(n[${at}] == ${at}, 0)) rare(${at});`);
  const source = `__attribute__((cold, noipa)) void rare(int n) {}
    __attribute__((noipa)) void hot(volatile int *n) { ${cases.join('')} n[0] = 1; } int main() {}`;
  const elf = openElf(compile(source, ['-O2']));
  const symbols = findSymbols(elf, ['hot', 'hot.cold']);
  assert.deepEqual(loopIn(elf, 'without-a-symbol', symbols.get('hot')).cold, symbols.get('hot.cold'));
});

slowTest(
  "a job's last phase is named, though it begins only two seconds before the job ends",
  needsKernel('gcc', '/usr/bin/python3'),
  async (t) => {
    const job = join(scratch(), 'job.py');
    const phase = (name, seconds) =>
      `def ${name}():\n  end = time.monotonic() + ${seconds}\n  while time.monotonic() < end: pass\n${name}()\n`;
    writeFileSync(job, `import time\n${phase('first_phase', 23)}${phase('last_phase', 2)}`);
    const service = await startService(t, '', { setUp: `/usr/bin/python3 ${job} &` });
    await service.aggregations(1);
    await service.stop();
    const stacks = new Stacks(service.stored());
    assert.ok(stacks.weight(/;last_phase /) > stacks.weight(/;first_phase /) / 25);
  },
);

slowTest(
  'functions that come and go are named in a process that is no longer young',
  needsKernel('gcc', '/usr/bin/python3'),
  async (t) => {
    const setUp = `/usr/bin/python3 ${SHOP} churn 40 >/dev/null & sleep 21`;
    const service = await startService(t, 'general = { aggregation_period = 20 }', { setUp });
    await service.aggregations(1);
    await service.stop();
    new Stacks(service.stored()).only(/[;.]churn[^;]*_\[p\]/).assertShare(/^(?!.*\[unknown\])/, 88);
  },
);
