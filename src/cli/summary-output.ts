import { InvalidArgumentError } from 'commander';
import type { Shape } from '../analysis/shape.js';
import { describeScope, describeTrust, type Summary } from '../analysis/summary.js';
import { printable } from '../base/text.js';
import { unitOf } from '../profile/units.js';
import { shapeOf, type ViewOptions } from './view-options.js';

export const OWN_FRAMES_HINT =
  '\nEach stack is charged to your own innermost function; --frames all shows every frame.\n';

/** A table shows the user's own code first. JSON has every frame. */
export function leadingShapeOf(options: ViewOptions & { json?: boolean }): Shape {
  const isForPerson = !options.json && !options.focus;
  return { ...shapeOf(options), frames: options.frames ?? (isForPerson ? 'own' : undefined) };
}

export function summaryLine(summary: Summary, notes: string[] = []): string {
  return printable(`${[...describeScope(summary), ...notes].join(', ')} (${describeTrust(summary).join(', ')})`);
}

/** What `--json` says about a profile. Facts that folded text lacks are null. */
export function summaryJson({ kind, host, span, measuredMs, ...weights }: Summary): object {
  return {
    kind: kind ?? null,
    unit: unitOf(kind),
    host: host ?? null,
    from: span ? new Date(span.fromMs).toISOString() : null,
    until: span ? new Date(span.untilMs).toISOString() : null,
    seconds: span ? measuredMs / 1000 : null,
    ...weights,
  };
}

/** A number of rows, where 0 is all. */
export function parseLimit(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number, or 0 for all.');
  return Number(text) || Number.POSITIVE_INFINITY;
}

/** Lines of right-aligned columns, ending in a name that is never padded or cut. */
export function textTable(rows: string[][]): string {
  const widths = rows[0].map((_, column) => rows.reduce((width, row) => Math.max(width, row[column].length), 0));
  const line = (row: string[]) =>
    row.map((cell, column) => (column < row.length - 1 ? cell.padStart(widths[column]) : printable(cell)));
  return rows.map((row) => `${line(row).join('  ')}\n`).join('');
}
