// With -gsplit-dwarf, a unit's functions are in a .dwo file, or in a .dwp file that packs many of those.
import { posix } from 'node:path';
import { ByteCursor } from '../../../base/byte-cursor.js';
import { unlessMalformed } from '../../../base/errors.js';
import type { Mapped } from '../../../linux/mmap.js';
import { ElfFile, type Section } from '../../elf/elf-file.js';
import { type DebugPlaces, useFirst } from '../debug-files.js';
import { assembled, neededSections } from './image.js';

/** The columns of a package's index, by their `DW_SECT_` numbers. Before DWARF 5, 8 meant macros. */
const COLUMNS: Record<number, string | undefined> = {
  1: 'info',
  3: 'abbrev',
  4: 'line',
  6: 'str_offsets',
  8: 'rnglists',
};

/** One unit's share of each section of a package; see section 7.3.5 of DWARF 5. */
function sharesOf(elf: ElfFile, id: Buffer): Section[] | undefined {
  const index = elf.section('.debug_cu_index');
  if (!index) return undefined;
  const cursor = new ByteCursor(elf.contentsOf(index), 4);
  const [columns, units, slots] = [cursor.u32(), cursor.u32(), cursor.u32()];
  const [idsAt, rowsAt, headingsAt] = [cursor.skip(8 * slots), cursor.skip(4 * slots), cursor.skip(4 * columns)];
  const [offsetsAt, sizesAt] = [cursor.skip(4 * columns * units), cursor.skip(4 * columns * units)];
  const { bytes } = cursor;
  const slot = (bytes.subarray(0, rowsAt).indexOf(id, idsAt) - idsAt) / 8;
  const row = slot >= 0 && Number.isInteger(slot) ? bytes.readUInt32LE(rowsAt + 4 * slot) - 1 : -1;
  if (row < 0 || row >= units) return undefined;
  const names = Array.from(
    { length: columns },
    (_, column) => `.debug_${COLUMNS[bytes.readUInt32LE(headingsAt + 4 * column)]}.dwo`,
  );
  return neededSections(elf).map((section) => {
    const column = names.indexOf(section.name);
    const cell = 4 * (row * columns + column);
    return column < 0
      ? section
      : {
          ...section,
          offset: section.offset + bytes.readUInt32LE(offsetsAt + cell),
          size: bytes.readUInt32LE(sizesAt + cell),
        };
  });
}

export interface SplitUnit {
  name: string;
  compiledIn: string;
  /** The unit's id has eight bytes. */
  id: Buffer;
}

/** Finds a split unit, as an ELF file of its own. */
export function findSplitUnit(
  { name, compiledIn, id }: SplitUnit,
  places: DebugPlaces,
  maxBytes: number,
): Mapped | undefined {
  const folders = [posix.dirname(places.path), ...places.debugDirs];
  const packages = folders.map((folder) => `${folder}/${posix.basename(places.path)}.dwp`);
  const singles = [
    posix.resolve('/', compiledIn, name),
    ...folders.flatMap((folder) => [`${folder}/${name}`, `${folder}/${posix.basename(name)}`]),
  ];
  return useFirst(places, [...packages, ...singles], (file, path) =>
    unlessMalformed(() => {
      const elf = new ElfFile(file);
      const sections = packages.includes(path) ? sharesOf(elf, id) : neededSections(elf);
      return sections && assembled(elf, sections, maxBytes);
    }),
  );
}
