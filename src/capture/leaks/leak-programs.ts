import { ENTRY_ONLY } from '../../binary/allocators/functions.js';
import type { ProbePoint } from '../../binary/allocators/probe-points.js';
import type { BpfMap } from '../../linux/bpf-map.js';
import type { BpfObject } from '../../linux/bpf-object.js';
import { attachMany, attachOne, BPF_TRACE_UPROBE_MULTI, type Link, takesManyUprobes } from '../../linux/uprobes.js';
import { threadCapacity } from '../map-sizes.js';
import type { ProbeContext } from '../probes/probe.js';

/** This must match bpf/memleak.bpf.c. */
const WALKS_PER_CPU = 4;
export const MAPPING_CHANGES_BYTES = 4 << 20;
const MAPS = ['calls', 'allocations', 'mapping_changes', 'walks'];
const EXITS: ProbePoint['role'][] = ['exit', 'tail_exit'];
/**
 * Probes are attached in this order. No free may be missed, and a call seen to begin but not to end would hide those it
 * makes.
 */
const ROLES: ProbePoint['role'][] = [
  ...ENTRY_ONLY,
  ...EXITS,
  ...(['realloc', 'reallocarray', 'mremap', 'malloc', 'calloc', 'memalign', 'posix_memalign', 'mmap'] as const),
  'late_entry',
];

/** The programs of bpf/memleak.bpf.c. Each of the two ways to attach them needs its own copy. */
export class LeakPrograms {
  private readonly first: BpfObject;
  private readonly forMany?: BpfObject;
  private forOne?: BpfObject;

  constructor(private readonly context: Pick<ProbeContext, 'kernel' | 'settings' | 'withWalker'>) {
    const { kernel } = context;
    const trial = kernel.load('memleak', ['at_throw'], { walks: 1 }, [], BPF_TRACE_UPROBE_MULTI);
    const takesMany = takesManyUprobes(trial.program('at_throw'));
    kernel.unload(trial);
    this.first = this.load([], takesMany ? BPF_TRACE_UPROBE_MULTI : undefined);
    if (takesMany) this.forMany = this.first;
    else this.forOne = this.first;
  }

  map(name: string): BpfMap {
    return this.first.map(name);
  }

  /** Whether probes attached through this thread last only as long as it does. */
  needsLivingThread(pid: number, tid: number): boolean {
    return !this.forMany || pid !== tid;
  }

  /** One function for each link that the points take, to be called in order. */
  attachments(pid: number, tid: number, path: string, points: ProbePoint[]): (() => Promise<Link>)[] {
    return ROLES.flatMap((role) => {
      const probes = points.filter((point) => point.role === role);
      if (probes.length === 0) return [];
      if (this.forMany && pid === tid) {
        const program = this.forMany.program(this.nameOf(role));
        return () => attachMany(program, pid, path, probes);
      }
      this.forOne ??= this.load(MAPS.map((name) => this.map(name)));
      const program = this.forOne.program(this.nameOf(role));
      return probes.map((probe) => () => attachOne(program, tid, path, probe));
    });
  }

  close(): void {
    for (const object of [this.forMany, this.forOne]) if (object) this.context.kernel.unload(object);
  }

  private nameOf(role: ProbePoint['role']): string {
    if (role === 'late_entry') return this.nameOf('exit');
    return EXITS.includes(role) ? this.context.withWalker(`at_${role}`) : `at_${role}`;
  }

  private load(shared: BpfMap[], attachType?: number): BpfObject {
    const { kernel, settings } = this.context;
    const sizes = {
      walks: kernel.cpus * WALKS_PER_CPU,
      calls: Math.min(threadCapacity(settings), 32768),
      // Only the buckets are allocated up front. At the default interval, this is 8 GB of live memory.
      allocations: settings.memleak.sample_bytes >= 16384 ? 1 << 17 : 1 << 20,
      mapping_changes: MAPPING_CHANGES_BYTES,
    };
    const programs = [...new Set(ROLES.map((role) => this.nameOf(role)))];
    return kernel.load('memleak', programs, sizes, shared, attachType);
  }
}
