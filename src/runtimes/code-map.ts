import { lastAtOrBelow } from '../base/typed-arrays.js';

/**
 * What the offsets in one piece of a runtime's code mean, copied out of the process so that it outlives the code.
 * Call paths form a tree: path 0 is the function itself, and each other is an inlined frame below its parent.
 */
export interface CodeMap<F = string> {
  /** By path. */
  frames: F[];
  parents: readonly number[];
  /** Row `n` gives the path of the code that ends at `ends[n]`. */
  ends: readonly number[];
  paths: readonly number[];
}

const NONE: readonly number[] = [];

/** For code with nothing inlined. */
export function oneFrame<F>(frame: F): CodeMap<F> {
  return { frames: [frame], parents: NONE, ends: NONE, paths: NONE };
}

/** Outermost first. Offset 0 stands for the function alone. */
export function framesAt<F>({ frames, parents, ends, paths }: CodeMap<F>, codeOffset: number): readonly F[] {
  if (frames.length === 1) return frames;
  const found: F[] = [];
  let path = codeOffset === 0 ? 0 : (paths[lastAtOrBelow(ends, codeOffset - 1) + 1] ?? 0);
  for (; path > 0; path = parents[path]) found.push(frames[path]);
  found.push(frames[0]);
  return found.reverse();
}
