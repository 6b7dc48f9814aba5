import * as v from 'valibot';
import { FIELDS_PER_SERIES } from '../analysis/totals.js';
import { FormatError } from '../base/errors.js';
import type { Facts } from '../profile/aggregation.js';
import { EVENT_NAMES } from '../profile/events.js';
import { FRAME_KINDS } from '../profile/frames.js';
import { KIND_NAMES } from '../profile/kinds.js';
import { MAX_TIME_MS } from '../profile/local-time.js';
import { measuredMs } from '../profile/profile.js';

/** Raised when a field changes its meaning or goes. A reader ignores fields that it does not know. */
export const STORE_VERSION = 3;

/** A file from a later stackprobe, which this one must neither read nor replace. */
export class NewerFormatError extends FormatError {}

const amount = v.pipe(v.number(), v.finite(), v.minValue(0));
const time = v.pipe(amount, v.maxValue(MAX_TIME_MS));
const amounts = v.custom<number[]>(
  (values) => Array.isArray(values) && values.every((value) => Number.isFinite(value) && value >= 0),
);
const label = v.optional(v.string());
const series = { service: v.string(), comm: v.string(), namespace: label, pod: label, container: label };
const span = { fromMs: time, untilMs: time };

const totals = v.pipe(
  v.object({
    series: v.array(v.object(series)),
    points: v.array(v.object({ ...span, coveredMs: amount, weights: amounts })),
  }),
  v.check(({ series, points }) =>
    points.every(
      ({ weights }) =>
        weights.length % FIELDS_PER_SERIES === 0 &&
        weights.every((value, at) => at % FIELDS_PER_SERIES !== 0 || series[value] !== undefined),
    ),
  ),
);

export const PROCESSES = v.array(v.object({ pid: amount, ...series }));

const FRAME = v.object({
  kind: v.picklist(FRAME_KINDS),
  name: v.string(),
  file: label,
  module: label,
  isRuntime: v.optional(v.boolean()),
  line: amount,
});

const events = v.object({
  lives: v.array(
    v.object({
      event: v.picklist(EVENT_NAMES),
      timeMs: time,
      process: PROCESSES.item,
      signal: label,
      stack: v.optional(v.array(FRAME)),
    }),
  ),
  cpuWaits: v.array(
    v.object({
      process: PROCESSES.item,
      fromMs: time,
      binMs: v.pipe(amount, v.minValue(1)),
      queued: amounts,
      throttled: amounts,
    }),
  ),
});

/** These fields are all of a profile but its tree. */
const facts = {
  kind: v.picklist(KIND_NAMES),
  host: v.string(),
  span: v.object(span),
  coveredMs: amount,
  processes: PROCESSES,
  accounting: v.object({
    samples: amount,
    lost: v.record(v.string(), amount),
    cut: v.record(v.string(), amount),
    grafted: amount,
    graftedByService: v.optional(v.record(v.string(), amount)),
    resampled: v.optional(amount),
    withoutLines: v.optional(amount),
    frames: amount,
    unnamedFrames: amount,
    unnamedFramesByCause: v.optional(v.record(v.string(), amount), () => ({})),
    unnamed: v.optional(v.record(v.string(), amount), () => ({})),
  }),
  buildIds: v.record(v.string(), v.string()),
  events: v.optional(events),
};

/** outlines.ts says what this is. Its `stacks` are as in a log's first record, in base64. */
const outline = v.object({ total: amount, stacks: v.string() });
export type StoredOutline = v.InferOutput<typeof outline>;

const version = v.picklist([1, 2, STORE_VERSION]);

/** Describes one aggregation in a window's log. `wakers` are the processes that ended its long waits. */
export const LOG_DESCRIPTION = v.object({ profile: v.object(facts), totals, wakers: v.optional(PROCESSES) });
export type LogDescription = v.InferOutput<typeof LOG_DESCRIPTION>;

/** Describes a closed window and its folded text. Before version 3, it also described each gzip member of an open one. */
export const PART = v.object({
  version,
  profile: v.object(facts),
  totals,
  offset: amount,
  bytes: amount,
  /** The member's last eight bytes, its CRC-32 and length, which tie the record to it. */
  trailer: v.string(),
  /** The number of waits of each line, for the kinds that count them. */
  waits: v.optional(amounts),
  /** stored-charges.ts has the form of these. */
  charges: v.optional(v.string()),
  outline: v.optional(outline),
});
export type PartRecord = v.InferOutput<typeof PART>;

export const ROLL_UP_INDEX = v.object({
  version,
  windows: v.pipe(v.array(v.object({ id: v.string(), ...span })), v.nonEmpty()),
});
export const ROLL_UP_TOTALS = totals;
export const ROLL_UP_PROFILE = v.object({ ...facts, outline: v.optional(outline) });

export function factsOf(profile: Facts): PartRecord['profile'] {
  const { kind, host, span, processes, accounting, buildIds, events } = profile;
  return {
    kind,
    host,
    span,
    coveredMs: measuredMs(profile),
    processes,
    accounting,
    buildIds,
    ...(events && { events }),
  };
}

export function checkVersion(version: number): void {
  if (version > STORE_VERSION)
    throw new NewerFormatError(`it is in version ${version} of the format; upgrade stackprobe to read it`);
}

export function parseRecord<S extends v.GenericSchema>(schema: S, text: string): v.InferOutput<S> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new FormatError('its description is not JSON');
  }
  if (v.is(v.object({ version: v.number() }), value)) checkVersion(value.version);
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  throw new FormatError(`its description has a bad ${v.getDotPath(result.issues[0]) ?? 'shape'}`);
}

const TRAILER_BYTES = 8;

export const trailerOf = (gzip: Buffer, end = gzip.length): string => gzip.toString('hex', end - TRAILER_BYTES, end);

/** Whether a file of folded text has the gzip member that a record describes. */
export const describes = ({ offset, bytes, trailer }: PartRecord, stacks: Buffer): boolean =>
  offset + bytes <= stacks.length && trailerOf(stacks, offset + bytes) === trailer;
