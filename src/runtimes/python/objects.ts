// Reads CPython's own objects in a running process. The layouts are those of its Include/cpython/ and Include/internal/.
import { readU64 } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { textAt } from '../target-data.js';
import type { Layout } from './layout.js';
import { strAt } from './python-code.js';

/** These count from the end of the header that every object has. */
const TYPE = { name: 8, base: 240 };
const DICT = { keys: 16, values: 24 };
const DICT_KEYS = { log2IndexBytes: 9, kind: 10, entries: 24, indexes: 32 };
/** The entries of `DICT_KEYS_GENERAL` begin with a hash, which those of the other kinds lack. */
const GENERAL_KEYS = 0;
const MAX_DICT_ENTRIES = 1 << 16;
const MAX_BASES = 16;
/** One read of this size mostly holds all of an object. */
const OBJECT_PAGE_BYTES = 512;

/** It remembers types, so it serves for one look at a process. */
export class PythonObjects {
  /** The length of the header, which is longer in a free-threaded build. */
  readonly headerBytes: number;
  memory: PagedSource;
  private readonly typeNames = new Map<number, string>();

  constructor(
    readonly layout: Layout,
    readonly source: ByteSource,
  ) {
    this.headerBytes = layout.stringLength;
    this.memory = new PagedSource(source, OBJECT_PAGE_BYTES);
  }

  /** Forgets the bytes that it has read, so that the next reads see what has changed. */
  readAfresh(): void {
    this.memory = new PagedSource(this.source, OBJECT_PAGE_BYTES);
  }

  word(address: number): number {
    return this.memory.word(address);
  }

  /** Gives the word at an offset after an object's header. */
  field(object: number, offset: number): number {
    return this.word(object + this.headerBytes + offset);
  }

  typeNameOf(object: number): string {
    return this.nameOfType(this.field(object, -8));
  }

  isInstance(object: number, typeName: string): boolean {
    for (let [type, depth] = [this.field(object, -8), 0]; type !== 0 && depth < MAX_BASES; depth++) {
      if (this.nameOfType(type) === typeName) return true;
      type = this.field(type, TYPE.base);
    }
    return false;
  }

  /** Gives the value of a key in a dict that holds its own values, as a module's does, or 0. */
  valueIn(dict: number, key: string): number {
    const [keys, pages] = [this.field(dict, DICT.keys), new PagedSource(this.source)];
    const head = pages.read(keys, DICT_KEYS.indexes);
    const [count, entryBytes] = [readU64(head, DICT_KEYS.entries), head[DICT_KEYS.kind] === GENERAL_KEYS ? 24 : 16];
    if (count > MAX_DICT_ENTRIES) throw new FormatError(`a dict has over ${MAX_DICT_ENTRIES} entries`);
    const entries = keys + DICT_KEYS.indexes + 2 ** head[DICT_KEYS.log2IndexBytes];
    for (let end = entries + entryBytes; end <= entries + count * entryBytes; end += entryBytes) {
      const name = pages.word(end - 16);
      if (name !== 0 && unlessMalformed(() => strAt(this.layout, pages, name).text) === key) return pages.word(end - 8);
    }
    return 0;
  }

  /** Gives the attribute that an instance of a plain class was given first. */
  firstAttributeOf(object: number): number {
    const { minor } = this.layout;
    // From 3.13 the values lie in the object itself, after a word of counts.
    if (minor >= 13) return this.field(object, 8);
    // Before that, a word ahead of the object points to them or to a dict. In 3.12 the low bit tells which.
    const dict = this.word(object - 24);
    if (minor === 12 && dict % 2 === 1) return this.word(dict + 1);
    return this.word(dict === 0 ? this.word(object - 32) : this.field(dict, DICT.values));
  }

  private nameOfType(type: number): string {
    const name = this.typeNames.get(type) ?? textAt(this.memory, this.field(type, TYPE.name));
    this.typeNames.set(type, name);
    return name;
  }
}
