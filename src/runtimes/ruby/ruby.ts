import { unlessMalformed } from '../../base/errors.js';
import type { ElfFile } from '../../binary/elf/elf-file.js';
import { findSymbols } from '../../binary/elf/symbol-tables.js';
import {
  type Attachment,
  isInterleavingGap,
  type Runtime,
  type RuntimeTarget,
  UnsupportedRuntime,
  wordsOf,
} from '../runtime.js';
import { Objects } from './objects.js';
import { type RubyState, readRubyCode } from './ruby-code.js';

/** The first is a function, since a program that only links to Ruby may hold copies of its data. */
const [DEFINED_BY_RUBY, VERSION] = ['rb_profile_frames', 'ruby_api_version'];
const VERSIONS = [301, 302, 303, 304, 400];
const MAX_DATA_BYTES = 1 << 20;
const SYMBOL_COUNTS = { least: 1000, most: 2 ** 26 };

interface RubyBinary {
  version: number;
  data: { address: number; size: number };
}

function recognize(elf: ElfFile): RubyBinary | undefined {
  const symbols = findSymbols(elf, [DEFINED_BY_RUBY, VERSION], { exportedOnly: true });
  const numbers = symbols.size === 2 && elf.bytesAt(symbols.get(VERSION)?.address ?? 0, 8);
  if (!numbers || numbers.length < 8) return undefined;
  const { address = 0, size = 0 } = elf.section('.data') ?? {};
  return { version: 100 * numbers.readUInt32LE(0) + numbers.readUInt32LE(4), data: { address, size } };
}

/** `ruby_global_symbols` is not exported. It begins with a count, and is the one thing there that knows the name of `+`. */
function findSymbolTable(objects: Objects, start: number, size: number): number | undefined {
  for (let at = Math.ceil(start / 8) * 8; at + 24 <= start + Math.min(size, MAX_DATA_BYTES); at += 8) {
    const count = objects.int32(at);
    const isLikely = count > SYMBOL_COUNTS.least && count < SYMBOL_COUNTS.most;
    if (isLikely && unlessMalformed(() => objects.nameOfId(at, '+'.charCodeAt(0))) === '+') return at;
  }
  return undefined;
}

function attach({ version, data }: RubyBinary, { memory, loadBias }: RuntimeTarget): Attachment<RubyState> | undefined {
  if (!VERSIONS.includes(version)) {
    const name = `Ruby ${Math.floor(version / 100)}.${version % 100}`;
    throw new UnsupportedRuntime(`${name} is not one of 3.1 to 4.0, so its methods are not shown`);
  }
  const symbols = findSymbolTable(new Objects(memory, version), loadBias + data.address, data.size);
  if (symbols === undefined) return undefined;
  const fields = { frameBytes: version < 303 ? 64 : 56, nil: version < 302 ? 8 : 4, contextOffset: 0, loop: 0 };
  return { layout: wordsOf(fields), state: { version, symbols } };
}

/** CRuby, as a program or as a library that one is linked to, under any name. */
export const RUBY: Runtime<RubyBinary, RubyState> = {
  id: 4,
  pools: { frame: '[Ruby heap and pools]' },
  recognize,
  attach,
  codeReader: (layout, memory) => (frame) => readRubyCode(layout, memory, frame),
  isGap: isInterleavingGap,
  keyOf: ({ where }) => where,
  positionOf: ({ detail }) => detail - 1,
};
