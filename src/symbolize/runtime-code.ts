import { Batches, type Pending } from '../base/pending.js';
import { joinHalves } from '../base/typed-arrays.js';
import { FRAME, FRAME_ADDRESS_BITS, FRAME_TYPE } from '../linux/records.js';
import { PackedCode } from '../profile/code-map.js';
import { TRUNCATED } from '../profile/frames.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { Asker } from '../reader/readers.js';
import type { Runtime, RuntimeFrame } from '../runtimes/runtime.js';
import type { Handle } from '../targets/handles.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import { CodeCache } from './code-cache.js';
import { type FrameRun, typeOfTag } from './frame-cache.js';
import type { Holding } from './memory-budget.js';

const MAX_BYTES = 8 << 20;
/** It has to outlast `SWAPS_PER_NAMING` in bpf/sides.h by the sides that may wait for their drain. */
const MAX_UNUSED_DRAINS = 24;
/** Batches are too slow for a process once this many more pieces of its code were gone than one in twenty. */
const MAX_EXCESS_GONE = 2;
const USUAL_GONE_SHARE = 1 / 20;

export function runtimeFrameOf(whereLow: number, whereHigh: number, offset: number, tag: number): RuntimeFrame {
  const highBits = FRAME_ADDRESS_BITS - 32;
  return {
    type: typeOfTag(tag),
    where: joinHalves(whereLow, whereHigh & ((1 << highBits) - 1)),
    detail: whereHigh >>> highBits,
    offset: offset >>> 0,
    check: tag >>> FRAME_TYPE.type_bits,
  };
}

export function runtimeFrameAt(bytes: Buffer, at: number): RuntimeFrame {
  const word = (field: number) => bytes.readInt32LE(at + field);
  return runtimeFrameOf(word(FRAME.where), word(FRAME.where + 4), word(FRAME.offset), word(FRAME.tag));
}

/** One number for both, which spares a string for each frame. */
const slotOf = ({ where, check }: RuntimeFrame): number => where + check * 2 ** 24;

/** Names the frames of one process's runtime, and has its code read where that is new. */
export class RuntimeCode implements Holding {
  usedAtMs = performance.now();
  private idleDrains = 0;
  private excessGone = 0;
  private pace: Asker['pace'] = 'batch';
  private readonly cache: CodeCache;
  /** These hold until the next drain has ended. */
  private failures = new Map<number, UnnamedCause>();
  private readonly queued = new Map<number, RuntimeFrame>();
  private batchedAtMs = -Infinity;
  private readonly reads = new Batches<number, RuntimeFrame>((frames, onStall) => this.read(frames, onStall));

  constructor(
    private readonly access: Pick<Access, 'readers' | 'budget'>,
    private readonly process: Pick<Process, 'id' | 'uid' | 'rights'>,
    private readonly runtime: Runtime,
    private readonly state: unknown,
    /** Its memory, and for a runtime that reads files its root. */
    private readonly handles: Handle[],
    private readonly onPassingCode: () => void = () => {},
  ) {
    this.cache = new CodeCache(access.budget, this, MAX_BYTES);
  }

  get uid(): number {
    return this.process.uid;
  }

  get processId(): number {
    return this.process.id;
  }

  get isIdle(): boolean {
    return this.idleDrains > 1;
  }

  use(): void {
    this.idleDrains = 0;
    this.usedAtMs = performance.now();
  }

  /** Keeps a frame's code from aging. */
  touch(frame: RuntimeFrame): number {
    return this.cache.use(this.runtime.keyOf(frame), frame.check);
  }

  /** Has code that is new read while the process lives: at once if it is urgent, and otherwise with the next batch. */
  prefetch(frame: RuntimeFrame, isUrgent = false): void {
    if (isUrgent) this.pace = 'urgent';
    this.idleDrains = 0;
    if (!this.isNew(frame)) return;
    if (isUrgent) this.reads.add(slotOf(frame), frame);
    else this.queued.set(slotOf(frame), frame);
  }

  /** Starts a batch, if the last began at least this long ago. */
  readQueued(afterMs: number, nowMs = performance.now()): void {
    if (nowMs - this.batchedAtMs < afterMs) return;
    this.batchedAtMs = nowMs;
    for (const [slot, frame] of this.queued) if (this.isNew(frame)) this.reads.add(slot, frame);
    this.queued.clear();
  }

  /** Adds a frame's own frames, or gives what to wait for. */
  addFrames(run: FrameRun, frame: RuntimeFrame): Pending | undefined {
    const { runtime } = this;
    if (runtime.isGap?.(frame)) return void run.addRow({ kind: 'marker', name: TRUNCATED });
    const offset = this.touch(frame);
    if (offset) return void run.addCode(this.cache.code, offset, runtime.positionOf(frame), 0, runtime.lineOf?.(frame));
    const failure = this.failureOf(frame);
    return failure ? run.addUnknown(failure) : this.reads.add(slotOf(frame), frame);
  }

  takeNames(frame: RuntimeFrame, names: Buffer): void {
    const code = !this.touch(frame) && this.runtime.codeOfNames?.(names);
    if (!code) return;
    const packed = new PackedCode();
    this.keep(frame, packed, packed.add(code));
  }

  endDrain(): void {
    if (this.failures.size > 0) this.failures = new Map();
    this.idleDrains++;
    this.cache.endDrain();
  }

  dropUnused(): void {
    this.cache.dropUnused(MAX_UNUSED_DRAINS);
  }

  evict(): void {
    this.cache.clear();
  }

  close(): void {
    this.cache.clear();
    for (const handle of this.handles) handle.close();
  }

  private isNew(frame: RuntimeFrame): boolean {
    return !this.runtime.isGap?.(frame) && !this.touch(frame) && !this.failureOf(frame);
  }

  private failureOf(frame: RuntimeFrame): UnnamedCause | undefined {
    return this.runtime.codeReader ? this.failures.get(slotOf(frame)) : 'code_gone';
  }

  private keep(frame: RuntimeFrame, from: PackedCode, offset: number): boolean {
    return this.handles[0].fd >= 0 && this.cache.keep(this.runtime.keyOf(frame), frame.check, from, offset);
  }

  private async read(frames: RuntimeFrame[], onStall: () => void): Promise<void> {
    const { runtime, state, process, handles } = this;
    const asker = { uid: process.uid, source: `process ${process.id}`, handles, pace: this.pace, onStall };
    this.pace = 'batch';
    try {
      const rights = runtime.readsFiles ? process.rights : undefined;
      const { data, offsets } = await this.access.readers.ask('code', { id: runtime.id, state, frames, rights }, asker);
      const batch = new PackedCode(data);
      const gone = offsets.filter((offset) => offset === 0).length;
      this.excessGone = Math.max(0, this.excessGone + gone - USUAL_GONE_SHARE * frames.length);
      if (this.excessGone > MAX_EXCESS_GONE) {
        this.excessGone = 0;
        this.onPassingCode();
      }
      for (const [index, frame] of frames.entries()) {
        if (!offsets[index]) this.failures.set(slotOf(frame), 'code_gone');
        else if (!this.keep(frame, batch, offsets[index])) this.failures.set(slotOf(frame), 'memory_budget');
      }
    } catch (error) {
      for (const frame of frames) this.failures.set(slotOf(frame), reasonOf(error));
    }
  }
}
