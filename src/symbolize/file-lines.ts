import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { type CodeRange, completedRows, MAX_RANGE_BYTES } from '../binary/symbols/native-code.js';
import { bytesOfCode, type CodeMap, mappedCode } from '../profile/code-map.js';
import type { Frame } from '../profile/sample.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import type { CodeFile } from './code-file.js';
import { FileReading } from './file-reading.js';
import type { Holding } from './memory-budget.js';
import { SharedFrames } from './shared-frames.js';
import type { Sighting } from './sightings.js';

/** Past this, a file's lines are read afresh as they are needed. */
const MAX_BYTES = 16 << 20;
const MAX_RANGES_PER_REQUEST = 1024;
const MAX_PROCESSES_TRIED = 3;
/** After these, another way to the file may do better. */
const PASSING: UnnamedCause[] = ['process_gone', 'file_changed', 'open_files', 'no_access', 'not_read_yet'];

/** Finds a file again, by way of processes that have run it. */
export type Finder = (file: CodeFile, processes: Process[]) => AsyncIterable<Sighting>;

/** The lines and inlined functions of one file, for each of its functions that has been sampled. */
export class FileLines {
  private functions = new Map<number, CodeMap<Frame> | null>();
  private frames = new SharedFrames();
  private bytes = 0;
  private wanted = new Map<number, { range: CodeRange; own: Frame }>();
  private readonly processes = new Set<Process>();
  private readonly holding: Holding;
  private isReading = false;
  private isClosed = false;

  constructor(
    private readonly access: Access,
    private readonly file: CodeFile,
  ) {
    this.holding = file.holding(() => this.drop());
  }

  get hasWanted(): boolean {
    return this.wanted.size > 0 && !this.isReading;
  }

  /** As their frames have it. Copies of one file may be at several paths. */
  get wantedModules(): (string | undefined)[] {
    return [...this.wanted.values()].map(({ own }) => own.row.module);
  }

  /** Null if the function has none. Undefined if they are yet to be read, which is then noted. */
  of(range: CodeRange, own: Frame, process: Process): CodeMap<Frame> | null | undefined {
    if (!this.file.mayHaveLines || range.end - range.start > MAX_RANGE_BYTES) return null;
    const code = this.functions.get(range.start);
    if (code !== undefined) return code;
    // Our own samples would keep a reader alive, whose samples would do so in turn.
    if (process.isOurs) return null;
    this.wanted.set(range.start, { range, own });
    this.processes.add(process);
    return undefined;
  }

  /** Never rejects. It calls `onStall` if it may never end. */
  async readWanted(find: Finder, onStall: () => void): Promise<void> {
    const { file } = this;
    const wanted = [...this.wanted.values()].sort((a, b) => a.range.start - b.range.start);
    this.isReading = true;
    for await (const sighting of find(file, [...this.processes].slice(-MAX_PROCESSES_TRIED).reverse())) {
      let reading: FileReading | undefined;
      try {
        reading = await FileReading.begin(this.access, sighting, onStall);
        await this.read(reading, wanted);
        break;
      } catch (error) {
        if (PASSING.includes(reasonOf(error))) continue;
        log.warn(`${file.name} has no inlined functions or lines: ${messageOf(error)}`, `lines of ${file.name}`);
        file.mayHaveLines = false;
        break;
      } finally {
        reading?.close();
      }
    }
    this.isReading = false;
  }

  endDrain(): void {
    if (this.wanted.size > 0) this.wanted = new Map();
    this.processes.clear();
    if (this.bytes > MAX_BYTES) this.drop();
  }

  close(): void {
    this.isClosed = true;
    this.drop();
  }

  private async read(reading: FileReading, wanted: { range: CodeRange; own: Frame }[]): Promise<void> {
    const isLeft = ({ range }: { range: CodeRange }) => !this.functions.has(range.start);
    for (let left = wanted.filter(isLeft); left.length > 0 && !this.isClosed; left = left.filter(isLeft)) {
      const batch = left.slice(0, MAX_RANGES_PER_REQUEST);
      const found = await reading.lines(batch.map(({ range }) => range));
      this.file.mayHaveLines = found !== undefined;
      if (!found) return;
      for (const [index, { range, own }] of batch.entries()) {
        const code = found[index];
        if (code === null) this.functions.set(range.start, null);
        else if (code && !this.keep(range, { ...code, functions: completedRows(code, own.row) })) return;
      }
    }
  }

  /** Returns false if there is no room. */
  private keep({ start }: CodeRange, code: CodeMap): boolean {
    const shared = this.frames.plan(code.functions);
    const bytes = bytesOfCode(code) + shared.newBytes;
    if (this.isClosed || !this.access.budget.claim(this.holding, bytes)) return false;
    this.bytes += bytes;
    this.functions.set(start, mappedCode(code, shared.frameFor));
    return true;
  }

  private drop(): void {
    this.access.budget.release(this.holding);
    [this.functions, this.frames, this.bytes] = [new Map(), new SharedFrames(), 0];
  }
}
