// Builds one large table in a thread of its own, whose memory goes back to the system when it ends.
import { parentPort, workerData } from 'node:worker_threads';
import { descriptorSource } from '../base/byte-source.js';
import { ElfFile } from '../elf/elf-file.js';
import { buildUnwindTable } from './table-builder.js';
import { encodeTable } from './table-encoding.js';

const [elf, debugElf] = (workerData as { fd: number; size: number }[]).map(
  ({ fd, size }) => new ElfFile(descriptorSource(fd, size)),
);
const table = encodeTable(buildUnwindTable(elf, debugElf));
parentPort?.postMessage(table, table ? [table.words.buffer] : []);
