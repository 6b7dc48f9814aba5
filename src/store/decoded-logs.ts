import { LRUCache } from 'lru-cache';
import { grown } from '../base/typed-arrays.js';
import type { Aggregation } from '../profile/aggregation.js';
import type { FrameMapping } from '../profile/copy-tree.js';
import type { PlaceChoice } from '../profile/detail.js';
import { FrameTable } from '../profile/frame-table.js';
import { PART, type PartRecord, parseRecord } from './records.js';
import { aggregationsOf, type LogRecord } from './window-log.js';

/** This holds an hour and a half of two busy cores. */
const MAX_BYTES = 96 << 20;
const MAX_DESCRIPTION_BYTES = 4 << 20;
const MAX_FRAMES = 1_000_000;
const BYTES_PER_NODE = 12;
const BYTES_PER_ROW = 48;

interface DecodedLog {
  lastChecksum: number;
  aggregations: Aggregation[];
}

const bytesOf = ({ aggregations }: DecodedLog): number =>
  aggregations.reduce(
    (bytes, { samples, wakes }) => bytes + BYTES_PER_ROW * (samples.count + (wakes?.count ?? 0)),
    BYTES_PER_NODE * aggregations[0].window.size,
  );

/**
 * Keeps the windows that were read last, with all their detail, for a process that answers many queries. Decoding a window's log
 * takes three times as long as adding it to a sum.
 */
export class DecodedLogs {
  private frames = new FrameTable();
  private readonly logs = new LRUCache<string, DecodedLog>({ maxSize: MAX_BYTES, sizeCalculation: bytesOf });
  private readonly descriptions = new LRUCache<string, { bytes: Buffer; record: PartRecord }>({
    maxSize: MAX_DESCRIPTION_BYTES,
    sizeCalculation: ({ bytes }) => bytes.length,
  });
  /** For each table that a query has summed into, this holds its id of each of our functions. */
  private adopted = new WeakMap<FrameTable, Int32Array>();

  /** A page's first queries each list the same windows, and checking a description takes far longer than reading it. */
  descriptionOf(path: string, bytes: Buffer): PartRecord {
    const known = this.descriptions.get(path);
    const record = known?.bytes.equals(bytes) ? known.record : parseRecord(PART, bytes.toString());
    this.descriptions.set(path, { bytes, record });
    return record;
  }

  /** Takes all the records of a log. One that has grown or changed since is decoded again. */
  aggregationsOf(records: LogRecord[]): Aggregation[] {
    const { kind, span } = records[0].description.profile;
    const [key, lastChecksum] = [`${kind} ${span.fromMs} ${records[0].checksum}`, records[records.length - 1].checksum];
    const known = this.logs.get(key);
    if (known?.lastChecksum === lastChecksum && known.aggregations.length === records.length) return known.aggregations;
    if (this.frames.size > MAX_FRAMES) {
      [this.frames, this.adopted] = [new FrameTable(), new WeakMap()];
      this.logs.clear();
    }
    const aggregations = aggregationsOf(records, this.frames, true);
    this.logs.set(key, { lastChecksum, aggregations });
    return aggregations;
  }

  /** Gives the frames of the aggregations that were returned last in another table, with only the places that are wanted. */
  mappingTo(target: FrameTable, places?: PlaceChoice): FrameMapping {
    const { frames } = this;
    const known = this.adopted.get(target) ?? new Int32Array(0);
    const adopted = known.length < frames.size ? grown(known, 2 * frames.size) : known;
    this.adopted.set(target, adopted);
    // A function has many places, so the choice is asked once for each: 1 is no, and 2 is yes.
    const choices = new Uint8Array(frames.size);
    return (id) => {
      const functionId = frames.functionOf(id);
      adopted[functionId] ||= target.adoptFunction(frames, functionId);
      if (id === functionId || !places) return adopted[functionId];
      choices[functionId] ||= places === true || places(frames.rowOf(functionId)) ? 2 : 1;
      return choices[functionId] === 1
        ? adopted[functionId]
        : target.placeIn(adopted[functionId], frames.lineOf(id), frames.addressOf(id));
    };
  }
}
