import { readU64 } from '../../base/byte-cursor.js';
import { log } from '../../base/log.js';
import { unlessMalformed } from '../../elf/elf-file.js';
import type { BpfMap } from '../../linux/bpf-map.js';
import { FRAME, FRAME_TYPE, PROCESS_KEY, RUNTIME } from '../../linux/records.js';
import { codeMappingsOf, liveThreadOf, type Mapping } from '../../processes/mappings.js';
import { openMemory, type ProcessMemory } from '../../processes/memory.js';
import { type RuntimeFrame, type RuntimeProcess, UnsupportedRuntime } from '../../runtimes/runtime.js';
import type { Kernel } from '../kernel/kernel.js';
import type { Process } from '../process-table.js';
import type { CodeFile } from './code-file.js';
import type { CodeFiles } from './code-files.js';
import { PerfMapFile } from './perf-map-file.js';

/** The files worth opening before any sample has been in them: a JVM's samples may never get as far as its own code. */
const LIKELY_RUNTIME = /\/libjvm\.so$|\/(lib)?python[^/]*$/;

interface Inspected {
  perfMap: PerfMapFile;
  isPerfMapCurrent: boolean;
  memory?: ProcessMemory;
  runtime?: RuntimeProcess;
}

function runtimeFrameAt(bytes: Buffer, at: number): RuntimeFrame {
  const tag = bytes.readUInt32LE(at + FRAME.tag);
  return {
    type: tag % (1 << FRAME_TYPE.type_bits),
    where: readU64(bytes, at + FRAME.where),
    offset: bytes.readUInt32LE(at + FRAME.offset),
    check: tag >>> FRAME_TYPE.type_bits,
  };
}

/** The code that belongs to one process rather than to a file: its runtime's, and what its perf map names. */
export class ProcessCode {
  /** The kernel's walker cannot use a runtime's layout. */
  attachesRuntimes = true;
  private readonly inspected = new Map<Process, Inspected>();
  private readonly layouts: BpfMap;

  constructor(
    kernel: Pick<Kernel, 'map'>,
    private readonly files: CodeFiles,
  ) {
    this.layouts = kernel.map('runtimes');
  }

  /** For a process that runs generated code, or a runtime's file. Returns whether it attached to a runtime. */
  inspect(process: Process): boolean {
    const tid = liveThreadOf(process.pid);
    if (tid === undefined || process.verdict.isExcluded) return false;
    const state = this.inspected.get(process) ?? {
      perfMap: new PerfMapFile(tid, readU64(process.key, PROCESS_KEY.start_ns)),
      isPerfMapCurrent: false,
    };
    this.inspected.set(process, state);
    if (!this.attachesRuntimes || state.runtime) return false;

    for (const mapping of codeMappingsOf(tid)) {
      if (!LIKELY_RUNTIME.test(mapping.path) && !this.files.holdsRuntime(mapping.path)) continue;
      const file = this.files.addMapping(tid, mapping, process.verdict.debugDirs);
      if (!file?.runtime) continue;
      state.memory ??= openMemory(tid);
      state.runtime = state.memory && this.attach(process, state.memory, file, mapping);
      if (state.runtime) return true;
    }
    return false;
  }

  /** Has the runtime read a new frame's names now, while the process lives. */
  prepare(process: Process, bytes: Buffer, frameAt: number): void {
    unlessMalformed(() => this.inspected.get(process)?.runtime?.prepare(runtimeFrameAt(bytes, frameAt)));
  }

  runtimeNames(process: Process, bytes: Buffer, frameAt: number): readonly string[] {
    return unlessMalformed(() => this.inspected.get(process)?.runtime?.namesOf(runtimeFrameAt(bytes, frameAt))) ?? [];
  }

  /** Has each perf map read again when it is next needed. */
  expirePerfMaps(): void {
    for (const state of this.inspected.values()) state.isPerfMapCurrent = false;
  }

  perfMapName(process: Process, address: number): string | undefined {
    const state = this.inspected.get(process);
    if (!state) return undefined;
    if (!state.isPerfMapCurrent) state.perfMap.update();
    state.isPerfMapCurrent = true;
    return state.perfMap.lookup(address);
  }

  remove(process: Process): void {
    const state = this.inspected.get(process);
    if (!state) return;
    this.inspected.delete(process);
    if (state.runtime) this.layouts.delete(process.key);
    state.perfMap.close();
    state.memory?.close();
  }

  close(): void {
    for (const process of this.inspected.keys()) this.remove(process);
  }

  private attach(
    process: Process,
    memory: ProcessMemory,
    file: CodeFile,
    mapping: Mapping,
  ): RuntimeProcess | undefined {
    const mappedUntil = mapping.fileOffset + mapping.end - mapping.start;
    const segment = file.elf?.codeSegments.find(
      ({ offset, fileSize }) => offset < mappedUntil && offset + fileSize > mapping.fileOffset,
    );
    if (!segment || !file.runtime) return undefined;
    const { id, binary } = file.runtime;
    const loadBias = mapping.start - mapping.fileOffset - (segment.address - segment.offset);
    try {
      const runtime = unlessMalformed(() => binary.attach({ pid: process.pid, memory, loadBias }));
      if (!runtime) return undefined;
      const record = Buffer.alloc(RUNTIME.bytes);
      record.writeUInt32LE(id, RUNTIME.id);
      runtime.layout.copy(record, RUNTIME.layout);
      if (this.layouts.set(process.key, record)) return runtime;
      log.warn('there are more Java and Python processes than the walker has room for; some keep native frames only');
    } catch (error) {
      if (!(error instanceof UnsupportedRuntime)) throw error;
      log.warn(`${mapping.path} in process ${process.pid}: ${error.message}`);
      file.runtime = undefined;
    }
    return undefined;
  }
}
