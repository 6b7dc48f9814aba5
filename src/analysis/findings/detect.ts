// Finds, in what each service did over time, the few things that were unusual for it.
import type { ServiceEvent } from '../../profile/events.js';
import { KINDS, type KindName } from '../../profile/kinds.js';
import { sharedMs } from '../../profile/profile.js';
import { GARBAGE_COLLECTOR } from '../runtime-work.js';
import type { Activity } from './activity.js';
import type { Finding } from './finding.js';
import { growthIn, type Limits, type Rise, rhythmIn, risesIn } from './rises.js';
import type { ServiceActivity } from './service-activity.js';
import { THRESHOLDS } from './thresholds.js';

export type Candidate = Omit<Finding, 'summary'>;

const LASTING_MS = 20_000;
/** What a program does as it starts, and as it stops, is its own affair. */
const START_MS = 5000;
const LONGEST_BURST_MS = 60_000;
/** A burst that keeps coming matters from this much CPU time. Wider bins than these would blur it. */
const RECURRING = { leastUs: 250_000, maxBinMs: 2000 };

/** One service's function, with its weights by bin. */
interface Series {
  service: string;
  name: string;
  weights: Float64Array;
}

/** `all` is the whole service's weights. A job that does nothing between its runs holds nothing up, so it is left out. */
function recurringOf(
  activity: Activity,
  { service, name, weights }: Series,
  all: Float64Array,
  limits: Limits,
): Candidate[] {
  const { bursts, period = 0 } = rhythmIn(weights, limits, RECURRING.leastUs) ?? {};
  if (!bursts) return [];
  const between = bursts
    .slice(1)
    .filter(({ start }, index) => all.subarray(bursts[index].end + 1, start - 1).some(Boolean));
  if (period > 4 && between.length < bursts.length / 4) return [];
  const { end } = bursts[bursts.length - 1];
  const span = { fromMs: activity.timeOf(bursts[0].start), untilMs: activity.timeOf(end) };
  const isOngoing = end + period >= activity.coveredMs.findLastIndex((ms) => ms > 0);
  const weight = Math.round(bursts.reduce((sum, { excess }) => sum + excess, 0));
  const rhythm = { count: bursts.length, periodMs: period * activity.binMs };
  return [{ kind: 'oncpu', pattern: 'recurring', ...span, isOngoing, service, name, weight, usual: 0, ...rhythm }];
}

/** A pile-up is this many more tasks, gained over blocks of time that are long enough to even out the sampling. */
const PILEUP = { leastTasks: 100, leastBlockMs: 5000, maxBlocks: 12 };

/** Its weights are the time that the tasks waited, as for a stall. */
function pileupOf(activity: Activity, { service, name, weights }: Series, bins: number[]): Candidate[] {
  const { binMs } = activity;
  const size = Math.ceil(Math.max(PILEUP.leastBlockMs / binMs, bins.length / PILEUP.maxBlocks));
  const blocks: number[][] = [];
  for (let end = bins.length; end >= size; end -= size) blocks.unshift(bins.slice(end - size, end));
  const timesMs = blocks.map(([bin]) => activity.timeOf(bin));
  const sums = blocks.map((block) => block.reduce((sum, bin) => sum + weights[bin], 0));
  const levels = sums.map((sum) => sum / (1000 * size * binMs));
  const { first = 0, last = 0 } = growthIn(timesMs, levels, PILEUP.leastTasks) ?? {};
  if (last === 0) return [];
  const usual = sums[first] * (last + 1 - first);
  const weight = Math.round(sums.slice(first, last + 1).reduce((sum, each) => sum + each) - usual);
  const span = { fromMs: timesMs[first], untilMs: activity.timeOf(blocks[last][size - 1] + 1) };
  const [count, isOngoing] = [Math.round(levels[last] - levels[first]), last === blocks.length - 1];
  return [{ kind: 'tasks', pattern: 'pileup', ...span, isOngoing, service, name, weight, usual, count }];
}

function candidatesOf(
  kind: KindName,
  activity: Activity,
  service: string,
  seen: ServiceActivity,
  limits: Limits,
): Candidate[] {
  const [{ binMs, coveredMs }, { first, last }] = [activity, seen];
  const isWait = KINDS[kind].countsWaits || kind === 'tasks';
  // A thread that does not exist waits for nothing, while a job that was not running used no CPU.
  const bins = [...coveredMs.keys()].filter(
    (bin) => coveredMs[bin] >= 0.9 * binMs && (!isWait || (bin > first && bin < last)),
  );
  const risesOf = (weights: Float64Array) => {
    const [start = 0] = bins;
    const hasGaps = bins.at(-1) !== start + bins.length - 1;
    for (let index = 0; hasGaps && index < bins.length; index++) weights[start + index] = weights[bins[index]];
    return risesIn(weights.subarray(start, start + bins.length), limits);
  };
  const toCandidate = (rise: Rise, name: string): Candidate[] => {
    const [start, end] = [bins[rise.start], bins[rise.end - 1] + 1];
    const isAtStart = (start - first) * binMs < START_MS;
    const isBrief = (end - start) * binMs <= LONGEST_BURST_MS;
    const isOngoing = rise.end === bins.length && end >= coveredMs.findLastIndex((ms) => ms > 0) - 1;
    if (rise.start * binMs < START_MS || (isAtStart && (isWait || (!isOngoing && (last - end) * binMs > LASTING_MS))))
      return [];
    // All the work of a service that has just started is new.
    const hasJustStarted = ({ event, process, timeMs }: ServiceEvent) =>
      event === 'start' && process.service === service && Math.abs(activity.timeOf(start) - timeMs) < LASTING_MS;
    if ((start - first) * binMs < LASTING_MS && activity.events.lives.some(hasJustStarted)) return [];
    const isBurst = isBrief && !(isOngoing && rise.end - rise.start >= limits.lasting);
    const isCollector = kind === 'oncpu' && name === GARBAGE_COLLECTOR;
    const pattern = isWait ? 'stall' : isCollector ? 'gc' : isBurst ? 'burst' : 'step';
    const span = { fromMs: activity.timeOf(start), untilMs: activity.timeOf(end) };
    return [
      {
        kind,
        pattern,
        ...span,
        isOngoing,
        service,
        name,
        weight: Math.round(rise.excess),
        usual: rise.usual * (rise.end - rise.start),
      },
    ];
  };
  const [all, seeksRhythms] = [seen.weights(), kind === 'oncpu' && binMs <= RECURRING.maxBinMs];
  const [rhythms, pileups, own]: Candidate[][] = [[], [], []];
  for (const { name, weights, total } of seen.functionsOver(limits.excess)) {
    const series = { service, name, weights };
    if (seeksRhythms && total >= 4 * RECURRING.leastUs) rhythms.push(...recurringOf(activity, series, all, limits));
    if (kind === 'tasks' && total >= PILEUP.leastTasks * 1e6) pileups.push(...pileupOf(activity, series, bins));
    own.push(...risesOf(weights).flatMap((rise) => toCandidate(rise, name)));
  }
  // A rise may be spread over many functions. It then goes to the one with most of it.
  const spread = (isWait ? [] : risesOf(all)).flatMap((rise) =>
    toCandidate(rise, activity.gainOf(seen, bins[rise.start], bins[rise.end - 1] + 1).name),
  );
  return [
    ...rhythms,
    ...pileups,
    ...own.filter(({ name }) => !pileups.some((pileup) => pileup.name === name)),
    ...spread.filter((whole) => !own.some((part) => sharedMs(part, whole) > 0 && part.weight > whole.weight / 3)),
  ];
}

export function detect(kind: KindName, activity: Activity): Candidate[] {
  const thresholds = THRESHOLDS[kind];
  if (!thresholds) return [];
  const seconds = activity.binMs / 1000;
  const limits = {
    sample: KINDS[kind].countsWaits ? 0 : activity.weight / (activity.samples || 1),
    burst: thresholds.burst * Math.sqrt(seconds),
    step: thresholds.step * seconds,
    doubling: thresholds.doubling && thresholds.doubling * seconds,
    excess: thresholds.excess,
    lasting: Math.ceil(LASTING_MS / activity.binMs),
  };
  return [...activity.services].flatMap(([service, seen]) => candidatesOf(kind, activity, service, seen, limits));
}
