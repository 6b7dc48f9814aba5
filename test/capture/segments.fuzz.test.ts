import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { Segments } from '../../src/capture/segments.js';
import { FrameCache } from '../../src/symbolize/frame-cache.js';
import { propertyRuns } from '../support/fuzz.js';

test('a stack has the same entries whether or not it takes callers from an earlier one', () => {
  // With so few values, frames often differ in one word alone.
  const stack = fc.array(fc.tuple(fc.nat(1), fc.nat(1), fc.nat(1), fc.nat(1)), { maxLength: 6 });
  const check = (callers, first, second) => {
    const [earlier, later] = [first, second].map((callees) => [...callees, ...callers]);
    const words = Int32Array.from([earlier, later].flat(2));
    const [cache, segments] = [new FrameCache(), new Segments()];
    const stackAt = (at, { length }) => ({ words, at, length, flags: 0, side: 1 });
    const entriesOf = (lastSample) => {
      const entries = [];
      const segment = segments.addSampled(cache, stackAt(4 * earlier.length, later), lastSample);
      segments.forEachEntry(segment, (entry) => entries.push(entry));
      return entries;
    };
    const last = stackAt(0, earlier);
    const shortened = entriesOf({ stack: last, segment: segments.addSampled(cache, last) });
    assert.deepEqual(shortened, entriesOf());
  };
  fc.assert(fc.property(stack, stack, stack, check), propertyRuns());
});
