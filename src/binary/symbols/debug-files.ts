import { readlinkSync } from 'node:fs';
import { posix } from 'node:path';
import { crc32 } from 'node:zlib';
import { stringAt } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { unlessMalformed } from '../../base/errors.js';
import type { OpenFile } from '../../linux/target-files.js';
import { ElfFile } from '../elf/elf-file.js';

/** Where to look for what belongs to the executable file at `path`. */
export interface DebugPlaces {
  path: string;
  /** Opens a path in the process's root, with the process's rights. */
  openAsTarget(path: string): OpenFile | undefined;
  /** Opens a path in our root, with our rights. */
  openAsOperator(path: string): OpenFile | undefined;
  debugDirs: string[];
  /** Where the file that dwz has made for it is, if that is known. */
  sharedPath?: string;
}

/** The part of their debug information that dwz has moved out of several files. */
export interface SharedFile {
  path: string;
  buildId?: string;
}

export const SYSTEM_DEBUG_DIR = '/usr/lib/debug';
const MAX_LINK_BYTES = 4096;
const MAX_CHECKSUMMED_BYTES = 256 << 20;
const BYTES_PER_READ = 256 << 10;

function checksumOf(source: ByteSource): number {
  let crc = 0;
  for (let offset = 0; offset < source.size; offset += BYTES_PER_READ)
    crc = crc32(source.read(offset, Math.min(BYTES_PER_READ, source.size - offset)), crc);
  return crc;
}

function debugLink(elf: ElfFile): { name: string; crc: number } | undefined {
  const section = elf.section('.gnu_debuglink');
  if (!section) return undefined;
  const bytes = elf.contentsOf(section, MAX_LINK_BYTES);
  const name = stringAt(bytes, 0);
  if (bytes.length < 8 || name === '' || name.includes('/')) return undefined;
  return { name, crc: bytes.readUInt32LE(bytes.length - 4) };
}

export const hasDwarf = (elf: ElfFile): boolean => ['.debug_info', '.debug_line'].every((name) => elf.section(name));

export const pathForBuildId = (debugDir: string, buildId: string): string =>
  `${debugDir}/.build-id/${buildId.slice(0, 2)}/${buildId.slice(2)}.debug`;

/**
 * Gives the first result of `use`, over the files at these paths. A target chose them, so our rights open only those in a
 * debug folder.
 */
export function useFirst<T>(
  { openAsTarget, openAsOperator, debugDirs }: DebugPlaces,
  paths: string[],
  use: (file: OpenFile, path: string) => T | undefined,
): T | undefined {
  const isOperators = (path: string) => debugDirs.some((dir) => posix.resolve(path).startsWith(posix.join(dir, '/')));
  for (const open of [
    (path: string) => (isOperators(path) ? openAsOperator(posix.resolve(path)) : undefined),
    openAsTarget,
  ]) {
    for (const path of new Set(paths)) {
      const file = open(path);
      try {
        const result = file && use(file, path);
        if (result !== undefined) return result;
      } finally {
        file?.close();
      }
    }
  }
  return undefined;
}

/** Looks where GDB does, and in each debug folder itself. The file must match by build id, or else by checksum. */
export function findDebugFile<T>(
  elf: ElfFile,
  places: DebugPlaces,
  isUseful: (debugElf: ElfFile) => unknown,
  use: (file: OpenFile) => T,
): T | undefined {
  const { buildId } = elf;
  const { debugDirs } = places;
  const link = unlessMalformed(() => debugLink(elf));
  const folder = posix.dirname(posix.resolve('/', places.path));
  const matches = (file: OpenFile): boolean => {
    const debugElf = new ElfFile(file);
    if (!isUseful(debugElf)) return false;
    if (buildId && debugElf.buildId) return buildId === debugElf.buildId;
    return link !== undefined && file.size <= MAX_CHECKSUMMED_BYTES && checksumOf(file) === link.crc;
  };
  const byId = buildId ? debugDirs.map((dir) => pathForBuildId(dir, buildId)) : [];
  const folders = [folder, `${folder}/.debug`, ...debugDirs.flatMap((dir) => [dir + folder, dir])];
  const paths = [...byId, ...(link ? folders.map((dir) => posix.join(dir, link.name)) : [])];
  return useFirst(places, paths, (file) => (unlessMalformed(() => matches(file)) ? use(file) : undefined));
}

export function sharedFileOf(elf: ElfFile): SharedFile | undefined {
  const [link, standard] = ['.gnu_debugaltlink', '.debug_sup'].map((name) => {
    const section = elf.section(name);
    return section && elf.contentsOf(section, MAX_LINK_BYTES);
  });
  if (link) return { path: stringAt(link, 0), buildId: link.toString('hex', link.indexOf(0) + 1) };
  return standard?.[2] === 0 ? { path: stringAt(standard, 3) } : undefined;
}

export function findSharedFile<T>(
  debugFile: OpenFile,
  { path, buildId }: SharedFile,
  places: DebugPlaces,
  use: (file: OpenFile) => T,
): T | undefined {
  const beside = posix.dirname(readlinkSync(`/proc/self/fd/${debugFile.fd}`));
  const paths = [
    places.sharedPath ?? posix.resolve(beside, path),
    ...(buildId ? places.debugDirs.map((dir) => pathForBuildId(dir, buildId)) : []),
    ...places.debugDirs.map((dir) => dir + path.replace(/^.*(?=\/\.dwz\/)/, '')),
    ...[beside, ...places.debugDirs].map((dir) => `${dir}/${posix.basename(path)}`),
  ];
  return useFirst(places, paths, (file) =>
    unlessMalformed(() => new ElfFile(file).buildId === buildId) ? use(file) : undefined,
  );
}
