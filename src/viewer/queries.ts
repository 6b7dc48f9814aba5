import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import { messageOf, UsageError } from '../base/errors.js';
import { answerParent } from '../base/side-process.js';
import { ENDINGS, type Ending, encodeOutput, piecesOf } from '../formats/outputs.js';
import { type Comparison, compare } from '../profile/analysis/comparison.js';
import { type Filter, LABEL_NAMES } from '../profile/analysis/filter.js';
import { resampled } from '../profile/analysis/shrink.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import { localClock, localDate } from '../profile/local-time.js';
import type { Profile, Span } from '../profile/profile.js';
import { parseDuration, parseRange } from '../profile/time-text.js';
import { viewOf } from '../profile/view/view.js';
import { Catalog } from '../store/catalog.js';
import { storedKinds, storedSpan } from '../store/extent.js';
import { queryStore, spanOf } from '../store/query.js';
import { timelineOf } from '../store/timeline.js';
import { DEFAULT_LAST, type Parameter, type ProfileAnswer, type TimelineAnswer } from './api.js';

/** A download passes through the server's memory, which inside `run` is the service's. */
const MAX_DOWNLOAD_FRAMES = 500_000;
const CONTENT_TYPES: Record<Ending, string> = {
  '.svg': 'image/svg+xml',
  '.folded': 'text/plain; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.pb.gz': 'application/octet-stream',
};

export interface QueryRequest {
  flameDir: string;
  route: 'timeline' | 'profile' | 'download';
  query: string;
}

export interface QueryResponse {
  status: number;
  headers: Record<string, string>;
  gzippedBody: Uint8Array;
}

/** One request's parameters, checked as they are read. */
class Query {
  private readonly parameters: URLSearchParams;
  private readonly nowMs = Date.now();

  constructor(
    readonly flameDir: string,
    query: string,
  ) {
    this.parameters = new URLSearchParams(query);
  }

  get(name: Parameter): string | undefined {
    return this.parameters.get(name) || undefined;
  }

  kind(fallback: KindName = 'oncpu'): KindName {
    const kind = KIND_NAMES.find((name) => name === (this.get('type') ?? fallback));
    if (!kind) throw new UsageError(`type must be one of ${KIND_NAMES.join(', ')}`);
    return kind;
  }

  range(prefix: '' | 'base-' | 'shown-'): Span | undefined {
    const [from, until] = [this.get(`${prefix}from`), this.get(`${prefix}until`)];
    return from || until ? parseRange(from, until, this.nowMs) : undefined;
  }

  filter(): Filter {
    const pid = this.get('pid');
    if (pid && !/^\d+(,\d+)*$/.test(pid)) throw new UsageError('pid must be a number, or several with commas between');
    const labels = Object.fromEntries(LABEL_NAMES.map((name) => [name, this.get(name)]));
    return { ...labels, pids: pid?.split(',').map(Number), hideIdle: !!this.get('hide-idle') };
  }
}

/** `last` counts back from the newest profile, so a store that was copied or has stopped still opens on its data. */
function rangesOf(query: Query, stored: Span): NonNullable<TimelineAnswer['ranges']> {
  const closed = (range?: Span) =>
    range && {
      fromMs: range.fromMs || Math.min(stored.fromMs, range.untilMs),
      untilMs: Number.isFinite(range.untilMs) ? range.untilMs : Math.max(stored.untilMs, range.fromMs),
    };
  const last = query.get('last') ?? DEFAULT_LAST;
  const lastMs = last === 'all' ? Number.POSITIVE_INFINITY : parseDuration(last);
  if (!(lastMs > 0)) throw new UsageError('last must be "all", or a duration such as 15m, 6h or 7d');
  const asked = closed(query.range('shown-')) ?? {
    ...stored,
    fromMs: Math.max(stored.fromMs, stored.untilMs - lastMs),
  };
  const [selected = asked, baseline] = [closed(query.range('')), closed(query.range('base-'))];
  return { shown: spanOf([asked, selected, baseline ?? asked]), selected, baseline };
}

async function timeline(query: Query): Promise<TimelineAnswer> {
  const kinds = await storedKinds(query.flameDir);
  const kind = query.kind(kinds[0]);
  const stored = await storedSpan(query.flameDir, kind);
  const ranges = stored && rangesOf(query, stored);
  const shown = ranges?.shown ?? { fromMs: 0, untilMs: Number.POSITIVE_INFINITY };
  const catalog = await Catalog.read(query.flameDir, kind, shown);
  return {
    kinds,
    kind,
    ranges,
    timeline: await timelineOf(catalog, shown, query.filter()),
    warnings: catalog.warnings,
  };
}

async function subjectOf(
  query: Query,
  maxFrames = Number.POSITIVE_INFINITY,
): Promise<{ subject: Profile | Comparison; warnings: string[] }> {
  const warnings: string[] = [];
  const read = async (range: Span) => {
    const { profile, warnings: more } = await queryStore(query.flameDir, {
      kind: query.kind(),
      range,
      filter: query.filter(),
    });
    warnings.push(...more);
    return profile.tree.size > maxFrames ? resampled(profile, maxFrames / 2) : profile;
  };
  const [range, baseline] = [query.range(''), query.range('base-')];
  if (!range) throw new UsageError('from or until is needed');
  const profile = await read(range);
  if (!baseline) return { subject: profile, warnings };
  const before = await read(baseline);
  if (!before.span) warnings.push('nothing is stored in the earlier range, so everything shows as growth');
  return { subject: compare(before, profile), warnings };
}

async function profile(query: Query): Promise<ProfileAnswer> {
  const { subject, warnings } = await subjectOf(query);
  return { view: viewOf(subject, !!query.get('inverted')), warnings };
}

async function download(query: Query): Promise<QueryResponse> {
  const ending = ENDINGS.find((known) => known === `.${query.get('format')}`);
  if (!ending) throw new UsageError(`format must be one of ${ENDINGS.map((known) => known.slice(1)).join(', ')}`);
  const { subject } = await subjectOf(query, MAX_DOWNLOAD_FRAMES);
  const { span, kind } = subject;
  const time = span ? `-${localDate(span.fromMs)}-${localClock(span.fromMs).replaceAll(':', '-')}` : '';
  const headers = {
    'Content-Type': CONTENT_TYPES[ending],
    'Content-Disposition': `attachment; filename="${kind}${time}${ending}"`,
  };
  return respond(200, headers, piecesOf(await encodeOutput(subject, ending)));
}

async function respond(
  status: number,
  headers: Record<string, string>,
  pieces: Iterable<string | Buffer>,
): Promise<QueryResponse> {
  return { status, headers, gzippedBody: await buffer(Readable.from(pieces).pipe(createGzip({ level: 1 }))) };
}

answerParent(async ({ flameDir, route, query: text }: QueryRequest): Promise<QueryResponse> => {
  const query = new Query(flameDir, text);
  try {
    if (route === 'download') return await download(query);
    const answer = await (route === 'timeline' ? timeline(query) : profile(query));
    return await respond(200, { 'Content-Type': 'application/json' }, [JSON.stringify(answer)]);
  } catch (error) {
    return respond(error instanceof UsageError ? 400 : 500, { 'Content-Type': CONTENT_TYPES['.folded'] }, [
      `${messageOf(error)}\n`,
    ]);
  }
});
