import { constants } from 'node:buffer';
import { closeSync, writeFileSync } from 'node:fs';
import { readU64 } from '../../../base/byte-cursor.js';
import { checkRange } from '../../../base/byte-source.js';
import { FormatError } from '../../../base/errors.js';
import { type Libdw, newRecord } from '../../../linux/libdw.js';
import { type Mapped, memoryFile } from '../../../linux/mmap.js';
import type { OpenFile } from '../../../linux/target-files.js';
import { ElfFile } from '../../elf/elf-file.js';
import { type DebugPlaces, findSharedFile, sharedFileOf } from '../debug-files.js';
import { imageOf } from './image.js';
import { type LineSections, LineTable, LOWEST_ADDRESS } from './line-table.js';
import { findSplitUnit } from './split-units.js';

// These are from <dwarf.h>.
export const TAG = { lexicalBlock: 0x0b, inlined: 0x1d, module: 0x1e, subprogram: 0x2e, namespace: 0x39 };
export const ATTRIBUTE = {
  name: 0x03,
  lineTable: 0x10,
  compiledIn: 0x1b,
  callFile: 0x58,
  callLine: 0x59,
  linkageName: 0x6e,
  oldLinkageName: 0x2007,
  splitName: 0x76,
  oldSplitName: 0x2130,
};
const UNIT_SKELETON = 4;
/** Finding each unit touches a page of it, and the kernel maps many more. */
const UNITS_BETWEEN_RELEASES = 32;

export interface Unit {
  handle: number;
  die: Buffer;
  isSkeleton: boolean;
}

/** The sections are views of the image, whose pages are read only as they are touched. */
function lineSectionsOf(image: Mapped): LineSections {
  const read = (offset: number, length: number) => {
    checkRange(image.length, offset, length);
    return length > 0 ? Buffer.from(image.view(offset, length)) : Buffer.alloc(0);
  };
  const elf = new ElfFile({ size: image.length, read });
  const [lines, lineStrings, strings] = ['line', 'line_str', 'str'].map((name) => {
    const { offset = 0, size = 0 } = elf.section(`.debug_${name}`) ?? {};
    return read(offset, Math.min(size, constants.MAX_LENGTH));
  });
  return { lines, lineStrings, strings };
}

/** One file's DWARF, through libdw. A damaged file may crash the process, which must be a reader. */
export class DwarfFile {
  /** The memory that split units hold. */
  splitBytes = 0;
  private readonly images: Mapped[] = [];
  private readonly closers: (() => void)[] = [];
  private readonly handle: number;
  private lineSections?: LineSections;
  private readonly scratch = newRecord();
  private readonly words = [0, 0, 0].map(() => Buffer.alloc(8));

  constructor(
    readonly dw: Libdw,
    file: OpenFile,
    private readonly places: DebugPlaces,
    private readonly maxBytes: number,
  ) {
    try {
      this.handle = this.begin(file);
      const link = sharedFileOf(new ElfFile(file));
      const shared = link && findSharedFile(file, link, places, (found) => this.begin(found));
      if (link && !shared) throw new FormatError(`its debug information needs ${link.path}`);
      if (shared) dw.setAlternate(this.handle, shared);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  *units(): Generator<Unit> {
    const [next, type] = [Buffer.alloc(8), Buffer.alloc(1)];
    for (let [handle, count] = [0, 1]; ; count++) {
      const die = newRecord();
      if (this.dw.nextUnit(this.handle, handle, next, null, type, die, null) !== 0) return;
      handle = readU64(next);
      yield { handle, die, isSkeleton: type[0] === UNIT_SKELETON };
      if (count % UNITS_BETWEEN_RELEASES === 0) this.releasePages();
    }
  }

  /** The entry whose children are a unit's functions. A skeleton whose other part is not found has few, or none. */
  rootOf({ handle, die, isSkeleton }: Unit): Buffer {
    const { dw, scratch } = this;
    const id = Buffer.alloc(8);
    const compiledIn = this.text(die, ATTRIBUTE.compiledIn) ?? '';
    const name = isSkeleton && (this.text(die, ATTRIBUTE.splitName) ?? this.text(die, ATTRIBUTE.oldSplitName));
    if (!name || dw.unitInfo(handle, null, null, null, null, id, null, null) !== 0) return die;
    const nameAt = Number(dw.textAddress(scratch));
    const split = findSplitUnit({ name, compiledIn, id }, this.places, this.maxBytes);
    if (!split) return die;
    const fd = memoryFile();
    try {
      writeFileSync(fd, Buffer.from(split.view()));
      this.splitBytes += split.length;
      // libdw opens a split unit by its name alone, which must not be taken in our own root. So it is shown another.
      const [root, ownName] = [Buffer.alloc(32), Buffer.from(`/proc/self/fd/${fd}\0`)];
      this.images[0].whilePatched(nameAt, ownName, () => dw.unitInfo(handle, null, null, null, root, null, null, null));
      return readU64(root) === 0 ? die : root;
    } finally {
      closeSync(fd);
      split.close();
    }
  }

  /** It must not be used after `close`. */
  lineTableOf({ die }: Unit): LineTable {
    const offset = this.number(die, ATTRIBUTE.lineTable);
    if (offset === undefined) throw new FormatError('a unit has no table of lines');
    this.lineSections ??= lineSectionsOf(this.images[0]);
    return new LineTable(this.lineSections, offset, this.text(die, ATTRIBUTE.compiledIn) ?? '');
  }

  /** `visit` must copy an entry to keep it. */
  forEachChild(die: Buffer, visit: (child: Buffer, tag: number) => void): void {
    const child = newRecord();
    for (let status = this.dw.child(die, child); status === 0; status = this.dw.sibling(child, child))
      visit(child, this.dw.tag(child));
  }

  forEachRange(die: Buffer, visit: (start: number, end: number) => void): void {
    const [base, start, end] = this.words;
    for (
      let next = this.dw.nextRange(die, 0, base, start, end);
      next > 0;
      next = this.dw.nextRange(die, next, base, start, end)
    ) {
      if (readU64(start) >= LOWEST_ADDRESS) visit(readU64(start), readU64(end));
    }
  }

  /** Gives an entry's own text, or that of the declaration that it stands for. */
  text(die: Buffer, attribute: number): string | undefined {
    return this.dw.inheritedAttribute(die, attribute, this.scratch)
      ? (this.dw.text(this.scratch) ?? undefined)
      : undefined;
  }

  number(die: Buffer, attribute: number): number | undefined {
    const [result] = this.words;
    return this.dw.attribute(die, attribute, this.scratch) && this.dw.number(this.scratch, result) === 0
      ? readU64(result)
      : undefined;
  }

  releasePages(): void {
    for (const image of this.images) image.releasePages();
  }

  close(): void {
    for (const close of this.closers.splice(0).reverse()) close();
  }

  private begin(file: OpenFile): number {
    const { dw } = this;
    const image = imageOf(new ElfFile(file), file.fd, this.maxBytes);
    this.images.push(image);
    const elf = dw.elfInMemory(image.address, image.length);
    const handle = elf && dw.begin(elf, 0, 0);
    this.closers.push(() => [dw.end(handle), dw.endElf(elf), image.close()]);
    if (!handle) throw new FormatError(`cannot read its debug information: ${dw.lastError(-1)}`);
    return handle;
  }
}
