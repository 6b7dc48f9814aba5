/** A tree's nodes without their amounts, on their way into another. Each has a parent, and an index into `nameIds`. */
export interface Outline {
  parents: Int32Array;
  indexes: Int32Array;
  nameIds: Int32Array;
}

/** Asks once for each index that a node has. */
export function fillNameIds({ indexes, nameIds }: Outline, nameIdFor: (index: number) => number): void {
  for (let node = 1; node < indexes.length; node++) nameIds[indexes[node]] ||= nameIdFor(indexes[node]);
}

/** Whether two children of one node have the same of these many ids. That takes two indexes with one id. */
export function joinsSiblings({ parents, indexes, nameIds }: Outline, ids: number): boolean {
  const sharers = new Int32Array(ids);
  let isAnyShared = false;
  for (let index = 0; index < nameIds.length; index++) {
    if (nameIds[index] !== 0 && ++sharers[nameIds[index]] > 1) isAnyShared = true;
  }
  const seen = new Set<number>();
  for (let node = 1; isAnyShared && node < indexes.length; node++) {
    const id = nameIds[indexes[node]];
    if (sharers[id] > 1 && seen.size === seen.add(parents[node] * ids + id).size) return true;
  }
  return false;
}
