import { printable } from '../base/text.js';
import { grown } from '../base/typed-arrays.js';
import { type FrameKind, type FunctionRow, rowOfText, SUFFIXES, spell } from './frames.js';

/** No text holds it, so a key that starts with it is a row's. */
const SEPARATOR = '\t';
const FLAGS = { inlined: 'i', runtime: 'r' };

/** All of a row in one string. A row that says no more than its text has that text as its key. */
export function keyOfRow(row: FunctionRow): string {
  const { kind, name, file = '', module = '', buildId = '', isInlined, isRuntime } = row;
  const flags = (isInlined ? FLAGS.inlined : '') + (isRuntime ? FLAGS.runtime : '');
  if (file + module + buildId + flags === '' && kind !== 'java') return spell(row);
  // In this order, sorted keys share long beginnings.
  return ['', module, buildId, kind, flags, file, name].map(printable).join(SEPARATOR);
}

/** Keys mostly come sorted, so that one differs from the last only in its name. */
let lastRead: { start: string; row: FunctionRow } | undefined;

function rowOfKey(key: string): FunctionRow {
  const nameAt = key.lastIndexOf(SEPARATOR) + 1;
  const start = key.slice(0, nameAt);
  if (lastRead?.start !== start) {
    const [, module, buildId, kind, flags = '', file] = start.split(SEPARATOR);
    const row: FunctionRow = {
      kind: Object.hasOwn(SUFFIXES, kind) ? (kind as FrameKind) : 'native',
      name: '',
      file: file || undefined,
      module: module || undefined,
      buildId: buildId || undefined,
      isInlined: flags.includes(FLAGS.inlined),
      isRuntime: flags.includes(FLAGS.runtime),
    };
    lastRead = { start, row };
  }
  return { ...lastRead.row, name: key.slice(nameAt) };
}

/** Makes a key from a file safe. */
const printableKey = (key: string): string =>
  key[0] === SEPARATOR ? key.replace(/[^\t -~][^\t]*/g, printable) : printable(key);

/**
 * The distinct frames of a tree, by id. A frame is a function, or a place in one: a line, an address or both.
 * Several may have one text, until `shaped` has made one of them.
 */
export class FrameTable {
  /** Each frame's text, without its line. The root's is 0. */
  readonly names: string[] = [''];
  private readonly keys: string[] = [''];
  private readonly rows: (FunctionRow | undefined)[] = [];
  private readonly ids = new Map<string, number>();
  /** For places, in runs of three: the function's id, the line and the address. */
  private places = new Float64Array(0);
  /** Open addressing from those three to an id. */
  private placeIds = new Int32Array(64);
  private placeCount = 0;

  private hasRowKeys = false;

  /** Whether no two frames have one text. */
  get isPlain(): boolean {
    return !this.hasRowKeys && !this.hasPlaces;
  }

  get hasPlaces(): boolean {
    return this.placeCount > 0;
  }

  /** By a text, or a key from `keyOfRow`. `row` says more of a text than it says itself. */
  intern(key: string, row?: FunctionRow): number {
    let id = this.ids.get(key);
    if (id === undefined) {
      id = this.keys.push(key) - 1;
      const isRow = key[0] === SEPARATOR;
      this.hasRowKeys ||= isRow;
      const known = row ?? (isRow ? rowOfKey(key) : undefined);
      if (known) this.rows[id] = known;
      this.names.push(isRow && known ? spell(known) : key);
      this.ids.set(key, id);
    }
    return id;
  }

  /** For a key from a file. One that is known has been made safe already. */
  internUnchecked(key: string): number {
    return this.ids.get(key) ?? this.intern(printableKey(key));
  }

  internRow(row: FunctionRow): number {
    return this.intern(keyOfRow(row), row);
  }

  find(key: string): number | undefined {
    return this.ids.get(key);
  }

  /** The frame at this line and address of a function. 0 stands for one that is not known. */
  placeIn(functionId: number, line: number, address: number): number {
    if (line === 0 && address === 0) return functionId;
    const slot = this.slotOf(functionId, line, address);
    if (this.placeIds[slot] !== 0) return this.placeIds[slot];
    const id = this.names.push(this.names[functionId]) - 1;
    this.keys.push('');
    if (3 * id + 3 > this.places.length) this.places = grown(this.places, 6 * id + 6);
    this.places[3 * id] = functionId;
    this.places[3 * id + 1] = line;
    this.places[3 * id + 2] = address;
    this.placeIds[slot] = id;
    if (2 * ++this.placeCount > this.placeIds.length) this.growPlaceIds();
    return id;
  }

  /** The same frame as one of another table. */
  adopt(other: FrameTable, id: number): number {
    if (other === this) return id;
    return this.placeIn(this.adoptFunction(other, id), other.lineOf(id), other.addressOf(id));
  }

  adoptFunction(other: FrameTable, id: number): number {
    const functionId = other.functionOf(id);
    return this.intern(other.keys[functionId], other.rows[functionId]);
  }

  functionOf(id: number): number {
    return (3 * id < this.places.length && this.places[3 * id]) || id;
  }

  lineOf(id: number): number {
    return 3 * id < this.places.length ? this.places[3 * id + 1] : 0;
  }

  /** In its module, as its headers number them. Of the frames that one address gives, only the innermost has it. */
  addressOf(id: number): number {
    return 3 * id < this.places.length ? this.places[3 * id + 2] : 0;
  }

  keyOf(id: number): string {
    return this.keys[this.functionOf(id)];
  }

  rowOf(id: number): FunctionRow {
    const functionId = this.functionOf(id);
    this.rows[functionId] ??= rowOfText(this.keys[functionId]);
    return this.rows[functionId];
  }

  kindOf(id: number): FrameKind {
    return this.rowOf(id).kind;
  }

  private slotOf(functionId: number, line: number, address: number): number {
    const { places, placeIds } = this;
    const mask = placeIds.length - 1;
    const mixed = Math.imul(functionId, 0x9e3779b1) ^ Math.imul(line + address, 0x85ebca6b);
    for (let slot = (mixed ^ (mixed >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const at = 3 * placeIds[slot];
      if (at === 0 || (places[at] === functionId && places[at + 1] === line && places[at + 2] === address)) return slot;
    }
  }

  private growPlaceIds(): void {
    const old = this.placeIds;
    this.placeIds = new Int32Array(2 * old.length);
    for (const id of old) {
      if (id !== 0) this.placeIds[this.slotOf(this.functionOf(id), this.lineOf(id), this.addressOf(id))] = id;
    }
  }
}
