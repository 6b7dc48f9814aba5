import { fstatSync } from 'node:fs';
import { ElfFile, unlessMalformed } from '../../elf/elf-file.js';
import { type OpenFile, TargetRoot } from '../../linux/target-files.js';
import { RUNTIMES } from '../../runtimes/registry.js';
import type { RuntimeBinary } from '../../runtimes/runtime.js';
import { findDebugFile } from '../../symbols/debug-files.js';

/** Where a file was met, and so where its separate debug file may be. */
export interface Whereabouts {
  path: string;
  /** A thread whose root holds `path`; our own root if absent. */
  tid?: number;
  debugDirs: string[];
}

const SYSTEM_DEBUG_DIR = '/usr/lib/debug';

/** An executable file that samples run in. It stays open, since its process and its path may go at any time. */
export class CodeFile {
  /** The walker's ids for it: copies in several containers are one file here. */
  readonly ids = new Set<number>();
  readonly buildId?: string;
  /** The same for copies from one package or image. A build id alone is not enough: it leaves out the symbols. */
  readonly identity?: string;
  debugElf?: ElfFile;
  runtime?: { id: number; binary: RuntimeBinary };
  /** Not a program or library at all, but where a JIT compiler keeps its code. */
  isGenerated = false;
  usedAtMs = performance.now();
  private debugFile?: OpenFile;

  /** Without `elf`, the file could not be opened or read. */
  constructor(
    readonly name: string,
    readonly elf?: ElfFile,
    private readonly file?: OpenFile,
  ) {
    this.buildId = elf?.buildId;
    this.identity = this.buildId && file && `${this.buildId} ${file.size} ${fstatSync(file.fd).mtimeMs} ${name}`;
  }

  findRuntime(): void {
    const { elf, name } = this;
    for (const runtime of RUNTIMES) {
      const binary = elf && unlessMalformed(() => runtime.recognize(elf, name));
      if (binary) this.runtime = { id: runtime.id, binary };
    }
  }

  /** Returns whether it found one that it did not have. */
  findDebugFile({ path, tid, debugDirs }: Whereabouts): boolean {
    const { elf } = this;
    if (!elf || this.debugFile) return false;
    const roots = [tid === undefined ? [] : `/proc/${tid}/root`, '/']
      .flat()
      .flatMap((folder) => TargetRoot.at(folder) ?? []);
    const dirs = [...new Set([...debugDirs, SYSTEM_DEBUG_DIR])];
    try {
      const candidates = roots.map((root) => ({ open: (name: string) => root.open(name), debugDirs: dirs }));
      const found = unlessMalformed(() => findDebugFile(elf, path, candidates));
      this.debugFile = found;
      this.debugElf = found && unlessMalformed(() => new ElfFile(found));
      return found !== undefined;
    } finally {
      for (const root of roots) root.close();
    }
  }

  close(): void {
    this.file?.close();
    this.debugFile?.close();
  }
}
