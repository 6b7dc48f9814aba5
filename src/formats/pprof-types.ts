import type { TypeName } from '../profile/kinds.js';

/** Begins the last comment of a profile that stackprobe wrote. The host follows. */
export const OURS = 'by stackprobe on: ';

/** The label of a comparison's earlier samples, whose values are negative. `pprof -diff_base` writes the same. */
export const BASE_LABEL = 'pprof::base';

interface SampleTypes {
  value: [type: string, unit: string];
  /** This factor turns the profile's unit into pprof's. */
  scale: number;
  events?: string;
  period: [type: string, unit: string];
}

/** The names that Go's own profiles use, where it has the like. */
export const SAMPLE_TYPES: Record<TypeName | 'foreign', SampleTypes> = {
  oncpu: { value: ['cpu', 'nanoseconds'], scale: 1000, events: 'samples', period: ['cpu', 'nanoseconds'] },
  offcpu: { value: ['wall', 'nanoseconds'], scale: 1000, events: 'waits', period: ['wall', 'nanoseconds'] },
  io: { value: ['delay', 'nanoseconds'], scale: 1000, events: 'contentions', period: ['contentions', 'count'] },
  mem: { value: ['alloc_space', 'bytes'], scale: 1, events: 'samples', period: ['space', 'bytes'] },
  memleak: { value: ['inuse_space', 'bytes'], scale: 1, events: 'samples', period: ['space', 'bytes'] },
  alloc: { value: ['alloc_in_new_tlab_bytes', 'bytes'], scale: 1, events: 'samples', period: ['space', 'bytes'] },
  tasks: { value: ['suspended', 'nanoseconds'], scale: 1000, events: 'samples', period: ['suspended', 'nanoseconds'] },
  wall: { value: ['wall_time', 'nanoseconds'], scale: 1000, events: 'samples', period: ['wall_time', 'nanoseconds'] },
  foreign: { value: ['samples', 'count'], scale: 1, period: ['samples', 'count'] },
};

/** The stacks do not show these weights, so each has a comment, such as `grafted weight: 20618`. */
export const INFERRED_WEIGHTS = ['grafted', 'resampled'] as const;
export const weightComment = (flaw: string, weight: number | '' = ''): string => `${flaw} weight: ${weight}`;

/**
 * The number of a field of `Profile` in profile.proto. A message's fields may come in any order, so its samples can be
 * handled apart from the rest.
 */
export const PROFILE_FIELD = { sample: 2 };
