import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { shaped } from '../../src/analysis/shape.js';
import { FormatError } from '../../src/base/errors.js';
import { log } from '../../src/base/log.js';
import { readSourceFile } from '../../src/formats/source-file.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { scratch } from '../support/cli.js';
import { encodeFolded } from '../support/folded.js';
import { propertyRuns } from '../support/fuzz.js';

const path = join(scratch(), 'input');

async function read(content, choices) {
  const [tree, messages] = [new CallTree(), []];
  for (const level of ['warn', 'info']) log[level] = (message) => messages.push(message);
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  const profile = await readSourceFile(path, tree, choices);
  const folded = String(encodeFolded(profile ? shaped(profile).tree : tree));
  return { folded, kind: profile?.kind, said: messages.join('\n') };
}

const speedscope = (names, ...profiles) => ({ shared: { frames: names.map((name) => ({ name })) }, profiles });
const indexesIn = (names, frames) => frames.map((frame) => names.indexOf(frame));
const NAMES = ['main', 'a b', 'Cart<int>::total', 'é', 'dead', 'f(x)', 'operator,'];

/** Each takes pairs of frames and a count. */
const WRITERS = {
  perf: (stacks) =>
    stacks
      .flatMap(([frames, count]) => {
        const lines = frames.toReversed().map((name) => `\t    11a0 ${name}+0x4 (/opt/my app (2)/x)\n`);
        return Array(count).fill(`web 2  42 [001]  100.5:   10101010 cpu-clock:u: \n${lines.join('')}\n`);
      })
      .join(''),
  bpftrace: (stacks) =>
    stacks
      .map(
        ([frames, count]) =>
          `@cpu[\n${frames
            .toReversed()
            .map((name) => `    ${name}+12\n`)
            .join('')}]: ${count}\n`,
      )
      .join(''),
  sampled(stacks) {
    const [samples, weights] = [stacks.map(([frames]) => indexesIn(NAMES, frames)), stacks.map(([, count]) => count)];
    return JSON.stringify(speedscope(NAMES, { type: 'sampled', unit: 'none', samples, weights }));
  },
  evented(stacks) {
    const events = stacks.flatMap(([frames, count], index) => [
      ...indexesIn(NAMES, frames).map((frame) => ({ type: 'O', frame, at: 10 * index })),
      ...indexesIn(NAMES, frames.toReversed()).map((frame) => ({ type: 'C', frame, at: 10 * index + count })),
    ]);
    return JSON.stringify(speedscope(NAMES, { type: 'evented', unit: 'microseconds', events }));
  },
  cpuprofile(stacks) {
    const nodes = [{ id: 0, callFrame: { functionName: '(root)' } }];
    const add = (parent, functionName) => nodes.push({ id: nodes.length, parent, callFrame: { functionName } }) - 1;
    const samples = stacks.flatMap(([frames, count]) => Array(count).fill(frames.reduce(add, 0)));
    return JSON.stringify({ nodes, samples, timeDeltas: samples.map(() => 1), startTime: 0, endTime: samples.length });
  },
};
const stacks = fc.array(
  fc.tuple(fc.array(fc.constantFrom(...NAMES), { minLength: 1 }), fc.integer({ min: 1, max: 9 })),
  { minLength: 1 },
);

for (const [format, write] of Object.entries(WRITERS)) {
  test(`${format} gives the stacks that it was written from, with either line ending and a byte order mark`, async () => {
    const property = fc.asyncProperty(stacks, fc.boolean(), async (rows, isWindows) => {
      const root = format === 'perf' ? '[42]web 2;' : '';
      const expected = await read(rows.map(([frames, count]) => `${root}${frames.join(';')} ${count}\n`).join(''));
      const { folded, said } = await read(isWindows ? `\ufeff${write(rows).replaceAll('\n', '\r\n')}` : write(rows));
      assert.deepEqual([folded, said], [expected.folded, '']);
    });
    await fc.assert(property, propertyRuns(60));
  });

  test(`damaged ${format} gives a profile, or an error that is plain text`, async () => {
    const edits = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.integer({ min: 44, max: 57 }))), {
      maxLength: 4,
    });
    const property = fc.asyncProperty(stacks, edits, async (rows, changes) => {
      const bytes = Buffer.from(write(rows));
      for (const [at, value] of changes) bytes[at % bytes.length] = value;
      await read(bytes).then(
        ({ folded }) => assert.match(folded, /^([^\p{Cc}]+ [\d.e+-]+\n)*$/u),
        (error) => assert.ok(error instanceof FormatError && !/[\p{Cc}\ufffd]/u.test(error.message), error),
      );
    });
    await fc.assert(property, propertyRuns(150));
  });
}

test("perf's samples are shared out by their periods, and only its first event is read", async () => {
  const { folded, said } = await read(`# ========
    my app  7/9  1.0:  300 cycles:P: 
\tffffffff81000000 do_syscall_64+0x5 ([kernel.kallsyms])
\t1140 _ZN4shop5priceEv+0x4 (/opt/app (deleted))
\t7f10 [unknown] (/lib/libc.so.6)

    my app  7/9  1.1:  100 cycles:P:  1140 main+0x4 (/opt/app)
    my app  7/9  1.2:  5 page-faults:  1140 main+0x4 (/opt/app)\n`);
  assert.equal(folded, '[7]my app;libc.so.6+0x7f10;shop::price;do_syscall_64_[k] 1.5\n[7]my app;main 0.5\n');
  assert.match(said, /2 sorts of event, and only cycles:P is read/);
});

test("bpftrace's kernel stack goes below the user's, in whichever order its keys are", async () => {
  const [kernel, user] = ['\n    vfs_read+1\n    entry_SYSCALL_64_after_hwframe+118\n', '\n    read+9\n    main+2\n'];
  const { folded, said } = await read(
    `Attaching 1 probe...\n@[${kernel}, ${user}, cat]: 2\n@[cat, ${user}, ${kernel}]: 3\n`,
  );
  assert.equal(folded, 'cat;main;read;entry_SYSCALL_64_after_hwframe_[k];vfs_read_[k] 5\n');
  assert.match(said, /1 of its 15 lines is not .* line 1: "Attaching 1 probe\.\.\."/);
});

test('a .cpuprofile keeps its files, and leaves out idle time', async () => {
  const frames = [
    { functionName: '(root)' },
    { functionName: '(idle)' },
    { functionName: '', url: 'file:///srv/my%20shop/a.js' },
  ];
  const nodes = frames.map((callFrame, id) => ({ id, callFrame, children: id ? [] : [1, 2] }));
  const { folded, kind } = await read({
    nodes,
    startTime: 0,
    endTime: 40,
    samples: [1, 2, 2, 2],
    timeDeltas: [900, 10, -5, 25],
  });
  assert.deepEqual([folded, kind], ['(anonymous:1:1) (my shop/a.js)_[js] 30\n', 'oncpu']);
});

test('text with two counts gives either side, unless the first is part of a name', async () => {
  const both = 'main;a;save 1 6\nmain;gone 4 0\nmain;parse 9.5 10\n';
  assert.equal((await read(both)).folded, 'main;a;save 6\nmain;parse 10\n');
  assert.equal((await read(both, { side: 'before' })).folded, 'main;a;save 1\nmain;gone 4\nmain;parse 9.5\n');
  const workers = await read('pool;worker 1 5\npool;worker 2 7\n');
  assert.equal(workers.folded, 'pool;worker 1 5\npool;worker 2 7\n');
  assert.match(workers.said, /ends in two numbers/);
});

test("a tool's banner is skipped and counted, and a misspelled count is not", async () => {
  const { folded, said } = await read('Attaching 1 probe...\nmain;a 5\nmain;b 3\n');
  assert.equal(folded, 'main;a 5\nmain;b 3\n');
  assert.match(said, /1 of its 3 lines is not/);
  for (const line of ['main;a 1,234', 'main -3'])
    await assert.rejects(read(`a 1\nb 2\n${line}\n`), /line 3: expected frames/);
});

test('a refusal says what the file seems to be', async () => {
  for (const [content, seems] of [
    ['PERFILE2h\0\0\0', /perf's own data; give the text of "perf script"/],
    ['\x7fELF\x02\x01\x01\0', /a program/],
    ['<?xml version="1.0"?><svg>', /an SVG/],
    [{ traceEvents: [] }, /a Chrome trace/],
    ['{"nodes": [', /JSON that is damaged or cut short/],
    [{ nodes: [{ id: 1 }] }, /a \.cpuprofile, but nodes\.0\.callFrame is missing/],
    ['Dear reader,\nthis is a letter.\n', /text but no profile/],
  ])
    await assert.rejects(read(content), seems);
});
