import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { callsIn, jumpsIn, MAGLEV_FORMATS, stretchesOf, translationsIn } from '../../src/runtimes/v8/maglev.js';
import { propertyRuns } from '../support/fuzz.js';

const FORMAT = MAGLEV_FORMATS[1306];
const [FRAME, BEGIN, LITERAL, MATCH] = [1, 14, 38, 44];
const frame = (offset, literal) => [FRAME, offset < 0 ? 3 : 2 * offset, 2 * literal, 0, 0];

test('a translation takes what it repeats from the same places in its basis', () => {
  const basis = [BEGIN, 0, 4, 4, ...frame(7, 0), LITERAL, 2, ...frame(-1, 1)];
  const short = [BEGIN, basis.length, 4, 4, MATCH + 1 + 2, ...frame(9, 2)];
  const long = [BEGIN + 1, basis.length + short.length, 4, 4, ...frame(8, 0), MATCH, 2];
  const found = translationsIn(Buffer.from([...basis, ...short, ...long]), FORMAT);
  assert.deepEqual(
    [...found].map(([at, frames]) => `${at}: ${frames.map(({ literal, offset }) => `${literal}@${offset}`)}`),
    ['0: 0@7,1@-1', '16: 0@7,2@9', '26: 0@8,1@-1'],
  );
});

test('the jumps to exits are found, and no others', () => {
  // jo 20; call 20; jmp 20; jne 22
  const x64 = Buffer.from('0f800e000000 e809000000 e904000000 0f8500000000'.replaceAll(' ', ''), 'hex');
  assert.deepEqual(
    jumpsIn(x64, (offset) => offset === 20, false).map(({ end }) => end),
    [6, 16],
  );
  // b.vs 24; cbz x0, 24; tbnz w1, #0, 24; bl 24; b 24; b.ne 28; nop; b 24
  const words = [0x540000c6, 0xb40000a0, 0x37000081, 0x94000003, 0x14000002, 0x54000041, 0xd503201f, 0x17ffffff];
  assert.deepEqual(
    jumpsIn(Buffer.from(Uint32Array.from(words).buffer), (offset) => offset === 24, true).map(({ end }) => end),
    [4, 8, 12, 20, 32],
  );
});

test('code gets the frames that the points around it share, and the end of a loop those of its start', () => {
  const places = (text) => text.split(' ').map((frame) => ({ of: frame[0], line: Number(frame[1]) }));
  const exits = new Map(['a1', 'a2 b5', 'a2 b6', 'a2 b5', 'a3'].map((text, index) => [100 + index, places(text)]));
  const points = [10, 20, 30, 40, 60].map((end, index) => ({ end, exit: 100 + index }));
  const others = [
    { end: 50, exit: 25 },
    { end: 15, exit: -1 },
    { end: 16, exit: 99 },
  ];
  assert.deepEqual(
    stretchesOf([...points, ...others], exits).map(
      ({ end, places }) => `${end}${places.map(({ of, line }) => of + line)}`,
    ),
    '0 9 10a1 19a0 20a2,b5 29a2,b0 30a2,b6 39a2,b0 40a2,b5 49a2,b0 50a2,b0 59a0 60a3'.split(' '),
  );
});

test('any bytes give places within them, or are refused', () => {
  const formats = fc.constantFrom(...Object.values(MAGLEV_FORMATS));
  const anyBytes = fc.uint8Array({ max: 50, size: 'medium' }).map((bytes) => Buffer.from(bytes));
  const property = fc.property(anyBytes, formats, (bytes, format) => {
    const starts = unlessMalformed(() => [...translationsIn(bytes, format).keys()]) ?? [];
    assert.ok(starts.every((at) => [format.begin, format.begin + 1].includes(bytes[at])));
    const table = Buffer.concat([Buffer.alloc(format.length), Buffer.of(2, 0, 0, 0), bytes]);
    const calls = unlessMalformed(() => callsIn(bufferSource(table).read, format, 100)) ?? [];
    assert.ok([0, 2].includes(calls.length) && calls.every(({ end }) => end >= 0 && end < 2 ** 32));
  });
  fc.assert(property, propertyRuns());
});
