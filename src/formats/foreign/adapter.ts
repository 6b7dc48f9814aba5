// What the readers of other tools' formats have in common. Each turns a whole file into a profile.
import { FormatError } from '../../base/errors.js';
import { type CallTree, ROOT } from '../../profile/call-tree.js';
import { type FunctionRow, UNKNOWN } from '../../profile/frames.js';
import { KINDS, type TypeName } from '../../profile/kinds.js';
import { processesInFrames } from '../../profile/process-roots.js';
import { emptyProfile, type Profile } from '../../profile/profile.js';
import { FOLDED_LIMITS } from '../folded-reader.js';

export const MAX_LINE_LENGTH = 64 << 10;

export const MICROSECONDS: Record<string, number | undefined> = {
  nanoseconds: 1e-3,
  microseconds: 1,
  milliseconds: 1e3,
  seconds: 1e6,
};

export interface Source {
  name: string;
  /** What the user says that it holds. */
  wanted?: TypeName;
  /** A format that can hold a comparison calls this, and is told which side to read. */
  sideOf(isComparison: boolean): 'before' | 'after' | undefined;
}

/** Gives the kind for a format that holds time, and does not say of what. */
export const timeKindOf = ({ wanted }: Source): TypeName =>
  wanted && KINDS[wanted].unit === 'microseconds' ? wanted : 'oncpu';

export function childOf(tree: CallTree, parent: number, frameId: number): number {
  if (tree.size > FOLDED_LIMITS.frames) throw new FormatError('it has over 32 million distinct frames');
  if (tree.frames.size > FOLDED_LIMITS.names) throw new FormatError('it has over 4 million distinct names');
  return tree.childById(parent, frameId);
}

export function frameOf({ frames }: CallTree, row: FunctionRow, line = 0): number {
  return frames.placeIn(
    frames.internRow({ ...row, name: row.name || UNKNOWN }),
    line > 0 && line < 2 ** 31 ? line : 0,
    0,
  );
}

/** A stack with no frames is `[unknown]`. */
export function addToNode(tree: CallTree, node: number, weight: number, events: number): void {
  tree.add(node === ROOT ? tree.child(ROOT, UNKNOWN) : node, weight, events);
}

/** `frameIds` are outermost first. Returns the node that they lead to. */
export function addStack(tree: CallTree, frameIds: number[], weight: number, events = 0, under: number = ROOT): number {
  const node = frameIds.reduce((parent, id) => childOf(tree, parent, id), under);
  addToNode(tree, node, weight, events);
  return node;
}

export function profileOf(tree: CallTree, kind?: TypeName, samples = 0): Profile {
  if (!(tree.total <= FOLDED_LIMITS.count)) throw new FormatError('its weights are too large');
  const empty = emptyProfile(kind);
  return { ...empty, tree, processes: processesInFrames(tree), accounting: { ...empty.accounting, samples } };
}

/** Numbered from 1, without the blanks at their ends. */
export function* linesOf(text: string): Generator<[number, string]> {
  let number = 0;
  for (const [, line] of text.matchAll(/([^\r\n]*)(?:\r?\n|\r|$)/g)) {
    if (line.length > MAX_LINE_LENGTH) throw new FormatError(`line ${number + 1} is longer than 64 KiB`);
    yield [++number, line.trimEnd()];
  }
}
