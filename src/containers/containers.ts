import { LRUCache } from 'lru-cache';
import { parseCgroups } from './cgroup.js';
import { type ContainerNames, type ContainerSought, RuntimeFiles, SANDBOX_NAME } from './runtime-files.js';

/** Where a process runs: in a container, perhaps of a Pod, or in a systemd service such as `nginx.service`. */
export interface Place extends ContainerNames {
  unit?: string;
  /** The container is a whole system, whose services are told apart. */
  isMachine?: boolean;
}

const SHORT_ID_LENGTH = 12;
const MAX_PLACES = 4096;
/** An unknown container is looked up in each of this many rounds, and after that in one of this many. */
const EAGER_RETRIES = 10;

const NOWHERE: Place = Object.freeze({});

/** Names containers from cgroups and the runtimes' own files, and remembers them after they exit. */
export class Containers {
  private readonly unknown = new Map<string, ContainerSought & { place: Place; rounds: number }>();
  private readonly places = new LRUCache<string, Place>({
    max: MAX_PLACES,
    dispose: (_place, id) => this.unknown.delete(id),
  });

  constructor(private readonly root = '/') {}

  /** Takes the text of a process's `/proc/PID/cgroup`. All processes of a container get the same object. */
  placeOf(cgroupFileText: string, { pid, comm }: { pid?: number; comm?: string } = {}): Place {
    const { containerId: id, podUid, machine, unit } = parseCgroups(cgroupFileText);
    if (machine) return { container: machine, isMachine: true, ...(unit && { unit }) };
    if (id === undefined) return unit ? { unit } : NOWHERE;
    let place = this.places.get(id);
    if (!place) {
      place = { container: id.slice(0, SHORT_ID_LENGTH) };
      this.places.set(id, place);
      const sought = { id, podUid, pid };
      if (!fill(place, new RuntimeFiles(this.root), sought)) this.unknown.set(id, { ...sought, place, rounds: 0 });
    }
    const unknown = this.unknown.get(id);
    if (unknown) unknown.pid = pid;
    // The kubelet keeps no log for the container that only holds a Pod's namespaces.
    if (unknown && podUid && comm === 'pause') place.container = SANDBOX_NAME;
    return place;
  }

  /** Looks again for the containers that lack a name, and changes their places where it finds one. */
  retryUnknown(): void {
    const files = new RuntimeFiles(this.root);
    for (const [id, entry] of this.unknown) {
      if (++entry.rounds > EAGER_RETRIES && entry.rounds % EAGER_RETRIES !== 0) continue;
      if (fill(entry.place, files, entry)) this.unknown.delete(id);
    }
  }
}

/** Returns whether nothing is left to find. */
function fill(place: Place, files: RuntimeFiles, sought: ContainerSought): boolean {
  const names = files.namesOf(sought);
  for (const key of ['namespace', 'pod', 'container', 'task'] as const) if (names[key]) place[key] = names[key];
  return names.container !== undefined && (sought.podUid === undefined || names.pod !== undefined);
}
