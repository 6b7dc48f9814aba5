import { KeyTable, type StringData, StringTable } from '../base/hash-tables.js';
import { printable } from '../base/text.js';
import { highHalf, joinHalves, lowHalf } from '../base/typed-arrays.js';
import { type FrameKind, type FunctionRow, nameIn, type OriginRow, rowOfText, SUFFIXES, spell } from './frames.js';

/** A function's row has its start line, negated, in its first column. A place's row has its function there. */
const FUNCTION = { negatedStartLine: 0, text: 1, origin: 2, name: 3 };
const PLACE = { function: 0, line: 1, addressLow: 2, addressHigh: 3 };
const COLUMNS = 4;
/** No printable text holds it. */
const SEPARATOR = '\t';
const FLAGS = { inlined: 'i', runtime: 'r' };
const [TAB, SEMICOLON] = [0x09, 0x3b];

/** Says where a function comes from, which many functions share. It is empty if the function's text says it all. */
function originOf({ kind, file = '', module = '', buildId = '', isInlined, isRuntime }: FunctionRow): string {
  const flags = (isInlined ? FLAGS.inlined : '') + (isRuntime ? FLAGS.runtime : '');
  if (file + module + buildId + flags === '' && kind !== 'java') return '';
  return [module, buildId, kind, flags, file].map(printable).join(SEPARATOR);
}

/** Undoes `originOf`. */
export function rowOfOrigin(origin: string, name = ''): FunctionRow {
  const [module, buildId, kind, flags = '', file] = origin.split(SEPARATOR);
  return {
    kind: Object.hasOwn(SUFFIXES, kind) ? (kind as FrameKind) : 'native',
    name,
    file: file || undefined,
    module: module || undefined,
    buildId: buildId || undefined,
    isInlined: flags.includes(FLAGS.inlined),
    isRuntime: flags.includes(FLAGS.runtime),
  };
}

/** Interns bytes from a file or a reader. A new string must not be able to end a line, or a frame if it is a text. */
function internSafely(table: StringTable, from: DataView, start: number, length: number, isText: boolean): number {
  const known = table.findBytes(from, start, length);
  if (known !== 0) return known;
  for (let at = start; at < start + length; at++) {
    const byte = from.getInt8(at);
    if (byte >= 0x20 && byte < 0x7f ? !isText || byte !== SEMICOLON : !isText && byte === TAB) continue;
    const text = new TextDecoder().decode(new Uint8Array(from.buffer, from.byteOffset + start, length));
    return table.intern(isText ? printable(text).replaceAll(';', ':') : text.replace(/[^\t]+/g, printable));
  }
  return table.internBytes(from, start, length);
}

const emptyCache = () => ({
  texts: [''],
  names: [''],
  rows: [] as FunctionRow[],
  origins: [] as OriginRow[],
  /** For a function that is only its text, this may hold the origin that it had in another table. */
  formerOrigins: [] as OriginRow[],
});

export interface FrameData {
  texts: StringData;
  details: StringData;
  cells: Int32Array;
}

/**
 * Distinct frames, by id. A frame is a function, or a place in one: a line, an address or both. Several may have one
 * text, until `shaped` has made one of them. Names are kept as bytes, and become strings only when they are asked for.
 */
export class FrameTable {
  /** The functions' texts, as folded stacks spell them. */
  readonly texts: StringTable;
  /** The functions' origins, and the few names that cannot be read from a text. */
  readonly details: StringTable;
  hasPlaces = false;
  private hasOrigins = false;
  /** Its strings have come from another process, and have not been checked. */
  private readonly isForeign: boolean;
  private readonly table: KeyTable;
  private cache = emptyCache();

  /** A table that is made from another's `data` serves only to adopt functions from. */
  constructor(data?: FrameData) {
    this.isForeign = data !== undefined;
    this.texts = new StringTable(data?.texts);
    this.details = new StringTable(data?.details);
    this.table = new KeyTable(COLUMNS, COLUMNS, data?.cells);
  }

  get data(): FrameData {
    const cells = this.table.cells.subarray(0, COLUMNS * this.size);
    return { texts: this.texts.data, details: this.details.data, cells };
  }

  /** One more than the last id. The root's frame has the id 0. */
  get size(): number {
    return this.table.size;
  }

  get bytes(): number {
    return this.table.bytes + this.texts.usedBytes + this.details.usedBytes;
  }

  /** Whether no two frames have one text. */
  get isPlain(): boolean {
    return !this.hasOrigins && !this.hasPlaces;
  }

  /** Every frame's text, by its id. This makes a string of each, so the service does without it. */
  get names(): string[] {
    const { names } = this.cache;
    while (names.length < this.size) names.push(this.textOf(names.length));
    return names;
  }

  /** Lets go of the strings and rows that have been asked for. */
  forgetStrings(): void {
    this.cache = emptyCache();
  }

  /** Gives the function that is only this text. `row` may say more of it than the text does. */
  intern(text: string, row?: FunctionRow): number {
    const id = this.functionWith(this.texts.intern(text), 0, 0);
    if (row && !this.hasRow(id)) this.cache.rows[id] = row;
    return id;
  }

  /** Gives the function that is only the text of another table's function, and takes over that one's row. */
  adoptText(other: FrameTable, otherId: number): number {
    const id = this.functionWith(this.adoptString(other, 'texts', other.textIdOf(otherId)), 0, 0);
    if (this.hasRow(id)) return id;
    // A row is made only when it is asked for, unless its text and its origin leave something out.
    const isImplied = other.originIdOf(otherId) !== 0 && other.ownNameIdOf(otherId) + other.startLineOf(otherId) === 0;
    if (isImplied) this.cache.formerOrigins[id] = other.originRowOf(otherId);
    else this.cache.rows[id] = other.rowOf(otherId);
    return id;
  }

  find(text: string): number | undefined {
    const textId = this.texts.find(text);
    return (textId && this.table.find(0, textId)) || undefined;
  }

  internRow(row: FunctionRow): number {
    const [text, origin] = [spell(row), originOf(row)];
    if (origin === '') return this.intern(text, row);
    const name = nameIn(text, row) === row.name ? 0 : this.details.intern(printable(row.name));
    return this.functionWith(this.texts.intern(text), this.details.intern(origin), name, row.startLine);
  }

  /** Takes ids in `texts` and in `details`. */
  functionWith(text: number, origin: number, name: number, startLine = 0): number {
    this.hasOrigins ||= origin !== 0;
    const isKnown = origin !== 0 && startLine >= 1 && startLine < 2 ** 31;
    return this.table.intern(isKnown ? -startLine | 0 : 0, text, origin, name);
  }

  internText(from: DataView, start: number, length: number): number {
    return internSafely(this.texts, from, start, length, true);
  }

  internDetail(from: DataView, start: number, length: number): number {
    return internSafely(this.details, from, start, length, false);
  }

  /** Gives the frame at this line and address of a function. 0 stands for one that is not known. */
  placeIn(functionId: number, line: number, address: number): number {
    if (line === 0 && address === 0) return functionId;
    this.hasPlaces = true;
    return this.table.intern(functionId, lowHalf(line), lowHalf(address), highHalf(address));
  }

  /** Gives the same frame as one of another table. */
  adopt(other: FrameTable, id: number): number {
    if (other === this) return id;
    return this.placeIn(this.adoptFunction(other, id), other.lineOf(id), other.addressOf(id));
  }

  adoptFunction(other: FrameTable, id: number): number {
    const functionId = other.functionOf(id);
    if (other === this) return functionId;
    const origin = this.adoptString(other, 'details', other.originIdOf(functionId));
    const adopted = this.functionWith(
      this.adoptString(other, 'texts', other.textIdOf(functionId)),
      origin,
      this.adoptString(other, 'details', other.ownNameIdOf(functionId)),
      other.startLineOf(functionId),
    );
    if (origin !== 0 || !other.hasRow(functionId) || this.hasRow(adopted)) return adopted;
    if (other.cache.rows[functionId]) this.cache.rows[adopted] = other.cache.rows[functionId];
    else this.cache.formerOrigins[adopted] = other.cache.formerOrigins[functionId];
    return adopted;
  }

  functionOf(id: number): number {
    const first = this.table.cells[COLUMNS * id + PLACE.function];
    return first > 0 ? first : id;
  }

  /** It is 0 where it is not known. */
  startLineOf(id: number): number {
    return Math.abs(this.table.get(this.functionOf(id), FUNCTION.negatedStartLine));
  }

  lineOf(id: number): number {
    return this.functionOf(id) === id ? 0 : this.table.get(id, PLACE.line) >>> 0;
  }

  /**
   * Gives the address in the frame's module, as that file's headers number it. Of the frames that one address gives, only
   * the innermost has it.
   */
  addressOf(id: number): number {
    if (this.functionOf(id) === id) return 0;
    return joinHalves(this.table.get(id, PLACE.addressLow), this.table.get(id, PLACE.addressHigh));
  }

  textIdOf(id: number): number {
    return this.table.cells[COLUMNS * this.functionOf(id) + FUNCTION.text];
  }

  /** It is 0 for a function that is only its text. */
  originIdOf(id: number): number {
    return this.table.get(this.functionOf(id), FUNCTION.origin);
  }

  /** It is 0 for a function whose name can be read from its text. */
  ownNameIdOf(id: number): number {
    return this.table.get(this.functionOf(id), FUNCTION.name);
  }

  /** The text has no line. */
  textOf(id: number): string {
    const text = this.textIdOf(id);
    this.cache.texts[text] ??= this.texts.textOf(text);
    return this.cache.texts[text];
  }

  rowOf(id: number): FunctionRow {
    const functionId = this.functionOf(id);
    this.cache.rows[functionId] ??= this.decodeRow(functionId);
    return this.cache.rows[functionId];
  }

  kindOf(id: number): FrameKind {
    return this.originRowOf(id).kind;
  }

  /** This is far quicker to get than a whole row. */
  originRowOf(id: number): OriginRow {
    const origin = this.originIdOf(id);
    if (origin === 0) return this.cache.formerOrigins[this.functionOf(id)] ?? this.rowOf(id);
    this.cache.origins[origin] ??= rowOfOrigin(this.details.textOf(origin));
    return this.cache.origins[origin];
  }

  private hasRow(id: number): boolean {
    return this.cache.rows[id] !== undefined || this.cache.formerOrigins[id] !== undefined;
  }

  private adoptString(other: FrameTable, which: 'texts' | 'details', id: number): number {
    const isText = which === 'texts';
    const from = isText ? other.texts : other.details;
    const into = isText ? this.texts : this.details;
    if (id === 0 || !other.isForeign) return into.adopt(from, id);
    return internSafely(into, from.view, from.startOf(id), from.lengthOf(id), isText);
  }

  private decodeRow(id: number): FunctionRow {
    const [origin, name] = [this.originIdOf(id), this.ownNameIdOf(id)];
    if (origin === 0 && !this.cache.formerOrigins[id]) return rowOfText(this.textOf(id));
    const shared = this.originRowOf(id);
    const row: FunctionRow = {
      ...shared,
      name: name === 0 ? nameIn(this.textOf(id), shared) : this.details.textOf(name),
    };
    if (this.startLineOf(id) !== 0) row.startLine = this.startLineOf(id);
    return row;
  }
}
