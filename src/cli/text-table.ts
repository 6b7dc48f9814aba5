import { printable } from '../base/text.js';

/** Lines of right-aligned columns, ending in a name that is never padded or cut. */
export function textTable(rows: string[][]): string {
  const widths = rows[0].map((_, column) => rows.reduce((width, row) => Math.max(width, row[column].length), 0));
  const line = (row: string[]) =>
    row.map((cell, column) => (column < row.length - 1 ? cell.padStart(widths[column]) : printable(cell)));
  return rows.map((row) => `${line(row).join('  ')}\n`).join('');
}
