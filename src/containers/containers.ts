import { ByteCappedCache } from '../base/byte-capped-cache.js';
import { parseCgroups } from './cgroup.js';
import { type ContainerNames, RuntimeFiles } from './runtime-files.js';

/** Where a process runs: in a container, perhaps of a Pod, or in a systemd service such as `nginx.service`. */
export interface Place extends ContainerNames {
  unit?: string;
}

const SHORT_ID_LENGTH = 12;
const PLACE_BYTES = 512;
const MAX_PLACES = 4096;
/** An unknown container is looked up in each of this many rounds, and after that in one of this many. */
const EAGER_RETRIES = 10;

const NOWHERE: Place = Object.freeze({});

/** Names containers from cgroups and the runtimes' own files, and remembers them after they exit. */
export class Containers {
  private readonly unknown = new Map<string, { place: Place; podUid?: string; rounds: number }>();
  private readonly places = new ByteCappedCache<string, Place>(MAX_PLACES * PLACE_BYTES, (_place, key) =>
    this.unknown.delete(key),
  );

  constructor(private readonly root = '/') {}

  /** Takes the text of `/proc/PID/cgroup`. All processes of a container get the same object. */
  placeOf(cgroupFileText: string): Place {
    const { containerId, podUid, unit } = parseCgroups(cgroupFileText);
    const key = containerId ?? unit;
    if (key === undefined) return NOWHERE;
    let place = this.places.get(key);
    if (place) return place;
    place = containerId ? { container: containerId.slice(0, SHORT_ID_LENGTH) } : { unit };
    this.places.set(key, place, PLACE_BYTES);
    if (containerId && !fill(place, new RuntimeFiles(this.root), containerId, podUid)) {
      this.unknown.set(containerId, { place, podUid, rounds: 0 });
    }
    return place;
  }

  /** Looks again for the containers that lack a name, and changes their places where it finds one. */
  retryUnknown(): void {
    const files = new RuntimeFiles(this.root);
    for (const [id, entry] of this.unknown) {
      if (++entry.rounds > EAGER_RETRIES && entry.rounds % EAGER_RETRIES !== 0) continue;
      if (fill(entry.place, files, id, entry.podUid)) this.unknown.delete(id);
    }
  }
}

/** Returns whether nothing is left to find. */
function fill(place: Place, files: RuntimeFiles, id: string, podUid: string | undefined): boolean {
  const names = files.namesOf(id, podUid);
  for (const key of ['namespace', 'pod', 'container'] as const) if (names[key]) place[key] = names[key];
  return names.container !== undefined && (podUid === undefined || names.pod !== undefined);
}

/** `namespace/container`, else the container, else the systemd service without its ending, else the process. */
export function serviceName({ namespace, container, unit }: Place, comm: string): string {
  if (container) return namespace ? `${namespace}/${container}` : container;
  return unit?.replace(/\.service$/, '') || comm;
}
