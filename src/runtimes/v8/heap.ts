import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';

// These are from src/objects/map.h, fixed-array.h, string.h and instance-type.h, and are the same in every version.
const MAP_TYPE = 12;
const ARRAY = { length: 8, data: 16 };
const STRING = { length: 12, first: 16, second: 24 };
const FIRST_NON_STRING_TYPE = 128;
const SHAPE = { mask: 7, sequential: 0, cons: 1, external: 2, sliced: 3, thin: 5 };
const [IS_ONE_BYTE, IS_UNCACHED] = [8, 16];

const MAX_STRING_PARTS = 4096;
const MAX_ARRAY_BYTES = 4 << 20;

/** This must match `v8_check` in bpf/runtimes/v8/objects.h. */
export const checkOf = (one: number, other: number): number =>
  (Math.imul(one, 0x9e3779b1) + Math.imul(other, 0x85ebca6b)) >>> 4;

export class Heap {
  readonly memory: PagedSource;

  constructor(memory: ByteSource) {
    this.memory = new PagedSource(memory);
  }

  int32(address: number): number {
    return this.memory.unsigned(address, 4) | 0;
  }

  word(address: number): number {
    return this.memory.word(address);
  }

  smi(address: number): number {
    return this.int32(address + 4);
  }

  /** Reads a field that some versions keep as a small integer, and others as a plain one. */
  count(address: number): number {
    return this.int32(address) || this.smi(address);
  }

  /** What a field points to, strongly or weakly, or 0 if it holds a number. */
  object(address: number): number {
    const word = this.word(address);
    return word % 2 === 1 ? word - (word % 4) : 0;
  }

  typeOf(object: number): number {
    if (!object) return -1;
    const map = this.object(object);
    if (!map) throw new FormatError(`the object at ${object} has moved`);
    return this.int32(map + MAP_TYPE) & 0xffff;
  }

  element(array: number, index: number): number {
    if (index < 0 || index >= this.count(array + ARRAY.length)) throw new FormatError(`there is no element ${index}`);
    return this.object(array + ARRAY.data + 8 * index);
  }

  /** Gives no bytes for `undefined` and its like, whose first field is no length. */
  bytes(array: number, dataOffset = ARRAY.data): Buffer {
    const length = array ? this.count(array + ARRAY.length) : 0;
    return length > 0 && length <= MAX_ARRAY_BYTES ? this.memory.read(array + dataOffset, length) : Buffer.alloc(0);
  }

  /** -1 for anything but a string. */
  lengthOfText(string: number): number {
    const type = this.typeOf(string);
    return type >= 0 && type < FIRST_NON_STRING_TYPE ? this.int32(string + STRING.length) : -1;
  }

  /** Whether it is a string whose characters only its owner can find. */
  isOutOfReach(string: number): boolean {
    const type = this.typeOf(string);
    return type < FIRST_NON_STRING_TYPE && (type & (SHAPE.mask | IS_UNCACHED)) === (SHAPE.external | IS_UNCACHED);
  }

  /** Gives an empty text for anything but a string. */
  text(string: number, maxLength: number, start = 0): string {
    const pending = [{ object: string, from: start, length: Math.min(this.lengthOfText(string) - start, maxLength) }];
    let text = '';
    for (let parts = 0, part = pending.pop(); part; part = pending.pop()) {
      const { object, from, length } = part;
      if (length <= 0) continue;
      if (++parts > MAX_STRING_PARTS) throw new FormatError(`a string has over ${MAX_STRING_PARTS} parts`);
      if (from < 0 || from + length > this.lengthOfText(object)) throw new FormatError(`no string is at ${object}`);
      const type = this.typeOf(object);
      const shape = type & SHAPE.mask;
      if (shape === SHAPE.sequential || shape === SHAPE.external) {
        text += this.characters(object, type, from, length);
        continue;
      }
      const first = this.object(object + STRING.first);
      if (shape !== SHAPE.cons) {
        pending.push({
          object: first,
          from: from + (shape === SHAPE.sliced ? this.smi(object + STRING.second) : 0),
          length,
        });
        continue;
      }
      const inFirst = Math.max(0, Math.min(length, this.lengthOfText(first) - from));
      const rest = { from: Math.max(0, from - this.lengthOfText(first)), length: length - inFirst };
      pending.push({ object: this.object(object + STRING.second), ...rest }, { object: first, from, length: inFirst });
    }
    return text;
  }

  private characters(string: number, type: number, from: number, length: number): string {
    const width = type & IS_ONE_BYTE ? 1 : 2;
    const isExternal = (type & SHAPE.mask) === SHAPE.external;
    if (this.isOutOfReach(string)) throw new FormatError('only its owner knows where a string is');
    const data = isExternal ? this.word(string + STRING.second) : string + STRING.first;
    return this.memory.read(data + width * from, width * length).toString(width === 1 ? 'latin1' : 'utf16le');
  }
}
