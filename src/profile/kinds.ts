export const KIND_NAMES = ['oncpu', 'offcpu', 'io', 'mem', 'memleak'] as const;
export type KindName = (typeof KIND_NAMES)[number];

/** The mean period for 10 ms is 10.309 ms, or 97 Hz. Being no round number, it also tells our own folded text from others'. */
export const PERIOD_OFFSET = 1.0309;

export interface Kind {
  title: string;
  unit: 'microseconds' | 'bytes';
  /** A level is a snapshot: it is never summed over time. */
  isLevel: boolean;
  /** Whether its events are waits, which outputs show beside the time. */
  countsWaits: boolean;
  /** How finely the time of its events is kept. A level has none. */
  slotMs: number;
}

export const KINDS: Readonly<Record<KindName, Kind>> = {
  oncpu: { title: 'On-CPU time', unit: 'microseconds', isLevel: false, countsWaits: false, slotMs: 100 },
  offcpu: { title: 'Off-CPU time', unit: 'microseconds', isLevel: false, countsWaits: true, slotMs: 1000 },
  io: { title: 'I/O wait time', unit: 'microseconds', isLevel: false, countsWaits: true, slotMs: 1000 },
  mem: { title: 'Memory first touched', unit: 'bytes', isLevel: false, countsWaits: false, slotMs: 1000 },
  memleak: { title: 'Memory not yet freed', unit: 'bytes', isLevel: true, countsWaits: false, slotMs: 0 },
};
