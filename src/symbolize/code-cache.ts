import { KeyTable } from '../base/hash-tables.js';
import { highHalf, lowHalf } from '../base/typed-arrays.js';
import { oneFrame, PackedCode } from '../profile/code-map.js';
import type { FunctionRow } from '../profile/frames.js';
import type { Holding, MemoryBudget } from './memory-budget.js';

/** A key is an address or an offset, and a number that tells apart the code that has been there. */
const ENTRY = { keyLow: 0, keyHigh: 1, check: 2, offset: 3, bytes: 4, usedInDrain: 5, usedAtTick: 6 };
const KEY_COLUMNS = 3;
/** Less code than this is not worth reading again, however old it is. */
const MIN_AGING_BYTES = 256 << 10;
/** Letting code go means copying the rest, so it waits until this share can go. */
const MIN_UNUSED_SHARE = 1 / 4;

const newEntries = () => new KeyTable(KEY_COLUMNS, Object.keys(ENTRY).length);

/** The names and lines of the code that one process or one file has run lately, charged to a budget. */
export class CodeCache {
  code = new PackedCode();
  private entries = newEntries();
  private chargedBytes = 0;
  private drain = 0;
  private ticks = 0;

  /** Past `maxBytes`, the half that was used longest ago goes. */
  constructor(
    private readonly budget: MemoryBudget,
    private readonly holding: Holding,
    private readonly maxBytes: number,
  ) {}

  /** Gives the offset of its map in `code`, or 0. */
  use(key: number, check: number): number {
    const id = this.entries.find(lowHalf(key), highHalf(key), check);
    if (id !== 0) this.markUsed(id);
    return this.entries.get(id, ENTRY.offset);
  }

  /** Returns false if the budget has no room. */
  keep(key: number, check: number, from: PackedCode, offset: number): boolean {
    return this.keepMade(key, check, from.bytesAt(offset), (code) => code.copy(from, offset));
  }

  /** Keeps a function that has no lines. Returns false if the budget has no room. */
  keepRow(key: number, check: number, row: FunctionRow): boolean {
    return this.keepMade(key, check, 256, (code) => code.add(oneFrame(row)));
  }

  endDrain(): void {
    this.drain++;
  }

  /** Lets go of the code that this many drains have not used. */
  dropUnused(drains: number): void {
    const { entries } = this;
    const isUsed = (id: number) => this.drain - entries.get(id, ENTRY.usedInDrain) <= drains;
    let unusedBytes = 0;
    for (let id = 1; id < entries.size; id++) if (!isUsed(id)) unusedBytes += entries.get(id, ENTRY.bytes);
    if (this.chargedBytes > MIN_AGING_BYTES && unusedBytes > MIN_UNUSED_SHARE * this.chargedBytes)
      this.keepOnly(isUsed);
  }

  clear(): void {
    this.budget.release(this.holding);
    [this.code, this.entries, this.chargedBytes] = [new PackedCode(), newEntries(), 0];
  }

  private markUsed(id: number): void {
    this.entries.set(id, ENTRY.usedInDrain, this.drain);
    this.entries.set(id, ENTRY.usedAtTick, this.ticks++);
  }

  private keepMade(key: number, check: number, bytes: number, addTo: (code: PackedCode) => number): boolean {
    if (this.chargedBytes > this.maxBytes) this.keepNewestHalf();
    if (!this.budget.hasRoom(this.holding, bytes)) return false;
    this.markUsed(this.add(lowHalf(key), highHalf(key), check, addTo));
    return this.charge();
  }

  private add(keyLow: number, keyHigh: number, check: number, addTo: (code: PackedCode) => number): number {
    const before = this.code.bytes;
    const id = this.entries.intern(keyLow, keyHigh, check);
    this.entries.set(id, ENTRY.offset, addTo(this.code));
    this.entries.set(id, ENTRY.bytes, this.code.bytes - before + 4 * this.entries.width);
    return id;
  }

  private charge(): boolean {
    const bytes = this.code.bytes + this.entries.bytes;
    const hasRoom = this.budget.claim(this.holding, bytes - this.chargedBytes);
    this.chargedBytes = bytes;
    if (!hasRoom) this.clear();
    return hasRoom;
  }

  private keepNewestHalf(): void {
    // The ticks wrap around, which their differences survive.
    const ageOf = (id: number) => (this.ticks - this.entries.get(id, ENTRY.usedAtTick)) >>> 0;
    const ages = Uint32Array.from({ length: this.entries.size - 1 }, (_, index) => ageOf(index + 1)).sort();
    const isNew = ages.map((_, index) => Number(ageOf(index + 1) < ages[ages.length >> 1]));
    this.keepOnly((id) => isNew[id - 1] === 1);
  }

  private keepOnly(isKept: (id: number) => boolean): void {
    const { code, entries } = this;
    this.clear();
    for (let id = 1; id < entries.size; id++) {
      if (!isKept(id)) continue;
      const field = (column: number) => entries.get(id, column);
      const copy = this.add(field(ENTRY.keyLow), field(ENTRY.keyHigh), field(ENTRY.check), (to) =>
        to.copy(code, field(ENTRY.offset)),
      );
      for (const column of [ENTRY.usedInDrain, ENTRY.usedAtTick]) this.entries.set(copy, column, field(column));
    }
    this.charge();
  }
}
