// Names the frames that bpf/runtimes/ruby.h records. What no longer matches a frame's check value gives no name.
import type { ByteSource } from '../../base/byte-source.js';
import { unlessMalformed } from '../../base/errors.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { type CodeMap, CodeMapBuilder, OUTERMOST, oneFrame } from '../../profile/code-map.js';
import type { FunctionRow } from '../../profile/frames.js';
import { mixCheck, type RuntimeFrame } from '../runtime.js';
import { Objects, TYPE } from './objects.js';

const FRAME_C_FUNCTION = FRAME_TYPE.first_runtime + 2;
/** These offsets are from vm_core.h and method.h. */
const SEQUENCE_BODY = 16;
const BODY = { size: 4, path: 64, baseLabel: 72, label: 80, firstLine: 88 };
const METHOD = { definition: 16, owner: 32 };
const DEFINITION = { typeMask: 15, ofSequence: 0, sequence: 8, id: 32, serial: 40 };
/** This layout is from iseq.c. A table of ranks gives the first positions directly, and the rest as a bit each, in blocks. */
const LINES = { count: 16, ranks: 24, entryBytes: 12, direct: 54, firstBlock: 48, blockBytes: 80, blockBits: 16 };
const MAX_POSITIONS = 2 ** 16;

export interface RubyState {
  version: number;
  symbols: number;
}

/** `Cart#` or `Cart.`, or nothing. Before 3.3 a class keeps its name among its instance variables. By internal/class.h. */
function ownerOf(objects: Objects, method: number): string {
  const { version } = objects;
  if (version < 303) return '';
  const [attached, path] = version < 400 ? [128, 152] : [136, 152];
  const owner = objects.word(method + METHOD.owner);
  const isSingleton = objects.typeOf(owner) === TYPE.class && objects.int32(owner) & (1 << (version < 304 ? 12 : 13));
  const named = isSingleton ? objects.word(owner + attached) : owner;
  if (![TYPE.class, TYPE.module].includes(objects.typeOf(named))) return '';
  const name = unlessMalformed(() => objects.text(objects.word(named + path)));
  // An anonymous class is named by its address.
  return name && !name.startsWith('#<') ? name + (isSingleton ? '.' : '#') : '';
}

function addLines(objects: Objects, body: number, code: CodeMapBuilder, row: FunctionRow): void {
  const info = body + (objects.version < 302 ? 120 : 112);
  const [entries, count, ranks] = [
    objects.word(info),
    objects.int32(info + LINES.count),
    objects.word(info + LINES.ranks),
  ];
  const positions = Math.min(objects.int32(body + BODY.size), MAX_POSITIONS);
  const rankAt = (position: number, before: number): number => {
    if (position < LINES.direct) {
      const packed = objects.memory.read(ranks + 8 * Math.floor(position / 9), 8).readBigUInt64LE();
      return Number((packed >> BigInt(7 * (position % 9))) & 127n);
    }
    const bit = position - LINES.direct;
    const byte = ranks + LINES.firstBlock + LINES.blockBytes * (bit >> 9) + LINES.blockBits + ((bit & 511) >> 3);
    return before + ((objects.memory.read(byte, 1)[0] >> (bit & 7)) & 1);
  };
  for (let [position, rank] = [0, 1]; position < positions; position++) {
    if (count > 1) rank = rankAt(position, rank);
    if (rank < 1 || rank > count) return;
    code.until(position + 1, code.path(OUTERMOST, row, objects.int32(entries + LINES.entryBytes * (rank - 1))));
  }
}

export function readRubyCode(
  { version, symbols }: RubyState,
  source: ByteSource,
  frame: RuntimeFrame,
): CodeMap | undefined {
  const objects = new Objects(source, version);
  const { memory } = objects;
  const method = frame.type === FRAME_C_FUNCTION ? frame.where : frame.offset && frame.where + 8 * (frame.offset | 0);
  const definition = method && objects.word(method + METHOD.definition);
  const serial = method ? mixCheck(0, memory.read(definition + DEFINITION.serial, 8)) : 0;
  if (frame.type === FRAME_C_FUNCTION) {
    if (serial >>> FRAME_TYPE.type_bits !== frame.check) return undefined;
    const name = objects.nameOfId(symbols, objects.word(definition + DEFINITION.id));
    return oneFrame({ kind: 'ruby', name: ownerOf(objects, method) + name });
  }

  const body = objects.word(frame.where + SEQUENCE_BODY);
  const [path, label] = [BODY.path, BODY.label].map((field) => objects.word(body + field));
  const parts = [memory.read(body, 8), memory.read(body + BODY.firstLine, 4)];
  if (!method) parts.push(memory.read(label + 16, 24), memory.read(path + 16, 24));
  if (parts.reduce((sum, part) => mixCheck(sum, part), serial) >>> FRAME_TYPE.type_bits !== frame.check)
    return undefined;

  const baseLabelOf = (at: number) => objects.text(objects.word(at + BODY.baseLabel));
  const [whole, base] = [objects.text(label), baseLabelOf(body)];
  const isOfSequence = method && (objects.int32(definition) & DEFINITION.typeMask) === DEFINITION.ofSequence;
  const defined =
    isOfSequence && baseLabelOf(objects.word(objects.word(definition + DEFINITION.sequence) + SEQUENCE_BODY));
  // A method that was collected keeps its serial number, while other code takes the place of its own.
  if (method && objects.typeOf(method) !== TYPE.internal) return undefined;
  if (defined && defined !== objects.nameOfId(symbols, objects.word(definition + DEFINITION.id))) return undefined;
  const name =
    defined === base && whole.endsWith(base) ? whole.slice(0, -base.length) + ownerOf(objects, method) + base : whole;
  // Where they differ, it has the path as it was given and then the real one.
  const real = objects.typeOf(path) === TYPE.array && objects.element(path, 1);
  const file = objects.text(
    real === false ? path : objects.typeOf(real) === TYPE.string ? real : objects.element(path, 0),
  );
  const row: FunctionRow = { kind: 'ruby', name, file };
  const code = new CodeMapBuilder(row);
  unlessMalformed(() => addLines(objects, body, code, row));
  return code.build();
}
