import { readU64 } from '../base/byte-cursor.js';
import type { BpfMap } from './bpf-map.js';
import { FILE_FACTS } from './records.js';
import type { OpenFile } from './target-files.js';

/** `struct file_facts` in bpf/records.h. */
export interface FileFacts {
  id: number;
  size: number;
  modifiedNs: bigint;
  device: number;
}

export function fileFactsAt(bytes: Buffer, at: number): FileFacts {
  return {
    id: readU64(bytes, at + FILE_FACTS.id),
    size: readU64(bytes, at + FILE_FACTS.size),
    modifiedNs: bytes.readBigInt64LE(at + FILE_FACTS.modified_ns),
    device: readU64(bytes, at + FILE_FACTS.device),
  };
}

/** The maps that all probes share, and what the probes can say about files and about the kernel's code. */
export interface SharedMaps {
  /** `tables` is the most chunks of unwind tables that the kernel may hold. */
  readonly sizes: { tables: number };
  map(name: string): BpfMap;
  /** Finds the file at an address of a target, or of our own for a pid of 0. It takes no lock, so it cannot wait. */
  factsAt(hostPid: number, address: number): FileFacts | undefined;
  /** The file is mapped for a moment, and never touched. */
  factsOfOpenFile(file: OpenFile): FileFacts | undefined;
  /** Gives `function+offset/size [module]` for an address in the kernel's code, and else a bare number. The offset is one too high. */
  describeAddress(address: bigint): string;
}
