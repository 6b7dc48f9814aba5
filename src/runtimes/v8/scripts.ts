// A script's name and text, which say where its functions are.
import { LRUCache } from 'lru-cache';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import type { TargetFiles } from '../runtime.js';
import { FunctionNames, type Source } from './function-names.js';
import type { Heap } from './heap.js';
import { MAX_SOURCE_MAP_BYTES, type Place, pathOfUrl, type SourceMap, sourceMapAt } from './source-maps.js';

/** These offsets are from src/objects/script.tq. The URL of a script's source map follows that of its source. */
export const SCRIPT = { source: 8, name: 16, lineOffset: 24, columnOffset: 32, id: 64 };
const MAX_PATH_CHARACTERS = 4096;
const MAX_SOURCE_CHARACTERS = 24 << 20;
/** Most functions have their names this close before their parameters. */
const NEAR_CHARACTERS = 256;
const LINE_END = /\r\n|[\n\r\u2028\u2029]/g;

export class Script {
  readonly file: string;
  /** This is roughly the memory that the script takes. */
  readonly bytes: number;
  private readonly length: number;
  private readonly naming: FunctionNames;
  /** The names that have been worked out, by where the function starts and V8's name for it. */
  private readonly names = new Map<string, string>();
  private readonly lineStarts: Uint32Array;
  private readonly origin: { line: number; column: number };
  private readonly map?: SourceMap;

  constructor(
    heap: Heap,
    private readonly address: number,
    sourceUrlField: number,
    files?: TargetFiles,
  ) {
    const text = (field: number, maxLength: number) => heap.text(heap.object(address + field), maxLength);
    // A text that the collector is just moving fails the reading. Without it, the functions would get other names.
    const isHidden = heap.isOutOfReach(heap.object(address + SCRIPT.source));
    const source = isHidden ? '' : text(SCRIPT.source, MAX_SOURCE_CHARACTERS);
    const name = text(SCRIPT.name, MAX_PATH_CHARACTERS) || text(sourceUrlField, MAX_PATH_CHARACTERS);
    const mapUrl = unlessMalformed(() => text(sourceUrlField + 8, MAX_SOURCE_MAP_BYTES));
    this.file = pathOfUrl(name) || '[eval]';
    this.length = source.length;
    const starts = [0];
    for (LINE_END.lastIndex = 0; LINE_END.test(source); ) starts.push(LINE_END.lastIndex);
    this.lineStarts = Uint32Array.from(starts);
    this.origin = { line: heap.smi(address + SCRIPT.lineOffset), column: heap.smi(address + SCRIPT.columnOffset) };
    if (mapUrl && source)
      this.map = sourceMapAt(mapUrl, { path: this.file, text: source, lineStarts: this.lineStarts }, files);
    this.naming = new FunctionNames(source, this.map);
    this.bytes = 1024 + source.length * (mapUrl ? 8 : 1);
  }

  placeAt(offset: number): Place | undefined {
    if (offset < 0 || offset > this.length) return undefined;
    const index = lastAtOrBelow(this.lineStarts, offset);
    const column = offset - this.lineStarts[index] + (index === 0 ? this.origin.column : 0) + 1;
    const place = { file: this.file, line: index + this.origin.line + 1, column };
    return this.map?.placeAt(offset) ?? place;
  }

  /** Takes V8's name for a function, and gives the one that its author wrote. */
  nameOf(heap: Heap, name: string, start: number): string {
    const key = `${start} ${name}`;
    const written = this.names.get(key) ?? this.naming.of(this.sourceIn(heap), name, start);
    this.names.set(key, written);
    return written;
  }

  /** Whether a function of this name could begin here. V8 may have inferred the name from any part of the text. */
  couldDefine(heap: Heap, name: string, start: number): boolean {
    const [source, key] = [this.sourceIn(heap), name.replace(/^.*[. ]/, '')];
    const isAtParameters = start === 0 || /[(\w$]/.test(source.slice(start, start + 1));
    const isNear = () => source.slice(Math.max(0, start - NEAR_CHARACTERS), start).includes(key);
    return isAtParameters && (isNear() || source.slice().includes(key));
  }

  /** The text would be most of a reader's memory, so its parts are read from the process again. */
  private sourceIn(heap: Heap): Source {
    if (this.length === 0) return '';
    const string = heap.object(this.address + SCRIPT.source);
    if (heap.lengthOfText(string) < this.length) throw new FormatError("a script's text has moved");
    return { slice: (from = 0, end = this.length) => heap.text(string, Math.min(end, this.length) - from, from) };
  }
}

/** The key is a process, an address and an id. The entries last as long as the reader does. */
export const SCRIPTS = new LRUCache<string, Script>({
  maxSize: 48 << 20,
  sizeCalculation: ({ bytes }) => Math.min(bytes, 32 << 20),
});
