import { Failure, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { Settings } from '../../config/settings.js';
import { KIND_NAMES, type KindName } from '../../profile/kinds.js';
import { MEMORY } from './mem.js';
import { WAITS } from './offcpu.js';
import { ON_CPU } from './oncpu.js';
import type { Probe, ProbeContext, ProbeType } from './probe.js';

// The code of these is loaded only when they are on.
const LEAKS: ProbeType = {
  kinds: ['memleak'],
  load: async (context) => (await import('./memleak.js')).loadLeakProbe(context),
};
const ALLOCATIONS: ProbeType = {
  kinds: ['alloc'],
  load: async (context) => (await import('./alloc.js')).loadAllocProbe(context),
};
const TASKS: ProbeType = {
  kinds: ['tasks'],
  load: async (context) => (await import('./tasks.js')).loadTaskProbe(context),
};

/** Probes begin in this order, with the slowest to attach first. */
export const PROBE_TYPES: ProbeType[] = [LEAKS, ALLOCATIONS, TASKS, MEMORY, WAITS, ON_CPU];

const kindsOf = (type: ProbeType, { flame_name }: Settings): KindName[] =>
  type.kinds.filter((kind) => flame_name[kind]);

/** The probes that are running. One that fails is reported, and the others go on. */
export class ProbeSet {
  kinds: KindName[] = [];
  private readonly running = new Map<ProbeType, Probe>();
  private slowdown = 1;

  [Symbol.iterator](): Iterator<Probe> {
    return this.running.values();
  }

  /** Makes the probes match the settings. If none would run, it fails and leaves them as they were. */
  async update(context: ProbeContext, { replacesAll = false } = {}): Promise<void> {
    const { settings } = context;
    const wanted = PROBE_TYPES.filter((type) => kindsOf(type, settings).length > 0);
    const kept = replacesAll ? [] : wanted.filter((type) => this.running.has(type));
    const started = new Map<ProbeType, Probe>();
    const problems: string[] = [];
    const attempt = async (type: ProbeType, action: () => void | Promise<void>) => {
      try {
        await action();
      } catch (error) {
        problems.push(`cannot collect ${kindsOf(type, settings).join(' and ')}: ${messageOf(error)}`);
        await started.get(type)?.close();
        started.delete(type);
      }
    };

    for (const type of wanted.filter((type) => !kept.includes(type))) {
      await attempt(type, async () =>
        started
          .set(type, await type.load(context))
          .get(type)
          ?.prepare?.(),
      );
    }
    for (const [type, probe] of started) {
      await attempt(type, () => {
        probe.setRate?.(settings, this.slowdown);
        probe.begin?.();
      });
    }
    if (started.size + kept.length === 0) throw new Failure(problems.join('; ') || 'no kind is on in flame_name');

    const stopped = [...this.running].filter(([type]) => !kept.includes(type));
    for (const [type] of stopped) this.running.delete(type);
    for (const type of kept) {
      const probe = this.running.get(type);
      await attempt(type, () => {
        probe?.setRate?.(settings, this.slowdown);
        return probe?.reconfigure?.(settings);
      });
    }
    for (const [type, probe] of started) this.running.set(type, probe);
    const kinds = [...this.running.keys()].flatMap((type) => kindsOf(type, settings));
    this.kinds = KIND_NAMES.filter((kind) => kinds.includes(kind));
    for (const problem of problems) log.error(problem);
    await Promise.all(stopped.map(([, probe]) => probe.close()));
  }

  /** It holds for the probes that start later too. */
  setSlowdown(factor: number, settings: Settings): void {
    this.slowdown = factor;
    for (const probe of this) probe.setRate?.(settings, factor);
  }

  async close(): Promise<void> {
    await Promise.all([...this].map((probe) => probe.close()));
    this.running.clear();
  }
}
