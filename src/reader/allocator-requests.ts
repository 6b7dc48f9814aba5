import { type AllocatorProbes, allocatorProbesOf } from '../binary/allocators/probe-points.js';
import { ElfFile } from '../binary/elf/elf-file.js';
import { type FileThatRan, withFileThatRan } from './opening.js';

export const ALLOCATOR_REQUESTS = {
  allocators: (file: FileThatRan & { hasCookies: boolean }, [handle]: number[]): AllocatorProbes =>
    withFileThatRan(file, handle, (source) =>
      source.size > 0 ? allocatorProbesOf(new ElfFile(source), file.hasCookies) : { points: [], leftAlone: [] },
    ),
};
