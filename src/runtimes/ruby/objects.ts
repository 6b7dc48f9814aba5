// Ruby's strings, arrays and symbols, by include/ruby/internal/core/ and symbol.c.
import { readU64 } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';

export const TYPE = { mask: 0x1f, class: 2, module: 3, string: 5, array: 7, internal: 0x1a };
/** This flag means that a string's contents are elsewhere, and that an array's are not. */
const EMBEDDING_FLAG = 1 << 13;
const [CONTENTS, STRING_DATA, ARRAY_DATA] = [16, 24, 32];
const MAX_TEXT_BYTES = 4096;
/** The offset of `ids` in `rb_symbols_t`. It holds arrays, each of this many pairs of a string and its symbol. */
const [SYMBOL_IDS, IDS_PER_ARRAY] = [16, 512];
const MAX_OPERATOR_ID = 255;

export class Objects {
  readonly memory: ByteSource;

  /** `version` is 100 times the major plus the minor. */
  constructor(
    memory: ByteSource,
    readonly version: number,
  ) {
    this.memory = new PagedSource(memory);
  }

  word(address: number): number {
    return readU64(this.memory.read(address, 8));
  }

  int32(address: number): number {
    return this.memory.read(address, 4).readInt32LE();
  }

  typeOf(object: number): number {
    return object > 0xffff && object % 8 === 0 ? this.int32(object) & TYPE.mask : 0;
  }

  text(string: number): string {
    if (this.typeOf(string) !== TYPE.string) throw new FormatError(`no string is at ${string}`);
    const flags = this.int32(string);
    const isShort = !(flags & EMBEDDING_FLAG) && this.version < 302;
    const length = isShort ? (flags >> 14) & 31 : this.word(string + CONTENTS);
    const data = flags & EMBEDDING_FLAG ? this.word(string + STRING_DATA) : string + (isShort ? CONTENTS : STRING_DATA);
    return this.memory.read(data, Math.min(length, MAX_TEXT_BYTES)).toString();
  }

  element(array: number, index: number): number {
    if (this.typeOf(array) !== TYPE.array) throw new FormatError(`no array is at ${array}`);
    const flags = this.int32(array);
    const length =
      flags & EMBEDDING_FLAG ? (flags >> 15) & (this.version < 302 ? 3 : 127) : this.word(array + CONTENTS);
    if (index >= length) throw new FormatError(`there is no element ${index}`);
    return this.word((flags & EMBEDDING_FLAG ? array + CONTENTS : this.word(array + ARRAY_DATA)) + 8 * index);
  }

  /** `symbols` is the address of `ruby_global_symbols`. */
  nameOfId(symbols: number, id: number): string {
    const serial = id > MAX_OPERATOR_ID ? Math.floor(id / 16) : id;
    const pairs = this.element(this.word(symbols + SYMBOL_IDS), Math.floor(serial / IDS_PER_ARRAY));
    return this.text(this.element(pairs, 2 * (serial % IDS_PER_ARRAY)));
  }
}
