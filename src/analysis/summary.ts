import { LOST, TRUNCATED } from '../profile/frames.js';
import { KINDS, type TypeName } from '../profile/kinds.js';
import { formatSpan } from '../profile/local-time.js';
import { type Flaws, measuredMs, type Profile, type Span } from '../profile/profile.js';
import { formatShare, formatValue, unitOf } from '../profile/units.js';

/** What was measured, where, when and how much. */
export interface Scope {
  kind?: TypeName;
  host?: string;
  span?: Span;
  measuredMs: number;
  total: number;
}

/** What the header of every output says. Weights are in the profile's unit. */
export interface Summary extends Scope, Flaws {
  grafted: number;
  resampled: number;
  withoutLines: number;
}

const MARKS = { [LOST]: 1, [TRUNCATED]: 2 };
const UNNAMED = 4;

export function flawsOf({ tree, flaws }: Profile): Flaws {
  if (flaws) return flaws;
  // Only a text with one of these in it can be unnamed, which spares a row for each of the others.
  const isUnnamed = (name: string, id: number) =>
    (name[0] === '[' || name.includes('+0x')) && tree.frames.kindOf(id) === 'unnamed';
  const markOfName = tree.names.map((name, id) =>
    name === LOST || name === TRUNCATED ? MARKS[name] : isUnnamed(name, id) ? UNNAMED : 0,
  );
  const marksAbove = new Uint8Array(tree.size);
  let [lost, truncated, unnamed] = [0, 0, 0];
  for (let node = 1; node < tree.size; node++) {
    const seen = marksAbove[tree.parentOf(node)] | markOfName[tree.nameIdOf(node)];
    marksAbove[node] = seen;
    const self = tree.selfOf(node);
    if (self === 0) continue;
    if (seen & MARKS[LOST]) lost += self;
    if (seen & MARKS[TRUNCATED]) truncated += self;
    if (markOfName[tree.nameIdOf(node)] === UNNAMED) unnamed += self;
  }
  return { lost, truncated, unnamed };
}

export function scopeOf(profile: Profile): Scope {
  const { kind, host, span, tree } = profile;
  return { kind, host, span, measuredMs: measuredMs(profile), total: tree.total };
}

export function summarize(profile: Profile): Summary {
  const { grafted, resampled = 0, withoutLines = 0 } = profile.accounting;
  const { lost, truncated, unnamed } = flawsOf(profile);
  return { ...scopeOf(profile), lost, truncated, grafted, unnamed, resampled, withoutLines };
}

export function titleOf(kind: TypeName | undefined): string {
  return kind ? KINDS[kind].title : 'Flame graph';
}

/** The host, kind, time and total, as far as they are known. */
export function describeScope({ kind, host, span, total }: Scope): string[] {
  const amount = formatValue(total, unitOf(kind));
  const parts = [
    host,
    kind,
    span && formatSpan(span),
    kind && KINDS[kind].isLevel ? `level at the end ${amount}` : `total ${amount}`,
  ];
  return parts.flatMap((part) => part || []);
}

/** The shares of the total that are less than whole, named stacks. */
export function describeTrust(summary: Summary): string[] {
  return (['lost', 'truncated', 'grafted', 'unnamed', 'resampled'] as const)
    .filter((flaw) => flaw !== 'resampled' || summary.resampled > 0)
    .map((flaw) => `${flaw} ${formatShare(summary[flaw], summary.total)}`)
    .concat(
      summary.withoutLines > summary.total / 100
        ? `lines not read ${formatShare(summary.withoutLines, summary.total)}`
        : [],
    );
}
