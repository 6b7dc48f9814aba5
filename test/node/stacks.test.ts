import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { buildSync } from 'esbuild';
import { findSymbols } from '../../src/binary/elf/symbol-tables.js';
import { openElf } from '../elf/fixtures.js';
import { ISOLATED, STACKPROBE, scratch, stackprobe, until } from '../support/cli.js';
import { record, recordWork, startWorkload, WORKLOADS } from '../support/recording.js';
import { needsKernel, slowTest, variants } from '../support/requirements.js';
import { assertNoneMisnamed, assertSplit, hotLineOf, profile, profileChurn } from '../support/shop.js';
import { calls, NODES, SHOP, WHOLE_SHARES } from './nodes.js';

const KERNEL = needsKernel('strip');
const HOT_LINE = hotLineOf(SHOP);
const HOT_FUNCTION = join(WORKLOADS, 'hot-function.js');
const MAIN_THREAD = /;_start;|\[truncated\]/;

/** A copy of the file that holds V8, and a command that uses it. */
function copyOf(node, change) {
  const folder = scratch();
  const [library] = /\/\S*libnode\.so\S*/.exec(execFileSync('ldd', [node], { encoding: 'utf8' })) ?? [];
  const copy = join(folder, library ? library.replace(/.*\//, '') : 'node');
  copyFileSync(library ?? node, copy);
  change(copy);
  return library ? ['env', `LD_PRELOAD=${copy}`, `LD_LIBRARY_PATH=${library.replace(/[^/]*$/, '')}`, node] : [copy];
}

for (const node of NODES) {
  describe(node, KERNEL, () => {
    for (const [way, ...flags] of variants(
      [['shares'], ['shares', '--jitless'], ['littering']],
      ([way]) => way === 'shares',
    )) {
      test(`every function is there, with the right shares: ${way} ${flags}`, async (t) => {
        const stacks = await profile(t, [node, ...flags, SHOP, way], ['--duration', way === 'littering' ? 3 : 2]);
        assertSplit(t, stacks.only(MAIN_THREAD), WHOLE_SHARES, (name) =>
          calls('shares', 'Cart\\.total', `Cart\\.${name}`, 'burn'),
        );
      });
    }

    for (const flags of variants(
      [['--max-opt=0'], ['--max-opt=1', '--sparkplug'], ['--max-opt=2', '--sparkplug'], []],
      (flags) => flags.length === 0,
    )) {
      test(`the hot line is found, with ${flags[0] ?? 'no flags'}`, async (t) => {
        const known = execFileSync(node, ['--v8-options'], { encoding: 'utf8' }).includes('--max-opt ');
        const command = [node, ...(known || !flags[0] ? flags : ['--no-opt', ...flags.slice(1)]), SHOP, 'shares'];
        const stacks = await profile(t, command, ['--lines', '--duration', 0.5]);
        stacks
          .only(MAIN_THREAD)
          .assertShare(new RegExp(`;Cart\\.total \\(\\S+:\\d+\\).*;burn \\(\\S+:${HOT_LINE}\\)`), 90);
      });
    }

    slowTest('callbacks are under the built-in functions that call them, unless those are hidden', async (t) => {
      const stacks = (await profile(t, [node, SHOP, 'callbacks'], ['--duration', 0.5])).only(MAIN_THREAD);
      const [sorting, writing] = [calls('\\(anonymous:\\d+:\\d+\\)', 'burn'), calls('toJSON', 'burn')];
      stacks.assertShare(new RegExp(`${calls('callbacks')}(;[^;]*[^\\];]){2,}(${sorting}|${writing})`), 95);
      const config = 'general = { native_stack = false }';
      const hidden = await profile(t, [node, SHOP, 'callbacks'], ['--duration', 0.5], { config });
      hidden.only(/;main /).assertShare(new RegExp(`${calls('main', 'callbacks')}(${sorting}|${writing})`), 95);
    });

    slowTest('regular expressions and WebAssembly are told apart', async (t) => {
      const stacks = (await profile(t, [node, SHOP, 'foreign'], ['--duration', 0.5])).only(MAIN_THREAD);
      stacks.assertShare(WHOLE_SHARES, 98);
      stacks.assertShare(/;foreign .*;\(regular expression\)_\[js\]/, 10);
      stacks.assertShare(/;foreign .*;\(WebAssembly\)_\[js\]/, 10);
    });

    test('each worker thread has its own functions', async (t) => {
      // On one CPU they get equal time, whatever else runs.
      const { pid, child, output } = await startWorkload(t, ['taskset', '-c', '0', node, SHOP, 'workers']);
      await until('both workers', () => output.stdout === 'ready\nready\n');
      const stacks = await recordWork(pid, 1, ['--frequency', 2000]).finally(() => child.kill('SIGKILL'));
      const working = stacks.only(/;burn /);
      assert.ok(working.total > stacks.total / 4, stacks.text);
      working.assertShare(new RegExp(calls('main', 'shares', 'Cart\\.total')), 20);
      working.assertShare(new RegExp(calls('main', 'callbacks')), 20);
      working.assertShare(/;start_thread;.*;main [^;]*;(shares .*;Cart\.|callbacks (?!.*Cart))/, 99);
    });

    test('a blocking call shows its JavaScript caller', async (t) => {
      const stacks = await profile(t, [node, SHOP, 'blocking'], ['--type', 'offcpu', '--duration', 1.5]);
      assert.ok(stacks.weight(/;blocking [^;]*;execFileSync \(node:child_process\).*;__schedule/) > 1e6, stacks.text);
    });

    test('functions that come and go never take the name of another', async (t) => {
      const stacks = await profileChurn(t, [node, '--expose-gc', SHOP, 'churn']);
      assert.ok(assertNoneMisnamed(stacks) > 20, stacks.text);
    });

    slowTest('a stripped copy in its own namespaces is whole', async (t) => {
      const command = copyOf(node, (copy) => execFileSync('strip', [copy]));
      const stacks = await profile(t, [...ISOLATED, ...command, SHOP, 'callbacks'], ['--duration', 0.5]);
      stacks
        .only(/;burn |\[truncated\]/)
        .assertShare(/;__libc_start_main;.*;main [^;]*;callbacks [^;]*;V8 builtin;/, 98);
    });
  });
}

for (const sourcemap of variants(['linked', 'inline'], (kind) => kind === 'linked')) {
  test(`files and lines come from a ${sourcemap} source map`, KERNEL, async (t) => {
    const folder = scratch();
    mkdirSync(join(folder, 'source'));
    copyFileSync(SHOP, join(folder, 'source/shop.cts'));
    const outfile = join(folder, 'built.cjs');
    buildSync({ entryPoints: [join(folder, 'source/shop.cts')], outfile, sourcemap, minifyWhitespace: true });
    const stacks = await profile(t, [process.execPath, outfile, 'shares'], ['--lines', '--duration', 0.5]);
    stacks.only(MAIN_THREAD).assertShare(new RegExp(`;Cart\\.total .*;burn \\(source/shop\\.cts:${HOT_LINE}\\)`), 95);
  });
}

slowTest(
  'a source map that was replaced while its script runs is not used, and a warning says so',
  KERNEL,
  async (t) => {
    const [source, outfile] = ['shop.cts', 'built.cjs'].map((name) => join(scratch(), name));
    const deploy = (text) => {
      writeFileSync(source, text);
      buildSync({ entryPoints: [source], outfile, sourcemap: true });
    };
    deploy(readFileSync(SHOP));
    const { pid } = await startWorkload(t, [process.execPath, outfile, 'shares']);
    deploy(`console.debug(process.pid);\n${readFileSync(SHOP)}`);
    const stacks = await record(['--frequency', 1000, '--lines', '--duration', 0.5, '--pid', pid]);
    stacks.only(MAIN_THREAD).assertShare(/;burn \(\S+\/built\.cjs:\d+\)/, 95);
    assert.match(stacks.stderr, /warning: the source map of \S+built\.cjs does not fit/);
  },
);

slowTest('a V8 that cannot be read gets one warning, and its names from its perf map', KERNEL, async () => {
  const changed = 'v8dbg_SmiShiftSize';
  const command = copyOf(process.execPath, (copy) => {
    const elf = openElf(copy);
    const at = elf.offsetOfAddress(findSymbols(elf, [changed]).get(changed).address);
    writeFileSync(copy, readFileSync(copy).fill(0, at, at + 1));
  });
  // Its /tmp is its own, and the copy is reached through the working folder.
  const script = `exec 3<"$0"; cd ${dirname(command.find((word) => word.includes('/tmp')).replace(/.*=/, ''))}; mount -t tmpfs none /tmp
    "$@" -e 'setTimeout(() => {}, 4000)' # while its unwind table is built
    exec "$@" - <&3`;
  const inFolder = command.map((word) => word.replace(/\/tmp\/.*\//, './'));
  const run = (...flags) =>
    record(['--frequency', 1000, '--', ...ISOLATED, 'sh', '-c', script, HOT_FUNCTION, ...inFolder, ...flags]);
  const plain = await run();
  assert.equal(
    plain.stderr.match(/warning: .*V8 [\d.]+ was built with pointer compression.*--perf-basic-prof/g).length,
    1,
  );
  assert.match(plain.stderr, /processes that run JavaScript, and none of their JavaScript functions is shown/);
  plain.assertShare(/;_start;.*;Builtins_JSEntry;.*\[unknown\]/, 50);
  (await run('--perf-basic-prof')).assertShare(/priceCart[^;]*_\[j\]/, 50);
});

test("stackprobe's own profile has its own functions, and only those are own code", KERNEL, async () => {
  const [input, output] = ['in.folded', 'out.folded'].map((name) => join(scratch(), name));
  writeFileSync(input, Array.from({ length: 200_000 }, (_, n) => `a${n % 7};b${n % 1009};c${n} 1\n`).join(''));
  const stacks = await record(['--frequency', 1000, '--', ...STACKPROBE, 'render', '-o', `${output}.svg`, input]);
  assert.ok(stacks.percent(/;CallTree\.\w+ \(cli\/render\.js\)_\[js\]/) > 1, stacks.text.slice(0, 3000));
  writeFileSync(output, stacks.only(/cli\/render\.js/).text);
  const { stdout } = await stackprobe(['render', '--frames', 'own', '-o', '-', output]);
  assert.match(stdout, /\(cli\/render\.js\)_\[js\] \d+$/m);
  assert.doesNotMatch(stdout, /(\(node:[^;]*|Builtins_\w+) \d+$/m);
});
