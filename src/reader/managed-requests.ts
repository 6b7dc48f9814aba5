import { ElfFile } from '../binary/elf/elf-file.js';
import { type GoProgram, goProgramOf } from '../runtimes/go/go-program.js';
import { sampleGoroutines } from '../runtimes/go/goroutines.js';
import { readHeapProfile } from '../runtimes/go/heap-profile.js';
import { tlabProbesOf } from '../runtimes/hotspot/allocation-points.js';
import { UnsupportedRuntime } from '../runtimes/runtime.js';
import { type FileThatRan, withFileThatRan } from './opening.js';
import { memoryOf } from './process-requests.js';

/** What a file has for the kinds that look inside a runtime. Most have none of it. */
export interface ManagedFile {
  go?: GoProgram;
  tlabProbes?: number[];
  unsupported?: { runtime: 'go' | 'jvm'; reason: string };
}

interface GoProcess {
  program: GoProgram;
  loadBias: number;
}

function managedFileOf(elf: ElfFile, name: string): ManagedFile {
  try {
    if (elf.isGo) return { go: goProgramOf(elf) };
    return name.startsWith('libjvm.so') ? { tlabProbes: tlabProbesOf(elf) } : {};
  } catch (error) {
    if (!(error instanceof UnsupportedRuntime)) throw error;
    return { unsupported: { runtime: elf.isGo ? 'go' : 'jvm', reason: error.message } };
  }
}

export const MANAGED_REQUESTS = {
  managedFile: (file: FileThatRan & { name: string }, [handle]: number[]): ManagedFile =>
    withFileThatRan(file, handle, (source) => (source.size > 0 ? managedFileOf(new ElfFile(source), file.name) : {})),

  goHeap: ({ program, loadBias }: GoProcess, [memory]: number[]) =>
    readHeapProfile(program, { memory: memoryOf(memory), loadBias }),

  goroutines: ({ program, loadBias, most }: GoProcess & { most: number }, [memory]: number[]) =>
    sampleGoroutines(program, { memory: memoryOf(memory), loadBias }, most),
};
