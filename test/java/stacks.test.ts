import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratch } from '../support/cli.js';
import { needsKernel } from '../support/requirements.js';
import { assertShare, isWholeDeep, JDKS, ofMainThread, recordStacks, startReady, WORKLOADS, weightOf } from './jdks.js';

const sampled = (pid, seconds = 3) => ['--pid', pid, '--duration', seconds, '--frequency', 1500, '--threads'];
const has = (pattern) => (stack) => pattern.test(stack.text);

for (const jdk of JDKS) {
  describe(`HotSpot in ${jdk.home}`, needsKernel(jdk.javac, 'gcc'), () => {
    for (const flags of [[], ['-Xint'], ['-XX:TieredStopAtLevel=1']]) {
      test(`a 300-deep program has every frame, with ${flags[0] ?? 'no flags'}`, async (t) => {
        const { pid } = await startReady(t, jdk.command(...flags, 'demo.Deep', '120', '300'));
        const all = await recordStacks(sampled(pid, 4));
        const stacks = ofMainThread(all);
        t.diagnostic(`${assertShare(stacks, isWholeDeep, 0.98)} whole`);
        assertShare(stacks, has(/\.bottom_\[j\];demo\.Deep\$\$Lambda\.getAsLong_\[j\];demo\.Deep\.work_\[j\]/), 0.3);
        assertShare(all, ({ frames }) => !frames.includes('[truncated]'), 0.98);
      });
    }

    test('a JVM that starts and exits within the recording keeps its names', async () => {
      const stacks = await recordStacks([
        '--frequency',
        1500,
        '--threads',
        '--',
        ...jdk.command('demo.Deep', '3', '300'),
      ]);
      assertShare(ofMainThread(stacks), isWholeDeep, 0.8);
      assertShare(stacks, ({ frames }) => !frames.includes('[unknown]'), 0.97);
      assert.ok(stacks.some(has(/\[Thread\]C[12] Compiler\w*;\w+;start_thread;/)));
    });

    test('a JVM in another program has one stack through JNI and into the kernel', async (t) => {
      const folder = scratch();
      const gcc = ['-O2', `-I${jdk.home}/include`, `-I${jdk.home}/include/linux`, join(WORKLOADS, 'native.c')];
      execFileSync('gcc', [...gcc, '-shared', '-fPIC', '-o', join(folder, 'libnative.so')]);
      execFileSync('gcc', [...gcc, '-o', join(folder, 'host')]);
      const [libjvm] = execFileSync('find', [`${jdk.home}/`, '-path', '*/server/libjvm.so'])
        .toString()
        .split('\n');
      const args = [libjvm, `-Djava.class.path=${jdk.classes}`, join(folder, 'libnative.so')];
      const { pid } = await startReady(t, [join(folder, 'host'), ...args]);
      const order = [
        ';_start;.*;main;.*;demo.Native.main_\\[j\\];demo.Native.callBack_\\[j\\];Java_demo_Native_callBack;',
        'demo.Native.calledFromC_\\[j\\];demo.Native.readZeros_\\[j\\];Java_demo_Native_readZeros;read;.*_\\[k\\]$',
      ];
      assertShare(await recordStacks(sampled(pid)), has(new RegExp(order.join('.*'))), 0.8);

      const hidden = await recordStacks(sampled(pid, 2), 'native_stack = false;');
      assertShare(
        hidden,
        has(/;main;demo.Native.main_\[j\];.*;Java_demo_Native_callBack;demo.Native.calledFromC/),
        0.8,
      );
    });

    test('sleeps and lock waits have Java stacks', async (t) => {
      const { pid } = await startReady(t, jdk.command('demo.Waits'));
      await sleep(200);
      const stacks = await recordStacks(['--type', 'offcpu', '--pid', pid, '--duration', 2]);
      const secondsIn = (pattern) => weightOf(stacks.filter(has(pattern))) / 1e6;
      assert.ok(secondsIn(/demo.Waits.main_\[j\];demo.Waits.hold_\[j\];java.lang.Thread.sleep/) > 1.6);
      assert.ok(secondsIn(/java.lang.Thread.run_\[j\];.*Waits\$\$Lambda.run_\[j\];demo.Waits.contend_\[j\]/) > 1.6);
    });

    test('stacks deeper than max_depth are grafted under main', async (t) => {
      const { pid } = await startReady(t, jdk.command('-Xint', 'demo.Deep', '120', '30', '300'));
      const stacks = ofMainThread(await recordStacks(sampled(pid), 'max_depth = 100;'));
      const cut = stacks.filter(({ frames }) => frames.length > 100);
      assert.ok(weightOf(cut) > weightOf(stacks) / 4);
      assertShare(cut, has(/demo.Deep.main_\[j\];.*\[truncated\];demo.Deep/), 0.95);
    });

    test('code that is recompiled and unloaded never has the name of other code', async (t) => {
      const flags = ['-Xmx16m', '-XX:+UseSerialGC', '-XX:ReservedCodeCacheSize=4m', '-Xbatch'];
      const { pid } = await startReady(t, jdk.command(...flags, 'demo.Churn', '120', jdk.classes));
      const all = await recordStacks(sampled(pid, 6));
      const stacks = all.filter(has(/Churn.lane\d.*(outer|inner)_/));
      const numbersIn = ({ text }) => new Set(text.match(/(?<=Copy|outer_|inner_)\d+/g));
      assert.ok(new Set(stacks.flatMap((stack) => [...numbersIn(stack)])).size > 30);
      const isConsistent = (stack) =>
        numbersIn(stack).size === 1 && stack.text.includes(`.lane${Number([...numbersIn(stack)][0]) % 3}_`);
      assertShare(stacks, isConsistent, 1);
      t.diagnostic(`${assertShare(ofMainThread(all), (stack) => !has(/\[(unknown|truncated)\]/)(stack), 0.8)} named`);
    });
  });
}
