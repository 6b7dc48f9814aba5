// A code object's table of lines, in the three forms of CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
import { ByteCursor } from '../../base/byte-cursor.js';

/** Gets the instruction at which a stretch ends, counted in two-byte units, and its line or 0. */
type Visitor = (end: number, line: number) => void;

const NO_LINE_IN_3_10 = -128;
const FORM = { oneLine: 10, noColumns: 13, long: 14, none: 15 };

function readPairs(table: Buffer, firstLine: number, changesLineFirst: boolean, visit: Visitor): void {
  let [end, line] = [0, firstLine];
  for (let at = 0; at + 1 < table.length; at += 2) {
    const change = table.readInt8(at + 1);
    const hasNone = changesLineFirst && change === NO_LINE_IN_3_10;
    end += table[at];
    visit(end >> 1, hasNone ? 0 : changesLineFirst ? line + change : line);
    if (!hasNone) line += change;
  }
  if (!changesLineFirst) visit(2 ** 30, line);
}

function signedVarint(cursor: ByteCursor): number {
  let [value, byte] = [0, 64];
  for (let scale = 1; byte & 64; scale *= 64) {
    byte = cursor.u8();
    value += (byte & 63) * scale;
  }
  return value % 2 ? -Math.floor(value / 2) : value / 2;
}

/** Each entry's first byte, and no other, has its top bit set. */
function readLocations(table: Buffer, firstLine: number, visit: Visitor): void {
  let [end, line] = [0, firstLine];
  for (let at = 0; at < table.length; at++) {
    if (table[at] < 128) continue;
    const form = (table[at] >> 3) & 15;
    if (form === FORM.noColumns || form === FORM.long) line += signedVarint(new ByteCursor(table, at + 1));
    else if (form >= FORM.oneLine && form !== FORM.none) line += form - FORM.oneLine;
    end += (table[at] & 7) + 1;
    visit(end, form === FORM.none ? 0 : line);
  }
}

export function forEachLine(minor: number, table: Buffer, firstLine: number, visit: Visitor): void {
  if (minor >= 11) readLocations(table, firstLine, visit);
  else readPairs(table, firstLine, minor === 10, visit);
}
