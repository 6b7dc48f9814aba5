// Finds what stacks do not show: deaths, and waits for a CPU.

import { CallTree, ROOT } from '../../profile/call-tree.js';
import type { CpuWaits, ServiceEvent } from '../../profile/events.js';
import { shortPath, spell } from '../../profile/frames.js';
import { type Filter, matchesLabels, matchesProcess } from '../filter.js';
import { RANK, ranksOf } from '../ownership.js';
import { mostTelling } from '../shape.js';
import type { Activity } from './activity.js';
import type { Candidate } from './detect.js';
import { quantile, type Rise, risesIn } from './rises.js';

/** Deaths that are alike and this close together are one incident. */
const CRASH_LOOP_GAP_MS = 10 * 60_000;
/** Throttling counts from this share of a second, goes on across such a gap, and matters from such a total. */
const THROTTLING = { share: 0.1, gapMs: 30_000, totalMs: 2000, meanShare: 0.15 };
/**
 * The thresholds for a starved service. `excess` is in milliseconds of waiting, and the others are in those for each
 * second.
 */
const STARVING = { burst: 250, step: 200, excess: 2000 };
const MIN_STARVED_MS = 4000;
const LASTING_MS = 20_000;
/** Another service is the cause only if it has gained this many cores. */
const MIN_CAUSE_CORES = 0.3;

/** Gives the last own function of a thread that crashed, or else the frame that tells most. */
function placeOf({ stack = [] }: ServiceEvent, own?: string[]): Pick<Candidate, 'name' | 'file' | 'line'> {
  const tree = new CallTree();
  const leaf = stack.reduce((node, row) => tree.childById(node, tree.frames.internRow(row)), ROOT);
  const ranks = ranksOf(tree.frames, own);
  // In a tree of one stack, a frame's node is its depth.
  const node = mostTelling(tree, ranks)[leaf];
  if (leaf === ROOT || ranks[tree.nameIdOf(node)] <= RANK.unnamed) return { name: '' };
  const { file, line } = stack[node - 1];
  return { name: tree.nameOf(node), ...(file && line > 0 && { file: shortPath(file), line }) };
}

export function deathsIn(events: ServiceEvent[], filter: Filter, own?: string[]): Candidate[] {
  const deaths: Candidate[] = [];
  for (const death of events.toSorted((one, other) => one.timeMs - other.timeMs)) {
    const { event: pattern, timeMs, process, signal } = death;
    if ((pattern !== 'crash' && pattern !== 'oom') || !matchesProcess(filter, process)) continue;
    const { service, pid } = process;
    const place = placeOf(death, own);
    const earlier = deaths.findLast(
      (other) =>
        other.service === service && other.pattern === pattern && other.signal === signal && other.name === place.name,
    );
    if (earlier && timeMs - earlier.untilMs < CRASH_LOOP_GAP_MS) {
      Object.assign(earlier, { untilMs: timeMs + 1, count: (earlier.count ?? 1) + 1 });
      continue;
    }
    const stack = death.stack?.map((row) => spell(row, row.line));
    const span = { fromMs: timeMs, untilMs: timeMs + 1, isOngoing: false };
    deaths.push({ kind: 'oncpu', pattern, ...span, service, ...place, weight: 0, usual: 0, signal, stack, pid });
  }
  return deaths;
}

/** Gives each service's milliseconds of waiting in the activity's bins. */
function binnedWaits(activity: Activity, cause: 'queued' | 'throttled', filter: Filter): Map<string, Float64Array> {
  const byService = new Map<string, Float64Array>();
  const add = (waits: CpuWaits) => {
    const { process, fromMs, binMs } = waits;
    const bins = byService.get(process.service) ?? new Float64Array(activity.coveredMs.length);
    byService.set(process.service, bins);
    const parts = Math.ceil(binMs / activity.binMs);
    for (let index = 0; index < waits[cause].length; index++) {
      const ms = waits[cause][index];
      for (let part = 0; ms > 0 && part < parts; part++) {
        const bin = activity.binOf(fromMs + (index + part / parts) * binMs);
        if (bin >= 0 && bin < bins.length) bins[bin] += ms / parts;
      }
    }
  };
  for (const waits of activity.events.cpuWaits)
    if (waits[cause].length > 0 && matchesLabels(filter, waits.process)) add(waits);
  return byService;
}

function waitFinding(activity: Activity, pattern: 'throttled' | 'starved', service: string, rise: Rise): Candidate {
  const { start, end, usual, excess } = rise;
  const span = { fromMs: activity.timeOf(start), untilMs: activity.timeOf(end) };
  const isOngoing = end >= activity.coveredMs.findLastIndex((ms) => ms > 0) - 1;
  const amounts = { weight: Math.round(1000 * excess), usual: 1000 * usual * (end - start) };
  return { kind: 'oncpu', pattern, ...span, isOngoing, service, name: '', ...amounts };
}

/** Tells whether a service has only got the CPU time that it had been waiting for at other times, and wants no more than it did. */
export function caughtUp(activity: Activity): (candidate: Candidate) => boolean {
  let known: Map<string, Float64Array>[] | undefined;
  return ({ pattern, service, fromMs, untilMs, weight }) => {
    known ??= (['queued', 'throttled'] as const).map((cause) => binnedWaits(activity, cause, {}));
    const waits = known;
    const [start, end] = [activity.binOf(fromMs), activity.binOf(untilMs)];
    const [first, last] = [activity.services.get(service)?.first ?? 0, activity.services.get(service)?.last ?? 0];
    const waitedMs = (bin: number) => waits.reduce((sum, byService) => sum + (byService.get(service)?.[bin] ?? 0), 0);
    const series = Float64Array.from({ length: Math.max(0, last + 1 - first) }, (_, index) => waitedMs(first + index));
    const during = series.subarray(Math.max(0, start - first), end - first);
    const usualMs = quantile(pattern === 'step' ? series.subarray(0, Math.max(0, start - first)) : series, 0.5);
    return 1000 * during.reduce((sum, ms) => sum + usualMs - ms, 0) > weight / 2;
  };
}

/** A quota that holds a service back is worth knowing of even if it always has. */
export function throttlingIn(activity: Activity, filter: Filter): Candidate[] {
  const { binMs } = activity;
  return [...binnedWaits(activity, 'throttled', filter)].flatMap(([service, bins]) => {
    const stretches: Rise[] = [];
    for (const [bin, ms] of bins.entries()) {
      if (ms < THROTTLING.share * binMs) continue;
      const last = stretches.at(-1);
      if (last && (bin - last.end) * binMs <= THROTTLING.gapMs)
        Object.assign(last, { end: bin + 1, excess: last.excess + ms });
      else stretches.push({ start: bin, end: bin + 1, usual: 0, excess: ms });
    }
    return stretches
      .filter(
        ({ start, end, excess }) =>
          excess >= Math.max(THROTTLING.totalMs, THROTTLING.meanShare * (end - start) * binMs),
      )
      .map((stretch) => waitFinding(activity, 'throttled', service, stretch));
  });
}

/** Leaves out the bins at either end in which the cause was not at work, as those waits are another's doing. */
function trimmed(rise: Rise, bins: Float64Array, isAtWork: (bin: number) => boolean): Rise {
  let { start, end } = rise;
  while (start < end - 1 && !isAtWork(start)) start++;
  while (start < end - 1 && !isAtWork(end - 1)) end--;
  const excess = bins.subarray(start, end).reduce((sum, ms) => sum + ms - rise.usual, 0);
  return { ...rise, start, end, excess: Math.max(0, excess) };
}

/** `activity` is of the whole host. A wait for a CPU is a finding only if another service's new work explains it. */
export function starvingIn(activity: Activity, filter: Filter): Candidate[] {
  const { binMs, services } = activity;
  const seconds = binMs / 1000;
  const limits = {
    ...{ sample: 0, burst: STARVING.burst * seconds, step: STARVING.step * seconds, excess: STARVING.excess },
    lasting: Math.ceil(LASTING_MS / binMs),
  };
  return [...binnedWaits(activity, 'queued', filter)].flatMap(([service, bins]) => {
    const seen = services.get(service);
    if (!seen || seen.last < 0) return [];
    return risesIn(bins.subarray(seen.first, seen.last + 1), limits).flatMap((inLife) => {
      const rise = { ...inLife, start: inLife.start + seen.first, end: inLife.end + seen.first };
      const lengthMs = (rise.end - rise.start) * binMs;
      if (lengthMs < MIN_STARVED_MS || inLife.start * binMs < LASTING_MS / 2) return [];
      const gains = [...services].map(([name, other]) => ({
        service: name,
        ...activity.gainOf(other, rise.start, rise.end),
      }));
      const [cause] = gains.sort((one, other) => other.gain - one.gain);
      const { total: ranUs, gain: ownGainUs } = activity.gainOf(seen, rise.start, rise.end);
      const isOwnDoing = cause.service === service || ownGainUs > ranUs / 2;
      if (isOwnDoing || cause.gain < MIN_CAUSE_CORES * 1000 * lengthMs || 1000 * rise.excess < ranUs / 2) return [];
      const work = services.get(cause.service)?.weights() ?? new Float64Array();
      const least = quantile(work.subarray(0, rise.start), 0.5) + (MIN_CAUSE_CORES / 2) * 1000 * binMs;
      return {
        ...waitFinding(
          activity,
          'starved',
          service,
          trimmed(rise, bins, (bin) => work[bin] >= least),
        ),
        cause: { service: cause.service, name: cause.name },
      };
    });
  });
}
