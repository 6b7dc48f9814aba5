import type { ChargedProfile } from '../analysis/findings/activity.js';
import { ProfileSum, spanOf, sumOfAggregations } from '../analysis/profile-sum.js';
import { type Totals, TotalsBuilder, totalOf } from '../analysis/totals.js';
import { codeOf, FormatError, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { FoldedReader } from '../formats/folded-reader.js';
import { gunzipped } from '../formats/source-file.js';
import type { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import { addEvents, type Events, noEvents } from '../profile/events.js';
import type { KindName } from '../profile/kinds.js';
import type { CapturedProfile, Span } from '../profile/profile.js';
import type { DecodedLogs } from './decoded-logs.js';
import { DESCRIPTION, JOURNAL, STACKS, TREE } from './layout.js';
import { addOutline } from './outlines.js';
import { partsInJournal, readFirstTreeFile, readTreePart } from './packed/tree-file.js';
import { describes, PART, type PartRecord, parseRecord } from './records.js';
import { decodeCharges } from './stored-charges.js';
import { readStored } from './stored-file.js';
import { aggregationsOf, type LogRecord, recordsIn } from './window-log.js';

export interface StoredWindow {
  isClosed: boolean;
  kind: KindName;
  span: Span;
  totals: Totals;
  events?: Events;
  hasOutline?: boolean;
  /** Gives nothing if the description has no charges, or damaged ones. */
  charged?(): ChargedProfile | undefined;
  /** Adds the stacks to this tree. A failure may leave some of them in it. */
  load(into: CallTree, detail: Detail): Promise<CapturedProfile>;
}

/** Reads the window at a path without an ending. The service may be writing or closing it meanwhile. */
export function readWindow(path: string, logs?: DecodedLogs): StoredWindow {
  const description = readUnlessMissing(path + DESCRIPTION);
  if (description) {
    const record = logs?.descriptionOf(path, description) ?? parseRecord(PART, description.toString());
    const { kind, span } = record.profile;
    return {
      isClosed: true,
      kind,
      span,
      totals: record.totals,
      events: record.profile.events,
      charged: () => chargedProfileOf(record),
      hasOutline: record.outline !== undefined,
      load: async (into, detail) =>
        detail.isOutline && !detail.times && record.outline
          ? addOutline(record.outline, record.profile, into)
          : loadPart(path, record, into, detail, logs),
    };
  }
  const file = readUnlessMissing(path + TREE);
  const records = file && recordsIn(file);
  if (records)
    return openWindow(
      records.map(({ description }) => description),
      async (into, detail) => sumOfRecords(records, into, detail, logs),
    );
  const parts = partsInJournal(readStored(path + JOURNAL).toString(), readStored(path + STACKS));
  return openWindow(parts, async (into, detail) => {
    const sum = new ProfileSum(parts[0].profile.kind);
    for (const part of parts) sum.add(await loadPart(path, part, into, detail), { adopt: true });
    return sum.profile as CapturedProfile;
  });
}

function chargedProfileOf({ profile, charges }: PartRecord): ChargedProfile | undefined {
  try {
    return charges === undefined ? undefined : { ...profile, charges: decodeCharges(charges) };
  } catch (error) {
    return void log.debug(`cannot use the charges of the window from ${profile.span.fromMs}: ${messageOf(error)}`);
  }
}

function openWindow(parts: Pick<PartRecord, 'profile' | 'totals'>[], load: StoredWindow['load']): StoredWindow {
  const totals = new TotalsBuilder();
  for (const part of parts) totals.add(part.totals);
  return {
    isClosed: false,
    kind: parts[0].profile.kind,
    span: spanOf(parts.map(({ profile }) => profile.span)),
    totals: totals.totals(),
    events: parts.reduce((sum, { profile }) => addEvents(sum, profile.events ?? noEvents()), noEvents()),
    load,
  };
}

function readUnlessMissing(path: string): Buffer | undefined {
  try {
    return readStored(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

function sumOfRecords(records: LogRecord[], into: CallTree, detail: Detail, logs?: DecodedLogs): CapturedProfile {
  if (logs && !detail.snapshots)
    return sumOfAggregations(logs.aggregationsOf(records), detail, into, () =>
      logs.mappingTo(into.frames, detail.places),
    );
  const { fromMs = 0, untilMs = Infinity } = detail.snapshots ?? {};
  const needed = records.filter(({ description }, index) => index === 0 || description.profile.span.untilMs <= untilMs);
  const aggregations = aggregationsOf(needed, into.frames, detail.places);
  return sumOfAggregations(
    aggregations.filter(({ span }) => span.untilMs >= fromMs),
    detail,
    into,
  );
}

/** If it fails, no weight has been added. */
function readTree(
  path: string,
  record: PartRecord,
  tree: CallTree,
  detail: Detail,
  logs?: DecodedLogs,
): CapturedProfile {
  const { version, profile, totals } = record;
  const file = readStored(path + TREE);
  if (version === 1)
    return { ...profile, ...readFirstTreeFile(file, readStored(path + STACKS), tree, profile.accounting.samples) };
  if (version === 2) return { ...profile, ...readTreePart(file, record, tree, detail) };
  const records = recordsIn(file) ?? [];
  const { kind, span } = records[0]?.description.profile ?? {};
  if (records.length !== totals.points.length || kind !== profile.kind || span?.fromMs !== profile.span.fromMs)
    throw new FormatError('it does not hold these aggregations');
  return { ...sumOfRecords(records, tree, detail, logs), buildIds: profile.buildIds };
}

/** Reads what a record describes from the `.tree` file, or else from the folded text. */
export async function loadPart(
  path: string,
  record: PartRecord,
  tree: CallTree,
  detail: Detail,
  logs?: DecodedLogs,
): Promise<CapturedProfile> {
  try {
    return readTree(path, record, tree, detail, logs);
  } catch (error) {
    log.debug(`cannot use the tree of the window from ${record.profile.span.fromMs}: ${messageOf(error)}`);
  }
  const stacks = readStored(path + STACKS);
  if (!describes(record, stacks)) throw new FormatError('its stacks are cut short, or are not the ones described');
  const eventsPerWeight = record.profile.accounting.samples / (totalOf(record.totals) || 1);
  const reader = new FoldedReader(tree, 'its stacks', { events: record.waits ?? eventsPerWeight });
  for await (const piece of gunzipped([stacks.subarray(record.offset, record.offset + record.bytes)]))
    reader.push(piece);
  reader.end();
  return { ...record.profile, tree };
}
