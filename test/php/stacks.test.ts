import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { scratch } from '../support/cli.js';
import { record, WORKLOADS } from '../support/recording.js';
import { needsKernel, slowTest, variants } from '../support/requirements.js';
import { assertNoneMisnamed, assertSplit, hotLineOf, profile, profileChurn } from '../support/shop.js';
import { modesOf, PHPS, versionOf } from './phps.js';

const KERNEL = needsKernel(...PHPS);
const SHOP = join(WORKLOADS, 'shop.php');

const calls = (...names) => names.map((name) => `;${name} \\(workloads/shop\\.php\\)_\\[php\\]`).join('');
const WHOLE = new RegExp(`^(?!.*\\[(truncated|unknown)\\]).*;_start;.*${calls('\\{main\\}', 'main')}`);
const partOf = (name) => calls('shares', 'Cart::total', `Cart::${name}`, 'burn');

for (const php of PHPS) {
  describe(php, KERNEL, () => {
    const version = versionOf(php);

    for (const [mode, flags] of variants(Object.entries(modesOf(version)), ([mode]) => /plain|tracing/.test(mode))) {
      test(`every function is there, with the right shares: ${mode}`, async (t) => {
        assertSplit(t, await profile(t, [php, ...flags, SHOP, 'shares'], ['--duration', 2]), WHOLE, partOf);
      });

      slowTest(`callbacks and generators are under the built-in functions that call them: ${mode}`, async (t) => {
        const stacks = await profile(t, [php, ...flags, SHOP, 'callbacks'], ['--duration', 0.5]);
        stacks.assertShare(WHOLE, 98);
        const through = (builtIn, name) => `;${builtIn}_\\[php\\](;[^;]*[^\\];]){2,}${calls(name, 'burn')}`;
        const either = `${through('array_map', '\\{closure:17\\}')}|${through('iterator_to_array', 'produce')}`;
        stacks.only(/;burn /).assertShare(new RegExp(`${calls('main', 'callbacks')}(${either})`), 98);
      });
    }

    test('generators that delegate are between their reader and the one that runs', async (t) => {
      const stacks = await profile(t, [php, SHOP, 'delegates'], ['--lines', '--frames', 'user', '--duration', 0.5]);
      const chain = ['delegates', 'report', 'pages', 'pages', 'produce'].map(
        (name) => `;${name} \\(\\S+:\\d+\\)_\\[php\\]`,
      );
      stacks.only(/;burn /).assertShare(new RegExp(chain.join('')), 98);
      const line = readFileSync(SHOP, 'utf8').split('yield from pages(1)')[0].split('\n').length;
      stacks.only(/;burn /).assertShare(new RegExp(`;report \\(\\S+:${line}\\)`), 98);
    });

    test('the hot line is found', async (t) => {
      const stacks = await profile(t, [php, SHOP, 'shares'], ['--lines', '--duration', 0.5]);
      stacks.assertShare(new RegExp(`;Cart::total \\(\\S+:12\\).*;burn \\(\\S+:${hotLineOf(SHOP)}\\)`), 95);
    });

    slowTest('a compiled regular expression is under its caller', async (t) => {
      const stacks = await profile(t, [php, SHOP, 'patterns'], ['--duration', 0.5]);
      stacks.assertShare(WHOLE, 98);
      stacks.assertShare(new RegExp(`${calls('main', 'patterns')}.*preg_match`), 50);
    });

    if (version >= 80100)
      slowTest('a fiber has its own functions', async (t) => {
        const stacks = (await profile(t, [php, SHOP, 'fibers'], ['--duration', 0.5])).only(/;burn /);
        stacks.assertShare(new RegExp(`^(?!.*(\\[truncated\\]|;main \\()).*${calls('shares', 'Cart::total')}`), 98);
      });

    test('a wait on a socket shows its caller', async (t) => {
      const stacks = await profile(t, [php, SHOP, 'waits'], ['--type', 'offcpu']);
      stacks.assertShare(new RegExp(`${calls('main', 'waits')};fread_\\[php\\];.*poll_\\[k\\]`), 90);
    });

    test('functions that are made at run time never take the name of another', async (t) => {
      assert.ok(assertNoneMisnamed(await profileChurn(t, [php, SHOP, 'churn'])) > 20);
    });
  });
}

test('an unknown version gets one warning, and keeps its native frames', KERNEL, async () => {
  const [copy, php] = [join(scratch(), 'php'), String(execFileSync('php', ['-r', 'echo PHP_BINARY;']))];
  const changed = readFileSync(php, 'latin1').replaceAll(/(?<=X-Powered-By: PHP\/)\d/g, '5');
  writeFileSync(copy, changed, { encoding: 'latin1', mode: 0o755 });
  const stacks = await record(['--frequency', 1000, '--', copy, '-n', '-r', 'for ($n = 0; $n < 2e8; $n++);']);
  assert.equal(stacks.stderr.match(/warning: .*PHP 5\.\d is not one of/g).length, 1, stacks.stderr);
  assert.match(stacks.stderr, /processes that run PHP, and none of their PHP functions is shown/);
  stacks.assertShare(/^(?!.*_\[php\]).*;__libc_start_main;.*;zend_execute;/, 80);
});
