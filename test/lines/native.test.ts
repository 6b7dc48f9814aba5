import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, readdirSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { test } from 'node:test';
import { stackprobe } from '../support/cli.js';
import { build, Stacks } from '../support/recording.js';
import { needsKernel, slowTest, variants } from '../support/requirements.js';
import { addressesIn, agreement, recordPprof } from './oracle.js';

const KERNEL = needsKernel('g++', 'rustc', 'go', 'llvm-addr2line', 'llvm-dwp', 'dwz', 'objcopy');
const run = (folder, ...[command, ...args]) => execFileSync(command, args, { cwd: folder, stdio: 'pipe' });

/** Each gives the program to run, and the file to ask llvm-addr2line about if that is another. */
function altered(flags, alter, source = 'inlined.cpp') {
  return () => {
    const program = build(source, flags);
    copyFileSync(program, `${program}.whole`);
    alter(dirname(program), basename(program));
    return [program, `${program}.whole`];
  };
}

const BUILDS = {
  'C++ with DWARF 5': () => [build('inlined.cpp', ['-g'])],
  'C++ with DWARF 4, not position-independent': () => [build('inlined.cpp', ['-gdwarf-4', '-no-pie'])],
  'C++ optimized at link time, compressed with zlib': () => [build('inlined.cpp', ['-g', '-flto', '-gz=zlib'])],
  'C++ compressed with zstd': altered(['-g'], (folder, name) =>
    run(folder, 'objcopy', '--compress-debug-sections=zstd', name),
  ),
  'C++ with split DWARF': () => [build('inlined.cpp', ['-g', '-gsplit-dwarf'])],
  'C++ with a package of split DWARF': () => {
    const program = build('inlined.cpp', ['-gdwarf-4', '-gsplit-dwarf']);
    const parts = readdirSync(dirname(program)).filter((name) => name.endsWith('.dwo'));
    run(dirname(program), 'llvm-dwp', ...parts, '-o', `${program}.dwp`);
    for (const part of parts) rmSync(join(dirname(program), part));
    return [program];
  },
  'C++ stripped, with a debug file that dwz has shrunk': altered(['-g'], (folder, name) => {
    copyFileSync(join(folder, name), join(folder, 'twin'));
    run(folder, 'dwz', '-m', 'shared.debug', name, 'twin');
    run(folder, 'objcopy', '--only-keep-debug', '--compress-debug-sections=zlib', name, `${name}.debug`);
    run(folder, 'objcopy', '--strip-all', `--add-gnu-debuglink=${name}.debug`, name);
  }),
  Rust: () => [build('inlined.rs', ['-g'])],
  Go: () => [build('inlined.go')],
  'Go, stripped and position-independent': altered(
    ['-buildmode=pie'],
    (folder, name) => run(folder, 'strip', name),
    'inlined.go',
  ),
};

for (const [title, make] of variants(Object.entries(BUILDS), ([title]) => /DWARF 5|^(Rust|Go)$/.test(title))) {
  test(`${title} has the inlined functions and lines that llvm-addr2line gives`, KERNEL, async (t) => {
    const [program, reference = program] = make();
    const profile = await recordPprof([program, '1.5']);
    const addresses = addressesIn(profile, basename(program));
    const { percent, differences } = agreement(addresses, reference);
    t.diagnostic(`${percent.toFixed(2)}% of ${addresses.length} addresses`);
    assert.ok(percent >= 99, `${percent}%\n${differences}`);

    const stacks = new Stacks((await stackprobe(['render', profile, '-o', '-'])).stdout);
    for (const [name, share] of Object.entries({ sixty: 60, thirty: 30, ten: 10 })) {
      const measured = stacks.percent(new RegExp(`;[\\w:.]*\\b${name}(;|$)`));
      assert.ok(Math.abs(measured - share) <= 5, `${name} has ${measured}%`);
    }
  });
}

slowTest('go tool pprof lists our lines, and a profile survives a round trip through pprof', KERNEL, async () => {
  const profile = await recordPprof([build('inlined.cpp', ['-g']), '1']);
  const listing = execFileSync('go', ['tool', 'pprof', '-list', '^main$', profile], {
    encoding: 'utf8',
    stdio: 'pipe',
  });
  assert.match(listing, /^ +\S+ +[56]\d\d\.\d+ms +\d+:\s+cart\.sixty\(\);$/m);

  const again = profile.replace('.pb.gz', '-again.pb.gz');
  await stackprobe(['render', profile, '-o', again]);
  const [first, second] = await Promise.all(
    [profile, again].map((path) => stackprobe(['top', path, '--lines', '--json'])),
  );
  assert.match(first.stdout, /"shop::Cart::sixty \(workloads\/inlined\.cpp:\d+\)"/);
  assert.equal(second.stdout, first.stdout);
  assert.deepEqual(addressesIn(again, 'inlined'), addressesIn(profile, 'inlined'));
});
