export const KIND_NAMES = ['oncpu', 'offcpu', 'io', 'mem', 'memleak'] as const;
export type KindName = (typeof KIND_NAMES)[number];

export interface Kind {
  title: string;
  unit: 'microseconds' | 'bytes';
  /** A level is a snapshot: it is never summed over time. */
  isLevel: boolean;
  /** Whether each stack also carries its number of waits. */
  countsWaits: boolean;
}

export const KINDS: Readonly<Record<KindName, Kind>> = {
  oncpu: { title: 'On-CPU time', unit: 'microseconds', isLevel: false, countsWaits: false },
  offcpu: { title: 'Off-CPU time', unit: 'microseconds', isLevel: false, countsWaits: true },
  io: { title: 'I/O wait time', unit: 'microseconds', isLevel: false, countsWaits: true },
  mem: { title: 'Memory first touched', unit: 'bytes', isLevel: false, countsWaits: false },
  memleak: { title: 'Memory not yet freed', unit: 'bytes', isLevel: true, countsWaits: false },
};
