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
export type Columns<T> = Record<(typeof COLUMNS)[number], T>;

/** What a step down a run of new nodes is. Past these come the ranks of the parent frame's known callees. */
export const STEP = { end: 0, knownFrame: 1, newFrame: 2, firstRank: 3 };
/** How a node is referred to. Past these come the ends of the record's own runs, from the next that has no sample yet. */
export const NODE = { referredBefore: 0, byNumber: 1, firstRunEnd: 2 };
/** How a function or an origin is referred to. Past these come their numbers, less their lowest byte for a function. */
export const REFERENCE = { isNew: 0, asBefore: 1, firstNumber: 2 };
