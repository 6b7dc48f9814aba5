// Each runtime's version is walked and named from recorded registers and memory, without root and without that runtime.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { deserialize } from 'node:v8';
import { brotliDecompressSync } from 'node:zlib';
import fc from 'fast-check';
import { Rows, RuleSet } from '../../src/binary/unwind/rows.js';
import { encodeTable } from '../../src/binary/unwind/table-encoding.js';
import { WALK_ENDS } from '../../src/linux/records.js';
import { propertyRuns } from '../support/fuzz.js';
import { needsPrograms } from '../support/requirements.js';
import { attach, memoryOf, RECORDINGS, stackOf, walk } from './scene.js';

const JDKS = [8, 11, 17, 21, 23, 24, 25].map((version) => `jdk-${version}`);
const PYTHONS = ['3.9', '3.10', '3.11', '3.12', '3.13', '3.14', '3.14t', '3.15'].map((version) => `python-${version}`);
const NODES = [18, 19, 20, 21, 22, 23, 24, 25, 26, '26-baseline', '26-jitless']
  .concat([22, 23, 24].map((version) => `${version}-maglev`))
  .map((version) => `node-${version}`);
const RUBIES = ['3.1', '3.2', '3.3', '3.4', '4.0', '4.0-yjit'].map((version) => `ruby-${version}`);
const PHPS = ['7.4', '8.0', '8.1', '8.2', '8.5'].map((version) => `php-${version}`);
const DOTNETS = [8, 9, 10].map((version) => `dotnet-${version}`);
const VIRTUAL = [21, 25].map((version) => `jdk-${version}-virtual`).concat('jdk-25-virtual-zgc');
/** What the workloads' sources say that the stacks must be. */
const SHAPES = [
  [
    NODES,
    /^node;libc\.so\.6;.*;main [^;]*;shares [^;]*;Cart\.total [^;]*;Cart\.\w+ [^;]*;burn \(workloads\/shop\.cjs:13\)_\[js\]/,
  ],
  [
    JDKS,
    /^libc\.so\.6;.*;libjvm\.so;demo\.Lines\.main \(Lines\.java:19\)_\[j\];demo\.Lines\.price \(Lines\.java:1[34]\)_\[j\]/,
  ],
  [
    PYTHONS,
    /^python[^;]*;libc\.so\.6;.*;<module> \(workloads\/lines\.py:\d+\)_\[p\];(.*;)?price \(workloads\/lines\.py:\d+\)_\[p\]/,
  ],
  [RUBIES, /^ruby;libc\.so\.6;.*;<main> .*main .*shares .*price .*total \(workloads\/shop\.rb:14\).*burn \(.*_\[rb\]/],
  [
    PHPS,
    /^php[\d.]*;libc\.so\.6;.*;\{main\} .*;main .*;shares .*;Cart::total .*;burn \(workloads\/shop\.php:4\)_\[php\]/,
  ],
  [DOTNETS, /^dotnet;libc\.so\.6;.*;Shop\.Program\.Main_.*\.Shares_.*\.Total_.*\.(Sixty|Thirty|Ten)_.*\.Burn_\[net\]/],
  [['jdk-25-callback'], /^libc\.so\.6;.*;Callback\.main .*;libc\.so\.6;.*;Callback\.order /],
  [
    VIRTUAL,
    /^libc\.so\.6;.*ForkJoinWorkerThread\.run.*;demo\.Virtual\.request [^;]*(;demo\.Virtual\.descend [^;]*){31};demo\.Virtual\.work /,
  ],
];

const momentsOf = (name) => deserialize(brotliDecompressSync(readFileSync(join(RECORDINGS, `${name}.br`))));

function sceneOf(moment) {
  const mappings = moment.mappings.map((mapping) => {
    const [rows, rules] = [new Rows(), new RuleSet()];
    for (const [offset, rule] of mapping.rules) rows.add(offset, offset + 1, rules.indexOf(rule));
    const { count, offsets, ruleIndexes } = rows;
    return { ...mapping, table: encodeTable({ offsets: offsets.subarray(0, count), ruleIndexes, rules: rules.rules }) };
  });
  return { ...moment, mappings, ...attach(moment.runtime, memoryOf(moment.pieces)) };
}

for (const [names, shape] of SHAPES) {
  for (const name of names) {
    test(`${name} is walked to its root, and named`, needsPrograms('gcc'), () => {
      const stacks = momentsOf(name).map((moment) => {
        const scene = sceneOf(moment);
        const { frames, end } = walk(scene);
        assert.deepEqual([end, stackOf(frames, scene, memoryOf(scene.pieces))], ['root', moment.stack]);
        return moment.stack;
      });
      assert.ok(stacks.filter((stack) => shape.test(stack)).length >= 3, stacks.join('\n'));
    });
  }
}

test('a later version is read if it describes itself as the newest known one does', needsPrograms('gcc'), () => {
  for (const [name, change] of Object.entries({
    'dotnet-10': { version: 11 },
    'node-26': { version: 1500 },
    'python-3.15': { minor: 16 },
  })) {
    const moment = momentsOf(name).at(-1);
    const scene = sceneOf({
      ...moment,
      runtime: { ...moment.runtime, binary: { ...moment.runtime.binary, ...change } },
    });
    // The recording has none of a script's text that its names did not need, so an anonymous function cannot be checked.
    const expected = moment.stack.replace(/\(anonymous[^;]*/g, '[unknown]');
    assert.equal(stackOf(walk(scene).frames, scene, memoryOf(scene.pieces)), expected, name);
  }
  const { runtime, pieces } = momentsOf('dotnet-9')[0];
  const renumbered = { ...runtime, binary: { ...runtime.binary, version: 11 } };
  assert.throws(() => attach(renumbered, memoryOf(pieces)), /describes other structures/);
});

test('.NET is read from a single-file host, which does not describe itself', needsPrograms('gcc'), () => {
  for (const { runtime, pieces } of ['dotnet-9', 'dotnet-10'].map((name) => momentsOf(name)[0])) {
    const silent = { ...runtime, binary: { ...runtime.binary, descriptor: undefined } };
    const [expected, actual] = [runtime, silent].map((each) => attach(each, memoryOf(pieces)));
    assert.deepEqual(
      [actual.layout, { ...actual.state, token: '' }],
      [expected.layout, { ...expected.state, token: '' }],
    );
  }
});

test('a walk over damaged memory ends, with a cause', needsPrograms('gcc'), () => {
  const scenes = readdirSync(RECORDINGS).map((file) => sceneOf(momentsOf(file.replace('.br', '')).at(-1)));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(), fc.nat(255)), { minLength: 5, maxLength: 60 });
  const property = fc.property(fc.nat(scenes.length - 1), edits, (index, changes) => {
    const pieces = scenes[index].pieces.map(([address, bytes]) => [address, Buffer.from(bytes)]);
    for (const [piece, at, value] of changes) {
      const [, bytes] = pieces[piece % pieces.length];
      bytes[at % bytes.length] = value;
    }
    const { frames, end } = walk({ ...scenes[index], pieces });
    assert.ok(WALK_ENDS.includes(end));
    stackOf(frames, scenes[index], memoryOf(pieces));
  });
  fc.assert(property, propertyRuns(100));
});
