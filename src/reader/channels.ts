/** The descriptors that a reader is started with, beside Node's own channel on 3. An opener has the second. */
export const CHANNEL = { handles: 4, opener: 5 } as const;

export const PERF_MAP_NAME = /(^|\/)perf-\d+\.map( \(deleted\))?$/;

/** A reader's first message. All others are replies. */
export const STARTED = 'started';
