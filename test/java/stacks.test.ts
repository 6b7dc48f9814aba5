import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { readU64 } from '../../src/base/byte-cursor.js';
import { descriptorSource } from '../../src/base/byte-source.js';
import { findSymbols } from '../../src/binary/elf/symbol-tables.js';
import { u64 } from '../../src/linux/records.js';
import { VM_STRUCTS_SYMBOLS } from '../../src/runtimes/hotspot/vm-structs.js';
import { openElf } from '../elf/fixtures.js';
import { build, record, recordWork, startWorkload } from '../support/recording.js';
import { needsKernel, slowTest, variants } from '../support/requirements.js';
import { JDKS, MAIN_THREAD, NAMED, WHOLE_DEEP } from './jdks.js';

const SAMPLING = ['--frequency', 2000, '--threads'];
const sample = (pid, seconds, general = '') =>
  record([...SAMPLING, '--pid', pid, '--duration', seconds], { config: `general = { ${general} };` });

const copiesIn = (text) => [...new Set(text.match(/(?<=Copy|outer_|inner_)\d+/g))];
const ONE_COPY_IN_ITS_LANE = {
  toString: () => 'one copy in its own lane',
  test: (stack) => copiesIn(stack).length === 1 && stack.includes(`.lane${Number(copiesIn(stack)[0]) % 3}_`),
};

for (const jdk of JDKS) {
  describe(`HotSpot in ${jdk.home}`, needsKernel(jdk.javac, 'gcc'), () => {
    for (const flags of variants([[], ['-Xint'], ['-XX:TieredStopAtLevel=1']], ([flag]) => !flag?.includes('Tiered'))) {
      test(`a 300-deep program has every frame, with ${flags[0] ?? 'no flags'}`, async (t) => {
        const { pid } = await startWorkload(t, jdk.command(...flags, 'demo.Deep', '120', '300'));
        const all = await sample(pid, 3);
        const main = all.only(MAIN_THREAD);
        t.diagnostic(`${main.assertShare(WHOLE_DEEP, 98)}% whole`);
        main.assertShare(/\.bottom_\[j\];demo\.Deep\$\$Lambda\.getAsLong_\[j\];demo\.Deep\.work_\[j\]/, 30);
        all.assertShare(NAMED, 98);
      });
    }

    slowTest('a stack is whole inside an intrinsic that has pushed a register', async (t) => {
      const { pid } = await startWorkload(t, jdk.command('demo.Compares'));
      (await sample(pid, 1)).only(MAIN_THREAD).assertShare(/;start_thread;.*;demo\.Compares\.main_/, 98);
    });

    test('a call that has no debug record is marked, and gets no method that is inlined beside it', async (t) => {
      const { pid } = await startWorkload(t, jdk.command('-XX:-TieredCompilation', '-Xbatch', 'demo.LeafCalls'));
      const calls = (await sample(pid, 0.5)).only(MAIN_THREAD).only(/;(os::javaTimeNanos|_*clock_gettime)/);
      calls.assertShare(/;demo\.LeafCalls\.(turn|main)_\[j\];\[maybe inlined\];[^;]*[^\];](;|$)/, 90);
      assert.equal(calls.weight(/bystander/), 0);
    });

    for (const mode of variants(['-Xmixed', '-Xint'], (mode) => mode === '-Xmixed')) {
      test(`the lines of Kotlin's inline functions are in their own files, with ${mode}`, async (t) => {
        const path = `${jdk.classes}/demo/Inliner.class`;
        writeFileSync(path, readFileSync(path, 'latin1').replace('Inliner.java', 'InlinerXX.kt'), 'latin1');
        const { pid } = await startWorkload(t, jdk.command(mode, 'demo.Inliner'));
        const stacks = await record([...SAMPLING, '--lines', '--pid', pid, '--duration', 0.5]);
        const frames =
          /;demo\.Inliner\.price \(InlinerXX\.kt:4\)_\[j\];demo\.StepsKt\.\(inline function\) \(Steps\.kt:21\)/;
        stacks.only(MAIN_THREAD).assertShare(frames, 90);
      });
    }

    for (const collector of jdk.version >= 21 ? ['G1', 'Z'] : []) {
      // The recording begins before the JVM has set up its first virtual thread.
      test(`a virtual thread that has yielded has its outer frames, from the heap of ${collector}`, async () => {
        const command = jdk.command(`-XX:+Use${collector}GC`, '-Xmx64m', 'demo.Virtual', '1500');
        const stacks = await record([...SAMPLING, '--', 'timeout', 4, ...command], { status: 124 });
        const working = stacks.only(/;demo\.Virtual\.work_/);
        assert.ok(working.total > 200_000, working.text);
        working.assertShare(/;start_thread;.*;demo\.Virtual\.request_\[j\](;demo\.Virtual\.descend_\[j\]){31};/, 95);
      });
    }

    if (jdk.version >= 22) {
      test('a callback through the foreign function API is under its C caller', async (t) => {
        const { pid } = await startWorkload(t, jdk.command('Callback'));
        const main = (await sample(pid, 2)).only(MAIN_THREAD);
        main.assertShare(/;start_thread;.*;Callback\.main_.*;bsearch;.*;Callback\.order_/, 95);
      });
    }

    test('a JVM that starts and exits within the recording keeps its names', async () => {
      const stacks = await record([...SAMPLING, '--', ...jdk.command('demo.Deep', '6', '300')]);
      stacks.only(MAIN_THREAD).assertShare(WHOLE_DEEP, 80);
      stacks.assertShare(NAMED, 95);
      assert.match(stacks.text, /\[Thread\]C[12] Compiler\w*;[^;]+;start_thread;/);
    });

    slowTest('a JVM that cannot be read says nothing about another of the same library', async (t) => {
      const start = () => startWorkload(t, jdk.command('demo.Deep', '120', '3'));
      const [odd, sound] = [await start(), await start()];
      const [, base, path] = /^(\w+)-.* (\/.*libjvm\.so)$/m.exec(readFileSync(`/proc/${odd.pid}/maps`, 'utf8'));
      // Its table of types then holds only its last entry.
      const memory = openSync(`/proc/${odd.pid}/mem`, 'r+');
      const wordAt = (address) => readU64(descriptorSource(memory, Infinity).read(address, 8));
      const symbols = findSymbols(openElf(path), VM_STRUCTS_SYMBOLS);
      const [table, stride] = ['s', 'EntryArrayStride'].map(
        (name) => Number(`0x${base}`) + symbols.get(`gHotSpotVMType${name}`).address,
      );
      let last = wordAt(table);
      while (wordAt(last + wordAt(stride)) !== 0) last += wordAt(stride);
      writeSync(memory, u64(last), 0, 8, table);
      closeSync(memory);
      const stacks = await record([...SAMPLING, '--pid', odd.pid, '--pid', sound.pid, '--duration', 1]);
      assert.match(stacks.stderr, new RegExp(`in process ${odd.pid}: cannot read this JVM`));
      stacks
        .only(new RegExp(`^\\[${sound.pid}\\]`))
        .only(MAIN_THREAD)
        .assertShare(/demo.Deep.main_\[j\]/, 95);
    });

    test('a JVM in another program has one stack through JNI and into the kernel', async (t) => {
      const includes = [`-I${jdk.home}/include`, `-I${jdk.home}/include/linux`];
      const library = build('java/native.c', [...includes, '-shared', '-fPIC'], { name: 'libnative.so' });
      const host = build('java/native.c', includes, { name: 'host' });
      const [libjvm] = `${execFileSync('find', [`${jdk.home}/`, '-path', '*/server/libjvm.so'])}`.split('\n');
      const { pid } = await startWorkload(t, [host, libjvm, `-Djava.class.path=${jdk.classes}`, library]);
      const order = [
        /;_start;.*;main;.*;demo.Native.main_\[j\];demo.Native.callBack_\[j\];Java_demo_Native_callBack;/,
        /demo.Native.calledFromC_\[j\];demo.Native.readZeros_\[j\];Java_demo_Native_readZeros;read;.*_\[k\]$/,
      ];
      (await sample(pid, 2)).assertShare(new RegExp(order.map(({ source }) => source).join('.*')), 80);

      const hidden = await sample(pid, 2, 'native_stack = false;');
      hidden.assertShare(/;main;demo.Native.main_\[j\];.*;Java_demo_Native_callBack;demo.Native.calledFromC/, 80);
    });

    test('sleeps and lock waits have Java stacks', async (t) => {
      const { pid } = await startWorkload(t, jdk.command('demo.Waits'));
      await sleep(200);
      const stacks = await record(['--type', 'offcpu', '--pid', pid, '--duration', 2]);
      assert.ok(stacks.weight(/demo.Waits.main_\[j\];demo.Waits.hold_\[j\];java.lang.Thread.sleep/) > 1.6e6);
      assert.ok(stacks.weight(/java.lang.Thread.run_\[j\];.*Waits\$\$Lambda.run_\[j\];demo.Waits.contend_/) > 1.6e6);
    });

    slowTest('page faults have Java stacks', async (t) => {
      const { pid } = await startWorkload(t, jdk.command('-Xms2g', '-Xmn1g', 'demo.Deep', '120', '3'));
      const stacks = await record(['--type', 'mem', '--threads', '--pid', pid, '--duration', 1]);
      // Once `work` is inlined, its copy of an array is a call with no debug record.
      stacks
        .only(MAIN_THREAD)
        .assertShare(/demo.Deep.main_\[j\];.*(demo.Deep.work_\[j\]|getAsLong_\[j\];\[maybe inlined\])/, 90);
    });

    slowTest('stacks deeper than max_depth are grafted under main', async (t) => {
      const { pid } = await startWorkload(t, jdk.command('-Xint', 'demo.Deep', '120', '30', '300'));
      const stacks = (await sample(pid, 2, 'max_depth = 100;')).only(MAIN_THREAD);
      const isLong = /^([^;]+;){100}/;
      stacks.assertShare(isLong, 25);
      stacks.only(isLong).assertShare(/demo.Deep.main_\[j\];.*\[truncated\];demo.Deep/, 95);
    });

    test('code that is recompiled and unloaded never has the name of other code', async (t) => {
      const flags = ['-Xmx16m', '-XX:+UseSerialGC', '-XX:ReservedCodeCacheSize=4m', '-Xbatch'];
      // A name has to be read before its code is gone. On a busy machine, the JVM is to wait and not the reader.
      const { pid } = await startWorkload(t, ['nice', ...jdk.command(...flags, 'demo.Churn', '300', jdk.classes)]);
      const all = await recordWork(pid, 2, SAMPLING);
      const copies = all.only(/Churn.lane\d.*(outer|inner)_/);
      assert.ok(copiesIn(copies.text).length > 30);
      copies.assertShare(ONE_COPY_IN_ITS_LANE, 100);
      t.diagnostic(`${all.only(MAIN_THREAD).assertShare(NAMED, 90)}% named`);
    });
  });
}
