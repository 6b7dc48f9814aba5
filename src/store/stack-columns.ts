// How version 3 of the store writes stacks. Each record has only the nodes and the frames that the records before it
// lack. A function's callees are mostly those that it had before, so a node is written as its rank among those.

export const COLUMNS = [
  'steps',
  'nodeKinds',
  'nodeLows',
  'nodeHighs',
  'frameLows',
  'frameHighs',
  'functions',
  'functionLows',
  'lines',
  'addresses',
  'firstAddresses',
  'origins',
  'lengths',
  'texts',
  'details',
  'slots',
  'threads',
  'weights',
  'events',
  'waits',
  'startLines',
] as const;
export type ColumnName = (typeof COLUMNS)[number];
export type Columns<T> = Record<ColumnName, T>;

/** This is the size of deflate's window. */
const DICTIONARY_BYTES = 32 << 10;

/** The columns of names are deflated with the end of the same column of the tree's earlier records as their dictionary. */
export class Dictionaries {
  private readonly ends: Partial<Columns<Buffer>> = {};

  of(name: ColumnName): Buffer | undefined {
    return this.ends[name];
  }

  add(name: ColumnName, column: Buffer): void {
    if ((name !== 'texts' && name !== 'details') || column.length === 0) return;
    const pieces = [this.ends[name] ?? Buffer.alloc(0), column.subarray(-DICTIONARY_BYTES)];
    this.ends[name] = Buffer.concat(pieces).subarray(-DICTIONARY_BYTES);
  }
}

/** What a step down a run of new nodes is. Past these come the ranks of the parent frame's known callees. */
export const STEP = { end: 0, knownFrame: 1, newFrame: 2, firstRank: 3 };
/** How a node is referred to. Past these come the ends of the record's own runs, from the next that has no sample yet. */
export const NODE = { referredBefore: 0, byNumber: 1, firstRunEnd: 2 };
/** How a function or an origin is referred to. Past these come their numbers, less their lowest byte for a function. */
export const REFERENCE = { isNew: 0, asBefore: 1, firstNumber: 2 };
