import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { deflateRawSync, gunzipSync, gzipSync, inflateRawSync } from 'node:zlib';
import fc from 'fast-check';
import { ByteCursor } from '../../src/base/byte-cursor.js';
import { columnsOf, joinedColumns } from '../../src/base/columns.js';
import { FormatError } from '../../src/base/errors.js';
import { SAMPLE, Samples } from '../../src/profile/aggregation.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { ALL_DETAIL } from '../../src/profile/detail.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { WAKE, Wakes } from '../../src/profile/wakes.js';
import { readTreePart } from '../../src/store/packed/tree-file.js';
import { StackDecoder } from '../../src/store/stack-decoder.js';
import { StackEncoder } from '../../src/store/stack-encoder.js';
import { propertyRuns } from '../support/fuzz.js';
import { filesUnder } from '../support/profiles.js';

const COLUMNS = 21;
const name = fc.oneof(
  fc.constantFrom('a', 'ab', 'abcdefghijk', 'abcdefghijl', 'a;b', '\ue000', '😀', '😁'),
  fc.string({ unit: 'grapheme', minLength: 1, maxLength: 200 }),
);
const frame = fc.record({
  row: fc.record({
    name,
    kind: fc.constantFrom('native', 'java', 'python'),
    file: fc.constantFrom(undefined, '/src/a (1).c', 'B.java'),
    startLine: fc.constantFrom(undefined, 5, 2 ** 31 - 1),
  }),
  line: fc.constantFrom(0, 1, 7, 2 ** 31),
  address: fc.constantFrom(0, 16, 2 ** 40),
});
/** Stacks draw on a few frames, so that they share callers and callees. */
const windows = fc.array(frame, { minLength: 1, maxLength: 6 }).chain((frames) => {
  const stack = fc.array(fc.constantFrom(...frames), { minLength: 1, maxLength: 6 });
  const sample = fc.record({ stack, slot: fc.nat(300), thread: fc.nat(3), weight: fc.maxSafeNat(), events: fc.nat(3) });
  return fc.array(fc.record({ samples: fc.array(sample), wakers: fc.array(stack, { maxLength: 3 }) }), {
    maxLength: 4,
  });
});

function aggregationsOf(records) {
  const window = new CallTree();
  const enter = (node, { row, line, address }) =>
    window.childById(node, window.frames.placeIn(window.frames.internRow(row), line, address));
  return records.map((record) => {
    const [samples, wakes] = [new Samples(100), new Wakes(window)];
    for (const { stack, slot, thread, weight, events } of record.samples)
      samples.note(1772e9 + 100 * slot, stack.reduce(enter, 0), 0, thread, Math.floor(weight / 1024), events);
    for (const stack of record.wakers)
      wakes.addAll([1772e9, 1772e9 + 0.5, stack.reduceRight(enter, 0), stack.reduce(enter, 0), 1, 2]);
    return { window, samples, wakes };
  });
}

function contentOf({ window, samples, wakes }) {
  const { frames } = window;
  const placeOf = (id) => [
    frames.textOf(id),
    frames.rowOf(id).name,
    frames.rowOf(id).file,
    frames.rowOf(id).startLine,
    frames.lineOf(id),
    frames.addressOf(id),
  ];
  const stackOf = (node) => (node === 0 ? [] : [...stackOf(window.parentOf(node)), placeOf(window.nameIdOf(node))]);
  frames.forgetStrings();
  const rowsOf = (rows, ...nodes) =>
    rows.toArray().map((cell, at) => (nodes.includes(at % rows.width) ? stackOf(cell) : cell));
  return [rowsOf(samples, SAMPLE.node), rowsOf(wakes, WAKE.node, WAKE.waker)];
}

function encoded(aggregations) {
  const encoder = aggregations.length > 0 && new StackEncoder(aggregations[0].window);
  return aggregations.map((aggregation) => encoder.encode(aggregation));
}

test('each record gives back the stacks, places, times, threads and wakers that went in', () => {
  const property = fc.property(windows, (records) => {
    const aggregations = aggregationsOf(records);
    const decoder = new StackDecoder(new FrameTable(), true);
    assert.deepEqual(
      encoded(aggregations).map((body) => contentOf(decoder.decode(body))),
      aggregations.map(contentOf),
    );
  });
  fc.assert(property, propertyRuns(300));
});

const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });

function edited(bytes, edits) {
  const copy = Buffer.from(bytes);
  for (const [at, byte] of edits) copy[at % copy.length] = byte;
  return copy;
}

function unlessRefused(read) {
  try {
    read();
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
  }
}

/** Changes one column beneath its compression, or else the numbers before the columns. */
function damaged(body, column, edits) {
  const head = new ByteCursor(body);
  for (let field = 0; field < 5; field++) head.uleb();
  const columns = columnsOf(body.subarray(head.position), COLUMNS).map(({ bytes, position, end }) => ({
    bytes: bytes.subarray(position, end),
  }));
  const isInColumn = columns[column].bytes.length > 0;
  // The names that a record takes from earlier ones are damaged too, as this is not their dictionary.
  const dictionary = Buffer.alloc(32 << 10, 'x;');
  if (isInColumn)
    columns[column].bytes = deflateRawSync(edited(inflateRawSync(columns[column].bytes, { dictionary }), edits));
  return Buffer.concat([edited(body.subarray(0, head.position), isInColumn ? [] : edits), joinedColumns(columns)]);
}

test('a damaged record is refused, or gives stacks that are safe to print', () => {
  const property = fc.property(windows, fc.nat(COLUMNS - 1), damage, (records, column, edits) => {
    const decoder = new StackDecoder(new FrameTable(), true);
    unlessRefused(() => {
      for (const body of encoded(aggregationsOf(records))) {
        const { window, samples } = decoder.decode(damaged(body, column, edits));
        assert.ok(Number.isFinite(samples.total));
        for (let row = 0; row < samples.count; row++) assert.ok(samples.get(row, SAMPLE.node) < window.size);
        assert.doesNotMatch(window.names.join(''), /[;\p{Cc}]/u);
      }
    });
  });
  fc.assert(property, propertyRuns(1000));
});

test('a tree of more functions than two bytes can number comes back', () => {
  const stackOf = (index) =>
    [index, index % 300].map((number) => ({ row: { kind: 'native', name: `f${number}` }, line: index, address: 0 }));
  const samples = Array.from({ length: 70_000 }, (_, index) => ({
    stack: stackOf(index),
    slot: 0,
    thread: 0,
    weight: 1024,
    events: 1,
  }));
  const [aggregation] = aggregationsOf([{ samples, wakers: [] }]);
  assert.deepEqual(
    contentOf(new StackDecoder(new FrameTable(), true).decode(encoded([aggregation])[0])),
    contentOf(aggregation),
  );
});

test('a damaged tree of version 2 is refused, or gives finite weights', () => {
  const [description] = filesUnder(join(import.meta.dirname, 'version-2'), '.json');
  const [record, file] = [JSON.parse(readFileSync(description)), readFileSync(description.replace(/json$/, 'tree'))];
  const words = file.toString('latin1', 0, file.indexOf('\n')).split(' ');
  let at = file.indexOf('\n') + 1;
  const sections = words.slice(4).map((length) => {
    at += Number(length);
    return file.subarray(at - length, at);
  });
  const property = fc.property(fc.nat(sections.length - 1), damage, (index, edits) => {
    const changed = sections.with(index, gzipSync(edited(gunzipSync(sections[index]), edits)));
    const header = `${[...words.slice(0, 4), ...changed.map(({ length }) => length)].join(' ')}\n`;
    unlessRefused(() => {
      const { tree } = readTreePart(
        Buffer.concat([Buffer.from(header), ...changed]),
        record,
        new CallTree(),
        ALL_DETAIL,
      );
      assert.ok(Number.isFinite(tree.total) && tree.total >= 0);
    });
  });
  fc.assert(property, propertyRuns(1000));
});
