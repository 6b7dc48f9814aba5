import type { CallTree } from './call-tree.js';
import { keyOfRow } from './frame-table.js';
import { type FunctionRow, type ProcessLabels, UNKNOWN } from './frames.js';
import type { KindName } from './kinds.js';
import type { UnnamedCause } from './unnamed-causes.js';

/** One frame: a function, or a place in one. */
export class Frame {
  line = 0;
  address = 0;
  /** Its file may have lines and inlined functions for it, which have not been read. */
  isProvisional = false;
  /** The places in a function share its frame, which saves looking that up in a tree for each of them. */
  private whole: Frame = this;
  private treeSerial = 0;
  private id = 0;

  constructor(
    readonly row: FunctionRow,
    /** Why it has no symbol, if it has none. */
    readonly cause?: UnnamedCause,
    private key?: string,
  ) {}

  /** 0 stands for a line or an address that is not known. */
  at(line: number, address = 0, isProvisional = false): Frame {
    if (line === 0 && address === 0 && !isProvisional) return this;
    const place = new Frame(this.row, this.cause);
    place.whole = this.whole;
    place.line = line;
    place.address = address;
    place.isProvisional = isProvisional;
    return place;
  }

  idIn(tree: CallTree): number {
    if (this.treeSerial === tree.serial) return this.id;
    const { whole, row } = this;
    if (whole === this) {
      this.key ??= keyOfRow(row);
      this.id = tree.frames.intern(this.key, row);
    } else {
      this.id = tree.frames.placeIn(whole.idIn(tree), this.line, this.address);
    }
    this.treeSerial = tree.serial;
    return this.id;
  }
}

const unknownFrames: Partial<Record<UnnamedCause, Frame>> = {};

export function unknownFrame(cause: UnnamedCause): Frame {
  unknownFrames[cause] ??= new Frame({ kind: 'unnamed', name: UNKNOWN }, cause);
  return unknownFrames[cause];
}

export const markerFrame = (name: string): Frame => new Frame({ kind: 'marker', name });

/** A few named frames, outermost first, below those of `callers`. Stacks with the same callers share them. */
export interface Stack {
  callers?: Stack;
  frames: Frame[];
}

/** Outermost first. */
export const framesIn = (stack: Stack | undefined): Frame[] =>
  stack ? [...framesIn(stack.callers), ...stack.frames] : [];

export interface SampledProcess {
  /** Differs after an exec, and when a pid is reused. */
  readonly id: number;
  readonly labels: ProcessLabels;
}

/** Who ran, and where. */
export interface Runner {
  /** Absent for lost weight whose process is not known either, and for a waker that is no process of ours. */
  process?: SampledProcess;
  thread?: string;
  user?: Stack;
  kernel?: Stack;
  /** The cause, if callers are missing from `user`. */
  cut?: string;
  /** The cause, if there is no stack at all. */
  lost?: string;
}

export interface LongWait {
  fromMs: number;
  untilMs: number;
  threadId: number;
  wakerThreadId: number;
  waker: Runner;
}

/** What the kernel counted for one stack, with its frames named. */
export interface Sample extends Runner {
  kind: KindName;
  /** Tells threads apart, for on-CPU time. */
  threadId?: number;
  /** Pairs of a slot's start and the amount in it, in any unit. */
  moments?: number[];
  /** Those that ended at this stack. */
  longWaits?: LongWait[];
  isInRunqueue?: boolean;
  /** Some of its frames are. */
  isProvisional?: boolean;
  /** In the kind's unit, and not yet rounded. */
  weight: number;
  /** Samples, waits or allocations. */
  events: number;
}
