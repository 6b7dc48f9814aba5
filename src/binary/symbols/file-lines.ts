import { unlessMalformed } from '../../base/errors.js';
import { libdw } from '../../linux/libdw.js';
import type { OpenFile } from '../../linux/target-files.js';
import { ElfFile } from '../elf/elf-file.js';
import { GoFunctions } from '../elf/go-functions.js';
import { type DebugPlaces, findDebugFile, hasDwarf } from './debug-files.js';
import { DwarfFile } from './dwarf/dwarf-file.js';
import { dwarfLines } from './dwarf/dwarf-lines.js';
import { goLines } from './go-lines.js';
import type { CodeRange, LinesFound } from './native-code.js';
import { readableNames } from './readable-name.js';

/** Past this, the ranges that are left wait for another request, which starts afresh. */
const FULL_AT_BYTES = 200 << 20;

function fromDwarf(
  file: OpenFile,
  places: DebugPlaces,
  ranges: CodeRange[],
  maxInflatedBytes: number,
): LinesFound | undefined {
  const dw = libdw();
  if (!dw) return undefined;
  const dwarf = new DwarfFile(dw, file, places, maxInflatedBytes);
  try {
    const limit = Math.max(FULL_AT_BYTES, process.memoryUsage.rss() + FULL_AT_BYTES / 5);
    const found = dwarfLines(dwarf, ranges, () => process.memoryUsage.rss() + dwarf.splitBytes > limit);
    const rows = found.flatMap((code) => code?.functions ?? []);
    const names = readableNames(rows.map(({ name }) => name));
    for (const [index, row] of rows.entries()) row.name = names[index];
    return found;
  } finally {
    dwarf.close();
  }
}

/** The lines and inlined functions of some ascending, disjoint ranges of a file. Nothing if it has none at all. */
export function readLines(
  file: OpenFile,
  places: DebugPlaces,
  ranges: CodeRange[],
  maxInflatedBytes: number,
): LinesFound | undefined {
  const elf = new ElfFile(file);
  const go = unlessMalformed(() => GoFunctions.of(elf));
  const inGo = go && goLines(go, ranges);
  const rest = ranges.filter((_, index) => inGo?.[index] === undefined);
  const read = (source: OpenFile) => fromDwarf(source, places, rest, maxInflatedBytes);
  const inDwarf = rest.length === 0 ? [] : hasDwarf(elf) ? read(file) : findDebugFile(elf, places, hasDwarf, read);
  let next = 0;
  return inGo ? inGo.map((code) => (code === undefined ? (inDwarf ? inDwarf[next++] : null) : code)) : inDwarf;
}
