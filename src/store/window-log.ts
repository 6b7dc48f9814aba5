import { crc32, gzipSync } from 'node:zlib';
import type { Totals } from '../analysis/totals.js';
import { FormatError } from '../base/errors.js';
import type { Aggregation } from '../profile/aggregation.js';
import type { PlaceChoice } from '../profile/detail.js';
import type { FrameTable } from '../profile/frame-table.js';
import { checkVersion, factsOf, LOG_DESCRIPTION, type LogDescription, parseRecord, STORE_VERSION } from './records.js';
import { StackDecoder } from './stack-decoder.js';
import type { StackEncoder } from './stack-encoder.js';
import { gunzipStored } from './stored-file.js';

// A window's `.tree` file, in version 3: a line that says so, and then one record for each aggregation.

export const LOG_START = Buffer.from(`SPTREE ${STORE_VERSION}\n`);
/** The 32-bit numbers before each record: the lengths of its description and of its stacks, and the checksum of both. */
const HEAD = { descriptionBytes: 0, stacksBytes: 4, checksum: 8, bytes: 12 };

export interface LogRecord {
  description: LogDescription;
  stacks: Buffer;
  checksum: number;
}

export function encodeRecord(aggregation: Aggregation, totals: Totals, encoder: StackEncoder): Buffer {
  const description: LogDescription = { profile: factsOf(aggregation), totals, wakers: aggregation.wakes?.processes };
  const [text, stacks] = [gzipSync(JSON.stringify(description)), encoder.encode(aggregation)];
  const record = Buffer.concat([Buffer.alloc(HEAD.bytes), text, stacks]);
  record.writeUInt32LE(text.length, HEAD.descriptionBytes);
  record.writeUInt32LE(stacks.length, HEAD.stacksBytes);
  record.writeUInt32LE(crc32(record.subarray(HEAD.bytes)), HEAD.checksum);
  return record;
}

/** Gives the records up to the first that is not whole, as after a crash. Nothing if the file is of an earlier version. */
export function recordsIn(file: Buffer): LogRecord[] | undefined {
  const version = Number(/^SPTREE (\d+)/.exec(file.toString('latin1', 0, 16))?.[1]);
  checkVersion(version);
  if (version !== STORE_VERSION) return undefined;
  const records: LogRecord[] = [];
  for (let at = LOG_START.length; at + HEAD.bytes < file.length; ) {
    const stacksAt = at + HEAD.bytes + file.readUInt32LE(at + HEAD.descriptionBytes);
    const end = stacksAt + file.readUInt32LE(at + HEAD.stacksBytes);
    const checksum = file.readUInt32LE(at + HEAD.checksum);
    if (end > file.length || stacksAt === end || crc32(file.subarray(at + HEAD.bytes, end)) !== checksum) break;
    const description = parseRecord(LOG_DESCRIPTION, gunzipStored(file.subarray(at + HEAD.bytes, stacksAt)).toString());
    records.push({ description, stacks: file.subarray(stacksAt, end), checksum });
    at = end;
  }
  if (records.length === 0) throw new FormatError('it has no whole record');
  return records;
}

/** The records must be the first of their file, as each builds on those before. */
export function aggregationsOf(records: LogRecord[], frames: FrameTable, places?: PlaceChoice): Aggregation[] {
  const decoder = new StackDecoder(frames, places);
  return records.map(({ description: { profile, wakers = [] }, stacks }) => {
    const decoded = decoder.decode(stacks);
    if (decoded.wakes) decoded.wakes.processes = wakers;
    return { ...profile, ...decoded, stacks: 0, owners: new Map() };
  });
}
