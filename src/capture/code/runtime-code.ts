import { Batches, type Pending } from '../../base/pending.js';
import type { Handle } from '../../processes/handles.js';
import { bytesOfCode, type CodeMap, forEachFrameAt, mappedCode } from '../../profile/code-map.js';
import { TRUNCATED } from '../../profile/frames.js';
import { type Frame, markerFrame, unknownFrame } from '../../profile/sample.js';
import { reasonOf, type UnnamedCause } from '../../profile/unnamed-causes.js';
import type { Runtime, RuntimeFrame } from '../../runtimes/runtime.js';
import type { Process } from '../process-table.js';
import type { Access } from './access.js';
import type { Holding } from './memory-budget.js';
import { SharedFrames } from './shared-frames.js';

/** For each of a process's two generations. */
const GENERATION_BYTES = 4 << 20;
/**
 * A generation also ends with age, unless it is too small to be worth reading again. It has to outlast
 * `SWAPS_PER_NAMING` in bpf/sides.h by the sides that may wait for their drain.
 */
const GENERATION_DRAINS = 16;
const MIN_AGING_BYTES = 256 << 10;

const GAP = [markerFrame(TRUNCATED)];

interface Entry {
  key: number;
  check: number;
  code: CodeMap<Frame>;
}

class Generation {
  bytes = 0;
  drains = 0;
  readonly entries = new Map<number, Entry>();
  readonly frames = new SharedFrames();
}

/** One number for both, which spares a string for each frame. The rare two that collide displace each other. */
const slotOf = (key: number, check: number): number => key + check * 2 ** 24;

/**
 * The code that has been read from one process's runtime. When the young generation ends it becomes the old one,
 * and whatever was not used during its time is dropped; that costs a lookup less than keeping the exact order of use.
 */
export class RuntimeCode implements Holding {
  isIdle = false;
  usedAtMs = 0;
  private young = new Generation();
  private old = new Generation();
  /** For the drain under way and the time until it, by `where` and `check`. */
  private failures = new Map<number, UnnamedCause>();
  private readonly reads = new Batches<number, RuntimeFrame>((frames, onStall) => this.read(frames, onStall));

  constructor(
    private readonly access: Pick<Access, 'readers' | 'budget'>,
    private readonly process: Pick<Process, 'id' | 'uid'>,
    private readonly runtime: Runtime,
    private readonly state: unknown,
    /** Its memory, and for a runtime that reads files its root. */
    private readonly handles: Handle[],
    private readonly generationBytes = GENERATION_BYTES,
  ) {}

  get uid(): number {
    return this.process.uid;
  }

  get processId(): number {
    return this.process.id;
  }

  /** Outermost first. Code that is new is read. */
  framesOf(frame: RuntimeFrame): readonly Frame[] | Pending {
    if (this.runtime.isGap?.(frame)) return GAP;
    const key = this.runtime.keyOf(frame);
    const code = this.find(this.young, key, frame.check) ?? this.promote(key, frame.check);
    if (code) {
      const frames: Frame[] = [];
      forEachFrameAt(code, this.runtime.positionOf(frame), (of, line) =>
        frames.push(of.at(this.runtime.lineOf?.(frame) ?? line)),
      );
      return frames;
    }
    const place = slotOf(frame.where, frame.check);
    const failure = this.runtime.readCode ? this.failures.get(place) : 'code_gone';
    return failure ? [unknownFrame(failure)] : this.reads.add(place, frame);
  }

  takeNames(frame: RuntimeFrame, names: Buffer): void {
    const key = this.runtime.keyOf(frame);
    const code = !this.find(this.young, key, frame.check) && this.runtime.codeOfNames?.(names);
    if (code) this.keep(key, frame.check, code);
  }

  endDrain(): void {
    if (this.failures.size > 0) this.failures = new Map();
    if (++this.young.drains >= GENERATION_DRAINS && this.young.bytes + this.old.bytes > MIN_AGING_BYTES) this.age();
  }

  evict(): void {
    [this.young, this.old] = [new Generation(), new Generation()];
  }

  close(): void {
    this.access.budget.release(this);
    for (const handle of this.handles) handle.close();
  }

  private age(): void {
    this.access.budget.release(this, this.old.bytes);
    [this.old, this.young] = [this.young, new Generation()];
  }

  private find({ entries }: Generation, key: number, check: number): CodeMap<Frame> | undefined {
    const entry = entries.get(slotOf(key, check));
    return entry?.key === key && entry.check === check ? entry.code : undefined;
  }

  private promote(key: number, check: number): CodeMap<Frame> | undefined {
    const code = this.find(this.old, key, check);
    if (code) this.keep(key, check, { ...code, functions: code.functions.map(({ row }) => row) });
    return code;
  }

  /** Returns false if there is no room. */
  private keep(key: number, check: number, code: CodeMap): boolean {
    if (this.young.bytes > this.generationBytes) this.age();
    const { young } = this;
    const shared = young.frames.plan(code.functions);
    const bytes = bytesOfCode(code) + shared.newBytes;
    if (this.handles[0].fd < 0 || !this.access.budget.claim(this, bytes)) return false;
    young.bytes += bytes;
    young.entries.set(slotOf(key, check), { key, check, code: mappedCode(code, shared.frameFor) });
    return true;
  }

  private async read(frames: RuntimeFrame[], onStall: () => void): Promise<void> {
    const { runtime, state, process } = this;
    const fail = ({ where, check }: RuntimeFrame, cause: UnnamedCause) =>
      this.failures.set(slotOf(where, check), cause);
    const asker = {
      uid: process.uid,
      source: `process ${process.id}`,
      handles: this.handles,
      pace: 'urgent' as const,
      onStall,
    };
    try {
      const codes = await this.access.readers.ask('code', { id: runtime.id, state, frames, owner: process.uid }, asker);
      for (const [index, frame] of frames.entries()) {
        const code = codes[index];
        if (!code) fail(frame, 'code_gone');
        else if (!this.keep(runtime.keyOf(frame), frame.check, code)) fail(frame, 'memory_budget');
      }
    } catch (error) {
      for (const frame of frames) fail(frame, reasonOf(error));
    }
  }
}
