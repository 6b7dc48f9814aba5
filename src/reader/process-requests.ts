import { constants, fstatSync } from 'node:fs';
import { descriptorSource } from '../base/byte-source.js';
import { unlessMalformed } from '../base/errors.js';
import { type Allocator, ReusedBuffer } from '../base/reused-buffer.js';
import { perfMapFrames } from '../binary/symbols/perf-map.js';
import { nextOutput } from '../linux/bpf-iterator.js';
import type { Rights } from '../linux/rights.js';
import { FILESYSTEM, type FilePlace, filesystemOf } from '../linux/target-files.js';
import { batchOf, type CodeBatch } from '../profile/code-map.js';
import { runtimeWithId } from '../runtimes/registry.js';
import { type Attachment, orUnsupported, type RuntimeFrame, type TargetFiles } from '../runtimes/runtime.js';
import { openIfThere } from './opening.js';

/** `/proc/PID/mem` stays with the program that ran when it was opened: after an exit or an exec, reads fail. */
export const memoryOf = (fd: number, allocate?: Allocator) => descriptorSource(fd, Number.MAX_SAFE_INTEGER, allocate);

/** A batch of code reads thousands of pages, and holds them long enough that only a full collection would free them. */
const BATCH_PAGES = new ReusedBuffer();
const BATCH_BYTES = 4 << 20;

function filesBelow(root: number, rights: Rights | undefined): TargetFiles {
  return (path, maxBytes) => {
    const file = openIfThere(root, { path, rights });
    try {
      return file && file.size <= maxBytes ? unlessMalformed(() => file.read(0, file.size)) : undefined;
    } finally {
      file?.close();
    }
  };
}

export interface PerfMapSearch extends FilePlace {
  addresses: Float64Array;
  /** The process's users. Anyone can write to /tmp, and an earlier process may have had this pid. */
  owners: number[];
  writtenSinceMs: number;
}

export const PROCESS_REQUESTS = {
  attach(
    { id, binary, loadBias }: { id: number; binary: unknown; loadBias: number },
    [memory]: number[],
  ): Attachment | { unsupported: string } | undefined {
    const target = { memory: memoryOf(memory), loadBias };
    return orUnsupported(() => unlessMalformed(() => runtimeWithId(id).attach(binary, target)));
  },

  code(
    { id, state, frames, rights }: { id: number; state: unknown; frames: RuntimeFrame[]; rights?: Rights },
    [memory, root]: number[],
  ): CodeBatch {
    const files = root === undefined ? undefined : filesBelow(root, rights);
    const read = runtimeWithId(id).codeReader?.(state, memoryOf(memory, BATCH_PAGES.takeInParts(BATCH_BYTES)), files);
    return batchOf(frames.map((frame) => unlessMalformed(() => read?.(frame))));
  },

  perfMap(search: PerfMapSearch, [handle]: number[]): { frames: (string | undefined)[]; isOnTmpfs: boolean } {
    const file = openIfThere(handle, search);
    try {
      const stats = file && fstatSync(file.fd);
      // A server may make its map as root before it changes its user. It gets that only if it could still read it.
      const isRoots = stats?.uid === 0 && stats.mode & constants.S_IROTH;
      const isOurs = stats && (isRoots || search.owners.includes(stats.uid)) && stats.mtimeMs >= search.writtenSinceMs;
      const frames = isOurs ? unlessMalformed(() => perfMapFrames(file, search.addresses)) : [];
      return { frames: frames ?? [], isOnTmpfs: filesystemOf(handle) === FILESYSTEM.tmpfs };
    } finally {
      file?.close();
    }
  },

  /** Runs a BPF iterator that reads targets' memory. */
  iterate: (_: object, [iterator]: number[]): number | undefined => nextOutput(iterator),
};
