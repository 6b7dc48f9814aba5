// Finds where a series of weights, one for each bin of time, rose above what is usual for it.

import { valueAtRank } from '../../base/typed-arrays.js';

export interface Rise {
  /** The start and the end count bins. */
  start: number;
  end: number;
  /** The usual weight in one bin. */
  usual: number;
  /** The whole rise's weight beyond the usual. */
  excess: number;
}

/** Weights are for one bin. */
export interface Limits {
  /** What one sample weighs, which sets the least noise. */
  sample: number;
  /** The least rise that matters, if it is brief and if it lasts, and the least weight that a brief one must add. */
  burst: number;
  step: number;
  /** A lasting rise this small matters too, if it is at least the usual weight again. */
  doubling?: number;
  excess: number;
  /** The fewest bins that make a step, and that must come before it. */
  lasting: number;
}

const BURST_SIGMAS = 5;
const STEP_SIGMAS = 6;
const MIN_STEP_RATIO = 1.5;
const MAX_BLOCKS = 120;
/** Work that was held up is made up for afterwards, which is no burst. */
const CATCH_UP_BINS = 10;
/** This many bursts of one size are a habit. */
const HABIT = 4;
/** A burst that is this many times as large as the others is no part of their habit. */
export const OUTSTANDING_RATIO = 2.5;

function sumsOf(values: Float64Array): Float64Array {
  const sums = new Float64Array(values.length + 1);
  for (let bin = 0; bin < values.length; bin++) sums[bin + 1] = sums[bin] + values[bin];
  return sums;
}

function greatestOf(values: Float64Array): number {
  let greatest = 0;
  for (let bin = 0; bin < values.length; bin++) if (values[bin] > greatest) greatest = values[bin];
  return greatest;
}

/** Whether any whole block of bins has at least this mean. Most series have none, and need no more work. */
function reaches(values: Float64Array, size: number, mean: number): boolean {
  for (let end = size; end <= values.length; end += size) {
    let sum = 0;
    for (let bin = end - size; bin < end; bin++) sum += values[bin];
    if (sum >= mean * size) return true;
  }
  return false;
}

export const quantile = (values: Float64Array, share: number): number =>
  valueAtRank(values, Math.floor(share * (values.length - 1)));

/** The stretch that stands highest above all that came before it, judged by blocks so that a rhythm averages out. */
function stepIn(values: Float64Array, limits: Limits): Rise | undefined {
  const size = Math.max(Math.ceil(limits.lasting / 4), Math.ceil(values.length / MAX_BLOCKS));
  const least = Math.max(3, Math.floor(limits.lasting / size));
  const { doubling = limits.step } = limits;
  if (!reaches(values, size, doubling)) return undefined;
  const sums = sumsOf(values);
  const count = Math.floor(values.length / size);
  const meanOf = (start: number, end: number) => (sums[end] - sums[start]) / (end - start);
  const blocks = Float64Array.from({ length: count }, (_, block) => meanOf(block * size, (block + 1) * size));
  let [first, last, best] = [0, 0, 0];
  for (let start = least; start + least <= count; start++) {
    for (let end = start + least; end <= count; end++) {
      const inside = sums[end * size] - sums[start * size];
      const rise = inside / (end - start) - (sums[count * size] - inside) / (count - end + start);
      const score = rise * Math.sqrt(((end - start) * (count - end + start)) / count);
      if (score > best) [first, last, best] = [start, end, score];
    }
  }
  if (best === 0) return undefined;

  const [earlier, during] = [blocks.subarray(0, first), blocks.subarray(first, last)];
  const [usual, high] = [quantile(earlier, 0.5), quantile(during, 0.5)];
  const deviation =
    1.4826 *
    quantile(
      earlier.map((block) => Math.abs(block - usual)),
      0.5,
    );
  const noise =
    Math.max(deviation, Math.sqrt((high * limits.sample) / size)) * Math.sqrt(1 / earlier.length + 1 / during.length);
  const matters = high >= 2 * usual ? doubling : limits.step;
  const isClear = high >= MIN_STEP_RATIO * usual && high - usual >= Math.max(matters, STEP_SIGMAS * noise);
  if (!isClear || quantile(during, 0.2) <= Math.max(quantile(earlier, 0.85), (usual + high) / 2)) return undefined;

  // Each edge goes where it best parts the bins nearer to one level from those nearer to the other.
  const edgeNear = (bin: number, sign: number) => {
    const lead = (at: number) => sign * (sums[at] - (at * (usual + high)) / 2);
    let edge = bin;
    for (let at = Math.max(0, bin - 2 * size); at <= Math.min(values.length, bin + 2 * size); at++)
      if (lead(at) > lead(edge)) edge = at;
    return edge;
  };
  const [start, end] = [edgeNear(first * size, -1), last === count ? values.length : edgeNear(last * size, 1)];
  const level = meanOf(0, Math.max(1, start));
  return end > start
    ? {
        start,
        end,
        usual: Math.min(level, usual * 1.2),
        excess: sums[end] - sums[start] - Math.min(level, usual * 1.2) * (end - start),
      }
    : undefined;
}

function burstsIn(values: Float64Array, from: number, until: number, limits: Limits): Rise[] {
  const part = values.subarray(from, until);
  if (greatestOf(part) <= limits.burst) return [];
  const usual = quantile(part, 0.5);
  const deviation =
    1.4826 *
    quantile(
      part.map((value) => Math.abs(value - usual)),
      0.5,
    );
  const margin = Math.max(limits.burst, usual, BURST_SIGMAS * Math.max(deviation, Math.sqrt(usual * limits.sample)));
  const rises: Rise[] = [];
  for (let bin = from; bin < until; bin++) {
    if (values[bin] <= usual + margin) continue;
    // Its first and last bins are only partly its own.
    const isPart = (at: number) => at >= from && at < until && values[at] > usual + margin / 2;
    const start = isPart(bin - 1) ? bin - 1 : bin;
    while (isPart(bin + 1) || (isPart(bin + 2) && values[bin + 2] > usual + margin)) bin++;
    const excessFrom = (first: number, end: number) =>
      values.subarray(first, end).reduce((sum, value) => sum + value - usual, 0);
    const [excess, owed] = [
      excessFrom(start, bin + 1),
      -Math.min(0, excessFrom(Math.max(from, start - CATCH_UP_BINS), start)),
    ];
    if (owed < excess / 2) rises.push({ start, end: bin + 1, usual, excess });
  }
  return rises;
}

/** Lists the rises in the order of time. Bursts that keep coming are a habit, and are left out. */
export function risesIn(values: Float64Array, limits: Limits): Rise[] {
  const step = stepIn(values, limits);
  const edges = step ? [0, step.start, step.end, values.length] : [0, values.length];
  const bursts = edges.slice(1).flatMap((until, index) => burstsIn(values, edges[index], until, limits));
  const isLike = (a: Rise, b: Rise) => a.excess < OUTSTANDING_RATIO * b.excess;
  const unusual = bursts.filter(
    (burst) => burst.excess >= limits.excess && bursts.filter((other) => isLike(burst, other)).length < HABIT,
  );
  return [...(step ? [step] : []), ...unusual].sort((a, b) => a.start - b.start);
}

/** Gives the bursts of at least this weight, if they keep coming at even gaps, and that gap in bins. */
export function rhythmIn(
  values: Float64Array,
  limits: Limits,
  least: number,
): { bursts: Rise[]; period: number } | undefined {
  const bursts = burstsIn(values, 0, values.length, limits).filter(({ excess }) => excess >= least);
  const period = periodOf(bursts.map(({ start }) => start));
  return period ? { bursts, period } : undefined;
}

/** Gives the gap between these ascending times, if there are enough of them and most gaps are even. */
export function periodOf(times: number[]): number | undefined {
  if (times.length < HABIT) return undefined;
  const gaps = Float64Array.from(times.slice(1), (time, index) => time - times[index]);
  const usualGap = quantile(gaps, 0.5);
  const even = gaps.filter((gap) => Math.abs(gap - usualGap) <= Math.max(1, usualGap / 10));
  return even.length < Math.max(HABIT - 1, (2 * gaps.length) / 3) ? undefined : sumsOf(even)[even.length] / even.length;
}

/** The last stretch over which a level kept growing, by indexes of its snapshots. One that has levelled off does not count. */
export function growthIn(
  timesMs: number[],
  levels: number[],
  minBytes: number,
): { first: number; last: number } | undefined {
  const last = levels.indexOf(Math.max(...levels));
  const growthFrom = (first: number) => levels[last] - levels[first];
  for (let first = 0; first + 3 <= last; first++) {
    const steps = levels.slice(first + 1, last + 1).map((level, index) => level - levels[first + index]);
    const rate = growthFrom(first) / (timesMs[last] - timesMs[first]);
    const rateOf = (start: number, end: number) => (levels[end] - levels[start]) / (timesMs[end] - timesMs[start]);
    const third = Math.ceil(steps.length / 3);
    const isSteady =
      steps.filter((step) => step > 0).length >= 0.75 * steps.length &&
      Math.max(...steps) < 0.6 * growthFrom(first) &&
      [rateOf(first, first + 1), rateOf(first, first + third), rateOf(last - third, last)].every(
        (each) => each > rate / 2,
      );
    // What is given back within the range was no leak, unless its process is gone.
    const isKept = levels.slice(last).every((level) => level === 0 || level > levels[last] - growthFrom(first) / 4);
    const isLong = last - first >= (levels.findLastIndex((level) => level > 0) - last) * 4;
    if (isSteady && isKept && isLong && growthFrom(first) >= Math.max(minBytes, levels[first] / 20))
      return { first, last };
  }
  return undefined;
}

/**
 * Gives the moment at which a growth began, by following its later rate back to the level from before it, and the snapshot
 * that has that level. A growth that was under way from the first snapshot begins there.
 */
export function onsetOf(
  timesMs: number[],
  levels: number[],
  { first, last }: { first: number; last: number },
): { first: number; fromMs: number } {
  const rate = (levels[last] - levels[first + 1]) / (timesMs[last] - timesMs[first + 1]);
  const hasBegunEarlier =
    first > 0 &&
    levels[first - 1] < levels[first] &&
    levels[first] - levels[first - 1] < rate * (timesMs[first] - timesMs[first - 1]);
  const before = hasBegunEarlier ? first - 1 : first;
  const fromMs = timesMs[before + 1] - (levels[before + 1] - levels[before]) / rate;
  return {
    first: before,
    fromMs: before === 0 ? timesMs[0] : Math.round(Math.max(timesMs[before], Math.min(fromMs, timesMs[before + 1]))),
  };
}
