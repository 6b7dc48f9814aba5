export const KIND_NAMES = ['oncpu', 'offcpu', 'io', 'mem', 'memleak', 'alloc', 'tasks'] as const;
export type KindName = (typeof KIND_NAMES)[number];
/** What `--type` can show: the kinds that are measured, and `wall`, which is `oncpu` and `offcpu` together. */
export const TYPE_NAMES = [...KIND_NAMES, 'wall'] as const;
export type TypeName = (typeof TYPE_NAMES)[number];

/** Gives the kinds that a type is made of. */
export const kindsOf = (type: TypeName): KindName[] => (type === 'wall' ? ['oncpu', 'offcpu'] : [type]);

/** Whether a type has threads or tasks that only wait for work. */
export const hasIdleWaits = (type: TypeName | undefined): boolean =>
  type === 'offcpu' || type === 'wall' || type === 'tasks';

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

export const KINDS: Readonly<Record<TypeName, Kind>> = {
  oncpu: { title: 'On-CPU time', unit: 'microseconds', isLevel: false, countsWaits: false, slotMs: 100 },
  offcpu: { title: 'Off-CPU time', unit: 'microseconds', isLevel: false, countsWaits: true, slotMs: 1000 },
  io: { title: 'I/O wait time', unit: 'microseconds', isLevel: false, countsWaits: true, slotMs: 1000 },
  mem: { title: 'Memory first touched', unit: 'bytes', isLevel: false, countsWaits: false, slotMs: 1000 },
  memleak: { title: 'Memory not yet freed', unit: 'bytes', isLevel: true, countsWaits: false, slotMs: 0 },
  alloc: { title: 'Memory allocated', unit: 'bytes', isLevel: false, countsWaits: false, slotMs: 1000 },
  tasks: { title: 'Time suspended', unit: 'microseconds', isLevel: false, countsWaits: false, slotMs: 1000 },
  wall: { title: 'Wall time', unit: 'microseconds', isLevel: false, countsWaits: false, slotMs: 1000 },
};

/** The service reads this many of a process's tasks each second, however many it has. */
export const TASKS_PER_LOOK = 64;
