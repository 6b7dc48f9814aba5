import { setImmediate as yieldToEvents } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import type { ElfFile } from '../elf/elf-file.js';
import { OpenFile } from '../linux/target-files.js';
import { buildUnwindTable } from './table-builder.js';
import { type EncodedTable, encodeTable } from './table-encoding.js';

/** Smaller files take milliseconds, which is less than starting a thread. */
const WORKER_FROM_BYTES = 8 << 20;
const WORKER_LIMITS = { maxYoungGenerationSizeMb: 2, maxOldGenerationSizeMb: 64 };

function buildInWorker(files: OpenFile[]): Promise<EncodedTable | undefined> {
  return new Promise((resolve, reject) => {
    let table: EncodedTable | undefined;
    const workerData = files.map(({ fd, size }) => ({ fd, size }));
    new Worker(new URL('./table-worker.js', import.meta.url), { workerData, resourceLimits: WORKER_LIMITS })
      .on('message', (built: EncodedTable | undefined) => {
        table = built;
      })
      .on('error', reject)
      .on('exit', () => resolve(table));
  });
}

/** Builds unwind tables one at a time, in two lanes, so that small files never wait for a large one. */
export class TableQueue {
  private readonly lanes: Record<'small' | 'large', Promise<unknown>> = {
    small: Promise.resolve(),
    large: Promise.resolve(),
  };

  /** The files must stay open until this settles. */
  build(elf: ElfFile, debugElf?: ElfFile): Promise<EncodedTable | undefined> {
    const files = [elf.source, debugElf?.source].filter((source) => source instanceof OpenFile);
    const lane = elf.source.size >= WORKER_FROM_BYTES ? 'large' : 'small';
    const table = this.lanes[lane].then(async () => {
      await yieldToEvents();
      return lane === 'large' ? buildInWorker(files) : encodeTable(buildUnwindTable(elf, debugElf));
    });
    this.lanes[lane] = table.then(
      () => undefined,
      () => undefined,
    );
    return table;
  }
}
