// A profile as plain JSON, for a page that holds it whole.

import type { Totals } from '../analysis/totals.js';
import { CallTree } from '../profile/call-tree.js';
import type { FunctionRow, ProcessLabels } from '../profile/frames.js';
import type { Profile } from '../profile/profile.js';
import { Times } from '../profile/times.js';
import { Wakes } from '../profile/wakes.js';

interface PortableTree {
  /** A function that is only its text is given as that. */
  functions: (FunctionRow | string)[];
  /**
   * Each node after the root has five columns: how far back its parent is, its function, its line, its weight and its
   * events.
   */
  columns: number[][];
}

export interface PortableProfile extends Omit<Profile, 'tree' | 'times' | 'wakes'> {
  tree: PortableTree;
  times?: { slotMs: number; cells: number[] };
  wakes?: { wakers: PortableTree; processes: ProcessLabels[]; cells: number[] };
}

/** What a saved page holds. `view` is the parameters that it opens with. */
export interface SavedPage {
  profile: PortableProfile;
  before?: PortableProfile;
  byShare?: boolean;
  levels?: Totals;
  view: string;
  notes: string[];
}

function portableTree(tree: CallTree): PortableTree {
  const { frames } = tree;
  const keys = new Map<number, number>();
  const indexOf = (key: number) => keys.get(key) ?? keys.set(key, keys.size).size - 1;
  const fields: ((node: number) => number)[] = [
    (node) => node - tree.parentOf(node),
    (node) => indexOf(frames.functionOf(tree.nameIdOf(node))),
    (node) => tree.frames.lineOf(tree.nameIdOf(node)),
    (node) => tree.selfOf(node),
    (node) => tree.eventsOf(node),
  ];
  const columns = fields.map((field) => Array.from({ length: tree.size - 1 }, (_, index) => field(index + 1)));
  const functions = [...keys.keys()].map((id) => (frames.originIdOf(id) === 0 ? frames.textOf(id) : frames.rowOf(id)));
  return { functions, columns };
}

/** Nodes that differed only in their addresses become one, so it also says where each went. */
function treeFrom({
  functions,
  columns: [distances, indexes, lines, weights, events],
}: PortableTree): [CallTree, (node: number) => number] {
  const tree = new CallTree();
  const ids = functions.map((row) => (typeof row === 'string' ? tree.intern(row) : tree.frames.internRow(row)));
  const places = new Int32Array(distances.length + 1);
  distances.forEach((distance, at) => {
    places[at + 1] = tree.childById(places[at + 1 - distance], tree.frames.placeIn(ids[indexes[at]], lines[at], 0));
    tree.add(places[at + 1], weights[at], events[at]);
  });
  return [tree, (node) => places[node]];
}

export function toPortable({ tree, times, wakes, ...facts }: Profile): PortableProfile {
  return {
    ...facts,
    tree: portableTree(tree),
    times: times && { slotMs: times.slotMs, cells: times.toArray() },
    wakes: wakes && { wakers: portableTree(wakes.wakers), processes: wakes.processes, cells: wakes.toArray() },
  };
}

export function fromPortable(portable: PortableProfile): Profile {
  const [tree, placeOf] = treeFrom(portable.tree);
  const times = new Times(portable.times?.slotMs ?? 0);
  times.addAll(portable.times?.cells ?? []);
  const wakes = new Wakes(new CallTree(), portable.wakes?.processes);
  wakes.addAll(portable.wakes?.cells ?? []);
  return {
    ...portable,
    tree,
    times: portable.times && new Times(times.slotMs).merge(times, placeOf),
    wakes: portable.wakes && wakes.withWakers(...treeFrom(portable.wakes.wakers)).moved(placeOf),
  };
}
