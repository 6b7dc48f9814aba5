import assert from 'node:assert/strict';
import { readFileSync, rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { ISOLATED } from '../support/cli.js';
import { needsKernel } from '../support/requirements.js';
import { assertNoneMisnamed, assertSplit, listed, profile } from '../support/shop.js';
import { buildShop, DOTNET_ENVIRONMENT } from './dotnets.js';

const DOTNETS = listed('STACKPROBE_TEST_DOTNETS', 'dotnet');
const KERNEL = needsKernel(...DOTNETS);

const calls = (...names) => names.map((name) => `;Shop\\.${name}_\\[net\\]`).join('');
const SOUND = '^(?!.*\\[(truncated|unknown)\\])';
const WHOLE = new RegExp(`${SOUND}.*;__libc_start_main;.*;coreclr_execute_assembly;.*${calls('Program.Main')}`);
const partOf = (name) =>
  calls('Program.Shares', 'Cart.Total', `Cart.${name[0].toUpperCase()}${name.slice(1)}`, 'Cart.Burn');
const MODES = {
  tiered: {},
  optimized: { DOTNET_TieredCompilation: '0' },
  'no precompiled code': { DOTNET_ReadyToRun: '0' },
  'precompiled code alone': { DOTNET_TC_CallCounting: '0' },
};

/** `Type::Method` for each line of the runtime's own map, without namespaces' brackets, signatures and arguments. */
function methodsInPerfMap(pid) {
  let text = readFileSync(`/tmp/perf-${pid}.map`, 'utf8');
  for (const name of [`perf-${pid}.map`, `perfinfo-${pid}.map`]) rmSync(`/tmp/${name}`, { force: true });
  for (let depth = 0; depth < 8; depth++) text = text.replace(/(?<=\w|\])\[[^[\]\n]*\]/g, '');
  return new Set([...text.matchAll(/\] (\S+)::([^(\s]+)\(/g)].map(([, type, method]) => `${type}.${method}`));
}

for (const dotnet of DOTNETS) {
  describe(dotnet, KERNEL, () => {
    const shop = KERNEL.skip ? [] : buildShop(dotnet);
    const run = (t, way, args, environment, prefix = []) =>
      profile(t, [...prefix, ...shop, way], args, { environment: { ...DOTNET_ENVIRONMENT, ...environment } });

    for (const [mode, environment] of Object.entries(MODES)) {
      test(`every method is there, with the right shares: ${mode}`, async (t) => {
        const stacks = await run(t, 'shares', ['--duration', 4], environment);
        assertSplit(t, stacks.only(/^(?!.*;start_thread;)/), WHOLE, partOf);
      });

      test(`the class library's short calls, stubs and exceptions are whole: ${mode}`, async (t) => {
        const stacks = (await run(t, 'library', ['--duration', 12, '--frequency', 5000], environment)).only(
          /^(?!.*;start_thread;)/,
        );
        t.diagnostic(`${stacks.assertShare(WHOLE, 98).toFixed(1)}% whole`);
        stacks.assertShare(/;Shop\.Program\.Library_\[net\];(.*;)?System\.Text\.Json\.[\w.<>]+_\[net\]/, 10);
      });
    }

    test('in its own namespaces it is whole', async (t) => {
      assertSplit(t, (await run(t, 'shares', [], {}, ISOLATED)).only(/^(?!.*;start_thread;)/), WHOLE, partOf);
    });

    test('generics, lambdas, local functions and async methods are named as they were written', async (t) => {
      const stacks = (await run(t, 'generated')).only(/Cart\.Burn/);
      const inner = calls('Shelf<T>.Restock.lambda1', 'Shelf<T>.Restock.Count', 'Cart.Burn');
      stacks.assertShare(new RegExp(`${SOUND}.*;start_thread;.*${calls('Shelf<T>.Restock')}.*${inner}`), 98);
    });

    test("the names agree with the runtime's own perf map", async (t) => {
      const environment = {
        DOTNET_EnableDiagnostics: '1',
        DOTNET_PerfMapEnabled: '3',
        DOTNET_PerfMapShowOptimizationTiers: '0',
        // The map lists only what the JIT has compiled, so it compiles every method, at once and by itself.
        DOTNET_ReadyToRun: '0',
        DOTNET_TieredCompilation: '0',
        DOTNET_JitNoInline: '1',
      };
      const stacks = await run(t, 'library', ['--duration', 3, '--frequency', 5000], environment);
      const theirs = new Set(
        [...methodsInPerfMap(stacks.pid)].map((name) => name.replace(/`\d+/g, '').replaceAll('+', '.')),
      );
      const ours = [...new Set(stacks.text.match(/(?<=;)[^;]+(?=_\[net\])/g))].filter(
        (name) => !/lambda|\(/.test(name),
      );
      const strangers = ours.filter((name) => !theirs.has(name.replace(/<T[\dT,]*>/g, '')));
      t.diagnostic(`${ours.length - strangers.length} of ${ours.length}; others: ${strangers}`);
      assert.ok(ours.length > 100 && strangers.length <= 0.02 * ours.length, String(strangers));
    });

    test('a wait on a lock or a socket shows its caller', async (t) => {
      const stacks = await run(t, 'waits', ['--type', 'offcpu', '--duration', 2]);
      for (const wait of [`${calls('Program.Enter')};.*futex`, `${calls('Program.Waits')};.*Socket\\.Poll_.*poll`])
        assert.ok(stacks.weight(new RegExp(`${SOUND}.*${wait}`)) > 1.2e6, `${wait}\n${stacks.text}`);
    });

    test('methods that come and go never take the name of another', async (t) => {
      const stacks = await run(t, 'churn', ['--duration', 3]);
      assert.ok(assertNoneMisnamed(stacks) > 20, stacks.text);
    });
  });
}
