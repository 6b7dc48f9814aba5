import { closeSync, openSync, readSync } from 'node:fs';
import { readI32 } from '../base/byte-cursor.js';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { grown, lastAtOrBelow } from '../base/typed-arrays.js';
import { preferredAlias } from '../binary/symbols/readable-name.js';

// A line is 16 hexadecimal digits, a type letter and a name, and then a tab and a module if it has one.
const TYPE_COLUMN = 17;
const NAME_COLUMN = 19;
const [TEXT, WEAK] = Buffer.from('tw');
const LOWER_CASE = 0x20;
const NEWLINE = 10;
const TAB = 9;
/** The padding ahead of each function has a symbol of its own, which would double the table. */
const PADDING_PREFIX = readI32(Buffer.from('__pfx'), 1);
const SECTION_MARKER = /^_s?text$|_text_(start|end)$/;
const END_MARKER = /^_e(init)?text$/;

/** kallsyms has no sizes, so the last function of a module would otherwise name whatever is loaded after it. */
const MAX_FUNCTION_BYTES = 64 << 10;
// Modules and BPF programs come and go, but one reading costs the kernel about a tenth of a second.
const REREAD_FOR_UNKNOWN_MS = 60_000;
const REREAD_FOR_LOADED_MS = 600_000;

interface Table {
  addresses: Float64Array;
  /** Into `names`, where each ends with a newline. */
  nameOffsets: Uint32Array;
  names: Buffer;
  /** Code between these never changes. */
  coreStart: number;
  coreEnd: number;
}

/** The low 52 bits, which a number holds exactly. The rest are ones in every kernel address. */
const keyOf = (high: number, low: number): number => (high & 0xfffff) * 2 ** 32 + (low >>> 0);

function forEachLine(path: string, visit: (block: Buffer, start: number, end: number) => void): void {
  const fd = openSync(path, 'r');
  try {
    const block = Buffer.alloc(64 << 10);
    for (let kept = 0; ; ) {
      const filled = kept + readSync(fd, block, kept, block.length - kept, null);
      if (filled === kept) return;
      let start = 0;
      const text = block.toString('latin1', 0, filled);
      for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', start)) {
        visit(block, start, end);
        start = end + 1;
      }
      kept = block.copy(block, 0, start, filled);
    }
  } finally {
    closeSync(fd);
  }
}

/** Reads at most seven digits, so that the value stays a small integer. */
function hexAt(block: Buffer, start: number, digits: number): number {
  let value = 0;
  for (let at = start; at < start + digits; at++) value = (value << 4) | ((block[at] & 15) + (block[at] >> 6) * 9);
  return value;
}

/** The kernel's own symbols come first and in order, so only the rest are sorted, and merged in from the top down. */
function sortInPlace(addresses: Float64Array, nameOffsets: Uint32Array): void {
  let head = 1;
  while (head < addresses.length && addresses[head - 1] <= addresses[head]) head++;
  const tailAddresses = addresses.slice(head);
  const tailNames = nameOffsets.slice(head);
  const order = tailNames.map((_, index) => index).sort((a, b) => tailAddresses[a] - tailAddresses[b]);
  for (let tail = order.length; tail > 0; ) {
    const to = head + tail - 1;
    const isFromHead = addresses[head - 1] > tailAddresses[order[tail - 1]];
    const from = isFromHead ? --head : order[--tail];
    addresses[to] = (isFromHead ? addresses : tailAddresses)[from];
    nameOffsets[to] = (isFromHead ? nameOffsets : tailNames)[from];
  }
}

function readTable(path: string): Table {
  // Ample for most kernels. Pages that are never written take no memory, unlike the copies that growing leaves.
  let addresses = new Float64Array(1 << 18);
  let nameOffsets = new Uint32Array(1 << 18);
  let names = new Uint8Array(8 << 20);
  let count = 0;
  let namesBytes = 0;
  forEachLine(path, (block, start, end) => {
    const type = block[start + TYPE_COLUMN] | LOWER_CASE;
    if (end <= start + NAME_COLUMN || (type !== TEXT && type !== WEAK)) return;
    if (end > start + NAME_COLUMN + 5 && readI32(block, start + NAME_COLUMN + 1) === PADDING_PREFIX) return;
    const address = hexAt(block, start + 3, 6) * 2 ** 28 + hexAt(block, start + 9, 7);
    if (address === 0) return;
    if (count === addresses.length) [addresses, nameOffsets] = [grown(addresses), grown(nameOffsets)];
    if (namesBytes + end - start > names.length) names = grown(names);
    addresses[count] = address;
    nameOffsets[count++] = namesBytes;
    for (let at = start + NAME_COLUMN; at < end && block[at] !== TAB; at++) names[namesBytes++] = block[at];
    names[namesBytes++] = NEWLINE;
  });

  addresses = addresses.subarray(0, count);
  nameOffsets = nameOffsets.subarray(0, count);
  sortInPlace(addresses, nameOffsets);
  const table = { addresses, nameOffsets, names: Buffer.from(names.buffer, 0, namesBytes) };
  return { ...table, coreStart: addresses[indexOf(table, '_stext')], coreEnd: addresses[indexOf(table, '_etext')] };
}

function indexOf({ nameOffsets, names }: Pick<Table, 'nameOffsets' | 'names'>, name: string): number {
  const at = names.indexOf(`\n${name}\n`);
  return at < 0 && names.indexOf(`${name}\n`) !== 0 ? -1 : nameOffsets.indexOf(at + 1);
}

function nameIn({ addresses, nameOffsets, names }: Table, address: number): string | undefined {
  const last = lastAtOrBelow(addresses, address);
  if (last < 0 || address - addresses[last] >= MAX_FUNCTION_BYTES) return undefined;
  const aliases: string[] = [];
  for (let index = last; addresses[index] === addresses[last]; index--) {
    aliases.push(names.toString('utf8', nameOffsets[index], names.indexOf(NEWLINE, nameOffsets[index])));
  }
  return preferredAlias(aliases.filter((name) => !SECTION_MARKER.test(name) && !END_MARKER.test(name)));
}

/** Names the code of the kernel, its modules and BPF programs. Nothing is read until the first lookup. */
export class KernelSymbols {
  private table?: Table;
  private readAtMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly path = '/proc/kallsyms',
    private readonly nowMs = () => performance.now(),
  ) {}

  /** Where a function starts and ends, or zeros. */
  rangeOf(name: string): [bigint, bigint] {
    if (this.readAtMs < 0) this.read();
    const { addresses = [] } = this.table ?? {};
    const start = addresses[this.table ? indexOf(this.table, name) : -1];
    const end = addresses[lastAtOrBelow(addresses, start) + 1];
    const whole = (key: number) => (0xfffn << 52n) + BigInt(key);
    return start && end ? [whole(start), whole(end)] : [0n, 0n];
  }

  /** The name that the compiler gave a function's code, such as `finish_task_switch.isra.0`. */
  compiledNameOf(name: string): string | undefined {
    if (this.readAtMs < 0) this.read();
    const names = this.table?.names ?? Buffer.alloc(0);
    for (let at = names.indexOf(`\n${name}`); at >= 0; at = names.indexOf(`\n${name}`, at + 1)) {
      const found = names.toString('latin1', at + 1, names.indexOf(NEWLINE, at + 1));
      if (/^(\.(isra|constprop|llvm)\.\d+)*$/.test(found.slice(name.length))) return found;
    }
    return undefined;
  }

  /** The kernel's own code never moves, unlike that of modules and BPF programs. */
  isCore(addressHigh32: number, addressLow32: number): boolean {
    const address = keyOf(addressHigh32, addressLow32);
    return this.table !== undefined && address >= this.table.coreStart && address < this.table.coreEnd;
  }

  nameAt(addressHigh32: number, addressLow32: number): string | undefined {
    const address = keyOf(addressHigh32, addressLow32);
    let name = this.table && nameIn(this.table, address);
    const isCore = this.isCore(addressHigh32, addressLow32);
    const isHidden = this.table?.addresses.length === 0;
    if (!isCore && this.nowMs() - this.readAtMs >= (name || isHidden ? REREAD_FOR_LOADED_MS : REREAD_FOR_UNKNOWN_MS)) {
      this.read();
      name = this.table && nameIn(this.table, address);
    }
    return name;
  }

  private read(): void {
    const isFirst = this.readAtMs < 0;
    this.readAtMs = this.nowMs();
    try {
      this.table = readTable(this.path);
      if (this.table.addresses.length > 0 || !isFirst) return;
      log.warn(
        `${this.path} hides its addresses, so kernel frames have no names; ` +
          'run with CAP_SYSLOG, and with the sysctl kernel.kptr_restrict below 2',
      );
    } catch (error) {
      if (isFirst) log.warn(`kernel frames have no names: ${messageOf(error)}`);
    }
  }
}
