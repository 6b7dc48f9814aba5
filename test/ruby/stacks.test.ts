import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, test } from 'node:test';
import { ISOLATED, scratch } from '../support/cli.js';
import { build, record, WORKLOADS } from '../support/recording.js';
import { needsKernel, slowTest, variants } from '../support/requirements.js';
import { assertNoneMisnamed, assertSplit, hotLineOf, listed, profile, profileChurn } from '../support/shop.js';

const RUBIES = listed('STACKPROBE_TEST_RUBIES', 'ruby');
const KERNEL = needsKernel('strip', ...RUBIES);
const SHOP = join(WORKLOADS, 'shop.rb');
const WITHOUT_C = { config: 'general = { native_stack = false }' };

/** A command that runs a changed copy of the file that holds the interpreter. */
function copyOf(ruby, change) {
  const script = 'puts File.read("/proc/self/maps")[%r{/\\S*libruby\\S*}] || RbConfig.ruby, $LOAD_PATH.join(":")';
  const [holder, loadPath] = String(execFileSync(ruby, ['-e', script])).split('\n');
  const copy = join(scratch(), basename(holder));
  copyFileSync(holder, copy);
  change(copy);
  const places = [`RUBYLIB=${loadPath}`, `LD_LIBRARY_PATH=${join(holder, '../../lib')}`];
  return ['env', ...places, ...(copy.includes('libruby') ? [`LD_PRELOAD=${copy}`, ruby] : [copy]), '--disable-gems'];
}

for (const ruby of RUBIES) {
  describe(ruby, KERNEL, () => {
    const succeeds = (...args) => spawnSync(ruby, args).status === 0;
    const hasClasses = succeeds('-e', 'exit RUBY_VERSION >= "3.3"');
    const own = (name) => `;${hasClasses ? name : name.replace(/\w+(#|\\\.)/, '')} \\(workloads/shop\\.rb\\)_\\[rb\\]`;
    /** Each is called by the one before, with nothing but native frames between. */
    const calls = (...names) => names.map(own).join('(;[^;]*[^\\];])*');
    const whole = (...names) => new RegExp(`^(?!.*\\[(truncated|unknown)\\]).*;_start;.*${calls(...names)}`);
    const partOf = (name) => calls('Object#shares', 'Cart\\.price', 'Cart#total', `Cart#${name}`, 'Object#burn');
    const jit = succeeds('--yjit', '-e', 'exit RubyVM::YJIT.enabled?') ? [['--yjit']] : [];

    for (const flags of variants([[], ...jit], (flags) => flags.length === 0)) {
      test(`every method is there, with the right shares ${flags}`, async (t) => {
        assertSplit(
          t,
          await profile(t, [ruby, ...flags, SHOP, 'shares'], ['--duration', 2]),
          whole('<main>', 'Object#main'),
          partOf,
        );
      });

      test(`blocks are under the C functions that call them ${flags}`, async (t) => {
        const stacks = await profile(t, [ruby, ...flags, SHOP, 'blocks'], ['--duration', 0.5]);
        stacks.assertShare(whole('Object#main'), 98);
        const order = `${own('Object#blocks')}.*map_\\[rb\\].*each_slice_\\[rb\\].*${own('block in Object#blocks')}.*sum_\\[rb\\];[^;]*[^\\];];`;
        stacks
          .only(/burn /)
          .assertShare(new RegExp(`${order}.*${calls('block \\(2 levels\\) in Object#blocks', 'Object#burn')}`), 98);
      });

      test(`methods that come and go never take the name of another ${flags}`, async (t) => {
        const stacks = await profileChurn(t, [ruby, ...flags, SHOP, 'churn']);
        assert.ok(assertNoneMisnamed(stacks) > 20, stacks.text);
      });
    }

    slowTest('a stripped copy in its own namespaces is whole', async (t) => {
      const command = copyOf(ruby, (copy) => execFileSync('strip', [copy]));
      const stacks = await profile(t, [...ISOLATED, ...command, SHOP, 'shares']);
      assertSplit(t, stacks, /^(?!.*\[(truncated|unknown)\]).*;__libc_start_main;.*main \(/, partOf);
    });

    test('the hot line is found', async (t) => {
      const stacks = await profile(t, [ruby, SHOP, 'shares'], ['--lines', '--duration', 0.5]);
      stacks.assertShare(new RegExp(`total \\(\\S+:14\\).*burn \\(\\S+:${hotLineOf(SHOP)}\\)`), 95);
    });

    test('900 methods deep is whole', async (t) => {
      const stacks = await profile(t, [ruby, SHOP, 'deep'], ['--duration', 0.5, '--frequency', 500]);
      const depths = stacks
        .only(whole('Object#main'))
        .matching(/deep .*burn /)
        .map(({ stack }) => stack.split('descend ').length - 1);
      assert.deepEqual([...new Set(depths)], [900]);
      stacks.assertShare(whole('Object#main'), 98);
    });

    for (const way of variants(['fibers', 'threads', 'forked'], (way) => way === 'threads')) {
      test(`each has its own methods: ${way}`, async (t) => {
        const stacks = await profile(t, [ruby, SHOP, way], [], WITHOUT_C);
        stacks.assertShare(/^(?!.*\[(truncated|unknown)\])/, 98);
        stacks.assertShare(new RegExp(`block [^;]*${way} [^;]*${calls('Object#shares', 'Cart\\.price')}`), 85);
        if (way !== 'forked') assert.equal(stacks.weight(/main \(.*shares /), 0);
      });
    }

    test('a wait on a lock or a socket shows its caller', async (t) => {
      const stacks = await profile(t, [ruby, SHOP, 'waits'], ['--type', 'offcpu', '--duration', 1.5]);
      for (const wait of [/synchronize.*waits .*read_\[rb\];/, /waits [^;]*;[^;]*synchronize[^;]*_\[rb\](?!.*\[rb\])/])
        assert.ok(stacks.weight(wait) > 0.8e6, `${wait}\n${stacks.text}`);
    });
  });
}

test('an unknown version gets one warning, and keeps its native frames', KERNEL, async () => {
  const ruby = build('future-ruby.c', ['-rdynamic'], { name: 'ruby' });
  const stacks = await record(['--frequency', 1000, '--', ruby]);
  assert.equal(stacks.stderr.match(/warning: .*Ruby \d\.9 is not one of/g).length, 1, stacks.stderr);
  assert.match(stacks.stderr, /processes that run Ruby, and none of their Ruby functions is shown/);
  stacks.assertShare(/^(?!.*_\[rb\]).*;__libc_start_main;.*;rb_profile_frames/, 80);
});
