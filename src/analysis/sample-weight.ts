// Folded text does not say what its counts are. Their common measure can tell.
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { RUNNING, RUNQUEUE } from '../profile/frames.js';
import { PERIOD_OFFSET, type TypeName } from '../profile/kinds.js';

/** With fewer distinct counts than this, a common divisor may well be chance. */
const TELLING_COUNTS = 8;
/** Lighter samples are too close to their own rounding. */
const MIN_ROUNDED_WEIGHT = 150;
const PAGE_BYTES = 4096;

const divisor = (a: number, b: number): number => (b === 0 ? a : divisor(b, a % b));

function countsOf(trees: CallTree[]): number[] {
  const counts = new Set<number>();
  for (const tree of trees) for (let node = 1; node < tree.size; node++) counts.add(tree.selfOf(node));
  return [...counts].filter((count) => count > 0).sort((a, b) => a - b);
}

/** The period of one of our own on-CPU profiles. Its counts were rounded, each time that the stack was counted. */
function periodOf(counts: number[]): number | undefined {
  const periodAt = (hertz: number) => (PERIOD_OFFSET * 1e6) / hertz;
  const fits = (period: number) =>
    counts.every(
      (count) =>
        count > period - 2 &&
        Math.abs(count - Math.round(count / period) * period) <= 1 + Math.min(period / 20, count / period / 2),
    );
  // Some period fits any two or three counts, so those are tried only against the usual frequencies.
  const exact = [1, 2, 3].map((samples) => Math.round((samples * PERIOD_OFFSET * 1e6) / counts[0]));
  // At a high rate, the rounding of one sample moves the guess by a few hertz.
  const fromLightest = [...exact, ...exact.map((hertz) => 500 * Math.round(hertz / 500))];
  const guesses = [100, 1000, ...fromLightest.filter((hertz) => counts.length >= TELLING_COUNTS || hertz % 50 === 0)];
  return guesses
    .map(periodAt)
    .find((period) => period >= MIN_ROUNDED_WEIGHT && Number.isFinite(period) && fits(period));
}

function isOurs(tree: CallTree): boolean {
  for (let node = 1; node < tree.size; node++) {
    if (tree.parentOf(node) === ROOT && !/^\[(Pod|Con|Service|Process|lost|\d+)\]/.test(tree.nameOf(node)))
      return false;
  }
  return tree.size > 1;
}

/** The kind of folded text that stackprobe wrote, where its counts or its frames leave no doubt. */
export function guessedKind(tree: CallTree): TypeName | undefined {
  if (!isOurs(tree)) return undefined;
  if (tree.frames.find(RUNNING) !== undefined) return 'wall';
  const counts = countsOf([tree]);
  if (counts.length > 0 && periodOf(counts)) return 'oncpu';
  if (tree.frames.find(RUNQUEUE) !== undefined) return 'offcpu';
  return counts.length >= TELLING_COUNTS && counts.every((count) => count % PAGE_BYTES === 0) ? 'mem' : undefined;
}

/** What one sample weighs in a tree that does not count them. `other` helps where the tree has few stacks. */
export function sampleWeightOf(tree: CallTree, other: CallTree): number {
  const own = countsOf([tree]);
  const counts = own.length >= TELLING_COUNTS ? own : countsOf([tree, other]);
  if (own.length === 0) return 1;
  return (
    (isOurs(tree) && periodOf(own)) ||
    (counts.every(Number.isInteger) ? counts.reduce(divisor) : Math.min(1, counts[0]))
  );
}
