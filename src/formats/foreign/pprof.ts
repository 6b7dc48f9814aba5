import { basename } from 'node:path';
import { PbfReader } from 'pbf';
import { Profile as Pprof, Sample } from 'pprof-format';
import { FormatError } from '../../base/errors.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import { type FunctionRow, rowOfText, shortPath, UNKNOWN, unnamedName } from '../../profile/frames.js';
import { TYPE_NAMES, type TypeName } from '../../profile/kinds.js';
import { MAX_TIME_MS } from '../../profile/local-time.js';
import { ownersOf } from '../../profile/process-roots.js';
import type { Profile } from '../../profile/profile.js';
import { BASE_LABEL, INFERRED_WEIGHTS, OURS, PROFILE_FIELD, SAMPLE_TYPES, weightComment } from '../pprof-types.js';
import { addToNode, childOf, MICROSECONDS, profileOf, type Source } from './adapter.js';

/** The field's number, and the wire type of a message. */
const SAMPLE_TAG = (PROFILE_FIELD.sample << 3) | 2;
const NOT_PPROF = 'it is binary data, and neither folded text nor a whole pprof profile';

/** The libraries' own messages say nothing to a user. */
function unlessDamaged<T>(decode: () => T): T {
  try {
    return decode();
  } catch {
    throw new FormatError(NOT_PPROF);
  }
}

/** Samples are nearly all of a profile. They are left out of `pprof`, and decoded one at a time, so that they never pile up. */
function decoded(bytes: Buffer): { pprof: Pprof; samples(): Generator<Sample> } {
  const [reader, rest] = [new PbfReader(bytes), Buffer.allocUnsafe(bytes.length)];
  /** The start and the end of each sample. */
  const bounds: number[] = [];
  let [restBytes, restStart] = [0, 0];
  while (reader.pos < bytes.length) {
    const [fieldStart, tag] = [reader.pos, reader.readVarint()];
    if (tag !== SAMPLE_TAG) reader.skip(tag);
    else {
      const length = reader.readVarint();
      bounds.push(reader.pos, reader.pos + length);
      if (fieldStart > restStart) restBytes += bytes.copy(rest, restBytes, restStart, fieldStart);
      restStart = reader.pos += length;
    }
  }
  if (reader.pos !== bytes.length) throw new FormatError(NOT_PPROF);
  const pprof = Pprof.decode(rest.subarray(0, restBytes + bytes.copy(rest, restBytes, restStart)));
  if (pprof.sampleType.length === 0 || pprof.stringTable.strings[0] !== '') throw new FormatError(NOT_PPROF);
  return {
    pprof,
    *samples() {
      for (let at = 0; at < bounds.length; at += 2)
        yield unlessDamaged(() => Sample.decode(bytes, bounds[at], bounds[at + 1]));
    },
  };
}

/** The column of the kind asked for, or else the one that pprof itself would show. */
function columnsOf(
  pprof: Pprof,
  text: (index: number | bigint) => string,
  wanted: TypeName | undefined,
  isOurs: boolean,
) {
  const types = pprof.sampleType.map(({ type }) => text(type));
  // Go's own name for what `alloc` measures is the one that `mem` is written under.
  const names = wanted ? [SAMPLE_TYPES[wanted].value[0], wanted === 'alloc' && 'alloc_space'] : [];
  const asked = types.findIndex((type) => names.includes(type));
  const column =
    [asked, types.indexOf(text(pprof.defaultSampleType)), types.length - 1].find((index) => index >= 0) ?? 0;
  const unit = text(pprof.sampleType[column].unit);
  const named = asked >= 0 ? wanted : TYPE_NAMES.find((kind) => SAMPLE_TYPES[kind].value[0] === types[column]);
  const isTime = Object.hasOwn(MICROSECONDS, unit);
  const byUnit = isTime
    ? /cpu|clock/i.test(types[column])
      ? 'oncpu'
      : 'offcpu'
    : unit === 'bytes'
      ? 'mem'
      : undefined;
  // Go's `delay` is any blocking.
  const kind: TypeName | undefined = byUnit && (named === 'io' && !isOurs ? 'offcpu' : (named ?? byUnit));
  const events = kind
    ? types.findIndex((type, index) => index !== column && ['samples', 'waits', 'contentions'].includes(type))
    : -1;
  return { kind, column, events, scale: isTime ? (MICROSECONDS[unit] ?? 1) : 1 };
}

function rowOf(name: string, file: string, isOurs: boolean): FunctionRow {
  const row: FunctionRow = isOurs ? rowOfText(name) : { kind: 'native', name };
  if (!file) return row;
  return {
    ...row,
    kind: row.kind === 'jit' ? 'java' : row.kind,
    file: row.file && row.file !== shortPath(file) ? row.file : file,
  };
}

/** The ids of each location's frames, outermost first. */
function locationsOf(
  pprof: Pprof,
  text: (index: number | bigint) => string,
  { frames }: CallTree,
  isOurs: boolean,
): Map<number | bigint, number[]> {
  const mappings = new Map(pprof.mapping.map((mapping) => [mapping.id, mapping]));
  const functions = new Map(pprof.function.map((entry) => [entry.id, entry]));
  const within = (value: number, limit: number) => (value > 0 && value < limit ? value : 0);
  // A function is in many locations, so its row is made once for each file, and once more where it is inlined.
  const functionIds = new Map<string, number>();
  const locations = new Map<number | bigint, number[]>();
  for (const { id, mappingId, address, line } of pprof.location) {
    const { filename = 0, buildId: buildIdAt = 0, memoryStart = 0, fileOffset = 0 } = mappings.get(mappingId) ?? {};
    const module = text(filename) || undefined;
    // Another tool's addresses are those in its process, and only the file could say what they are in it.
    const [buildId, own] = isOurs ? [text(buildIdAt) || undefined, within(Number(address), 2 ** 52)] : [undefined, 0];
    const ids: number[] = [];
    for (let at = line.length - 1; at >= 0; at--) {
      const [{ functionId, line: number }, isInlined] = [line[at], at < line.length - 1];
      const key = `${functionId} ${mappingId} ${isInlined}`;
      if (!functionIds.has(key)) {
        const { name = 0, filename: source = 0, startLine = 0 } = functions.get(functionId) ?? {};
        const row =
          text(name) &&
          Object.assign(rowOf(text(name), text(source), isOurs), {
            module,
            buildId,
            isInlined,
            startLine: Number(startLine),
          });
        functionIds.set(key, row ? frames.internRow(row) : 0);
      }
      const known = functionIds.get(key);
      if (known) ids.push(frames.placeIn(known, within(Number(number), 2 ** 31), at === 0 ? own : 0));
    }
    if (ids.length === 0) {
      const offset = within(Number(BigInt(address) - BigInt(memoryStart) + BigInt(fileOffset)), 2 ** 53);
      ids.push(
        frames.internRow({ kind: 'unnamed', name: module ? unnamedName(basename(module), offset) : UNKNOWN, module }),
      );
    }
    locations.set(id, ids);
  }
  return locations;
}

/** Puts samples' stacks in a tree. The callers that a stack shares with the one before are not looked up again. */
class StackInserter {
  private last: (number | bigint)[] = [];
  /** The nodes of the last stack, by their number of locations from the root. */
  private readonly nodes = [ROOT];

  constructor(
    private readonly tree: CallTree,
    private readonly locations: Map<number | bigint, number[]>,
  ) {}

  /** The ids are innermost first. */
  nodeOf(locationIds: (number | bigint)[]): number {
    const { tree, last, nodes } = this;
    const { length } = locationIds;
    let depth = 0;
    while (depth < length && depth < last.length && locationIds[length - 1 - depth] === last[last.length - 1 - depth])
      depth++;
    for (let node = nodes[depth]; depth < length; nodes[++depth] = node) {
      const frameIds = this.locations.get(locationIds[length - 1 - depth]);
      if (!frameIds)
        throw new FormatError(`a sample refers to location ${locationIds[length - 1 - depth]}, which is missing`);
      for (let index = 0; index < frameIds.length; index++) node = childOf(tree, node, frameIds[index]);
    }
    this.last = locationIds;
    return nodes[length];
  }
}

/** The library reads a negative value as a large one. */
const signedOf = (value: number | bigint = 0): number =>
  typeof value === 'number' ? value : Number(BigInt.asIntN(64, value));

/** Reads a profile.proto that is no longer gzipped. The kind that is wanted picks among several sorts of values. */
export function readPprof(bytes: Buffer, { wanted, sideOf }: Partial<Source> = {}): Profile {
  const { pprof, samples } = unlessDamaged(() => decoded(bytes));
  const text = (index: number | bigint) => pprof.stringTable.strings[Number(index)] ?? '';
  const comments = pprof.comment.map(text);
  const commentAfter = (start: string) => comments.find((comment) => comment.startsWith(start))?.slice(start.length);
  const host = commentAfter(OURS);
  const { kind, column, events, scale } = columnsOf(pprof, text, wanted, host !== undefined);
  const tree = new CallTree();
  const locations = locationsOf(pprof, text, tree, host !== undefined);
  const labelled = new Map<number, Sample['label']>();
  const stacks = new StackInserter(tree, locations);
  let eventTotal = 0;
  const isBase = ({ label }: Sample) => label.some(({ key }) => text(key) === BASE_LABEL);
  const isComparison = () => {
    for (const sample of pprof.stringTable.strings.includes(BASE_LABEL) ? samples() : [])
      if (isBase(sample)) return true;
    return false;
  };
  const isEarlier = sideOf?.(isComparison()) === 'before';
  const sign = isEarlier ? -1 : 1;
  for (const sample of samples()) {
    if (isBase(sample) !== isEarlier) continue;
    const { locationId, value, label } = sample;
    const amount = sign * signedOf(value[column]);
    const count = Math.max(0, sign * signedOf(value[events]));
    if (amount < 0)
      throw new FormatError(
        'it has negative values, as a difference of two profiles does; give both to "stackprobe diff"',
      );
    if (amount === 0 && count === 0) continue;
    const node = stacks.nodeOf(locationId);
    addToNode(tree, node, scale < 1 ? amount / Math.round(1 / scale) : amount * scale, count);
    eventTotal += count;
    if (label.length > 0) labelled.set(node, label);
  }

  const profile = { ...profileOf(tree, kind, eventTotal), host: host || undefined };
  for (const flaw of isEarlier ? [] : INFERRED_WEIGHTS) {
    const weight = Number(commentAfter(weightComment(flaw)));
    if (weight > 0 && weight <= tree.total) profile.accounting[flaw] = weight;
  }
  const ownerOf = ownersOf(profile);
  for (const [node, label] of labelled) {
    const owner = ownerOf(node);
    for (const { key, str } of label) {
      const name = text(key);
      if (owner && (name === 'service' || name === 'namespace')) owner[name] = text(str);
    }
  }
  const [fromMs, lengthMs] = [pprof.timeNanos, pprof.durationNanos].map((nanoseconds) =>
    Number(BigInt(nanoseconds) / 1_000_000n),
  );
  const isTimed = kind && !isEarlier && fromMs > 0 && lengthMs > 0 && fromMs + lengthMs < MAX_TIME_MS;
  return { ...profile, span: isTimed ? { fromMs, untilMs: fromMs + lengthMs } : undefined };
}
