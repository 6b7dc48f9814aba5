import { posix } from 'node:path';
import { stringAt } from '../base/byte-cursor.js';
import type { ByteSource } from '../base/byte-source.js';
import { ElfFile, unlessMalformed } from '../elf/elf-file.js';
import { fullSymbolTable } from '../elf/symbol-tables.js';
import type { OpenFile } from '../linux/target-files.js';

/** A root folder, and the folders in it that hold debug files. */
export interface DebugRoot {
  open(path: string): OpenFile | undefined;
  debugDirs: string[];
}

const MAX_LINK_BYTES = 512;
const MAX_CHECKSUMMED_BYTES = 256 << 20;
const BYTES_PER_READ = 256 << 10;

/** `zlib.crc32` is missing before Node 20.15. */
function crc32(source: ByteSource): number {
  const table = Int32Array.from({ length: 256 }, (_, byte) => {
    let value = byte;
    for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
    return value;
  });
  let crc = -1;
  for (let offset = 0; offset < source.size; offset += BYTES_PER_READ) {
    const block = source.read(offset, Math.min(BYTES_PER_READ, source.size - offset));
    for (let at = 0; at < block.length; at++) crc = table[(crc ^ block[at]) & 0xff] ^ (crc >>> 8);
  }
  return ~crc >>> 0;
}

function debugLink(elf: ElfFile): { name: string; crc: number } | undefined {
  const section = elf.section('.gnu_debuglink');
  if (!section) return undefined;
  const bytes = elf.contentsOf(section, MAX_LINK_BYTES);
  const name = stringAt(bytes, 0);
  if (bytes.length < 8 || name === '' || name.includes('/')) return undefined;
  return { name, crc: bytes.readUInt32LE(bytes.length - 4) };
}

/** Looks where GDB does, and in each debug folder itself. The file must match by build id, or else by checksum. */
export function findDebugFile(elf: ElfFile, pathInTarget: string, candidates: DebugRoot[]): OpenFile | undefined {
  const { buildId } = elf;
  const link = unlessMalformed(() => debugLink(elf));
  const folder = posix.dirname(posix.resolve('/', pathInTarget));
  const matches = (file: OpenFile): boolean => {
    const debugElf = new ElfFile(file);
    if (!fullSymbolTable(debugElf)) return false;
    if (buildId && debugElf.buildId) return buildId === debugElf.buildId;
    return link !== undefined && file.size <= MAX_CHECKSUMMED_BYTES && crc32(file) === link.crc;
  };

  for (const root of candidates) {
    const { debugDirs } = root;
    const byId = buildId
      ? debugDirs.map((dir) => `${dir}/.build-id/${buildId.slice(0, 2)}/${buildId.slice(2)}.debug`)
      : [];
    const folders = [folder, `${folder}/.debug`, ...debugDirs.flatMap((dir) => [dir + folder, dir])];
    for (const path of [...byId, ...(link ? folders.map((dir) => posix.join(dir, link.name)) : [])]) {
      const file = root.open(path);
      if (file && unlessMalformed(() => matches(file))) return file;
      file?.close();
    }
  }
  return undefined;
}
