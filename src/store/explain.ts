import { type Filter, matchesLabels, stacksWhere } from '../analysis/filter.js';
import type { ChargedProfile } from '../analysis/findings/activity.js';
import { Charger, chargesOf } from '../analysis/findings/charges.js';
import type { Candidate } from '../analysis/findings/detect.js';
import { distinct, importanceOf, withBusyPeer } from '../analysis/findings/distinct.js';
import { evidenceSpanOf, type Finding, summaryOf } from '../analysis/findings/finding.js';
import { heaviestCharge, heaviestSites, hottestLineOf, withParticulars } from '../analysis/findings/particulars.js';
import { growthIn, onsetOf } from '../analysis/findings/rises.js';
import { RiseSearch } from '../analysis/findings/search.js';
import { FIELDS_PER_SERIES } from '../analysis/totals.js';
import { aggregationOf } from '../profile/aggregation.js';
import type { ServiceEvent } from '../profile/events.js';
import { type FunctionRow, JVM_HEAP, OWN_SERVICE, spell } from '../profile/frames.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { HOUR_MS } from '../profile/local-time.js';
import { type Profile, type Span, sharedMs } from '../profile/profile.js';
import { Catalog } from './catalog.js';
import { DecodedLogs } from './decoded-logs.js';
import { type Names, PieceLoader, queryStore } from './query.js';
import { eventsIn } from './service-events.js';
import { totalsIn } from './timeline.js';

/** A shorter range is judged against the time before it too. */
const MIN_CONTEXT_MS = 30 * 60_000;
/** In a longer range than this, roll-ups stand in for the windows that have no charges stored. */
const MAX_DECODED_MS = 25 * HOUR_MS;
const MAX_FINDINGS = 25;
/** A finding's line and waker come from this much of it. */
const MAX_SAMPLE_MS = 60_000;
const MAX_SNAPSHOTS = 120;
const MIN_GROWTH_BYTES = 2 << 20;

export interface Inquiry {
  kinds: KindName[];
  range: Span;
  filter: Filter;
  own?: string[];
  names?: Names;
  logs?: DecodedLogs;
}

/** Gives the charges of each window in a range, oldest first. A window that has none stored is decoded. */
async function* chargedPiecesIn(catalog: Catalog, range: Span, own?: string[]): AsyncGenerator<ChargedProfile> {
  const [charger, loader] = [new Charger(own), new PieceLoader(catalog)];
  const isShort = range.untilMs - range.fromMs <= MAX_DECODED_MS;
  const pieces = catalog.piecesOver(range, 'detail');
  for (let index = 0; index < pieces.length; index++) {
    const stored = own?.length ? undefined : await pieces[index].charged().catch(() => undefined);
    if (stored) {
      yield stored;
      continue;
    }
    const [{ id }] = pieces[index].windows;
    const hour = isShort
      ? undefined
      : catalog.pieces.find(({ tier, windows }) => tier === 'hour' && windows[0].id === id);
    const profile = await loader.load(hour ?? pieces[index], { times: true });
    if (hour && profile)
      index = pieces.findLastIndex(({ windows }) => hour.windows.some((each) => each.id === windows[0].id));
    if (profile) yield { ...profile, charges: charger.chargesIn([aggregationOf(profile)]) };
  }
}

async function risesOf(catalog: Catalog, context: Span, { filter, own }: Inquiry): Promise<Candidate[]> {
  const search = new RiseSearch(catalog.kind, context, filter, own);
  for await (const piece of chargedPiecesIn(catalog, context, own)) search.add(piece);
  if (search.isCoarse)
    catalog.warnings.push(
      'the times within windows are not kept for some of this range, so brief events there may be missed',
    );
  return search.finish();
}

/** The totals find a growth, and the snapshots at its two ends find its function. */
async function growthsOf(catalog: Catalog, context: Span, { filter, own, names }: Inquiry): Promise<Candidate[]> {
  const { series, points } = await totalsIn(catalog, context, MAX_SNAPSHOTS);
  const timesMs = points.map(({ untilMs }) => untilMs);
  const levels = new Map<string, number[]>();
  points.forEach(({ weights }, index) => {
    for (let at = 0; at < weights.length; at += FIELDS_PER_SERIES) {
      const labels = series[weights[at]];
      if (!matchesLabels(filter, labels)) continue;
      const ofService = levels.get(labels.service) ?? timesMs.map(() => 0);
      ofService[index] += weights[at + 1];
      levels.set(labels.service, ofService);
    }
  });
  const candidates: Candidate[] = [];
  for (const [service, ofService] of levels) {
    const growth = growthIn(timesMs, ofService, MIN_GROWTH_BYTES);
    if (!growth) continue;
    const untilMs = timesMs[growth.last];
    const { first, fromMs } = onsetOf(timesMs, ofService, growth);
    const snapshotAt = async (timeMs: number) =>
      (
        await queryStore(catalog.flameDir, {
          kind: catalog.kind,
          range: { fromMs: timeMs - 1, untilMs: timeMs - 1 },
          filter,
          names,
        })
      ).profile;
    const [before, after] = [await snapshotAt(timesMs[first]), await snapshotAt(untilMs)];
    const grown = new Map<string, number>();
    const add = (profile: Profile, sign: number) => {
      const chargeOf = chargesOf(profile, own);
      for (let node = 1; node < profile.tree.size; node++) {
        const charge = profile.tree.selfOf(node) > 0 ? chargeOf(node) : undefined;
        if (charge?.service === service)
          grown.set(charge.name, (grown.get(charge.name) ?? 0) + sign * profile.tree.selfOf(node));
      }
    };
    add(after, 1);
    if (before.span?.untilMs !== after.span?.untilMs) add(before, -1);
    const [[name] = ['[unknown]']] = [...grown].sort((a, b) => b[1] - a[1]);
    const [weight, isOngoing] = [ofService[growth.last] - ofService[first], ofService.at(-1) !== 0];
    candidates.push({
      kind: catalog.kind,
      pattern: 'growth',
      fromMs,
      untilMs,
      isOngoing,
      service,
      name,
      weight,
      usual: ofService[first],
    });
  }
  return candidates;
}

/** Adds to a finding that comes from events the function in which its service, or its process, ran most. */
async function withFunction(
  flameDir: string,
  candidate: Candidate,
  { filter, own, names, logs }: Inquiry,
): Promise<Candidate> {
  const { fromMs, untilMs } = evidenceSpanOf(candidate);
  const { profile } = await queryStore(flameDir, {
    kind: 'oncpu',
    range: { fromMs, untilMs: Math.min(untilMs, fromMs + MAX_SAMPLE_MS) },
    filter: { ...filter, service: [candidate.service], pids: candidate.pid ? [candidate.pid] : filter.pids },
    detail: { places: true },
    names,
    logs,
  });
  const name = heaviestCharge(profile.tree, own);
  return { ...candidate, name, ...hottestLineOf(profile.tree, name) };
}

/** Names the functions that allocated most while a collector was busy, or while a JVM's heap grew. */
async function withAllocator(
  flameDir: string,
  candidate: Candidate,
  { filter, own, names }: Inquiry,
): Promise<Candidate> {
  const { fromMs, untilMs, service, pattern, weight } = candidate;
  const range = { fromMs, untilMs: pattern === 'growth' ? untilMs : Math.min(untilMs, fromMs + MAX_SAMPLE_MS) };
  const { profile } = await queryStore(flameDir, {
    kind: 'alloc',
    range,
    filter: { ...filter, service: [service] },
    detail: { places: pattern === 'growth' },
    names,
  });
  // A function that has allocated far less than the growth cannot be its cause.
  if (pattern === 'growth') return { ...candidate, candidates: heaviestSites(profile.tree, weight / 4, own) };
  const name = heaviestCharge(profile.tree, own);
  return name ? { ...candidate, cause: { service, name } } : candidate;
}

/** Gives nothing for a stall that turns out to be the program's own choice. */
async function particularsOf(flameDir: string, candidate: Candidate, inquiry: Inquiry): Promise<Candidate | undefined> {
  const { kind, fromMs, untilMs, service, name, pattern } = candidate;
  const { filter, own, names, logs } = inquiry;
  if (pattern === 'crash') return candidate;
  if ((pattern === 'gc' || name === JVM_HEAP) && inquiry.kinds.includes('alloc'))
    return withAllocator(flameDir, candidate, inquiry);
  if (name === '') return withFunction(flameDir, candidate, inquiry);
  const range = KINDS[kind].isLevel
    ? { fromMs: untilMs - 1, untilMs: untilMs - 1 }
    : { fromMs, untilMs: Math.min(untilMs, fromMs + MAX_SAMPLE_MS) };
  const detail = {
    places: (row: FunctionRow) => spell(row) === name,
    times: pattern === 'burst',
    wakes: true,
    wakersAheadMs: MAX_SAMPLE_MS,
  };
  let { profile } = await queryStore(flameDir, {
    kind,
    range,
    filter: { ...filter, service: [service] },
    detail,
    logs,
  });
  let named = candidate;
  if (names && name.includes('+0x')) {
    // The search went by what was stored. Only what it found is worth naming from debug files.
    const chargeOf = chargesOf(profile, own);
    const part = stacksWhere(profile, (node) => chargeOf(node)?.name === name);
    profile = await names.name(part, () => {});
    named = { ...candidate, name: heaviestCharge(profile.tree, own) || name };
  }
  return withParticulars(named, profile, own, async (wakerKind, wakerService) => {
    const selection = { kind: wakerKind, range, filter: { service: [wakerService] }, names, logs };
    return (
      await queryStore(flameDir, { ...selection, detail: { ...detail, places: false, times: wakerKind === 'oncpu' } })
    ).profile;
  });
}

/** What was unusual in a range, most important first. */
export async function explainRange(
  flameDir: string,
  inquiry: Inquiry,
): Promise<{ findings: Finding[]; events: ServiceEvent[]; warnings: string[] }> {
  const { range, kinds } = inquiry;
  const context = {
    fromMs: Math.min(range.fromMs, range.untilMs - MIN_CONTEXT_MS),
    untilMs: range.untilMs + MAX_SAMPLE_MS,
  };
  const [found, warnings]: [Candidate[], string[]] = [[], []];
  // Every I/O wait is in offcpu too.
  for (const kind of kinds.filter((each) => each !== 'io' || !kinds.includes('offcpu'))) {
    const catalog = await Catalog.read(flameDir, kind, context);
    found.push(...(await (KINDS[kind].isLevel ? growthsOf : risesOf)(catalog, context, inquiry)));
    warnings.push(...catalog.warnings);
  }
  const inRange = found
    .filter((candidate) => sharedMs(candidate, range) > 0)
    // Our own roll-ups and readers come in bursts by design.
    .filter(({ service }) => service.split('/').at(-1) !== OWN_SERVICE || inquiry.filter.service?.length)
    .sort((a, b) => importanceOf(b) - importanceOf(a));
  // Which of a service's stalls is the cause of the others shows only in their wakers.
  const firstCauses = new Set(kinds.flatMap((kind) => distinct(inRange.filter((each) => each.kind === kind))));
  const chosen = inRange
    .slice(0, 10 * MAX_FINDINGS)
    .filter((candidate) => candidate.pattern === 'stall' || firstCauses.has(candidate))
    .slice(0, 2 * MAX_FINDINGS);
  const [candidates, logs]: [Candidate[], DecodedLogs] = [[], inquiry.logs ?? new DecodedLogs()];
  for (const candidate of chosen.sort((a, b) => a.fromMs - b.fromMs)) {
    const found = await particularsOf(flameDir, candidate, { ...inquiry, logs });
    if (found) candidates.push(found);
  }
  const all = distinct(candidates.map(withBusyPeer));
  if (all.length > MAX_FINDINGS)
    warnings.push(`there are more than these ${MAX_FINDINGS} findings; narrow the range, or give --service`);
  return {
    findings: all.slice(0, MAX_FINDINGS).map((candidate) => ({ ...candidate, summary: summaryOf(candidate, range) })),
    events: (await eventsIn(flameDir, range, inquiry.filter)).filter(
      ({ event }) => event !== 'crash' && event !== 'oom',
    ),
    warnings: [...new Set(warnings)],
  };
}
