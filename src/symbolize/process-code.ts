import { constants } from 'node:fs';
import { uptime } from 'node:os';
import { basename } from 'node:path';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { Pending } from '../base/pending.js';
import type { BpfMap } from '../linux/bpf-map.js';
import { RUNTIME } from '../linux/records.js';
import type { SharedMaps } from '../linux/shared-maps.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { FileTraits } from '../reader/file-requests.js';
import { runtimeWithId } from '../runtimes/registry.js';
import { type Mapping, readMappings } from '../targets/mappings.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import { maxWaitMs, readDelayMs } from './batch-schedule.js';
import type { CodeFiles } from './code-files.js';
import type { FrameRun } from './frame-cache.js';
import { type MappedFile, mappedFileInProcess } from './mapped-files.js';
import { PerfMapFile } from './perf-map-file.js';
import { RuntimeCode } from './runtime-code.js';

/** The files worth opening before any sample has been in them: a JVM's samples may never get as far as its own code. */
const LIKELY_RUNTIME = /\/lib(jvm|coreclr)\.so$|\/(lib)?(python|node|ruby|php)[^/]*$/;

/** Once batches have come too late for a process's code, the probes announce its new code at once for this long. */
const ANNOUNCING_SECONDS = 1800;

interface Inspected {
  /** This is set while the process is being inspected. */
  pending?: Pending;
  perfMap?: PerfMapFile;
  code?: RuntimeCode;
  /** Its runtime can never be read. That says nothing about another process of the same program. */
  isUnsupported?: boolean;
  /** Why it has no `perfMap`. */
  cause: UnnamedCause;
}

/** Gives what to add to an address in a file for its address in a process that has this mapping of the file's code. */
export function loadBiasOf(
  { code }: Pick<FileTraits, 'code'>,
  { start, end, fileOffset }: Mapping,
): number | undefined {
  const segment = code.find(
    ({ offset, fileSize }) => offset < fileOffset + end - start && offset + fileSize > fileOffset,
  );
  return segment && start - fileOffset - (segment.address - segment.offset);
}

/** The code that belongs to one process rather than to a file: its runtime's, and what its perf map names. */
export class ProcessCode {
  /** The kernel's walker cannot use a runtime's layout. */
  attachesRuntimes = true;
  private readonly inspected = new Map<Process, Inspected>();
  private readonly layouts: BpfMap;

  constructor(
    private readonly kernel: SharedMaps,
    private readonly access: Access,
    private readonly files: CodeFiles,
    private readonly onRuntime: () => void,
  ) {
    this.layouts = kernel.map('runtimes');
  }

  /** Gives nothing for a mapping that is no file's, or is gone. */
  mappedFileOf(process: Process, tid: number, { start, end, path }: Mapping): MappedFile | undefined {
    const facts = path.startsWith('/') ? this.kernel.factsAt(process.hostPid, start) : undefined;
    return facts && mappedFileInProcess(this.access.handles, process, facts, basename(path), { tid, start, end });
  }

  /** Inspects a process that runs generated code, or a runtime's file. Resolves when that is done, or has stalled. */
  inspect(process: Process, tid: number = process.pid): Promise<void> {
    const state = this.inspected.get(process) ?? { cause: 'generated_code' };
    if (state.pending || process.isExcluded) return state.pending?.over ?? Promise.resolve();
    const pending = new Pending();
    state.pending = pending;
    this.inspected.set(process, state);
    void this.examine(process, tid, state, pending.end)
      .catch((error: unknown) => {
        state.cause = reasonOf(error);
        log.debug(`cannot inspect process ${process.pid}: ${messageOf(error)}`);
      })
      .finally(() => {
        state.pending = undefined;
        pending.end();
        if (!this.inspected.has(process)) this.release(process, state);
      });
    return pending.over;
  }

  async settled(): Promise<void> {
    await Promise.all([...this.inspected.values()].map(({ pending }) => pending?.over));
  }

  codeOf(process: Process): RuntimeCode | undefined {
    return this.inspected.get(process)?.code;
  }

  /** Adds the frame at an address in generated code, or gives what to wait for. */
  addPerfMapFrame(run: FrameRun, process: Process, address: number): Pending | undefined {
    const { perfMap, pending, cause = 'generated_code' } = this.inspected.get(process) ?? {};
    return perfMap ? perfMap.addFrame(run, address) : (pending ?? run.addUnknown(cause));
  }

  /** The runtimes that are being read, by the serials of their processes. */
  get runtimes(): Map<number, RuntimeCode> {
    return new Map([...this.inspected].flatMap(([{ serial }, { code }]) => (code ? [[serial, code]] : [])));
  }

  /** Follows a reading of the ring, and gives the time until the next. It starts to read the code that cannot wait that long. */
  readDueCode(): number {
    const nowMs = 1000 * uptime();
    const agesMs = new Map<RuntimeCode, number>();
    for (const [{ startedNs }, { code }] of this.inspected) if (code) agesMs.set(code, nowMs - startedNs / 1e6);
    const delayMs = readDelayMs(agesMs.values());
    for (const [code, ageMs] of agesMs) code.readQueued(maxWaitMs(ageMs) - delayMs);
    return delayMs;
  }

  endDrain(): void {
    for (const { perfMap, code } of this.inspected.values()) {
      perfMap?.forgetFrames();
      code?.endDrain();
    }
  }

  remove(process: Process): void {
    const state = this.inspected.get(process);
    this.inspected.delete(process);
    if (state) this.release(process, state);
  }

  close(): void {
    for (const process of this.inspected.keys()) this.remove(process);
  }

  private release(process: Process, state: Inspected): void {
    if (state.code) this.layouts.delete(process.key);
    state.perfMap?.close();
    state.code?.close();
    Object.assign(state, { perfMap: undefined, code: undefined });
  }

  private async examine(process: Process, sampledTid: number, state: Inspected, onStall: () => void): Promise<void> {
    const { handles } = this.access;
    const findPerfMap = async (tid: number) => {
      state.perfMap ??= new PerfMapFile(
        this.access,
        process,
        tid,
        await handles.open(process, `/proc/${tid}/root`, onStall),
      );
      state.perfMap.look();
    };
    await findPerfMap(sampledTid).catch(async () => findPerfMap((await readMappings(handles, process, onStall)).tid));
    if (!this.attachesRuntimes || state.code || state.isUnsupported) return;
    // Reading our own JavaScript would start a reader, whose samples would need reading in turn, without end.
    if (process.isOurs && !(process.pid === globalThis.process.pid && process.verdict.isNamed)) return;

    const { tid, mappings } = await readMappings(handles, process, onStall);
    for (const mapping of mappings) {
      const isLikely = LIKELY_RUNTIME.test(mapping.path) || this.files.holdsRuntime(mapping.path);
      const mappedFile = isLikely && this.mappedFileOf(process, tid, mapping);
      if (!mappedFile) continue;
      await (this.files.get(mappedFile.facts.id) ?? this.files.meet(mappedFile)).reading?.identified.over;
      const traits = this.files.get(mappedFile.facts.id)?.traits;
      if (traits?.runtime) await this.attach(process, tid, state, traits, mapping, onStall);
      if (state.code) return;
    }
  }

  private async attach(
    process: Process,
    tid: number,
    state: Inspected,
    traits: FileTraits,
    mapping: Mapping,
    onStall: () => void,
  ) {
    const loadBias = loadBiasOf(traits, mapping);
    if (loadBias === undefined || !traits.runtime) return;
    const { id } = traits.runtime;
    const memory = await this.access.handles.open(process, `/proc/${tid}/mem`, onStall, constants.O_RDONLY);
    const [runtime, handles] = [runtimeWithId(id), [memory]];
    try {
      const asker = {
        uid: process.uid,
        source: `process ${process.id}`,
        handles: [memory],
        pace: 'urgent' as const,
        onStall,
      };
      const found = await this.access.readers.ask('attach', { ...traits.runtime, loadBias }, asker);
      if (!found) return;
      if ('unsupported' in found) {
        log.warn(`${mapping.path} in process ${process.pid}: ${found.unsupported}`, mapping.path + found.unsupported);
        state.isUnsupported = true;
        return;
      }
      if (runtime.readsFiles) handles.push(await this.access.handles.open(process, `/proc/${tid}/root`, onStall));
      const record = Buffer.alloc(RUNTIME.bytes);
      record.writeUInt32LE(id, RUNTIME.id);
      record.set(found.layout, RUNTIME.layout);
      if (!this.layouts.set(process.key, record)) {
        log.warn('there are more processes with a runtime than the walker has room for; some keep native frames only');
        return;
      }
      state.code = new RuntimeCode(this.access, process, runtime, found.state, handles, () => {
        record.writeUInt32LE(Math.ceil(uptime()) + ANNOUNCING_SECONDS, RUNTIME.announce_until_s);
        if (state.code) this.layouts.set(process.key, record);
      });
      this.onRuntime();
    } finally {
      if (!state.code) for (const handle of handles) handle.close();
    }
  }
}
