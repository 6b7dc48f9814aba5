// A hold on a file keeps its mount busy, so the service lets go of each, and finds it again when its lines are wanted.
import { basename } from 'node:path';
import type { Handles } from '../targets/handles.js';
import { type CaughtFile, readMappings } from '../targets/mappings.js';
import type { Process, ProcessTable } from '../targets/process-table.js';
import type { Finder } from './file-lines.js';
import type { ProcessCode } from './process-code.js';

/**
 * Gives a function that finds a file again by a mapping, and then by the path that it had. What is opened is checked to be
 * the same file.
 */
export function mappedFileFinder(
  handles: Handles,
  processes: ProcessTable,
  processCode: Pick<ProcessCode, 'mappedFileOf'>,
): Finder {
  return async function* (file, users) {
    const { facts, path, kept } = file.origin ?? {};
    if (!facts || !path) return;
    const { debugDirs } = users[0].verdict;
    const known = {
      facts,
      name: file.name,
      account: file.account,
      debugDirs,
      rights: kept ? file.origin?.rights : users[0].rights,
    };
    if (kept) yield { ...known, catch: async () => kept, isBorrowed: true };
    for (const process of users.filter((user) => processes.isAlive(user))) {
      const { tid, mappings } = await readMappings(handles, process).catch(() => ({ tid: 0, mappings: [] }));
      const named = mappings.filter((mapping) => basename(mapping.path) === file.name);
      const mappedFile = named
        .map((mapping) => processCode.mappedFileOf(process, tid, mapping))
        .find((it) => it && file.ids.has(it.facts.id));
      if (mappedFile) yield mappedFile;
    }
    const { container, pod } = users[0].place;
    const isNeighbour = (other: Process) =>
      other.place.container === container && other.place.pod === pod && processes.isAlive(other);
    const neighbour = container === undefined ? undefined : [...processes].find(isNeighbour);
    const byPath = async (): Promise<CaughtFile> => {
      const root = await handles.open(neighbour ?? users[0], neighbour ? `/proc/${neighbour.pid}/root` : '/');
      return { handle: root, root, place: { path }, pathInRoot: path };
    };
    yield { ...known, catch: byPath };
  };
}
