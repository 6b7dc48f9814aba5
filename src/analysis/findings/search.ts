// Searches a range of any length. Bursts show only in bins of a second, and slow steps only over the whole range, so a long
// one is searched both as a whole and in overlapping parts.

import type { KindName } from '../../profile/kinds.js';
import { lengthOf, type Span, sharedMs } from '../../profile/profile.js';
import { type Filter, picksProcesses } from '../filter.js';
import { Activity, type ChargedProfile } from './activity.js';
import { type Candidate, detect } from './detect.js';
import { caughtUp, deathsIn, starvingIn, throttlingIn } from './event-findings.js';
import { OUTSTANDING_RATIO, periodOf, quantile } from './rises.js';

const MAX_BINS = 7200;
/** A part judges what begins in its middle, against the time before that, and needs a little more to see it end. */
const PART_MS = { before: 30 * 60_000, own: 85 * 60_000, after: 5 * 60_000 };

class Stretch {
  private readonly activity: Activity;
  /** Who took a service's CPUs shows only in the whole host's work. */
  readonly ofHost: Activity;

  constructor(
    private readonly kind: KindName,
    readonly span: Span,
    private readonly filter: Filter,
  ) {
    const binMs = 1000 * Math.ceil(lengthOf(span) / 1000 / MAX_BINS);
    const range = { ...span, fromMs: span.fromMs - (span.fromMs % binMs) };
    this.activity = new Activity(range, binMs, filter);
    this.ofHost = kind === 'oncpu' && picksProcesses(filter) ? new Activity(range, binMs) : this.activity;
  }

  add(piece: ChargedProfile): void {
    for (const activity of new Set([this.activity, this.ofHost])) activity.add(piece);
  }

  candidates(): Candidate[] {
    const { ofHost, filter } = this;
    const hasCaughtUp = caughtUp(ofHost);
    const rises = detect(this.kind, this.activity).filter((rise) => !hasCaughtUp(rise));
    return [...rises, ...throttlingIn(ofHost, filter), ...starvingIn(ofHost, filter)];
  }
}

/** These need no quiet time before them, so each part finds them anew. */
const goesOn = ({ pattern }: Candidate): boolean => pattern === 'recurring' || pattern === 'throttled';

const isSameThing = (one: Candidate, other: Candidate): boolean =>
  one.service === other.service &&
  one.name === other.name &&
  (one.pattern === other.pattern || [one, other].every(({ pattern }) => pattern === 'burst' || pattern === 'step')) &&
  sharedMs(one, other) > 0;

/** Continues the first with what the second adds to it. */
function extend(first: Candidate, second: Candidate): void {
  const share = Math.max(0, second.untilMs - first.untilMs) / lengthOf(second);
  first.weight += Math.round(share * second.weight);
  first.usual += share * second.usual;
  if (first.count && second.count) first.count += Math.round(share * second.count);
  if (share > 0) Object.assign(first, { untilMs: second.untilMs, isOngoing: second.isOngoing });
}

/** A part is too short to show the rhythm of an hourly or a daily job, so each part finds its bursts one by one. */
function withSlowRhythms(found: Candidate[], range: Span): Candidate[] {
  const byFunction = new Map<string, Candidate[]>();
  for (const burst of found.filter(({ kind, pattern }) => kind === 'oncpu' && pattern === 'burst')) {
    const key = JSON.stringify([burst.service, burst.name]);
    if (!byFunction.get(key)?.push(burst)) byFunction.set(key, [burst]);
  }
  const joined = new Set<Candidate>();
  const rhythms = [...byFunction.values()].flatMap((bursts): Candidate[] => {
    const usualWeight = quantile(
      Float64Array.from(bursts, ({ weight }) => weight),
      0.5,
    );
    const beats = bursts
      .filter(({ weight }) => weight < OUTSTANDING_RATIO * usualWeight)
      .sort((a, b) => a.fromMs - b.fromMs);
    const periodMs = periodOf(beats.map(({ fromMs }) => fromMs));
    if (!periodMs) return [];
    for (const beat of beats) joined.add(beat);
    const { untilMs } = beats[beats.length - 1];
    const weight = beats.reduce((sum, beat) => sum + beat.weight, 0);
    const rhythm = { count: beats.length, periodMs, isOngoing: untilMs + periodMs >= range.untilMs };
    return [{ ...beats[0], pattern: 'recurring', untilMs, weight, usual: 0, ...rhythm }];
  });
  return [...found.filter((candidate) => !joined.has(candidate)), ...rhythms];
}

export class RiseSearch {
  private readonly whole: Stretch;
  /** The parts that have begun and not ended, each with the span whose findings are its own. */
  private parts: { stretch: Stretch; own: Span }[] = [];
  private nextPartMs: number;
  private readonly found: Candidate[] = [];
  /** The candidates that were still under way at the end of their part. */
  private readonly cut = new Set<Candidate>();

  constructor(
    private readonly kind: KindName,
    private readonly range: Span,
    private readonly filter: Filter,
    private readonly own?: string[],
  ) {
    this.whole = new Stretch(kind, range, filter);
    this.nextPartMs = this.hasParts ? range.fromMs : Infinity;
  }

  private get hasParts(): boolean {
    return this.whole.ofHost.binMs > 1000;
  }

  get isCoarse(): boolean {
    return this.whole.ofHost.isCoarse;
  }

  /** Pieces come in the order of time. */
  add(piece: ChargedProfile): void {
    const { range } = this;
    this.whole.add(piece);
    if (!piece.charges.hasTimes) return;
    while (this.nextPartMs - PART_MS.before < piece.span.untilMs && this.nextPartMs < range.untilMs) {
      const own = { fromMs: this.nextPartMs, untilMs: this.nextPartMs + PART_MS.own };
      const span = {
        fromMs: Math.max(range.fromMs, own.fromMs - PART_MS.before),
        untilMs: Math.min(range.untilMs, own.untilMs + PART_MS.after),
      };
      if (span.untilMs > piece.span.fromMs)
        this.parts.push({ stretch: new Stretch(this.kind, span, this.filter), own });
      this.nextPartMs = own.untilMs;
    }
    this.endPartsBefore(piece.span.fromMs);
    for (const { stretch } of this.parts) stretch.add(piece);
  }

  finish(): Candidate[] {
    const { found, whole } = this;
    this.endPartsBefore(Infinity);
    const slow = whole.candidates().filter((coarse) => {
      const same = found.filter((fine) => isSameThing(fine, coarse));
      for (const fine of same) if (this.cut.has(fine)) extend(fine, coarse);
      // The parts have judged what is brief, and by finer bins.
      return same.length === 0 && (!this.hasParts || whole.ofHost.isCoarse || lengthOf(coarse) > PART_MS.after);
    });
    return [
      ...withSlowRhythms(found, this.range),
      ...slow,
      ...deathsIn(whole.ofHost.events.lives, this.filter, this.own),
    ];
  }

  private endPartsBefore(timeMs: number): void {
    for (const { stretch, own } of this.parts.filter((part) => part.stretch.span.untilMs <= timeMs)) {
      for (const candidate of stretch.candidates()) {
        const isCut = candidate.isOngoing && timeMs < Infinity;
        if (isCut) candidate.isOngoing = false;
        const earlier = goesOn(candidate) && this.found.findLast((other) => isSameThing(other, candidate));
        const isOwn = candidate.fromMs < own.untilMs && (goesOn(candidate) || candidate.fromMs >= own.fromMs);
        if (earlier) extend(earlier, candidate);
        else if (isOwn) this.found.push(candidate);
        if (isCut && !goesOn(candidate)) this.cut.add(candidate);
      }
    }
    this.parts = this.parts.filter(({ stretch }) => stretch.span.untilMs > timeMs);
  }
}
