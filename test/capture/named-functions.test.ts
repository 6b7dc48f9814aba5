import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NamedFunctions } from '../../src/symbolize/named-functions.js';

test("a file's function that is met once is let go, one in use is not, and either keeps its name", () => {
  const symbols = { runAt: (offset) => offset, nameOf: (run) => ({ plain: `f${run}` }), rangeOf() {}, rest() {} };
  const named = new NamedFunctions({ name: 'app' }, symbols, {});
  const { frame } = named.functionAt(0);
  for (let drain = 1; drain <= 1000; drain++) {
    assert.equal(named.functionAt(0).frame, frame);
    named.functionAt(drain);
    named.endDrain();
    assert.ok(named.size <= 73, `${named.size} functions after ${drain} drains`);
  }
  assert.equal(named.functionAt(1).frame.row.name, 'f1');
});
