import { readU64 } from '../../base/byte-cursor.js';
import type { BpfMap } from '../../linux/bpf-map.js';
import { FRAME, FRAME_TYPE, PROCESS_KEY, SEGMENT, SEGMENT_FLAG } from '../../linux/records.js';
import { KERNEL_SUFFIX } from '../../profile/frames.js';
import { Frame, type Stack, UNKNOWN_FRAME } from '../../profile/sample.js';
import { KernelSymbols } from '../../symbols/kernel-symbols.js';
import type { CodeFiles } from '../code/code-files.js';
import type { ProcessCode } from '../code/process-code.js';
import type { Process, ProcessTable } from '../process-table.js';
import type { FileFrames } from './file-frames.js';

/** What the scheduler calls from here on is its tracepoint, and our own program. */
const LAST_FRAME_OF_A_WAIT = `__schedule${KERNEL_SUFFIX}`;
/** Below this many, lasting stacks are kept even when idle: an old kernel reports a wait only when it ends. */
const IDLE_STACKS_KEPT = 4096;

interface Segment extends Stack {
  callers?: Segment;
  callersHash: number;
  usedInAggregation: number;
}

/** Turns the segments that the kernel stored into named stacks, and finds them by hash. */
export class StackTable {
  private readonly kernelSymbols = new KernelSymbols();
  /** Those of the side being drained. */
  private readonly passing = new Map<number, Segment>();
  /** Those that a wait or an allocation may refer to long after. */
  private readonly lasting = new Map<number, Segment>();
  private aggregation = 0;

  constructor(
    private readonly processes: ProcessTable,
    private readonly files: CodeFiles,
    private readonly fileFrames: FileFrames,
    private readonly processCode: ProcessCode,
  ) {}

  /** Empties a side's stacks into the table. */
  load(stacks: Pick<BpfMap, 'drain'>): void {
    const nowMs = performance.now();
    const loaded: Segment[] = [];
    this.processCode.expirePerfMaps();
    stacks.drain((hashes, hashAt, bytes, at) => {
      const isKernel = bytes.readUInt32LE(at + SEGMENT.process + PROCESS_KEY.pid) === 0;
      const process = isKernel ? undefined : this.processes.at(bytes, at + SEGMENT.process);
      if (process?.verdict.isExcluded) return;
      const segment = this.named(process, bytes, at, nowMs);
      const isLasting = bytes.readUInt32LE(at + SEGMENT.flags) & SEGMENT_FLAG.lasting;
      (isLasting ? this.lasting : this.passing).set(readU64(hashes, hashAt), segment);
      loaded.push(segment);
    });
    this.fileFrames.fillBlanks();
    for (const segment of loaded) {
      const callers = this.lasting.get(segment.callersHash);
      if (callers?.frames.at(-1)?.name === LAST_FRAME_OF_A_WAIT) Object.assign(segment, { frames: [], unnamed: 0 });
      segment.callers = callers ?? this.passing.get(segment.callersHash);
    }
  }

  /** Undefined if the stack, or any of its callers, is not known. */
  get(hash: number): Stack | undefined {
    const stack = this.passing.get(hash) ?? this.lasting.get(hash);
    if (!stack) return undefined;
    stack.usedInAggregation = this.aggregation;
    let outermost = stack;
    while (outermost.callers) outermost = outermost.callers;
    return outermost.callersHash === 0 ? stack : undefined;
  }

  endDrain(): void {
    this.passing.clear();
  }

  /** Every wait and allocation that still matters is booked in each aggregation, so the idle stacks can go. */
  endAggregation(): void {
    for (const [hash, { usedInAggregation }] of this.lasting) {
      if (this.lasting.size <= IDLE_STACKS_KEPT) break;
      if (usedInAggregation < this.aggregation - 1) this.lasting.delete(hash);
    }
    this.aggregation++;
  }

  private named(process: Process | undefined, bytes: Buffer, at: number, nowMs: number): Segment {
    const flags = bytes.readUInt32LE(at + SEGMENT.flags);
    const segment: Segment = {
      callers: undefined,
      callersHash: readU64(bytes, at + SEGMENT.callers),
      frames: [],
      unnamed: 0,
      buildIds: undefined,
      usedInAggregation: this.aggregation,
    };
    const end = at + SEGMENT.frames + bytes.readUInt32LE(at + SEGMENT.length) * FRAME.bytes;
    for (let frameAt = at + SEGMENT.frames; frameAt < end; frameAt += FRAME.bytes) {
      if (process) {
        this.addUserFrame(segment, process, flags, bytes, frameAt, nowMs);
        continue;
      }
      const name = this.kernelSymbols.lookup(bytes.readUInt32LE(frameAt + 4), bytes.readUInt32LE(frameAt));
      segment.frames.push(new Frame(name));
      if (flags & SEGMENT_FLAG.lasting && name === LAST_FRAME_OF_A_WAIT) break;
    }
    return segment;
  }

  private addUserFrame(stack: Stack, process: Process, flags: number, bytes: Buffer, at: number, nowMs: number): void {
    const type = bytes[at + FRAME.tag] % (1 << FRAME_TYPE.type_bits);
    const where = readU64(bytes, at + FRAME.where);
    const length = stack.frames.length;
    if (type >= FRAME_TYPE.first_runtime) {
      for (const name of this.processCode.runtimeNames(process, bytes, at)) stack.frames.push(new Frame(name));
    } else if (type === FRAME_TYPE.address) {
      const name = this.processCode.perfMapName(process, where);
      if (name) stack.frames.push(new Frame(name));
    } else {
      const file = this.files.get(where);
      if (file) file.usedAtMs = nowMs;
      if (type === FRAME_TYPE.runtime_file && flags & SEGMENT_FLAG.hides_runtime_file) return;
      if (file) this.fileFrames.append(stack, file, bytes.readUInt32LE(at + FRAME.offset));
    }
    if (stack.frames.length > length) return;
    stack.frames.push(UNKNOWN_FRAME);
    stack.unnamed++;
  }
}
