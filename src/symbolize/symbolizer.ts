import { withDeadline } from '../base/deadline.js';
import type { Pending } from '../base/pending.js';
import { IntList } from '../base/typed-arrays.js';
import { FRAME_TYPE } from '../linux/records.js';
import { UNKNOWN } from '../profile/frames.js';
import { UNNAMED_CAUSES, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { RuntimeFrame } from '../runtimes/runtime.js';
import type { Process } from '../targets/process-table.js';
import type { CodeFile } from './code-file.js';
import type { CodeFiles } from './code-files.js';
import type { FileFrames } from './file-frames.js';
import { type Finder, LineSchedule } from './file-lines.js';
import { FrameCache, FrameRun, RAW, SCOPE, STATE, typeOfTag } from './frame-cache.js';
import type { KernelSymbols } from './kernel-symbols.js';
import type { ProcessCode } from './process-code.js';
import { runtimeFrameOf } from './runtime-code.js';

/** A cache is copied without its unused entries once they are this share of it, or its frames have grown by as much. */
const MIN_UNUSED_SHARE = 1 / 4;
/** A frame that lacks its name for one of these reasons may have it at a later drain, even if it is not sampled again. */
const PASSING: UnnamedCause[] = ['not_read_yet', 'slow_target', 'open_files', 'memory_budget', 'reader_failed'];

/** Zero means no cause. It has an entry of its own, because V8 is slow to read an array at a negative index. */
const CAUSES_BY_NUMBER = [undefined, ...UNNAMED_CAUSES];

export const causeOf = (state: number): UnnamedCause | undefined => CAUSES_BY_NUMBER[state >> STATE.causeShift];

/** An entry of the cache, and a process that has run it. */
type Unresolved = [entry: number, process: Process | undefined];

/** Fills the frame cache's entries with names, from files, runtimes, perf maps and the kernel. */
export class Symbolizer {
  cache = new FrameCache();
  private readonly run = new FrameRun(this.cache.frames);
  private readonly lineSchedule = new LineSchedule();
  private waiting = new Map<Pending, Unresolved[]>();
  private lackingLines: Unresolved[] = [];
  private drain = 1;
  private drainBeganAtMs = 0;
  /** The first drains of the open window and of the one before. */
  private windowStarts = [0, 0];
  private framesAfterSweep = 0;
  /** Frames mostly come in runs from one file or one process, so the last of each is remembered. */
  private last: { fileId: number; file?: CodeFile; process?: Process } = { fileId: 0 };

  constructor(
    private readonly kernelSymbols: KernelSymbols,
    private readonly files: Pick<CodeFiles, 'get'>,
    private readonly fileFrames: FileFrames,
    private readonly processCode: ProcessCode,
    private readonly findFile: Finder,
  ) {}

  get wantsLines(): boolean {
    return this.fileFrames.wantsLines;
  }

  /** Queues the reading of the runtime's code in the entries from this one on, which a process has just shown. */
  prefetch(firstEntry: number, process: Process): void {
    const code = this.processCode.codeOf(process);
    for (let entry = firstEntry; code && entry < this.cache.table.size; entry++)
      if (this.typeOf(entry) >= FRAME_TYPE.first_runtime) code.prefetch(this.runtimeFrameOf(entry));
  }

  beginDrain(): void {
    this.drainBeganAtMs = performance.now();
  }

  /** Notes that the drain needs an entry, and looks it up unless what the cache has still holds. */
  need(entry: number, process: Process | undefined): void {
    const { table } = this.cache;
    if (table.get(entry, RAW.metInDrain) === this.drain) return;
    table.set(entry, RAW.metInDrain, this.drain);
    const type = this.typeOf(entry);
    let isValid = (table.get(entry, RAW.state) & (STATE.isResolved | STATE.mayChange)) === STATE.isResolved;
    if (type <= FRAME_TYPE.runtime_file)
      isValid = this.usedFileOf(entry)?.version === table.get(entry, RAW.version) && isValid;
    else if (type >= FRAME_TYPE.first_runtime && process && process !== this.last.process) {
      this.last.process = process;
      this.processCode.codeOf(process)?.use();
    }
    if (!isValid) this.resolve([entry, process], false);
  }

  /** Takes an entry of a stack from an earlier drain, and looks it up again only if it may gain by that. */
  needAgain(entry: number, process: Process | undefined): void {
    const state = this.cache.stateOf(entry);
    if (!(state & STATE.mayChange)) return;
    const cause = causeOf(state);
    if (!cause || PASSING.includes(cause)) this.need(entry, process);
  }

  /** Waits for the names that are being read. Once `timeout` is over, it makes do with what there is. */
  async settle(timeout: Pending): Promise<void> {
    while (this.waiting.size > 0) {
      await Promise.race([timeout.over, ...[...this.waiting.keys()].map(({ over }) => over)]);
      this.last = { fileId: 0 };
      for (const [pending, entries] of [...this.waiting].filter(([{ isOver }]) => isOver || timeout.isOver)) {
        this.waiting.delete(pending);
        for (const unresolved of entries) this.resolve(unresolved, timeout.isOver);
      }
    }
  }

  fileOf(entry: number): CodeFile | undefined {
    return this.files.get(this.cache.whereOf(entry));
  }

  /** Reads the lines that the drain lacks. Given the shares of weight that lack each file's, it lets the light files wait. */
  async readLines(
    shares: Map<CodeFile, number> | undefined,
    timeout: Pending,
    maxMs: number,
    hasCrash: boolean,
  ): Promise<void> {
    const isChosen = shares ? this.lineSchedule.choose(performance.now(), shares) : () => true;
    if (!isChosen) return;
    const read = this.fileFrames.readLines(this.findFile, isChosen, hasCrash);
    await withDeadline(Promise.race([read, timeout.over]), maxMs);
    this.last = { fileId: 0 };
    for (const unresolved of this.lackingLines.splice(0)) this.resolve(unresolved, true);
  }

  endDrain(): void {
    this.drain++;
    this.lackingLines = [];
    this.last = { fileId: 0 };
    this.fileFrames.endDrain();
    this.processCode.endDrain();
  }

  /**
   * This is called between windows. It lets go of what the last two have not met, by copying the rest to a new cache and a
   * new table of frames. `renumber` is then to copy every entry that is still held elsewhere.
   */
  sweep(renumber: (copy: (entry: number) => number) => void): void {
    const old = this.cache;
    const { runtimes } = this.processCode;
    const kept = new IntList();
    for (let entry = 1; entry < old.table.size; entry++) {
      const [type, metInDrain] = [this.typeOf(entry), old.table.get(entry, RAW.metInDrain)];
      const code = type >= FRAME_TYPE.first_runtime ? runtimes.get(old.table.get(entry, RAW.scope)) : undefined;
      if (metInDrain < this.windowStarts[1] || (!code && type !== FRAME_TYPE.kernel && type > FRAME_TYPE.runtime_file))
        continue;
      kept.push(entry);
      if (metInDrain >= this.windowStarts[0]) code?.touch(this.runtimeFrameOf(entry));
    }
    this.windowStarts = [this.drain, this.windowStarts[0]];
    for (const code of runtimes.values()) code.dropUnused();
    this.fileFrames.dropUnused();
    old.frames.forgetStrings();
    this.framesAfterSweep ||= old.frames.size;
    const isMostlyUsed = (used: number, all: number) => used > (1 - MIN_UNUSED_SHARE) * all;
    if (isMostlyUsed(kept.length, old.table.size) && isMostlyUsed(this.framesAfterSweep, old.frames.size)) return;

    this.cache = new FrameCache();
    this.run.frames = this.cache.frames;
    const copy = this.cache.copier(old);
    for (let index = 0; index < kept.length; index++) copy(kept.values[index]);
    renumber(copy);
    this.framesAfterSweep = this.cache.frames.size;
  }

  private typeOf(entry: number): number {
    return typeOfTag(this.cache.table.get(entry, RAW.tag));
  }

  private runtimeFrameOf(entry: number): RuntimeFrame {
    const { cells, width } = this.cache.table;
    const at = entry * width;
    return runtimeFrameOf(
      cells[at + RAW.whereLow],
      cells[at + RAW.whereHigh],
      cells[at + RAW.offset],
      cells[at + RAW.tag],
    );
  }

  private usedFileOf(entry: number): CodeFile | undefined {
    const fileId = this.cache.whereOf(entry);
    if (fileId !== this.last.fileId) {
      this.last.fileId = fileId;
      this.last.file = this.files.get(fileId);
      this.last.file?.use(this.drainBeganAtMs);
    }
    return this.last.file;
  }

  private resolve(unresolved: Unresolved, isLastTry: boolean): void {
    const { cache, run } = this;
    const [entry] = unresolved;
    run.reset();
    const pending = this.lookUp(unresolved);
    if (pending && !isLastTry && !pending.isOver) {
      if (!this.waiting.get(pending)?.push(unresolved)) this.waiting.set(pending, [unresolved]);
      return;
    }
    const file = this.typeOf(entry) <= FRAME_TYPE.runtime_file ? this.usedFileOf(entry) : undefined;
    if (pending && file) this.fileFrames.addFrameForNow(run, file, cache.table.get(entry, RAW.offset) >>> 0);
    else if (pending) run.addUnknown(pending.isOver ? 'slow_target' : 'not_read_yet');
    // A file's id stands for its bytes, so a name that it once gave stays right when the file can no longer be read.
    const before = cache.stateOf(entry);
    const wasNamed = before & STATE.isResolved && !causeOf(before) && this.typeOf(entry) <= FRAME_TYPE.runtime_file;
    if (wasNamed && causeOf(run.state) && run.state & STATE.mayChange) return;
    cache.store(entry, run);
    cache.table.set(entry, RAW.version, file?.version ?? 0);
    if (run.state & STATE.lacksLines) this.lackingLines.push(unresolved);
  }

  /** Puts an entry's frames in `run`, or gives what to wait for. */
  private lookUp([entry, process]: Unresolved): Pending | undefined {
    const { cache, run } = this;
    const type = this.typeOf(entry);
    if (cache.table.get(entry, RAW.scope) === SCOPE.hidden) return undefined;
    if (type === FRAME_TYPE.kernel || !process) return this.addKernelFrame(entry);
    if (type === FRAME_TYPE.address) return this.processCode.addPerfMapFrame(run, process, cache.whereOf(entry));
    if (type >= FRAME_TYPE.first_runtime) {
      const code = this.processCode.codeOf(process);
      return code ? code.addFrames(run, this.runtimeFrameOf(entry)) : run.addUnknown('process_gone');
    }
    const [file, offset] = [this.usedFileOf(entry), cache.table.get(entry, RAW.offset) >>> 0];
    return file ? this.fileFrames.addFrames(run, file, offset, process) : run.addUnknown('process_gone');
  }

  private addKernelFrame(entry: number): undefined {
    const { run } = this;
    const [high, low] = [this.cache.table.get(entry, RAW.whereHigh), this.cache.table.get(entry, RAW.whereLow)];
    const { name, isCore } = this.kernelSymbols.nameAt(high, low) ?? {};
    run.addRow({ kind: 'kernel', name: name ?? UNKNOWN });
    if (!name) run.setCause('kernel_symbols');
    if (!isCore) run.state |= STATE.mayChange;
    // What the scheduler calls from here on is its tracepoint, and our own program.
    if (name === '__schedule' || name === 'schedule_tail') run.state |= STATE.endsWait;
  }
}
