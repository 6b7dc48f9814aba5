import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { CodeRange, NamedRange } from '../binary/symbols/native-code.js';
import { PackedCode } from '../profile/code-map.js';
import type { FunctionRow } from '../profile/frames.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import type { CodeFile } from './code-file.js';
import { FileReading } from './file-reading.js';
import type { MappedFile } from './mapped-files.js';

const MAX_RANGES_PER_REQUEST = 1024;
const MAX_PROCESSES_TRIED = 3;
/** After these failures, another way to the file may do better. */
const PASSING: UnnamedCause[] = ['process_gone', 'file_changed', 'open_files', 'no_access', 'not_read_yet'];

/** Finds a file again, by way of processes that have run it. */
export type Finder = (file: CodeFile, processes: Process[]) => AsyncIterable<MappedFile>;

/** Reads the lines and inlined functions of those functions of one file that a drain has met without them. */
export class LineRequests {
  /** The functions whose lines are wanted, by their start. */
  private wanted = new Map<number, NamedRange>();
  private readonly processes = new Set<Process>();
  private underWay?: Promise<void>;

  /** `keep` returns false if it will take no more. */
  constructor(
    private readonly access: Access,
    private readonly file: CodeFile,
    private readonly keep: (start: number, from: PackedCode, offset: number) => boolean,
  ) {}

  get hasWanted(): boolean {
    return this.wanted.size > 0;
  }

  want(range: CodeRange, process: Process, rowOf: () => FunctionRow): void {
    if (!this.wanted.has(range.start)) this.wanted.set(range.start, { range, row: rowOf() });
    this.processes.add(process);
  }

  /**
   * This never rejects, and calls `onStall` if it may never end. While an earlier drain's read is under way, it leaves the
   * functions to a later drain, unless they will not be met again.
   */
  async readWanted(find: Finder, onStall: () => void, isLastChance: boolean): Promise<void> {
    if (isLastChance) await this.underWay;
    if (this.underWay || !this.hasWanted) return;
    this.underWay = this.findAndRead(find, onStall);
    await this.underWay;
    this.underWay = undefined;
  }

  endDrain(): void {
    if (this.wanted.size > 0) this.wanted = new Map();
    this.processes.clear();
  }

  private async findAndRead(find: Finder, onStall: () => void): Promise<void> {
    const { file } = this;
    const wanted = [...this.wanted.values()].sort((a, b) => a.range.start - b.range.start);
    for await (const mappedFile of find(file, [...this.processes].slice(-MAX_PROCESSES_TRIED).reverse())) {
      let reading: FileReading | undefined;
      try {
        reading = await FileReading.begin(this.access, mappedFile, onStall);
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
  }

  private async read(reading: FileReading, wanted: NamedRange[]): Promise<void> {
    for (let left = wanted; left.length > 0; ) {
      const asked = left.slice(0, MAX_RANGES_PER_REQUEST);
      const found = await reading.lines(asked);
      this.file.mayHaveLines = found !== undefined;
      if (!found) return;
      const batch = new PackedCode(found.data);
      for (const [index, offset] of found.offsets.entries())
        if (offset && !this.keep(asked[index].range.start, batch, offset)) return;
      left = left.filter((_, index) => !found.offsets[index]);
    }
  }
}

/** Lines may be missing from no more than this share of the weight, and for no longer than this time. */
const MAX_PROVISIONAL_SHARE = 0.005;
const MAX_PROVISIONAL_MS = 300_000;

/**
 * Chooses the files whose lines a drain reads. A file may have to be inflated anew for each read, which costs as much as the rest
 * of an aggregation, and a large program shows a new function in nearly every one.
 */
export class LineSchedule {
  private allReadAtMs = -Infinity;

  /** Takes the share of the weight that lacks each file's lines. Gives nothing if they can all wait. */
  choose<File>(nowMs: number, shares: Map<File, number>): ((file: File) => boolean) | undefined {
    if (nowMs - this.allReadAtMs > MAX_PROVISIONAL_MS) {
      this.allReadAtMs = nowMs;
      return () => true;
    }
    const chosen = new Set<File>();
    let left = 0;
    for (const [module, share] of [...shares].sort(([, one], [, other]) => one - other)) {
      left += share;
      if (left >= MAX_PROVISIONAL_SHARE) chosen.add(module);
    }
    return chosen.size > 0 ? (module) => chosen.has(module) : undefined;
  }
}
