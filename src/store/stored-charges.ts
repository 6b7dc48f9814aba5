// How a closed window's description holds its charges, which spare `explain` the reading of its stacks.

import { gzipSync } from 'node:zlib';
import * as v from 'valibot';
import { CHARGE, CHARGE_COLUMNS, type Charges } from '../analysis/findings/charges.js';
import { ascendingOrder } from '../base/ascending-order.js';
import type { ByteCursor } from '../base/byte-cursor.js';
import { ByteWriter } from '../base/byte-writer.js';
import { columnsOf, joinedColumns } from '../base/columns.js';
import { FormatError } from '../base/errors.js';
import { NumberRows } from '../base/number-rows.js';
import { PROCESSES, parseRecord } from './records.js';
import { gunzipStored } from './stored-file.js';

const LABELS = v.object({ processes: PROCESSES, names: v.array(v.string()) });
/** These are written as changes from the row before. */
const KEYS = [CHARGE.process, CHARGE.name, CHARGE.second];
const MAX_ROWS = 4_000_000;
/** No window is as long. */
const MAX_SECONDS = 2 ** 20;

/** Takes charges that have times. */
export function encodeCharges({ processes, names, rows }: Charges): string | undefined {
  if (rows.count > MAX_ROWS) return undefined;
  const [changes, weights, last] = [KEYS.map(() => new ByteWriter()), new ByteWriter(), KEYS.map(() => 0)];
  const runs = new Uint32Array(rows.count).map(
    (_, row) => rows.get(row, CHARGE.process) * names.length + rows.get(row, CHARGE.name),
  );
  for (const row of ascendingOrder(runs)) {
    for (let key = 0; key < KEYS.length; key++) {
      changes[key].zigzag(rows.get(row, KEYS[key]) - last[key]);
      last[key] = rows.get(row, KEYS[key]);
    }
    weights.uleb(Math.round(rows.get(row, CHARGE.weight)));
  }
  const labels = { bytes: Buffer.from(JSON.stringify({ processes, names })) };
  return gzipSync(joinedColumns([labels, weights, ...changes])).toString('base64');
}

function readChanges(from: ByteCursor, rows: NumberRows, column: number, limit: number): void {
  for (let row = 0, value = 0; row < rows.count; row++) {
    value += from.zigzag();
    if (!(value >= 0 && value < limit)) throw new FormatError('it has an invalid charge');
    rows.set(row, column, value);
  }
}

/** Fails with a `FormatError`, or with one of zlib's. */
export function decodeCharges(text: string): Charges {
  const [labels, weights, ...changes] = columnsOf(gunzipStored(Buffer.from(text, 'base64')), CHARGE_COLUMNS + 1);
  const { processes, names } = parseRecord(LABELS, labels.bytes.toString('utf8', labels.position, labels.end));
  const rows = new NumberRows(CHARGE_COLUMNS, Math.min(MAX_ROWS, changes[0].end - changes[0].position));
  while (!weights.atEnd && rows.count < MAX_ROWS) rows.set(rows.add(), CHARGE.weight, weights.uleb());
  for (const [key, limit] of [processes.length, names.length, MAX_SECONDS].entries())
    readChanges(changes[key], rows, KEYS[key], limit);
  return { processes, names, rows, hasTimes: true };
}
