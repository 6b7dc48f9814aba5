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

test("perf's fields are told from any thread's name, whichever of them were asked for", async () => {
  const comm = fc.constantFrom(
    'Worker 2',
    '#1 worker',
    'db 7 sync:',
    'pool 2 [3]',
    'a 1.5: b',
    '12',
    'dd',
    'U',
    'GC Thread#0',
  );
  const fields = fc.subarray(['tid', 'cpu', 'misc', 'time', 'period', 'event', 'addr', 'dso', 'records']);
  const property = fc.asyncProperty(
    comm,
    fields,
    fc.boolean(),
    fc.constantFrom(7, 4242, 1234567),
    async (name, asked, hasGraph, tid) => {
      const has = (field) => asked.includes(field);
      fc.pre((!has('misc') || (has('tid') && has('time'))) && (has('tid') || !has('cpu') || !has('time')));
      const parts = {
        ...{ tid: `${String(tid).padStart(5)} `, cpu: '[003] ', misc: 'U     ', time: ' 1312.590441: ' },
        ...{ period: '   1001001 ', event: 'cpu-clock: ', addr: '7efd4f8ff000'.padStart(16) },
      };
      const start = `${hasGraph ? name : name.padStart(16)} ${asked.map((field) => parts[field] ?? '').join('')}`;
      const frame = (symbol) => `${'1149'.padStart(16)} ${symbol}${has('dso') ? '+0x10 (/opt/shop)' : ''}\n`;
      const sample = hasGraph ? `${start}\n\t${frame('add')}\t${frame('main')}\n` : `${start} ${frame('add')}`;
      const record = has('records') ? 'shop  4242  1312.580000: PERF_RECORD_COMM exec: shop:4242/4242\n' : '';
      const { folded, said } = await read(record + sample.repeat(3));
      assert.deepEqual(
        [folded, said],
        [`[${has('tid') ? tid : 'Thread'}]${name};${hasGraph ? 'main;' : ''}add 3\n`, ''],
      );
    },
  );
  await fc.assert(property, propertyRuns(300));
});

test("bpftrace's sources and inlined functions, from 0.24, are not part of a name", async () => {
  const usual = (offset) => `@[
        [inlined] price@/src/@shop/cart.h:7
        total+${offset}@/src/@shop/cart.c:21
        __libc_start_main@@GLIBC_2.34+133
]: 2\n`;
  const asPerf = '@[\n\t11f2 price+0 (inlined)\n\t11f2 total+37 (/opt/a (2)/x)\n\t7f10 0x7f10 ([unknown])\n]: 1\n';
  const text = `${usual(37)}${usual(41)}${asPerf}@[\n11f2\n7f10\n]: 5\n`;
  const lines = ['[unknown];[unknown] 5', '[unknown];total;price 1', '__libc_start_main@@GLIBC_2.34;total;price 4'];
  assert.equal((await read(text)).folded, `${lines.join('\n')}\n`);
  const { tree } = shaped(await readSourceFile(path, new CallTree()), { lines: true });
  assert.match(String(encodeFolded(tree)), /;total \(@shop\/cart\.c:21\);price \(@shop\/cart\.h:7\) 4/);
});

test('the older form of .cpuprofile has nested nodes, seconds, and lines from 1', async () => {
  const node = (id, functionName, hitCount, ...children) => ({
    ...{ id, functionName, hitCount, children },
    ...{ url: id > 1 ? 'a.js' : '', lineNumber: 3, columnNumber: 9 },
  });
  const profile = { head: node(1, '(root)', 0, node(2, 'main', 1, node(3, '', 3))), startTime: 10, endTime: 10.5 };
  const folded = (main, inner) => `main (a.js)_[js] ${main}\nmain (a.js)_[js];(anonymous:3:9) (a.js)_[js] ${inner}\n`;
  assert.equal((await read(profile)).folded, folded(125_000, 375_000));
  const timed = { ...profile, samples: [3, 2], timestamps: [10_250_000, 10_251_000] };
  assert.equal((await read(timed)).folded, folded(1000, 250_000));
});

test('names that are not UTF-8 are never merged in silence', async () => {
  const latin1 = (text) => read(Buffer.from(text, 'latin1'));
  await assert.rejects(latin1('main;caf\xe9 1\nmain;caf\xe8 2\n'), /line 2: it is not UTF-8.*"caf\?".*iconv/);
  assert.equal((await latin1('main;caf\xe9 1\nmain; caf\xe9 2\n')).folded, 'main;caf\ufffd 3\n');
  assert.match((await latin1('@[\n    caf\xe9+1\n]: 1\n')).said, /not all UTF-8.*iconv/);
});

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
    [{ traceEvents: [] }, /a Chrome trace; open it in speedscope/],
    ['[{"pid":1,"ph":"X"},\n', /a Chrome trace; open it in speedscope/],
    [{ meta: {}, threads: [] }, /Firefox Profiler.*speedscope/],
    ['FLR\0\0\x02\0\x01', /a Java flight recording.*jfrconv/],
    [{ head: { callFrame: {} } }, /a V8 heap profile/],
    ['{"type": "attached_probes", "data": {"probes": 1}}\n{"type": "map"}\n', /bpftrace's JSON/],
    ['{"nodes": [', /JSON that is damaged or cut short/],
    [{ nodes: [{ id: 1 }] }, /a \.cpuprofile, but nodes\.0\.callFrame is missing/],
    ['Dear reader,\nthis is a letter.\n', /text but no profile/],
  ])
    await assert.rejects(read(content), seems);
});
