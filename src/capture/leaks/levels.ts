import { readU64 } from '../../base/byte-cursor.js';
import { log } from '../../base/log.js';
import type { BpfMap } from '../../linux/bpf-map.js';
import { PAGE_BYTES } from '../../linux/libc.js';
import { ALLOCATION, COUNT_KEY, MAPPING_CHANGE } from '../../linux/records.js';
import { RingBuffer } from '../../linux/ring-buffer.js';
import type { SampledProcess } from '../../profile/sample.js';
import type { Process } from '../../targets/process-table.js';
import type { ProbeContext, Snapshot } from '../probes/probe.js';
import { type LeakPrograms, MAPPING_CHANGES_BYTES } from './leak-programs.js';
import { MappedRanges } from './mapped-ranges.js';
import { withPoolsApart } from './pools.js';

/** Pieces of mappings, in one process and in all. Each takes about 200 bytes. */
const MAX_PIECES = 32_768;
const MAX_ALL_PIECES = 131_072;
const CHANGES_PER_WAKE = 4096;

/** Who made an allocation or a mapping. */
interface Maker {
  /** The bytes of its `struct count_key`. */
  stack: string;
  isMapping?: boolean;
  runtimeId?: number;
}

/** What is allocated and not yet freed: blocks in the kernel's map, and mappings here. */
export class Levels {
  private readonly allocations: BpfMap;
  private readonly changes: RingBuffer;
  private readonly mappings = new Map<Process, MappedRanges<Maker>>();
  private pieces = 0;

  constructor(
    private readonly context: Pick<ProbeContext, 'processes' | 'preloader'>,
    programs: LeakPrograms,
  ) {
    this.allocations = programs.map('allocations');
    const { fd } = programs.map('mapping_changes');
    this.changes = new RingBuffer(fd, MAPPING_CHANGES_BYTES, (change) => this.apply(change), CHANGES_PER_WAKE);
  }

  /** Forgets what the processes that no longer count have allocated. */
  keepOnly(counts: (process: Process) => boolean, visit?: (values: Buffer, at: number) => void): void {
    const verdicts = new Map<Process, boolean>();
    this.allocations.forEach((keys, keyAt, values, at) => {
      const process = this.context.processes.at(values, at + ALLOCATION.stack + COUNT_KEY.process);
      if (!verdicts.has(process)) verdicts.set(process, counts(process));
      if (verdicts.get(process)) visit?.(values, at);
      else this.allocations.delete(keys.subarray(keyAt));
    });
    this.changes.consume();
    for (const process of this.mappings.keys()) if (!counts(process)) this.forgetMappings(process);
  }

  /** `hasHeap` tells the processes whose managed heaps are counted from their own records. */
  snapshot(counts: (process: Process) => boolean, hasHeap: (process: SampledProcess) => boolean): Snapshot {
    const levels = new Map<string, Maker & { bytes: number; events: number }>();
    const add = (maker: Maker, bytes: number) => {
      const level = levels.get(maker.stack) ?? { ...maker, bytes: 0, events: 0 };
      level.bytes += bytes;
      level.events++;
      levels.set(maker.stack, level);
    };
    this.keepOnly(counts, (values, at) => add({ stack: stackAt(values, at) }, readU64(values, at + ALLOCATION.weight)));
    for (const ranges of this.mappings.values()) for (const { owner, bytes } of ranges) add(owner, bytes);
    const read: Snapshot['read'] = (reader) => {
      for (const { stack, bytes, events, isMapping, runtimeId } of levels.values()) {
        const onSample = isMapping ? withPoolsApart(reader, hasHeap, runtimeId) : undefined;
        reader.read(Buffer.from(stack, 'latin1'), 0, bytes, events, onSample);
      }
    };
    return { read };
  }

  close(): void {
    this.changes.close();
  }

  private apply(change: Buffer): void {
    const field = (name: keyof typeof MAPPING_CHANGE) => readU64(change, MAPPING_CHANGE[name]);
    const { processes, preloader } = this.context;
    const process = processes.at(change, MAPPING_CHANGE.allocation + ALLOCATION.stack + COUNT_KEY.process);
    if (field('follows_loss')) this.forgetMappings(process);
    const [start, end] = [field('start'), Math.ceil(field('end') / PAGE_BYTES) * PAGE_BYTES];
    // The kernel refuses such a call.
    if (start % PAGE_BYTES !== 0) return;
    const ranges = this.mappings.get(process) ?? new MappedRanges<Maker>();
    this.mappings.set(process, ranges);
    this.pieces -= ranges.size;
    if (readU64(change, MAPPING_CHANGE.allocation + ALLOCATION.weight) === 0) {
      ranges.unmap(start, end, field('since_ns'));
    } else {
      const runtimeId = preloader.fileWithId(field('runtime_file'))?.traits?.runtime?.id;
      ranges.map(start, end, field('since_ns'), {
        stack: stackAt(change, MAPPING_CHANGE.allocation),
        isMapping: true,
        runtimeId,
      });
    }
    this.pieces += ranges.size;
    if (ranges.size > MAX_PIECES || this.pieces > MAX_ALL_PIECES) this.forgetLargest();
  }

  private forgetLargest(): void {
    const [process, { size }] = [...this.mappings].reduce((best, next) => (next[1].size > best[1].size ? next : best));
    log.warn(`memleak starts afresh on the mappings of process ${process.pid}, as it has ${size} of them`, 'mappings');
    this.forgetMappings(process);
  }

  private forgetMappings(process: Process): void {
    this.pieces -= this.mappings.get(process)?.size ?? 0;
    this.mappings.delete(process);
  }
}

function stackAt(bytes: Buffer, allocationAt: number): string {
  return bytes.toString('latin1', allocationAt + ALLOCATION.stack, allocationAt + ALLOCATION.stack + COUNT_KEY.bytes);
}
