import type { KindName } from '../../profile/kinds.js';
import type { Limits } from './rises.js';

const MIB = 2 ** 20;

/** The least rises that matter: for each second and in the kind's unit, apart from `excess`. A level has none. */
export const THRESHOLDS: Partial<Record<KindName, Pick<Limits, 'burst' | 'step' | 'doubling' | 'excess'>>> = {
  oncpu: { burst: 150_000, step: 50_000, doubling: 10_000, excess: 400_000 },
  offcpu: { burst: 300_000, step: 150_000, excess: 700_000 },
  io: { burst: 300_000, step: 150_000, excess: 700_000 },
  mem: { burst: 32 * MIB, step: 4 * MIB, excess: 128 * MIB },
  alloc: { burst: 64 * MIB, step: 16 * MIB, excess: 512 * MIB },
  tasks: { burst: 3_000_000, step: 1_000_000, excess: 10_000_000 },
};
