import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { printable } from '../../base/text.js';
import type { Settings } from '../../config/settings.js';
import { frameName, type ProcessLabels, processFrames } from '../../profile/frames.js';
import type { KindName } from '../../profile/kinds.js';

/**
 * From 1.0, the server picks a folded profile's type by the suffix of its name. Before, it goes by `units`. `scale`
 * converts to that type's unit. `metric` is the name that it gives our pprof of that kind.
 */
export const INGEST_TYPES: Readonly<
  Record<KindName, { suffix: string; metric: string; units: string; scale: number }>
> = {
  oncpu: { suffix: 'cpu', metric: 'process_cpu', units: 'samples', scale: 1 },
  offcpu: { suffix: 'wall', metric: 'wall', units: 'samples', scale: 1 },
  io: { suffix: 'block_duration', metric: 'mutex', units: 'lock_nanoseconds', scale: 1000 },
  mem: { suffix: 'alloc_space', metric: 'memory', units: 'bytes', scale: 1 },
  memleak: { suffix: 'inuse_space', metric: 'memory', units: 'bytes', scale: 1 },
  alloc: { suffix: 'alloc_in_new_tlab_bytes', metric: 'memory', units: 'bytes', scale: 1 },
  tasks: { suffix: 'mutex_duration', metric: 'mutex', units: 'lock_nanoseconds', scale: 1000 },
};

export const SPY_NAME = 'stackprobe';

/** Label sets that one host keeps active. A tenant may have 5,000 series by default, for all its hosts and kinds. */
export const MAX_SERIES = 100;
const SERIES_IDLE_MS = 10 * 60_000;
/** Takes the services beyond the cap, and weight that belongs to no process. */
const OTHER_SERVICE = 'other';
/** At three bytes a character, this stays under the server's 2,048 bytes. */
const MAX_LABEL_LENGTH = 512;

type Labels = Record<string, string | undefined>;

/** Where one process's stacks go. */
export interface Destination {
  /** The `name` parameter of the upload. */
  series: string;
  /** What stands in for the process's own frames. */
  rootFrames: string[];
}

export interface Naming {
  /** Call it for the heaviest process first: those are the ones that get the last free series. */
  destinationOf(kind: KindName, host: string, process?: ProcessLabels): Destination;
}

/** Values have no escaping, so the characters that would end one are replaced. */
function labelValue(value = ''): string {
  return printable(value.slice(0, MAX_LABEL_LENGTH)).replace(/[,{}]/g, '_').trim();
}

/** Up to 1.10, the server refuses a `/` in an application's name, though a label may hold one. */
function seriesName(application: string, suffix: string | undefined, labels: Labels): string {
  const pairs = Object.entries(labels).flatMap(([name, raw]) => (labelValue(raw) ? `${name}=${labelValue(raw)}` : []));
  const name = application.slice(0, MAX_LABEL_LENGTH).replace(/[^\w.-]/g, '_') + (suffix ? `.${suffix}` : '');
  return pairs.length > 0 ? `${name}{${pairs.join(',')}}` : name;
}

/** The labels that the server gives to pprof of this series at `/ingest`, from 1.13. This undoes `seriesName`. */
export function labelsOfSeries(series: string): Record<string, string> {
  const [application, pairs = ''] = series.split(/[{}]/);
  const type = Object.values(INGEST_TYPES).find(({ suffix }) => application.endsWith(`.${suffix}`));
  return {
    __name__: (type ?? INGEST_TYPES.oncpu).metric,
    // Otherwise the server takes allocations for running totals, and subtracts each from the next.
    __delta__: 'false',
    pyroscope_spy: SPY_NAME,
    service_name: application,
    ...Object.fromEntries([...pairs.matchAll(/([^,=]+)=([^,]*)/g)].map(([, name, value]) => [name, value])),
  };
}

function systemUuid(): string {
  for (const file of ['/sys/class/dmi/id/product_uuid', '/etc/machine-id']) {
    try {
      const id = readFileSync(file, 'utf8').trim().toLowerCase();
      if (id) return id;
    } catch {
      // Many virtual machines have no DMI table, and many containers no machine id.
    }
  }
  return hostname();
}

/** One series a kind, with the Pod, container and process kept as frames. */
class GalaGopherNaming implements Naming {
  private readonly uuid = systemUuid();

  constructor(private readonly settings: Settings['pyroscope']) {}

  destinationOf(kind: KindName, _host: string, process?: ProcessLabels): Destination {
    const application = `gala-gopher-${kind}-${this.uuid}`;
    // Every server takes a name without a dot as CPU time, and gala-gopher's has none.
    const suffix = kind === 'oncpu' && !application.includes('.') ? undefined : INGEST_TYPES[kind].suffix;
    // The server drops the suffix from the default service name only for folded text.
    const service_name = suffix && this.settings.format === 'pprof' ? application : undefined;
    const series = seriesName(application, suffix, { service_name, ...this.settings.labels });
    return { series, rootFrames: process ? processFrames(process) : [] };
  }
}

/** One labelled series a service. Only the program's name remains as a frame. */
class ServiceNaming implements Naming {
  /** When each active label set was last used, oldest first. */
  private readonly usedAtMs = new Map<string, number>();

  constructor(private readonly labels: Labels) {}

  destinationOf(kind: KindName, host: string, process?: ProcessLabels): Destination {
    if (!process) return { series: this.series(kind, host, OTHER_SERVICE), rootFrames: [] };
    const { service, namespace, pod, container, comm } = process;
    const program = frameName(comm) || '?';
    if (this.admit(JSON.stringify([service, namespace, pod, container]))) {
      return { series: this.series(kind, host, service, { namespace, pod, container }), rootFrames: [program] };
    }
    const rootFrames = service && service !== comm ? [frameName(service), program] : [program];
    return { series: this.series(kind, host, OTHER_SERVICE), rootFrames };
  }

  private series(kind: KindName, node: string, service: string, identity: Labels = {}): string {
    const labels = { service_name: labelValue(service) || OTHER_SERVICE, ...identity, node, ...this.labels };
    return seriesName(labels.service_name, INGEST_TYPES[kind].suffix, labels);
  }

  private admit(identity: string): boolean {
    const nowMs = performance.now();
    for (const [oldest, atMs] of this.usedAtMs) {
      if (nowMs - atMs < SERIES_IDLE_MS) break;
      this.usedAtMs.delete(oldest);
    }
    if (!this.usedAtMs.delete(identity) && this.usedAtMs.size >= MAX_SERIES) return false;
    this.usedAtMs.set(identity, nowMs);
    return true;
  }
}

export function namingFor({ pyroscope }: Settings): Naming {
  return pyroscope.url ? new ServiceNaming(pyroscope.labels) : new GalaGopherNaming(pyroscope);
}
