// The process that answers the served page from the store.
import '../base/no-debugger.js';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import { withinFrames } from '../analysis/profile-sum.js';
import { detailFor } from '../analysis/shape.js';
import { type Totals, withWeightsOf } from '../analysis/totals.js';
import { messageOf, UsageError } from '../base/errors.js';
import { answerParent } from '../base/side-process.js';
import { wantsPlaces } from '../profile/detail.js';
import type { FunctionRow } from '../profile/frames.js';
import { type KindName, kindsOf, TYPE_NAMES } from '../profile/kinds.js';
import { localClock, localDate } from '../profile/local-time.js';
import type { Span } from '../profile/profile.js';
import type { Ending } from '../render/outputs.js';
import { Catalog } from '../store/catalog.js';
import { DecodedLogs } from '../store/decoded-logs.js';
import { storedKinds, storedSpan } from '../store/extent.js';
import { type Names, piecesIn, queryStore } from '../store/query.js';
import { levelsOf, totalsIn } from '../store/timeline.js';
import type { NameSources } from '../symbolize/debug-files/sources.js';
import { activity, newest, opening, outline, profile, type Source, subjectOf, timeline } from './answers.js';
import { type Answers, MAX_DETAILED_MS, type Route } from './api.js';
import { functionAnswer } from './function-answer.js';
import { Query } from './query.js';
import { RecentRanges } from './recent-ranges.js';
import { MAX_POINTS } from './timeline.js';

/** A download passes through the server's memory, which inside `run` is the service's. */
const MAX_DOWNLOAD_FRAMES = 500_000;
const MAX_EVENTS = 200;
const DEBUGINFOD_TIMEOUT_MS = 10_000;
const CONTENT_TYPES: Record<Ending, string> = {
  '.svg': 'image/svg+xml',
  '.folded': 'text/plain; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.pb.gz': 'application/octet-stream',
};
const GRAPH_ROUTES: QueryRequest['route'][] = ['outline', 'profile', 'opening', 'warming'];
const OWN_ZONE = process.env.TZ;

export interface ViewedStore {
  flameDir: string;
  names?: NameSources;
}

export interface QueryRequest extends ViewedStore {
  /**
   * `opening` works out the first graph that a page with this query will ask for, so that it is ready. `warming` is for a
   * page that is not yet being opened, and works out the whole graph.
   */
  route: Route | 'download' | 'opening' | 'warming';
  query: string;
}

export interface QueryResponse {
  status: number;
  headers: Record<string, string>;
  gzippedBody: Uint8Array;
}

const recentRanges = new RecentRanges();
const logs = new DecodedLogs();

function sourceOf(flameDir: string, { warnings }: Query, names?: Names): Source {
  const catalogs = new Map<KindName, Catalog>();
  const catalogOf = async (kind: KindName, range: Span) => {
    const catalog = catalogs.get(kind) ?? (await Catalog.read(flameDir, kind, range, logs));
    catalogs.set(kind, catalog);
    return catalog;
  };
  return {
    async kinds() {
      const stored = await storedKinds(flameDir);
      return TYPE_NAMES.filter((type) => kindsOf(type).every((kind) => stored.includes(kind)));
    },
    spanOf: (type) => storedSpan(flameDir, type === 'wall' ? 'offcpu' : type, Date.now(), logs),
    async totalsIn(type, range) {
      const parts: Totals[] = [];
      for (const kind of kindsOf(type)) {
        const catalog = await catalogOf(kind, range);
        parts.push(await totalsIn(catalog, range, MAX_POINTS));
        warnings.push(...catalog.warnings);
      }
      return parts.reduce((running, waits) => withWeightsOf(waits, running));
    },
    async *piecesIn(type, range) {
      const prefer = range.untilMs - range.fromMs <= MAX_DETAILED_MS ? 'detail' : 'roll-ups';
      if (type !== 'wall') {
        yield* piecesIn(await catalogOf(type, range), range, { times: true }, prefer);
        return;
      }
      const detail = { times: true, isOptional: true };
      yield (await queryStore(flameDir, { kind: type, range, filter: {}, detail, logs })).profile;
    },
    async read(kind, range, filter, { places, ...rest }) {
      if (!range) throw new UsageError('from or until is needed');
      const isWanted = (row: FunctionRow) => wantsPlaces(places, row) || wantsPlaces(names?.wantsAddresses, row);
      const detail = { ...rest, places: places === true || isWanted };
      const selection = { kind, range, filter, detail, names, logs };
      const isPlain = typeof places !== 'function' && !rest.times && !rest.wakes;
      const answer = await (isPlain ? recentRanges.query(flameDir, selection) : queryStore(flameDir, selection));
      warnings.push(...answer.warnings);
      return answer.profile;
    },
    outlineOf: async (kind, range) =>
      kind === 'wall' ? undefined : recentRanges.outline(flameDir, { kind, range, filter: {}, names, logs }),
  };
}

async function findings(flameDir: string, query: Query, names?: Names): Promise<Answers['findings']> {
  const ranges = [query.range('shown-'), query.range('')];
  const range = ranges.find((each) => each && each.untilMs - each.fromMs <= MAX_DETAILED_MS);
  if (!range) {
    query.warnings.push('findings are looked for in three hours at most');
    return { findings: [], events: [] };
  }
  const { explainRange } = await import('../store/explain.js');
  const inquiry = {
    kinds: await storedKinds(flameDir),
    range,
    filter: { ...query.filter(), hideIdle: false },
    own: query.shape().own,
    names,
    logs,
  };
  const { findings, events, warnings } = await explainRange(flameDir, inquiry);
  query.warnings.push(...warnings);
  const marks = events
    .slice(-MAX_EVENTS)
    .map(({ event, timeMs, process }) => ({ event, timeMs, service: process.service }));
  return { findings, events: marks };
}

async function download(flameDir: string, source: Source, query: Query): Promise<QueryResponse> {
  const { ENDINGS, encodeOutput, piecesOf } = await import('../render/outputs.js');
  const ending = ENDINGS.find((known) => known === `.${query.get('format')}`);
  if (!ending) throw new UsageError(`format must be one of ${ENDINGS.map((known) => known.slice(1)).join(', ')}`);
  const shape = query.shape();
  const { profile: whole, before } = await subjectOf(source, query, detailFor(shape, ending));
  const subject = {
    profile: withinFrames(whole, MAX_DOWNLOAD_FRAMES),
    before: before && withinFrames(before, MAX_DOWNLOAD_FRAMES),
  };
  const { span, kind } = whole;
  const presentation = {
    shape,
    filter: query.filter(),
    isInverted: !!query.get('inverted'),
    levels: ending === '.html' ? await levelsOf(flameDir, subject, query.filter()) : undefined,
  };
  const time = span ? `-${localDate(span.fromMs)}-${localClock(span.fromMs).replaceAll(':', '-')}` : '';
  const headers = {
    'Content-Type': CONTENT_TYPES[ending],
    'Content-Disposition': `attachment; filename="${kind}${time}${ending}"`,
  };
  return respond(200, headers, piecesOf(await encodeOutput(subject, ending, presentation)));
}

async function respond(
  status: number,
  headers: Record<string, string>,
  pieces: Iterable<string | Buffer>,
): Promise<QueryResponse> {
  return { status, headers, gzippedBody: await buffer(Readable.from(pieces).pipe(createGzip({ level: 1 }))) };
}

/** Queries come one at a time, so each can have the page's own zone. */
function useZone(timeZone?: string): void {
  try {
    const zone = timeZone ? Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone : OWN_ZONE;
    if (zone === undefined) delete process.env.TZ;
    else process.env.TZ = zone;
  } catch {
    throw new UsageError('zone must be the name of a time zone, such as Europe/Paris');
  }
}

answerParent(async ({ flameDir, names: sources, route, query: text }: QueryRequest): Promise<QueryResponse> => {
  const query = new Query(text);
  if (process.platform === 'linux') (await import('../linux/memory-limit.js')).limitGrowth();
  try {
    useZone(query.get('zone'));
    const wantsNames = sources && process.platform === 'linux' && !['timeline', 'activity', 'newest'].includes(route);
    const wantsAllLines = !GRAPH_ROUTES.includes(route) || !!(query.get('lines') ?? query.get('focus'));
    const names = wantsNames
      ? new (await import('../symbolize/debug-files/late-names.js')).LateNames(
          sources,
          DEBUGINFOD_TIMEOUT_MS,
          wantsAllLines,
        )
      : undefined;
    const source = sourceOf(flameDir, query, names);
    if (route === 'download') return await download(flameDir, source, query);
    const answer = await {
      ...{ timeline, outline, profile, activity, newest, function: functionAnswer },
      findings: () => findings(flameDir, query, names),
      opening: () => opening(source, query, false),
      warming: () => opening(source, query, true),
    }[route](source, query);
    return await respond(200, { 'Content-Type': 'application/json' }, [
      JSON.stringify({ ...answer, warnings: query.warnings }),
    ]);
  } catch (error) {
    return respond(error instanceof UsageError ? 400 : 500, { 'Content-Type': CONTENT_TYPES['.folded'] }, [
      `${messageOf(error)}\n`,
    ]);
  }
});
