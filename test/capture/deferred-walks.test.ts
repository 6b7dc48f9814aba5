import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertWhole, build, record } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

/** A shell hides the program from `record`, which would otherwise build its table first. */
const behindShell = (...command) => ['--frequency', 1000, '--', 'sh', '-c', `true; ${command.join(' ')}; true`];
const NO_CACHE = 'general = { cache_mb = 0 }';

function finishedWalks({ stderr }) {
  return [...stderr.matchAll(/finished (\d+) of \d+ walks/g)].reduce((sum, [, count]) => sum + Number(count), 0);
}

for (const [build_, env] of [
  ['bpf_loop', {}],
  ['a plain loop', { STACKPROBE_WITHOUT_BPF_LOOP: '1' }],
]) {
  test(`samples that come before their table are whole, with ${build_}`, needsKernel('gcc'), async (t) => {
    const program = build('recursion.c', ['-static']);
    const stacks = await record(behindShell(program, 900, 200), { config: NO_CACHE, env });
    assert.ok(finishedWalks(stacks) > 0, stacks.stderr);
    stacks.only(/;bottom/).assertShare(/^\[\d+\]recursion;_start;.*;main(;descend){900};bottom/, 100);
    assertWhole(t, stacks, 97);
  });
}

test('a walk that is finished later keeps to the depth limit', needsKernel('gcc'), async () => {
  const config = 'general = { cache_mb = 0; max_depth = 20 }';
  const stacks = await record(behindShell(build('recursion.c', ['-static']), 900, 200), { config });
  assert.ok(finishedWalks(stacks) > 0, stacks.stderr);
  assert.match(stacks.stderr, /% of stacks were cut by depth_limit: they are deeper than general\.max_depth/);
  stacks.only(/;bottom$/).assertShare(/^\[\d+\]recursion;\[truncated\](;descend){19};bottom$/, 100);
});

test(
  'a compiler is whole on its first run, through libraries that no sample had met',
  needsKernel('g++'),
  async (t) => {
    const compile = ["echo '#include <regex>' | g++ -xc++ -fsyntax-only -"];
    const stacks = await record(behindShell(...compile), { config: NO_CACHE });
    assert.ok(finishedWalks(stacks) > 20, stacks.stderr);
    assertWhole(t, stacks, 95);
  },
);
