import { constants, fstatSync } from 'node:fs';
import { descriptorSource } from '../base/byte-source.js';
import { unlessMalformed } from '../elf/elf-file.js';
import { nextOutput } from '../linux/bpf-iterator.js';
import { isTmpfs } from '../linux/filesystems.js';
import type { FilePlace } from '../linux/target-files.js';
import type { CodeMap } from '../profile/code-map.js';
import { runtimeWithId } from '../runtimes/registry.js';
import { type Attachment, type RuntimeFrame, type TargetFiles, UnsupportedRuntime } from '../runtimes/runtime.js';
import { perfMapFrames } from '../symbols/perf-map.js';
import { openIfThere } from './opening.js';

/** `/proc/PID/mem` stays with the program that ran when it was opened: after an exit or an exec, reads fail. */
const memoryOf = (fd: number) => descriptorSource(fd, Number.MAX_SAFE_INTEGER);

/** The process chooses the path, so it gets only what is its own user's or open to all. */
function filesBelow(root: number, owner: number): TargetFiles {
  return (path, maxBytes) => {
    const file = openIfThere(root, { path });
    try {
      const stats = file && fstatSync(file.fd);
      const isOpen = stats && (owner === 0 || stats.uid === owner || stats.mode & constants.S_IROTH);
      return isOpen && file.size <= maxBytes ? unlessMalformed(() => file.read(0, file.size)) : undefined;
    } finally {
      file?.close();
    }
  };
}

export interface PerfMapSearch extends FilePlace {
  addresses: Float64Array;
  /** Anyone can write to /tmp, and an earlier process may have had this pid. */
  owners: number[];
  writtenSinceMs: number;
}

export const PROCESS_REQUESTS = {
  attach(
    { id, binary, loadBias }: { id: number; binary: unknown; loadBias: number },
    [memory]: number[],
  ): Attachment | { unsupported: string } | undefined {
    try {
      return unlessMalformed(() => runtimeWithId(id).attach(binary, { memory: memoryOf(memory), loadBias }));
    } catch (error) {
      if (error instanceof UnsupportedRuntime) return { unsupported: error.message };
      throw error;
    }
  },

  code(
    { id, state, frames, owner }: { id: number; state: unknown; frames: RuntimeFrame[]; owner: number },
    [memory, root]: number[],
  ): (CodeMap | undefined)[] {
    const files = root === undefined ? undefined : filesBelow(root, owner);
    return frames.map((frame) =>
      unlessMalformed(() => runtimeWithId(id).readCode?.(state, memoryOf(memory), frame, files)),
    );
  },

  perfMap(search: PerfMapSearch, [handle]: number[]): { frames: (string | undefined)[]; isOnTmpfs: boolean } {
    const file = openIfThere(handle, search);
    try {
      const stats = file && fstatSync(file.fd);
      const isOurs = stats && search.owners.includes(stats.uid) && stats.mtimeMs >= search.writtenSinceMs;
      const frames = isOurs ? unlessMalformed(() => perfMapFrames(file, search.addresses)) : [];
      return { frames: frames ?? [], isOnTmpfs: isTmpfs(handle) };
    } finally {
      file?.close();
    }
  },

  /** Runs a BPF iterator that reads targets' memory. */
  iterate: (_: object, [iterator]: number[]): number | undefined => nextOutput(iterator),
};
