import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { Pending } from '../base/pending.js';
import type { SharedMaps } from '../linux/shared-maps.js';
import { type ExpectedProgram, startupFilesOf } from '../targets/command-files.js';
import type { Handles } from '../targets/handles.js';
import { type Mapping, readMappings } from '../targets/mappings.js';
import type { Process } from '../targets/process-table.js';
import type { CodeFile } from './code-file.js';
import type { CodeFiles } from './code-files.js';
import { type MappedFile, mappedFileAtPath } from './mapped-files.js';
import type { ProcessCode } from './process-code.js';

/** Reads files before any sample has been in them, so that the first is whole. */
export class Preloader {
  /** These folders serve a program that is not a process yet. */
  debugDirs: string[] = [];

  constructor(
    private readonly kernel: SharedMaps,
    private readonly handles: Handles,
    private readonly files: CodeFiles,
    private readonly processCode: ProcessCode,
  ) {}

  /** The files that the user's own command is expected to map when it starts. */
  loadProgram({ path: program, rights }: ExpectedProgram, environment: NodeJS.ProcessEnv = process.env): MappedFile[] {
    const mappedFiles = startupFilesOf(program, environment).flatMap(
      (path) => mappedFileAtPath(this.handles, this.kernel, path, { debugDirs: this.debugDirs, rights }) ?? [],
    );
    for (const mappedFile of mappedFiles) this.files.meet(mappedFile);
    return mappedFiles;
  }

  /** The files that a process has mapped, and its runtime. Resolves when they are read, or have stalled. */
  async loadProcess(process: Process): Promise<void> {
    const pending = new Pending();
    const load = async () => {
      const { tid, mappedFiles } = await this.mappedFilesIn(process, pending.end);
      const files = await Promise.all(mappedFiles.map((mappedFile) => this.load(mappedFile)));
      if (files.some((file) => file?.traits?.runtime)) await this.processCode.inspect(process, tid);
    };
    void load()
      .catch((error: unknown) => log.debug(`cannot read the files of process ${process.pid}: ${messageOf(error)}`))
      .finally(pending.end);
    await pending.over;
  }

  /** Gives a process's mappings and files, along with a thread of it that is alive. */
  async mappedFilesIn(
    process: Process,
    onStall?: () => void,
  ): Promise<{ tid: number; mappings: Mapping[]; mappedFiles: (MappedFile & { mapping: Mapping })[] }> {
    const { tid, mappings } = await readMappings(this.handles, process, onStall);
    const mappedFiles = mappings.flatMap((mapping) => {
      const mappedFile = this.processCode.mappedFileOf(process, tid, mapping);
      return mappedFile ? { ...mappedFile, mapping } : [];
    });
    return { tid, mappings, mappedFiles };
  }

  /** Resolves when the file is read, or has stalled. */
  async load(mappedFile: MappedFile): Promise<CodeFile | undefined> {
    await this.files.meet(mappedFile).reading?.pending.over;
    // It may have turned out to be a copy of one that is still being read.
    await this.files.get(mappedFile.facts.id)?.reading?.pending.over;
    return this.files.get(mappedFile.facts.id);
  }

  fileWithId(id: number): CodeFile | undefined {
    return this.files.get(id);
  }
}
