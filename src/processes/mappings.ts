import { readlinkSync } from 'node:fs';
import { readProc, threadsOf } from '../linux/procfs.js';
import { OpenFile, TargetRoot } from '../linux/target-files.js';

/** Room for the kernel's default limit of 65,530 mappings. */
const MAX_MAPS_BYTES = 16 << 20;
const MAPS_LINE = /^([0-9a-f]+)-([0-9a-f]+) ..x. ([0-9a-f]+) \S+ \d+ +(.+)$/gm;
const DELETED = / \(deleted\)$/;

export interface Mapping {
  start: number;
  end: number;
  fileOffset: number;
  /** A path in the process's root, or a name such as `[vdso]`. */
  path: string;
}

/** A thread of the process that still has its memory. The main thread may have exited before the others. */
export function liveThreadOf(pid: number): number | undefined {
  const isLive = (tid: number) => Boolean(readProc(`${tid}/maps`, 1));
  return isLive(pid) ? pid : threadsOf(pid).find(isLive);
}

/** The named, executable mappings of a thread's process. */
export function codeMappingsOf(tid: number | 'self'): Mapping[] {
  return [...(readProc(`${tid}/maps`, MAX_MAPS_BYTES) ?? '').matchAll(MAPS_LINE)].map(
    ([, start, end, offset, path]) => ({
      start: Number.parseInt(start, 16),
      end: Number.parseInt(end, 16),
      fileOffset: Number.parseInt(offset, 16),
      path: path.replace(DELETED, ''),
    }),
  );
}

export interface MappedFile {
  file: OpenFile;
  path: string;
}

/** Through `map_files`, which reaches a file that is deleted, replaced or in another mount namespace. */
function openExactly(tid: number, start: number, end: number): MappedFile | undefined {
  const link = `/proc/${tid}/map_files/${start.toString(16)}-${end.toString(16)}`;
  try {
    const path = readlinkSync(link).replace(DELETED, '');
    const file = OpenFile.open(link);
    return file && { file, path };
  } catch {
    return undefined;
  }
}

/** Without CAP_SYS_ADMIN it goes by the path, which may lead to another file by now. */
export function openMapping(tid: number, { start, end, path }: Mapping): MappedFile | undefined {
  if (!path.startsWith('/')) return undefined;
  const exact = openExactly(tid, start, end);
  if (exact) return exact;
  const root = TargetRoot.at(`/proc/${tid}/root`);
  const file = root?.open(path);
  root?.close();
  return file && { file, path };
}

/** The file that a thread had mapped at this range a moment ago. The thread may be gone, or the range split. */
export function openMappedRange(pid: number, tid: number, start: number, end: number): MappedFile | undefined {
  const exact = openExactly(tid, start, end);
  if (exact) return exact;
  const thread = liveThreadOf(pid);
  if (thread === undefined) return undefined;
  const mapping = codeMappingsOf(thread).find((candidate) => candidate.start < end && candidate.end > start);
  return mapping && openMapping(thread, mapping);
}
