import { unlessMalformed } from '../base/errors.js';
import { ElfFile, type Segment } from '../binary/elf/elf-file.js';
import { JVM_CLASSES, JVM_HEAP } from '../profile/frames.js';
import { type GoProgram, goProgramOf } from '../runtimes/go/go-program.js';
import { sampleGoroutines } from '../runtimes/go/goroutines.js';
import { type HeapBucket, readHeapProfile } from '../runtimes/go/heap-profile.js';
import { tlabProbesOf } from '../runtimes/hotspot/allocation-points.js';
import { type HeapCounters, heapCountersOf, readHeapLevel } from '../runtimes/hotspot/heap-level.js';
import { HOTSPOT, type JvmLibrary, structsOf } from '../runtimes/hotspot/hotspot.js';
import { PythonObjects } from '../runtimes/python/objects.js';
import { PYTHON, type PythonBinary } from '../runtimes/python/python.js';
import { type Asyncio, findAsyncio, statedTaskOffsets, type TaskOffsets } from '../runtimes/python/task-lists.js';
import { sampleAsyncioTasks } from '../runtimes/python/tasks.js';
import { orUnsupported, type RuntimeTarget } from '../runtimes/runtime.js';
import type { NamedFrame, TaskSample } from '../runtimes/task-sampling.js';
import { type FileThatRan, withFileThatRan } from './opening.js';
import { memoryOf } from './process-requests.js';

/** What a file has for the kinds that look inside a runtime. Most have none of it. */
export interface ManagedFile {
  code: Segment[];
  go?: GoProgram;
  /** It says why a Go program cannot be read. */
  unsupported?: string;
  jvm?: { library: JvmLibrary; tlabProbes: number[] };
  python?: PythonBinary;
  taskOffsets?: TaskOffsets;
}

/** Where a process's runtime keeps its records. A JVM with no counters has none of these. */
export interface ManagedRuntime {
  go?: { program: GoProgram; loadBias: number };
  counters?: HeapCounters;
  asyncio?: Asyncio;
}

/** It is a bucket of Go's profile, or one of a JVM's levels. */
export type HeapPart = Omit<HeapBucket, 'offsets' | 'isCut'> & Partial<HeapBucket> & { frames?: NamedFrame[] };

function managedFileOf(elf: ElfFile, name: string): ManagedFile {
  const code = elf.codeSegments;
  if (elf.isGo) return { code, ...orUnsupported(() => ({ go: goProgramOf(elf) })) };
  const library = HOTSPOT.recognize(elf, name);
  if (library) return { code, jvm: { library, tlabProbes: tlabProbesOf(elf) } };
  return { code, python: PYTHON.recognize(elf, name), taskOffsets: statedTaskOffsets(elf) };
}

function runtimeOf({ jvm, python, taskOffsets }: ManagedFile, target: RuntimeTarget): ManagedRuntime | undefined {
  const structs = jvm && structsOf(jvm.library, target);
  const counters = structs && heapCountersOf(structs, target.memory);
  const layout = python && PYTHON.attach(python, target)?.state;
  const asyncio = layout && findAsyncio(new PythonObjects(layout, target.memory), taskOffsets);
  return (counters ?? asyncio) && { counters, asyncio };
}

const levelOf = (name: string, sampleBytes: number): HeapPart => ({
  ...{ address: 0, sampleBytes, allocated: 0, inUse: 1 },
  frames: [{ row: { kind: 'marker', name }, line: 0 }],
});

export const MANAGED_REQUESTS = {
  managedFile: (file: FileThatRan & { name: string }, [handle]: number[]): ManagedFile =>
    withFileThatRan(file, handle, (source) =>
      source.size > 0 ? managedFileOf(new ElfFile(source), file.name) : { code: [] },
    ),

  /** Gives nothing while a JVM has no counters, or a Python has not imported asyncio. */
  managedRuntime: ({ file, loadBias }: { file: ManagedFile; loadBias: number }, [memory]: number[]) =>
    orUnsupported(() => unlessMalformed(() => runtimeOf(file, { memory: memoryOf(memory), loadBias }))),

  heap({ go, counters }: ManagedRuntime, [fd]: number[]): HeapPart[] | undefined {
    const memory = memoryOf(fd);
    if (!counters) return go && readHeapProfile(go.program, { memory, loadBias: go.loadBias });
    const level = readHeapLevel(counters, memory);
    return level ? [levelOf(JVM_HEAP, level.heapBytes), levelOf(JVM_CLASSES, level.classBytes)] : [];
  },

  tasks({ runtime: { go, asyncio }, most }: { runtime: ManagedRuntime; most: number }, [fd]: number[]): TaskSample {
    const memory = memoryOf(fd);
    if (asyncio) return sampleAsyncioTasks(asyncio, memory, most);
    return { suspended: go ? sampleGoroutines(go.program, { memory, loadBias: go.loadBias }, most) : [], links: 0 };
  },
};
