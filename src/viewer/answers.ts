// What the pages ask. The server answers from the store, and a saved page from the profile that is in it.

import { adviceOnNames } from '../analysis/advice.js';
import { overlapOf, type Subject, shapedSubject } from '../analysis/comparison.js';
import { describeFilter, type Filter, filtered, picksProcesses } from '../analysis/filter.js';
import { framesOfFunction, stacksHolding, withoutLine } from '../analysis/neighbours.js';
import { describeShape, type Shape } from '../analysis/shape.js';
import type { Totals } from '../analysis/totals.js';
import { UsageError } from '../base/errors.js';
import type { Detail } from '../profile/detail.js';
import { KINDS, type TypeName } from '../profile/kinds.js';
import type { Profile, Span } from '../profile/profile.js';
import { parseDuration } from '../profile/time-text.js';
import { rateOf } from '../profile/units.js';
import { nameMatcher } from '../render/flame-graph.js';
import { TimeBins } from '../render/time-bins.js';
import { type ProfileView, viewOf } from '../render/view.js';
import { type Answers, DEFAULT_LAST, UNOUTLINED_PARAMETERS } from './api.js';
import type { Query } from './query.js';
import { fineTotalsOf, stepFor, timelineOf } from './timeline.js';

/** A timeline of up to this length comes from the samples' own times, which takes reading their stacks. */
const MAX_FINE_MS = 20 * 60_000;

/** Its methods put their warnings in the query. */
export interface Source {
  /** A saved comparison's earlier side. */
  fixed?: Pick<Subject, 'before' | 'byShare'>;
  kinds(): Promise<TypeName[]>;
  spanOf(kind: TypeName): Promise<Span | undefined>;
  /** Gives nothing if there are only the profiles themselves. */
  totalsIn(kind: TypeName, range: Span): Promise<Totals | undefined>;
  /** Gives the profiles with their times, where those are kept and the range is short enough. */
  piecesIn(kind: TypeName, range: Span): AsyncIterable<Profile>;
  read(kind: TypeName, range: Span | undefined, filter: Filter, detail: Detail): Promise<Profile>;
  /** Gives the graph of the range's heavier frames, if that is far quicker than `read`. */
  outlineOf?(kind: TypeName, range: Span): Promise<Answers['outline']['outline']>;
}

function rangesOf(query: Query, stored: Span, slotMs: number): NonNullable<Answers['timeline']['ranges']> {
  const closed = (range?: Span) =>
    range && {
      fromMs: range.fromMs || Math.min(stored.fromMs, range.untilMs),
      untilMs: Number.isFinite(range.untilMs) ? range.untilMs : Math.max(stored.untilMs, range.fromMs),
    };
  const last = query.get('last') ?? DEFAULT_LAST;
  const lastMs = last === 'all' ? Number.POSITIVE_INFINITY : parseDuration(last);
  if (!(lastMs > 0)) throw new UsageError('last must be "all", or a duration such as 15m, 6h or 7d');
  const atMs = query.time('at') ?? stored.untilMs;
  const asked = closed(query.range('shown-')) ?? {
    fromMs: Math.min(atMs, Math.max(stored.fromMs, atMs - lastMs)),
    untilMs: atMs,
  };
  const whole = { fromMs: asked.fromMs - (asked.fromMs % slotMs), untilMs: Math.ceil(asked.untilMs / slotMs) * slotMs };
  const [selected = whole, baseline] = [closed(query.range('')), closed(query.range('base-'))];
  // Only a zoom may leave the selection out of sight.
  const spans =
    query.get('shown-from') && !baseline ? [asked] : [asked, closed(query.range('')) ?? asked, baseline ?? asked];
  const shown = {
    fromMs: Math.min(...spans.map(({ fromMs }) => fromMs)),
    untilMs: Math.max(...spans.map(({ untilMs }) => untilMs)),
  };
  return { shown, selected, baseline, atMs };
}

export async function timeline(source: Source, query: Query): Promise<Answers['timeline']> {
  const kinds = await source.kinds();
  const [kind, filter] = [query.kind(kinds[0]), query.filter()];
  const stored = await source.spanOf(kind);
  if (!stored) return { kinds, kind, timeline: timelineOf(kind, { series: [], points: [] }, filter) };
  const ranges = rangesOf(query, stored, KINDS[kind].slotMs || 1);
  const { shown } = ranges;
  const coarse = await source.totalsIn(kind, shown);
  const wantsFine = !KINDS[kind].isLevel && (!coarse || shown.untilMs - shown.fromMs <= MAX_FINE_MS);
  const fine = wantsFine ? await fineTotalsOf(kind, source.piecesIn(kind, shown), shown, filter) : undefined;
  const isFine = !!fine && !(fine.isCoarse && coarse);
  const totals = (isFine ? fine.totals : coarse) ?? { series: [], points: [] };
  return { kinds, kind, ranges, timeline: timelineOf(kind, totals, filter), isFine, heatMap: fine?.heatMap };
}

export async function newest(source: Source, query: Query): Promise<Answers['newest']> {
  return { untilMs: (await source.spanOf(query.kind((await source.kinds())[0])))?.untilMs };
}

export async function subjectOf(source: Source, query: Query, detail: Detail): Promise<Subject> {
  const read = (range?: Span) => source.read(query.kind(), range, query.filter(), detail);
  const [profile, baseline] = [await read(query.range('')), query.range('base-')];
  if (!baseline)
    return { profile, ...source.fixed, before: source.fixed?.before && filtered(source.fixed.before, query.filter()) };
  const before = await read(baseline);
  const overlap = overlapOf(before, profile);
  if (!before.span) query.warnings.push('nothing is stored in the earlier range, so everything shows as growth');
  if (overlap)
    query.warnings.push(overlap.isWhole ? `${overlap.message}; choose another earlier range` : overlap.message);
  return overlap?.isWhole ? { profile } : { profile, before, byShare: source.fixed?.byShare };
}

/** The last view of each profile that is still kept. */
const lastViews = new WeakMap<Profile, { key: string; view: ProfileView; advice?: string }>();

function rememberedView(subject: Subject, shape: Shape, isInverted: boolean): { view: ProfileView; advice?: string } {
  const { profile, before } = subject;
  const [key, known] = [JSON.stringify([shape, isInverted]), before ? undefined : lastViews.get(profile)];
  if (known?.key === key) return known;
  const advice = profile.host && adviceOnNames(profile);
  const made = { key, advice, view: viewOf(shapedSubject(subject, shape), isInverted, shape.own) };
  if (!before) lastViews.set(profile, made);
  return made;
}

export async function profile(source: Source, query: Query): Promise<Answers['profile']> {
  const shape = query.shape();
  const subject = await subjectOf(source, query, { places: shape.lines, wakes: shape.wakers });
  const { view, advice } = rememberedView(subject, shape, !!query.get('inverted'));
  if (advice) query.warnings.push(advice);
  if (shape.wakers && subject.profile.wakes?.count === 0)
    query.warnings.push('no wait as long as offcpu.long_wait_ms ended here, so there are no wakers');
  return { view, notes: [...describeFilter(query.filter()), ...describeShape(shape)], advice };
}

export async function outline(source: Source, query: Query): Promise<Answers['outline']> {
  const range = query.range('');
  const isPlain = !UNOUTLINED_PARAMETERS.some((name) => query.get(name));
  return { outline: range && isPlain ? await source.outlineOf?.(query.kind(), range) : undefined };
}

/**
 * Works out the graph that a page which opens with this query will ask for first, if it is one that the source keeps. With
 * `skipsOutline`, it works out the whole graph at once.
 */
export async function opening(source: Source, query: Query, skipsOutline: boolean): Promise<Answers['newest']> {
  const kind = query.kind((await source.kinds())[0]);
  const stored = await source.spanOf(kind);
  const ranges = stored && rangesOf(query, stored, KINDS[kind].slotMs || 1);
  const isKept = !query.get('wakers') && !picksProcesses(query.filter()) && !query.filter().hideIdle;
  if (ranges && !ranges.baseline && isKept) {
    const selected = query.selecting(kind, ranges.selected);
    if (skipsOutline || !(await outline(source, selected)).outline) await profile(source, selected);
  }
  return { untilMs: stored?.untilMs };
}

export async function activity(source: Source, query: Query): Promise<Answers['activity']> {
  const [kind, range, name] = [query.kind(), query.range('shown-'), query.get('function')];
  if (!range || !(range.untilMs - range.fromMs < 2 ** 42))
    throw new UsageError('shown-from and shown-until are needed');
  const bins = new TimeBins(range, stepFor(kind, range));
  const matches = nameMatcher(query.get('search') ?? '');
  for await (const whole of source.piecesIn(kind, range)) {
    const piece = filtered(whole, query.filter());
    const { tree } = piece;
    const isWanted = name ? framesOfFunction(tree, withoutLine(name)) : tree.names.map(matches);
    const holds = stacksHolding(tree, isWanted);
    // A level is not spread over its window, but holds throughout.
    const scale = KINDS[kind].isLevel && piece.span ? piece.span.untilMs - piece.span.fromMs : 1;
    bins.add(piece, (node) => holds[node] - 1, scale);
  }
  const values = Array.from(bins.coveredMs, (ms, step) => {
    const weight = bins.columns[0]?.[step] ?? 0;
    return ms === 0 ? null : KINDS[kind].isLevel ? weight / ms : rateOf(kind, weight, Math.max(ms, bins.stepMs / 4));
  });
  return { fromMs: bins.fromMs, stepMs: bins.stepMs, values };
}
