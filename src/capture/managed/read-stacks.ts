// Stacks that a reader took from a runtime's own records, on their way to the symbolizer that the walker's stacks use.
import { highHalf, lowHalf } from '../../base/typed-arrays.js';
import { FRAME_TYPE } from '../../linux/records.js';
import type { FrameTable } from '../../profile/frame-table.js';
import type { KindName } from '../../profile/kinds.js';
import type { GoStack } from '../../runtimes/go/go-program.js';
import type { NamedFrame } from '../../runtimes/task-sampling.js';
import type { Snapshot } from '../probes/probe.js';
import type { ManagedProcess } from './managed-processes.js';

export interface ReadStack extends Partial<GoStack> {
  managed: ManagedProcess;
  /** These stand in place of offsets. */
  frames?: NamedFrame[];
  /** A frame that stands alone at its end, such as `[chan receive]`. */
  marker?: string;
  weight: number;
  events: number;
  moments?: number[];
}

/**
 * Go's heap profile has an address for each inlined call too, and the symbolizer gives the first of them all their
 * frames. This tells the others. While a file's lines are not read, they cannot be told from a recursion.
 */
function repeatsCallee(frames: FrameTable, run: Int32Array, callee: Int32Array, lacksLines: boolean): boolean {
  const isShorter = run.length < callee.length || lacksLines;
  return isShorter && run.every((id, depth) => frames.functionOf(id) === frames.functionOf(callee[depth] ?? 0));
}

export function snapshotOf(kind: KindName, stacks: ReadStack[]): Snapshot {
  for (const managed of new Set(stacks.flatMap((stack) => (stack.offsets ? stack.managed : [])))) managed.keepNames();
  let entries: number[][] = [];
  return {
    load(reader) {
      entries = stacks.map(({ managed: { process, mappedFile }, offsets = [] }) => {
        const { id } = mappedFile.facts;
        const frameAt = (offset: number) => Int32Array.of(lowHalf(id), highHalf(id), offset, FRAME_TYPE.file);
        return offsets.map((offset) => reader.needFrame(frameAt(offset), process));
      });
    },
    read(reader) {
      const { frames } = reader;
      const isRepeat = kind === 'tasks' ? undefined : repeatsCallee.bind(undefined, frames);
      for (const [index, { managed, marker, isCut, weight, events, moments, frames: named = [] }] of stacks.entries()) {
        const { process } = managed;
        const sample = reader.sampleOfEntries(kind, process, entries[index], isRepeat);
        const ids = [...sample.frames, ...named.map(({ row, line }) => frames.placeIn(frames.internRow(row), line, 0))];
        if (ids.length === 0) sample.lost = 'unreadable_stack';
        else if (isCut) sample.cut = 'depth_limit';
        if (marker) ids.push(frames.internRow({ kind: 'marker', name: marker }));
        reader.onSample({ ...sample, frames: Int32Array.from(ids), weight, events, moments });
      }
    },
  };
}
