import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { CHARGE_COLUMNS } from '../../src/analysis/findings/charges.js';
import { FormatError } from '../../src/base/errors.js';
import { NumberRows } from '../../src/base/number-rows.js';
import { decodeCharges, encodeCharges } from '../../src/store/stored-charges.js';
import { propertyRuns } from '../support/fuzz.js';

/** Every later release must read this. */
const SAMPLE =
  'H4sIAAAAAAAAAwvgYGZmqVYqKMpPTi0uTi1WsoquVirITFGyMtdRKk4tKstMTlWyUipPTVLSUUrOz81VslLKS8/Mq1CqjdVRykvMBWtRUtIBoYLEouJUpdjaowETFvJv2GbDwMDAxMTAwHeDCQCphpTLZwAAAA==';
const processes = [1, 2].map((pid) => ({ pid, service: 'web', comm: 'nginx' }));
const rowsOf = ({ rows }) => Array.from({ length: rows.count }, (_, row) => rows.toArray().slice(4 * row, 4 * row + 4));

test('the charges that version 3 stores are read as they were', () => {
  const charges = decodeCharges(SAMPLE);
  assert.deepEqual([charges.processes[0].service, charges.names], ['web', ['', '', 'parse']]);
  assert.deepEqual(charges.rows.toArray(), [0, 1, 0, 10_309, 0, 2, 7, 250_000, 0, 2, 179, 990_000]);
});

test('charges survive a round trip', () => {
  const row = fc.tuple(fc.nat(1), fc.nat(3), fc.nat(600), fc.maxSafeNat());
  const names = fc.array(fc.string({ unit: 'grapheme' }), { minLength: 4, maxLength: 4 });
  fc.assert(
    fc.property(fc.array(row), names, (cells, names) => {
      const rows = new NumberRows(CHARGE_COLUMNS);
      rows.addAll(cells.flat());
      const read = decodeCharges(encodeCharges({ processes, names, rows, hasTimes: true }));
      assert.deepEqual([read.processes, read.names, rowsOf(read).sort()], [processes, names, cells.toSorted()]);
    }),
    propertyRuns(),
  );
});

test('damaged charges are refused, or refer only to what they list', () => {
  const bytes = gunzipSync(Buffer.from(SAMPLE, 'base64'));
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.nat(255)), { maxLength: 3 }), (changes) => {
      const damaged = Buffer.from(bytes);
      for (const [at, byte] of changes) damaged[at] = byte;
      try {
        const read = decodeCharges(gzipSync(damaged).toString('base64'));
        for (const [process, name] of rowsOf(read)) assert.ok(read.processes[process] && name in read.names);
      } catch (error) {
        assert.ok(error instanceof FormatError, error);
      }
    }),
    propertyRuns(2000),
  );
});
