import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, unlessMalformed } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { ElfFile } from '../../binary/elf/elf-file.js';
import { fullSymbolTable } from '../../binary/elf/symbol-tables.js';
import { hasDwarf, pathForBuildId, SYSTEM_DEBUG_DIR } from '../../binary/symbols/debug-files.js';
import { OpenFile } from '../../linux/target-files.js';

const MAX_ENTRIES = 200_000;

/** Gives nothing for a file that cannot be read, or is no ELF file. */
export function withElfAt<T>(path: string, read: (elf: ElfFile) => T): T | undefined {
  const file = OpenFile.open(path);
  try {
    return file && unlessMalformed(() => read(new ElfFile(file)));
  } finally {
    file?.close();
  }
}

/** Finds debug files, and programs that were not stripped, by their build ids. Their names do not matter. */
export class DebugFolders {
  readonly folders: string[];
  private index?: Map<string, { path: string; worth: number }>;

  constructor(folders: string[]) {
    this.folders = [
      ...new Set([...folders, SYSTEM_DEBUG_DIR].filter(existsSync).map((folder) => realpathSync(folder))),
    ];
  }

  find(buildId: string): string | undefined {
    this.index ??= this.scan();
    const inSystem = pathForBuildId(SYSTEM_DEBUG_DIR, buildId);
    return this.index.get(buildId)?.path ?? (existsSync(inSystem) ? inSystem : undefined);
  }

  /** The system's own folder is laid out by build id, and too large to read through. */
  private scan(): NonNullable<DebugFolders['index']> {
    const index: NonNullable<DebugFolders['index']> = new Map();
    const paths = this.folders.filter((folder) => folder !== SYSTEM_DEBUG_DIR);
    const seen = new Set<string>();
    for (const path of paths) {
      try {
        const { dev, ino } = statSync(path);
        if (seen.size === seen.add(`${dev} ${ino}`).size) continue;
        if (statSync(path).isDirectory() && paths.length < MAX_ENTRIES)
          for (const name of readdirSync(path)) paths.push(join(path, name));
      } catch (error) {
        log.warn(`cannot look for debug files in ${path}: ${messageOf(error)}`, 'debug folders');
      }
      withElfAt(path, (elf) => {
        const worth =
          2 * Number(hasDwarf(elf) || elf.isGo) +
          Number(fullSymbolTable(elf) !== undefined || !!elf.section('.debug_str'));
        if (elf.buildId && worth > (index.get(elf.buildId)?.worth ?? 0)) index.set(elf.buildId, { path, worth });
      });
    }
    if (paths.length >= MAX_ENTRIES)
      log.warn(`only the first ${MAX_ENTRIES} files of the debug folders were looked at`);
    return index;
  }
}
