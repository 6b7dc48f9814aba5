import { copyOfText } from '../base/copy-of-text.js';
import { threadsOf } from '../linux/procfs.js';
import type { FilePlace } from '../linux/target-files.js';
import { reasonOf, Unreadable } from '../profile/unnamed-causes.js';
import type { Handle, Handles, Owner } from './handles.js';

/** Room for the kernel's default limit of 65,530 mappings. */
const MAX_MAPS_BYTES = 16 << 20;
const MAPS_LINE = /^([0-9a-f]+)-([0-9a-f]+) ..x. ([0-9a-f]+) \S+ \d+ *(.*)$/gm;
const MAX_THREADS_TRIED = 4;

export interface Mapping {
  start: number;
  end: number;
  fileOffset: number;
  /** A path in the process's root, a name such as `[vdso]`, or nothing for generated code. */
  path: string;
}

/** The executable mappings in the text of `/proc/PID/maps`. */
export function codeMappingsIn(maps: string): Mapping[] {
  return [...maps.matchAll(MAPS_LINE)].map(([, start, end, offset, path]) => ({
    start: Number.parseInt(start, 16),
    end: Number.parseInt(end, 16),
    fileOffset: Number.parseInt(offset, 16),
    path: copyOfText(path.replace(/ \(deleted\)$/, '')),
  }));
}

/**
 * Reads the mappings through a thread that still has the process's memory, since the main one may have exited before the
 * others.
 */
export async function readMappings(
  handles: Handles,
  process: Owner & { pid: number },
  onStall?: () => void,
): Promise<{ tid: number; mappings: Mapping[] }> {
  function* threads() {
    yield process.pid;
    yield* threadsOf(process.pid)
      .filter((tid) => tid !== process.pid)
      .slice(0, MAX_THREADS_TRIED);
  }
  for (const tid of threads()) {
    const maps = await handles.read(process, `/proc/${tid}/maps`, MAX_MAPS_BYTES, onStall).catch((error: unknown) => {
      if (reasonOf(error) !== 'process_gone') throw error;
    });
    if (maps) return { tid, mappings: codeMappingsIn(maps) };
  }
  throw new Unreadable('process_gone');
}

/** A hold on a mapped file, and on the root that its debug file may be in. */
export interface CaughtFile {
  /** The file's, or else the root's, with the `place` in it. */
  handle: Handle;
  place: FilePlace;
  root?: Handle;
  pathInRoot: string;
}

/** Where a thread had a file mapped a moment ago. The thread may be gone, or the range split. */
export interface MappedRange {
  tid: number;
  start: number;
  end: number;
}

/**
 * Goes through `map_files`, which reaches a file that is deleted, replaced or in another mount namespace. Without
 * CAP_SYS_ADMIN it goes by the path, which may lead to another file by now.
 */
export async function catchFile(
  handles: Handles,
  process: Owner & { pid: number },
  range: MappedRange,
  onStall?: () => void,
): Promise<CaughtFile> {
  const rootOf = (tid: number) => handles.open(process, `/proc/${tid}/root`, onStall);
  const exactly = async ({ tid, start, end }: MappedRange): Promise<CaughtFile> => {
    const handle = await handles.open(
      process,
      `/proc/${tid}/map_files/${start.toString(16)}-${end.toString(16)}`,
      onStall,
    );
    return { handle, place: {}, pathInRoot: handle.path, root: await rootOf(tid).catch(() => undefined) };
  };
  try {
    return await exactly(range);
  } catch (error) {
    if (reasonOf(error) === 'open_files') throw error;
  }
  const { tid, mappings } = await readMappings(handles, process, onStall);
  const mapping = mappings.find(
    ({ start, end, path }) => start < range.end && end > range.start && path.startsWith('/'),
  );
  if (!mapping) throw new Unreadable('process_gone');
  return exactly({ ...mapping, tid }).catch(async () => {
    const root = await rootOf(tid);
    return { handle: root, place: { path: mapping.path }, root, pathInRoot: mapping.path };
  });
}
