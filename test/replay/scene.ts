// Runs the walkers, built as plain C, over one moment of a thread, and names what they find.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FormatError, unlessMalformed } from '../../src/base/errors.js';
import {
  CODE_FILE,
  FILE_STATE,
  FRAME_ADDRESS_BITS,
  FRAME_TYPE,
  RUNTIME,
  TABLE_BLOCK_WORDS,
  WALK_ENDS,
} from '../../src/linux/records.js';
import { forEachFrameAt } from '../../src/profile/code-map.js';
import { spell } from '../../src/profile/frames.js';
import { HOTSPOT } from '../../src/runtimes/hotspot/hotspot.js';
import { layoutOf } from '../../src/runtimes/hotspot/layout.js';
import { encodeWalkerFields, walkerFields } from '../../src/runtimes/hotspot/walker-layout.js';
import { runtimeWithId } from '../../src/runtimes/registry.js';
import { SCRIPTS } from '../../src/runtimes/v8/scripts.js';
import { REPO, scratch } from '../support/cli.js';

export const RECORDINGS = join(REPO, 'test/replay/recordings');
const REGISTER_BYTES = 27 * 8;
const folder = scratch();
const words = (...values) => Buffer.from(BigUint64Array.from(values, BigInt).buffer);

let program: string | undefined;

/** Recordings are of x86-64, whatever runs them. */
function walkProgram() {
  const flags = ['-O1', '-g', '-fno-strict-aliasing', '-D__TARGET_ARCH_x86', '-I', 'bpf', '-I', 'test/replay/include'];
  if (!program) execFileSync('gcc', [...flags, 'test/replay/walk.c', '-o', join(folder, 'walk')], { cwd: REPO });
  program = join(folder, 'walk');
  return program;
}

/** From pairs of an address and its bytes. Readers take whole pages, of which a recording may have only the part that mattered. */
export const memoryOf = (pieces) => ({
  size: Number.MAX_SAFE_INTEGER,
  read(address, length) {
    const overlapping = pieces.filter(([at, held]) => at < address + length && address < at + held.length);
    if (overlapping.length === 0) throw new FormatError(`${address} was not recorded`);
    const bytes = Buffer.alloc(length);
    for (const [at, held] of overlapping) held.copy(bytes, Math.max(0, at - address), Math.max(0, address - at));
    return bytes;
  },
});

/** A JVM's tables of its structures are kept as the few entries that were looked up. */
export function attach({ id, binary, loadBias, structs }, memory) {
  if (id !== HOTSPOT.id) return runtimeWithId(id).attach(binary, { memory, loadBias });
  const state = layoutOf(structs, memory, 'x64');
  return { state, layout: encodeWalkerFields(walkerFields(structs, state, memory)) };
}

/** `mappings` have encoded tables. With a thread's id, its own registers and memory are used. */
export function walk({ runtime, layout, mappings, registers = Buffer.alloc(REGISTER_BYTES), pieces = [] }, threadId) {
  const [records, tables] = [[], []];
  let word = 0;
  for (const [index, { start, end, offset, name, table, holdsRuntime, isShared }] of mappings.entries()) {
    const file = Buffer.alloc(CODE_FILE.bytes);
    if (table) {
      Buffer.from(Uint32Array.of(word, word + table.rulesWord, table.firstPage, table.pages).buffer).copy(file);
      tables.push(Buffer.alloc(4 * TABLE_BLOCK_WORDS * Math.ceil(table.words.length / TABLE_BLOCK_WORDS)));
      word += tables.at(-1).length / 4;
      Buffer.from(table.words.buffer).copy(tables.at(-1));
    }
    const withoutTable = isShared ? FILE_STATE.generated_code : FILE_STATE.no_table;
    file.writeUInt16LE(table ? FILE_STATE.has_table : withoutTable, CODE_FILE.state);
    file[CODE_FILE.holds_runtime] = Number(holdsRuntime);
    records.push(words(start, end, start - offset, name ? index + 2 : 0), file);
  }
  const record = Buffer.alloc(RUNTIME.bytes);
  Buffer.concat([words(runtime.id), layout]).copy(record);
  const memory = pieces.flatMap(([address, bytes]) => [words(address, bytes.length), bytes]);
  const header = words(mappings.length, word / TABLE_BLOCK_WORDS, pieces.length);
  writeFileSync(join(folder, 'scene'), Buffer.concat([header, registers, record, ...records, ...tables, ...memory]));

  const args = [join(folder, 'scene'), ...(threadId ? [String(threadId)] : [])];
  const lines = execFileSync(walkProgram(), args, { encoding: 'utf8', timeout: 20_000 })
    .split('\n')
    .map((line) => line.split(' '));
  const all = (first) => lines.filter(([key]) => key === first).map((line) => line.slice(1));
  const frames = all('frame').map(([where, offset, tag]) => ({
    where: Number(BigInt.asUintN(FRAME_ADDRESS_BITS, BigInt(where))),
    detail: Number(BigInt(where) >> BigInt(FRAME_ADDRESS_BITS)),
    offset: Number(offset),
    names: all('names').find(([, of]) => of === where)?.[0],
    type: tag % 2 ** FRAME_TYPE.type_bits,
    check: Math.floor(tag / 2 ** FRAME_TYPE.type_bits),
  }));
  const reads = all('read').map((pair) => pair.map(Number));
  return {
    frames,
    reads,
    addresses: all('address').map(Number),
    end: WALK_ENDS[all('end')[0][0]],
    registers: Buffer.from(all('registers')[0]?.[0] ?? '', 'hex'),
  };
}

/** A native frame is only its file's name. */
export function stackOf(frames, { runtime, state: attached, mappings }, memory) {
  const reader = runtimeWithId(runtime.id);
  // So that nothing is answered from what an earlier call read.
  const state = attached?.token ? { ...attached, token: randomUUID() } : attached;
  SCRIPTS.clear();
  const names = frames.flatMap((frame) => {
    if (frame.type < FRAME_TYPE.first_runtime) return mappings[frame.where - 2]?.name ?? '[unknown]';
    if (reader.isGap?.(frame)) return '[truncated]';
    const [code, inlined] = [
      frame.names
        ? reader.codeOfNames(Buffer.from(frame.names, 'hex'))
        : unlessMalformed(() => reader.codeReader?.(state, memory)(frame)),
      [],
    ];
    if (code)
      forEachFrameAt(code, reader.positionOf(frame), (row, line) =>
        inlined.push(spell(row, reader.lineOf?.(frame) ?? line)),
      );
    return code ? inlined : '[unknown]';
  });
  return names.join(';');
}
