// A runtime may store its position only at calls, or describe its code only there. Neither may give a hot loop's time to
// the calls around it.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { JDKS } from '../java/jdks.js';
import { NODES } from '../node/nodes.js';
import { modesOf, PHPS, versionOf } from '../php/phps.js';
import { PYTHONS } from '../python/pythons.js';
import { assertWhole, build, WORKLOADS } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';
import { listed, profile } from '../support/shop.js';

const succeeds = (command, ...args) => spawnSync(command, args).status === 0;
const pathOf = (file) => join(WORKLOADS, file);

/** `hasLines` says that the loop's own lines are known, and `isQuick` that `npm test` runs it. */
const way = (program, file, flags, { hasLines = true, isQuick = false, command = undefined } = {}) => ({
  title: `${program} ${flags.filter((flag) => !/^-[nd]$|_size=|_protection=|^zend_ext/.test(flag)).join(' ')}`,
  command: command ?? (() => [program, ...flags, pathOf(file)]),
  ...{ program, file, hasLines, isQuick },
});

const WAYS = [
  ...PHPS.flatMap((php) =>
    Object.entries(modesOf(versionOf(php))).map(([mode, flags]) =>
      way(php, 'once.php', flags, { hasLines: !mode.includes('JIT'), isQuick: mode !== 'plain' }),
    ),
  ),
  ...PYTHONS.flatMap((python) => {
    const command = () => ['env', 'PYTHON_JIT=1', python, pathOf('once.py')];
    const hasJit = succeeds(python, '-c', 'import sys; assert sys._jit.is_available()');
    const jit = hasJit ? [way(python, 'once.py', ['with its JIT'], { command, hasLines: false, isQuick: true })] : [];
    return [way(python, 'once.py', [], { isQuick: true }), ...jit];
  }),
  ...listed('STACKPROBE_TEST_RUBIES', 'ruby').flatMap((ruby) => [
    way(ruby, 'once.rb', [], { isQuick: true }),
    ...['YJIT', 'ZJIT']
      .map((jit) => [`--${jit.toLowerCase()}`, `--${jit.toLowerCase()}-call-threshold=2`, jit])
      .filter(([flag, , jit]) => succeeds(ruby, flag, '-e', `exit RubyVM::${jit}.enabled?`))
      .map((flags) => way(ruby, 'once.rb', flags.slice(0, 2), { hasLines: false, isQuick: true })),
  ]),
  ...NODES.flatMap((node) =>
    [['--jitless'], ['--max-opt=1', '--sparkplug'], ['--max-opt=2', '--maglev'], []]
      .filter((flags) => succeeds(node, ...flags, '-e', ''))
      .map((flags) => way(node, 'once.cjs', flags, { hasLines: flags[1] !== '--maglev', isQuick: flags.length < 2 })),
  ),
  // With the serial collector, a counted loop has no safepoint, and so no record at all.
  ...JDKS.flatMap((jdk) =>
    [
      ['-Xint'],
      ['-XX:TieredStopAtLevel=1'],
      ['-XX:+UseG1GC'],
      ['-XX:+UseSerialGC'],
      ['-XX:+UseSerialGC', '-XX:+UnlockDiagnosticVMOptions', '-XX:+DebugNonSafepoints'],
    ].map((flags) =>
      way(jdk.javac, 'java/Once.java', flags, {
        command: () => jdk.command('-Xbatch', ...flags, 'demo.Once'),
        hasLines: flags.at(-1) !== '-XX:+UseSerialGC' && (jdk.version > 8 || flags[0] !== '-XX:+UseG1GC'),
        isQuick: flags.at(-1).endsWith('GC'),
      }),
    ),
  ),
  ...Object.entries({ gcc: 'once.c', rustc: 'once.rs', go: 'once.go' }).map(([compiler, file]) =>
    way(compiler, file, [], { command: () => [build(file, compiler === 'go' ? [] : ['-g'])] }),
  ),
];

for (const { title, program, file, command, hasLines } of variants(WAYS, ({ isQuick }) => isQuick)) {
  test(`a line that runs once beside a hot loop gets none of its time: ${title}`, needsKernel(program), async (t) => {
    const lines = readFileSync(pathOf(file), 'utf8').split('\n');
    const [before, after] = lines.flatMap((line, index) => (line.endsWith(' once') ? [index + 1] : []));
    const inLoop = Array.from({ length: after - before - 1 }, (_, index) => before + 1 + index);
    const at = (numbers) => new RegExp(`total \\([^;]*${basename(file)}:(${numbers.join('|')})\\)`);

    const all = await profile(t, command(), ['--lines', '--duration', 0.4]);
    // A method that is inlined where its code has no record is charged to its caller.
    const stacks = all.only(/total\b|Once\.main/);
    assert.ok(stacks.total > all.total / 4, all.text);
    assertWhole(t, all, 95);
    t.diagnostic(`${stacks.percent(at([before, after]))}% once, ${stacks.percent(at(inLoop))}% in the loop`);
    assert.ok(stacks.percent(at([before, after])) < 5, stacks.text);
    if (hasLines) stacks.assertShare(at(inLoop), 85);
  });
}
