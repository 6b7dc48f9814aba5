import { readU64 } from '../base/byte-cursor.js';
import { Pending } from '../base/pending.js';
import { FRAME, FRAME_TYPE, SEGMENT, SEGMENT_FLAG } from '../linux/records.js';
import { Frame, unknownFrame } from '../profile/sample.js';
import type { Process } from '../targets/process-table.js';
import type { CodeFiles } from './code-files.js';
import type { FileFrames } from './file-frames.js';
import type { KernelSymbols } from './kernel-symbols.js';
import type { ProcessCode } from './process-code.js';

/** What the scheduler calls from here on is its tracepoint, and our own program. */
export const endsWait = (frame: Frame | undefined): boolean =>
  frame?.row.kind === 'kernel' && (frame.row.name === '__schedule' || frame.row.name === 'schedule_tail');

/** A `struct segment`, and its process unless it is the kernel's. */
export interface RawSegment {
  process?: Process;
  bytes: Buffer;
  at: number;
}

/** Turns a segment's addresses into frames. */
export class SegmentNames {
  private nowMs = 0;

  constructor(
    private readonly kernelSymbols: KernelSymbols,
    private readonly files: Pick<CodeFiles, 'get'>,
    private readonly fileFrames: FileFrames,
    private readonly processCode: Pick<ProcessCode, 'runtimeFrames' | 'perfMapFrame' | 'endDrain'>,
  ) {}

  beginDrain(): void {
    this.nowMs = performance.now();
  }

  endDrain(): void {
    this.fileFrames.endDrain();
    this.processCode.endDrain();
  }

  /**
   * Outermost first. If some are still being read, it gives what to wait for instead, having asked for them all.
   * With `isLastTry`, it makes do.
   */
  framesOf({ process, bytes, at }: RawSegment, isLastTry: boolean): Frame[] | Pending {
    const flags = bytes.readUInt32LE(at + SEGMENT.flags);
    const end = at + SEGMENT.frames + bytes.readUInt32LE(at + SEGMENT.length) * FRAME.bytes;
    const frames: Frame[] = [];
    let waitingFor: Pending | undefined;
    for (let frameAt = at + SEGMENT.frames; frameAt < end; frameAt += FRAME.bytes) {
      if (process) {
        waitingFor = this.addUserFrames(frames, process, flags, bytes, frameAt, isLastTry) ?? waitingFor;
        continue;
      }
      frames.push(this.kernelSymbols.lookup(bytes.readUInt32LE(frameAt + 4), bytes.readUInt32LE(frameAt)));
      if (flags & SEGMENT_FLAG.lasting && endsWait(frames.at(-1))) break;
    }
    return waitingFor ?? frames;
  }

  private addUserFrames(
    frames: Frame[],
    process: Process,
    flags: number,
    bytes: Buffer,
    at: number,
    isLastTry: boolean,
  ) {
    const type = bytes[at + FRAME.tag] % (1 << FRAME_TYPE.type_bits);
    const where = readU64(bytes, at + FRAME.where);
    const offset = bytes.readUInt32LE(at + FRAME.offset);
    const file = type <= FRAME_TYPE.runtime_file ? this.files.get(where) : undefined;
    file?.use(this.nowMs);
    if (type === FRAME_TYPE.runtime_file && flags & SEGMENT_FLAG.hides_runtime_file) return undefined;

    let found: Frame | readonly Frame[] | Pending | undefined;
    if (file) found = this.fileFrames.addFrames(frames, file, offset, process);
    else if (type >= FRAME_TYPE.first_runtime) found = this.processCode.runtimeFrames(process, bytes, at);
    else if (type === FRAME_TYPE.address) found = this.processCode.perfMapFrame(process, where);
    else found = unknownFrame('process_gone');

    if (!found) return undefined;
    if (found instanceof Frame) frames.push(found);
    else if (!(found instanceof Pending)) frames.push(...found);
    else if (!isLastTry && !found.isOver) return found;
    else if (file) frames.push(this.fileFrames.frameForNow(file, offset));
    else frames.push(unknownFrame(found.isOver ? 'slow_target' : 'not_read_yet'));
    return undefined;
  }
}
