import { constants } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { isOwnProcess } from '../../base/own-processes.js';
import { reasonOf } from '../../profile/unnamed-causes.js';
import type { ManagedFile, ManagedRuntime } from '../../reader/managed-requests.js';
import type { AnswerOf, ArgumentOf, RequestName } from '../../reader/requests.js';
import { FileReading } from '../../symbolize/file-reading.js';
import type { MappedFile } from '../../symbolize/mapped-files.js';
import { loadBiasOf } from '../../symbolize/process-code.js';
import type { Handle } from '../../targets/handles.js';
import type { Mapping } from '../../targets/mappings.js';
import type { Process } from '../../targets/process-table.js';
import type { ProbeContext } from '../probes/probe.js';

const TICK_MS = 250;
/** A launcher loads its runtime later, so a process is looked at after each of these numbers of ticks. */
const LOOKS_AT_TICKS = [1, 2, 4, 16, 64, 256];
const MAX_PROCESSES = 256;
const MAX_KNOWN_FILES = 4096;
const RUNTIME_LIBRARY = /^(libjvm\.so|libpython3|_asyncio\.)/;

type Context = Pick<ProbeContext, 'access' | 'preloader' | 'processes' | 'announceTargets'>;

/** A process with a runtime that can be looked into, and the file that holds that runtime. */
export class ManagedProcess {
  /** It is over once the process has ended, or is no longer wanted. */
  isOver = false;
  runtime: ManagedRuntime = {};
  private memory?: Promise<Handle>;

  constructor(
    private readonly context: Context,
    readonly process: Process,
    readonly tid: number,
    readonly mappedFile: MappedFile & { mapping: Mapping },
    readonly file: ManagedFile,
  ) {}

  /** Finds where its runtime keeps its records. It gives nothing if the runtime has not made them yet. */
  async findRuntime(needsOnlyFile = false): Promise<ManagedRuntime | { unsupported: string } | undefined> {
    const { file } = this;
    const loadBias = loadBiasOf(file, this.mappedFile.mapping);
    if (file.unsupported) return { unsupported: file.unsupported };
    if (loadBias === undefined) return undefined;
    if (file.go) return { go: { program: file.go, loadBias } };
    return needsOnlyFile ? {} : (await this.read('managedRuntime', { file, loadBias }))?.answer;
  }

  /** Has a reader look at the process's memory. It gives nothing if that fails. */
  async read<Name extends RequestName>(
    name: Name,
    argument: ArgumentOf<Name>,
  ): Promise<{ answer: AnswerOf<Name> } | undefined> {
    const { process, context } = this;
    if (this.isOver) return undefined;
    try {
      this.memory ??= context.access.handles.open(process, `/proc/${this.tid}/mem`, undefined, constants.O_RDONLY);
      const handles = [await this.memory];
      // After an exec, what was opened may be another program's memory.
      if (!context.processes.isAlive(process)) return undefined;
      const asker = { uid: process.uid, source: `process ${process.id}`, handles, pace: 'batch' as const };
      return { answer: await context.access.readers.ask(name, argument, asker) };
    } catch (error) {
      log.debug(`cannot read ${name} of process ${process.pid}: ${messageOf(error)}`);
      if (reasonOf(error) === 'open_files') this.memory = undefined;
      return undefined;
    }
  }

  /** Keeps the file's names at hand, which are let go if no sample has been in it for long. */
  keepNames(): void {
    if (!this.isOver) void this.context.preloader.load(this.mappedFile);
  }

  close(): void {
    this.isOver = true;
    this.memory?.then(
      (handle) => handle.close(),
      () => {},
    );
  }
}

export interface Interest {
  /** The kind, for messages. */
  kind: string;
  runtimes: ('go' | 'jvm' | 'python')[];
  /** A JVM is then found as soon as its library is, and its counters are not looked for. */
  needsOnlyFile?: boolean;
  isWanted?(process: Process): boolean;
  onFound(managed: ManagedProcess): void | Promise<void>;
}

/** Finds the processes that run certain runtimes, and follows each until it ends. */
export class ManagedProcesses {
  private readonly found = new Map<Process, ManagedProcess>();
  /** Each candidate has the number of ticks since it was announced. */
  private readonly candidates = new Map<Process, number>();
  private readonly looking = new Set<Process>();
  private readonly files = new LRUCache<number, Promise<ManagedFile>>({ max: MAX_KNOWN_FILES });
  private readonly timer = setInterval(() => this.tick(), TICK_MS).unref();
  private ticks = 0;
  private isClosed = false;

  constructor(
    private readonly context: Context,
    private readonly interest: Interest,
  ) {}

  /** Resolves once each process that there is now has been looked at. */
  async findAll(): Promise<void> {
    await this.context.announceTargets();
    this.dropEnded();
    for (const process of this.context.processes) this.announced(process);
    await Promise.all([...this.candidates.keys()].map((process) => this.look(process)));
  }

  announced(process: Process): void {
    if (this.isWanted(process) && !this.found.has(process)) this.candidates.set(process, 0);
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.timer);
    for (const managed of this.found.values()) managed.close();
  }

  private isWanted(process: Process): boolean {
    if (this.isClosed || process.isKernelThread || process.isExcluded || isOwnProcess(process.pid)) return false;
    return (this.interest.isWanted?.(process) ?? true) && this.context.processes.isAlive(process);
  }

  private tick(): void {
    if (++this.ticks % 4 === 0) this.dropEnded();
    for (const [process, ticks] of this.candidates) {
      if (LOOKS_AT_TICKS.some((due) => due > ticks + 1)) this.candidates.set(process, ticks + 1);
      else this.candidates.delete(process);
      if (LOOKS_AT_TICKS.includes(ticks + 1)) void this.look(process);
    }
  }

  private dropEnded(): void {
    for (const [process, managed] of this.found) {
      if (this.isWanted(process)) continue;
      managed.close();
      this.found.delete(process);
    }
  }

  private async look(process: Process): Promise<void> {
    if (this.looking.has(process)) return;
    this.looking.add(process);
    try {
      if (!this.isWanted(process) || (await this.examine(process))) this.candidates.delete(process);
    } catch (error) {
      log.debug(`${this.interest.kind} cannot look at process ${process.pid}: ${messageOf(error)}`);
    }
    this.looking.delete(process);
  }

  /** Returns false if the process may yet gain a runtime of interest. */
  private async examine(process: Process): Promise<boolean> {
    const { kind, runtimes, needsOnlyFile, onFound } = this.interest;
    const { tid, mappedFiles } = await this.context.preloader.mappedFilesIn(process);
    // A program is mapped below its libraries.
    const likely = mappedFiles.filter(({ name }, index) => index === 0 || RUNTIME_LIBRARY.test(name));
    const files = await Promise.all(likely.map((mappedFile) => this.fileOf(mappedFile)));
    const index = files.findIndex((file) => runtimes.some((name) => file[name] ?? (name === 'go' && file.unsupported)));
    if (index < 0) return false;
    const file = { ...files[index], taskOffsets: files.find(({ taskOffsets }) => taskOffsets)?.taskOffsets };
    const managed = new ManagedProcess(this.context, process, tid, likely[index], file);
    try {
      const runtime = await managed.findRuntime(needsOnlyFile);
      if (!runtime) return false;
      if ('unsupported' in runtime) {
        log.once(`${kind} cannot see into ${likely[index].mapping.path}: ${runtime.unsupported}`);
      } else if (this.found.size >= MAX_PROCESSES) {
        log.warn(`${kind} follows at most ${MAX_PROCESSES} processes; exclude some`, kind);
      } else {
        // A Python task's frames are named as they are read.
        if (!runtime.asyncio) await this.context.preloader.loadProcess(process);
        if (!this.isWanted(process)) return true;
        managed.runtime = runtime;
        this.found.set(process, managed);
        await onFound(managed);
      }
      return true;
    } finally {
      if (this.found.get(process) !== managed) managed.close();
    }
  }

  private fileOf(mappedFile: MappedFile): Promise<ManagedFile> {
    const { access } = this.context;
    const read = async () => {
      const reading = await FileReading.begin(access, mappedFile);
      const asked = access.readers.ask('managedFile', { ...reading.file, name: mappedFile.name }, reading.asker);
      return asked.finally(() => reading.close());
    };
    const { id } = mappedFile.facts;
    const file =
      this.files.get(id) ??
      read().catch((error: unknown) => {
        if (reasonOf(error) === 'bad_file') return { code: [] };
        this.files.delete(id);
        throw error;
      });
    this.files.set(id, file);
    return file;
  }
}
