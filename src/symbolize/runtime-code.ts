import { Batches, type Pending } from '../base/pending.js';
import { type CodeMap, forEachFrameAt } from '../profile/code-map.js';
import { TRUNCATED } from '../profile/frames.js';
import { type Frame, markerFrame, unknownFrame } from '../profile/sample.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { Runtime, RuntimeFrame } from '../runtimes/runtime.js';
import type { Handle } from '../targets/handles.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import type { Holding } from './memory-budget.js';
import { RecentCode, slotOf } from './recent-code.js';

const GAP = [markerFrame(TRUNCATED)];

/** Names the frames of one process's runtime, and has its code read where that is new. */
export class RuntimeCode implements Holding {
  isIdle = false;
  usedAtMs = 0;
  private recent: RecentCode;
  /** For the drain under way and the time until it, by `where` and `check`. */
  private failures = new Map<number, UnnamedCause>();
  private readonly reads = new Batches<number, RuntimeFrame>((frames, onStall) => this.read(frames, onStall));

  constructor(
    private readonly access: Pick<Access, 'readers' | 'budget'>,
    private readonly process: Pick<Process, 'id' | 'uid' | 'rights'>,
    private readonly runtime: Runtime,
    private readonly state: unknown,
    /** Its memory, and for a runtime that reads files its root. */
    private readonly handles: Handle[],
  ) {
    this.recent = new RecentCode(access.budget, this);
  }

  get uid(): number {
    return this.process.uid;
  }

  get processId(): number {
    return this.process.id;
  }

  /** Outermost first. Code that is new is read. */
  framesOf(frame: RuntimeFrame): readonly Frame[] | Pending {
    if (this.runtime.isGap?.(frame)) return GAP;
    const code = this.recent.use(this.runtime.keyOf(frame), frame.check);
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
    const code = !this.recent.use(key, frame.check) && this.runtime.codeOfNames?.(names);
    if (code) this.keep(key, frame.check, code);
  }

  endDrain(): void {
    if (this.failures.size > 0) this.failures = new Map();
    this.recent.endDrain();
  }

  evict(): void {
    this.recent = new RecentCode(this.access.budget, this);
  }

  close(): void {
    this.access.budget.release(this);
    for (const handle of this.handles) handle.close();
  }

  private keep(key: number, check: number, code: CodeMap): boolean {
    return this.handles[0].fd >= 0 && this.recent.keep(key, check, code);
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
      const codes = await this.access.readers.ask(
        'code',
        { id: runtime.id, state, frames, rights: runtime.readsFiles ? process.rights : undefined },
        asker,
      );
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
