import assert from 'node:assert/strict';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { descriptorSource, PagedSource } from '../../src/base/byte-source.js';
import { FormatError, unlessMalformed } from '../../src/base/errors.js';
import { findSymbols } from '../../src/binary/elf/symbol-tables.js';
import { forEachFrameAt } from '../../src/profile/code-map.js';
import { spell } from '../../src/profile/frames.js';
import { javaName } from '../../src/profile/java-names.js';
import { HOTSPOT } from '../../src/runtimes/hotspot/hotspot.js';
import { HOTSPOT_FRAME } from '../../src/runtimes/hotspot/jvm-code.js';
import { kotlinLines } from '../../src/runtimes/hotspot/kotlin-lines.js';
import { layoutOf } from '../../src/runtimes/hotspot/layout.js';
import { loopOfPoll } from '../../src/runtimes/hotspot/loops.js';
import { readMethod } from '../../src/runtimes/hotspot/methods.js';
import { readVmStructs, VM_STRUCTS_SYMBOLS, wordAt } from '../../src/runtimes/hotspot/vm-structs.js';
import { walkerFields } from '../../src/runtimes/hotspot/walker-layout.js';
import { UnsupportedRuntime } from '../../src/runtimes/runtime.js';
import { textAt } from '../../src/runtimes/target-data.js';
import { openElf } from '../elf/fixtures.js';
import { REPO } from '../support/cli.js';
import { propertyRuns } from '../support/fuzz.js';
import { startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { JDKS } from './jdks.js';

function namerOf(layout, memory) {
  return {
    namesOf(frame) {
      const code = unlessMalformed(() => HOTSPOT.codeReader(layout, memory)(frame));
      const names = [];
      if (code) forEachFrameAt(code, HOTSPOT.positionOf(frame), (row, line) => names.push(spell(row, line)));
      return names;
    },
  };
}

/** A real JVM that has compiled some code, and is then stopped so that its memory holds still. */
async function stoppedJvm(t, jdk) {
  const { child, pid } = await startWorkload(t, jdk.command('demo.Deep', '600', '30'));
  await sleep(500);
  child.kill('SIGSTOP');
  await sleep(100);
  const [, start, path] = /^(\w+)-.* (\/.*libjvm\.so)$/m.exec(readFileSync(`/proc/${pid}/maps`, 'utf8'));
  const elf = openElf(path);
  const fd = openSync(`/proc/${pid}/mem`);
  const memory = descriptorSource(fd, Number.MAX_SAFE_INTEGER);
  t.after(() => closeSync(fd));
  const loadBias = Number(`0x${start}`);
  const symbols = findSymbols(elf, VM_STRUCTS_SYMBOLS);
  const structs = readVmStructs(memory, (name) => loadBias + symbols.get(name).address);
  const layout = layoutOf(structs, memory);
  const binary = HOTSPOT.recognize(elf, 'libjvm.so');
  const attach = (source) => {
    const attached = HOTSPOT.attach(binary, { memory: source, loadBias });
    return attached && namerOf(attached.state, source);
  };
  return { memory, structs, layout, attach, fields: walkerFields(structs, layout, memory) };
}

/** A frame for each compiled method near the start of a heap. */
function compiledFrames({ memory, layout, fields }) {
  return fields.heapStarts.flatMap((start, heap) =>
    [...(start ? memory.read(fields.segmentMaps[heap], 32_768) : [])].flatMap((hop, segment) => {
      const where = start + segment * 2 ** fields.segmentShift + layout.blockHeaderBytes;
      if (hop !== 0 || memory.read(where - layout.blockHeaderBytes + layout.blockUsed, 1)[0] === 0) return [];
      if (textAt(memory, wordAt(memory, where + layout.blobName)) !== 'nmethod') return [];
      const check = memory.read(where + layout.nmethodCompileId, 4).readInt32LE(0);
      return { type: HOTSPOT_FRAME.compiled, where, offset: 100, check };
    }),
  );
}

/** Memory as seen through edits of `[address, bytes]`. It notes what is read, and bounds that. */
function edited(memory, edits = []) {
  const reads = [];
  let budget = 32 << 20;
  const read = (address, length) => {
    const bytes = Buffer.from(memory.read(address, length));
    reads.push([address, length]);
    budget -= length + 256;
    assert.ok(budget > 0, 'reads are out of proportion');
    for (const [at, patch] of edits) {
      patch.forEach((byte, index) => {
        if (at + index >= address) bytes[at + index - address] = byte;
      });
    }
    return bytes;
  };
  return { size: memory.size, read, reads };
}

/** Edits to the places that `action` reads. */
function editsOf(memory, action) {
  const source = edited(memory);
  action(source);
  const patch = fc.oneof(fc.uint8Array({ minLength: 1, maxLength: 4 }), fc.constantFrom([255, 255, 255, 127], [0, 0]));
  const edit = fc.tuple(fc.noBias(fc.constantFrom(...source.reads)), fc.noBias(fc.nat()), patch);
  return fc.array(
    edit.map(([[address, length], into, bytes]) => [address + (into % length), bytes]),
    { minLength: 1, maxLength: 12 },
  );
}

for (const jdk of JDKS) {
  describe(`the memory of ${jdk.home}`, needsKernel(jdk.javac), () => {
    test('the layout has the fields of the BPF walker, in order', async (t) => {
      const { fields } = await stoppedJvm(t, jdk);
      const [struct] = /struct hotspot_layout \{[^}]*/.exec(
        readFileSync(join(REPO, 'bpf/runtimes/hotspot/code.h'), 'utf8'),
      );
      assert.deepEqual(
        Object.entries(fields).map(
          ([name, value]) => name.replace(/[A-Z]/g, '_$&').toLowerCase() + (value.length ? '[' : ';'),
        ),
        [...struct.matchAll(/u64 (\w+.)/g)].map(([, name]) => name),
      );
    });

    test('a starting JVM is waited for, and an unknown one is refused with the fix', async (t) => {
      const { memory, structs, attach } = await stoppedJvm(t, jdk);
      assert.equal(attach(edited(memory, [[structs.get('Threads::_number_of_threads'), [1, 0, 0, 0]]])), undefined);
      const renamed = {
        size: memory.size,
        read: (...range) =>
          Buffer.from(
            memory
              .read(...range)
              .toString('latin1')
              .replaceAll('PcDesc\0', 'PcDisc\0'),
            'latin1',
          ),
      };
      assert.throws(() => attach(renamed), /does not describe PcDesc.*PreserveFramePointer/);
    });

    test('a JDK that is newer than those tested is read by what it says of itself', async (t) => {
      const jvm = await stoppedJvm(t, jdk);
      const frames = compiledFrames(jvm).slice(-50);
      const namesBy = (layout) => frames.map((frame) => namerOf(layout, jvm.memory).namesOf(frame));
      const untested = { ...jvm.layout, isUntested: true };
      assert.ok(
        namesBy(untested)
          .flat()
          .some((name) => name.includes('.java:')),
      );
      assert.deepEqual(namesBy(untested), namesBy(jvm.layout));
      // Where its tables have changed, a method keeps only its own name.
      const changed = { ...untested, methods: { ...untested.methods, offset: untested.pcsEnd.offset } };
      for (const names of namesBy(changed)) assert.match(names.join(';'), /^[^;:]+$/);
    });

    test('a frame whose check value is stale has no name', async (t) => {
      const jvm = await stoppedJvm(t, jdk);
      const { memory, layout } = jvm;
      const named = jvm.attach(memory);
      const compiled = compiledFrames(jvm).find((frame) => named.namesOf(frame).length > 0);
      const where = wordAt(memory, compiled.where + layout.nmethodMethod);
      const interpreted = {
        type: HOTSPOT_FRAME.interpreted,
        where,
        offset: 0,
        check: readMethod(new PagedSource(memory), layout, where).check,
      };
      assert.deepEqual(named.namesOf(interpreted), named.namesOf({ ...compiled, offset: 0 }));
      for (const frame of [compiled, interpreted])
        assert.deepEqual(named.namesOf({ ...frame, check: frame.check ^ 1 }), []);
      const freed = edited(memory, [[compiled.where - layout.blockHeaderBytes + layout.blockUsed, [0]]]);
      assert.deepEqual(jvm.attach(freed).namesOf(compiled), []);
    });

    test('damaged tables are refused, and damaged code has at worst no name', async (t) => {
      const jvm = await stoppedJvm(t, jdk);
      const { memory, layout } = jvm;
      const frames = compiledFrames(jvm).slice(-12);
      const nameAll = (runtime) => {
        for (const name of frames.flatMap((frame) => runtime?.namesOf(frame) ?? [])) assert.match(name, /^[^;\n]+$/);
      };
      const attachAndName = (source) => {
        try {
          nameAll(jvm.attach(source));
        } catch (error) {
          if (!(error instanceof FormatError || error instanceof UnsupportedRuntime)) throw error;
        }
      };
      const name = (source) => nameAll(namerOf(layout, source));
      for (const [action, reference, runs] of [
        [attachAndName, jvm.attach, 200],
        [name, name, 600],
      ]) {
        const property = fc.property(editsOf(memory, reference), (edits) => action(edited(memory, edits)));
        fc.assert(property, propertyRuns(runs));
      }
    });
  });
}

test('names are the same in every run', () => {
  for (const [className, frame] of [
    ['com/example/Cart$Line', 'com.example.Cart$Line'],
    ['App$$Lambda$14', 'App$$Lambda'],
    ['App$$Lambda$14+0x0000000800c01000', 'App$$Lambda'],
    ['App$$Lambda+0x000000007c001000', 'App$$Lambda'],
    ['java/lang/invoke/LambdaForm$MH+0x0000000800c04400', 'java.lang.invoke.LambdaForm$MH'],
    ['jdk/proxy2/$Proxy37', 'jdk.proxy.$Proxy'],
    ['jdk/internal/reflect/GeneratedMethodAccessor5', 'jdk.internal.reflect.GeneratedMethodAccessor'],
  ]) {
    assert.equal(javaName(className, 'run'), `${frame}.run`);
  }
});

test('any Kotlin source map gives a line or nothing, and any code a loop around its poll or none', () => {
  const parts = fc.constantFrom(
    '*S Kotlin',
    '*S KotlinDebug',
    '+ 2 A.kt',
    'a/AKt',
    '3#2,4:9',
    '1#1:9,0',
    '7#9:1,99',
    '',
  );
  const lines = fc.property(fc.array(parts), fc.nat(20), (map, line) => {
    const { callLine = 0, callee } = kotlinLines(`\n${map.join('\n')}`)(line) ?? {};
    assert.ok(Number.isInteger(callLine) && Number.isInteger(callee?.line ?? 0));
  });
  fc.assert(lines, propertyRuns());
  const polls = [Buffer.from('418502', 'hex'), Buffer.from('1f0140b9', 'hex')];
  const loops = fc.property(fc.uint8Array({ maxLength: 200 }), fc.boolean(), (after, isArm64) => {
    const code = Buffer.concat([Buffer.alloc(128), polls[Number(isArm64)], after]);
    const loop = loopOfPoll(code, 128, isArm64);
    assert.ok(!loop || (loop.start >= 0 && loop.start <= 128 && loop.end > 128 && loop.end <= code.length));
  });
  fc.assert(loops, propertyRuns());
  // The poll, and then a branch 16 bytes back from its own start.
  const onArm64 = Buffer.concat([Buffer.alloc(32), polls[1], Buffer.from('8bffff54', 'hex')]);
  assert.deepEqual(loopOfPoll(onArm64, 32, true), { start: 20, end: 40 });
});
