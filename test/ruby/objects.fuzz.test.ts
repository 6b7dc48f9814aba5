import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { Objects, TYPE } from '../../src/runtimes/ruby/objects.js';
import { propertyRuns } from '../support/fuzz.js';

const [STRING, ELSEWHERE, NOT_EMBEDDED] = [0x10000, 0x10100, 1 << 13];

function memoryWith(text, version, isEmbedded) {
  const [memory, length] = [Buffer.alloc(0x12000), Buffer.byteLength(text)];
  const isShort = isEmbedded && version < 302;
  memory.writeUInt32LE(TYPE.string | (isEmbedded ? 0 : NOT_EMBEDDED) | (isShort ? length << 14 : 0), STRING);
  if (!isShort) memory.writeUInt32LE(length, STRING + 16);
  if (!isEmbedded) memory.writeUInt32LE(ELSEWHERE, STRING + 24);
  memory.write(text, isEmbedded ? STRING + (isShort ? 16 : 24) : ELSEWHERE);
  return memory;
}

test("each version's strings are read back, and damaged ones give a bounded text or a format error", () => {
  const texts = fc.string({ unit: 'grapheme', maxLength: 5 }).filter((text) => Buffer.byteLength(text) < 24);
  const edits = fc.array(fc.tuple(fc.nat(40), fc.nat(255)), { maxLength: 6 });
  const versions = fc.constantFrom(301, 302, 303, 304, 400);
  const property = fc.property(texts, versions, fc.boolean(), edits, (text, version, isEmbedded, changes) => {
    const memory = memoryWith(text, version, isEmbedded);
    assert.equal(new Objects(bufferSource(memory), version).text(STRING), text);
    for (const [at, value] of changes) memory[STRING + at] = value;
    const objects = new Objects(bufferSource(memory), version);
    for (const read of [() => objects.text(STRING), () => objects.nameOfId(STRING, 43)])
      assert.ok((unlessMalformed(read) ?? '').length <= 4096);
  });
  fc.assert(property, propertyRuns());
});
