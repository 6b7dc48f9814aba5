import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { copyOfText } from '../../base/copy-of-text.js';
import { withDeadline } from '../../base/deadline.js';
import { SideProcess } from '../../base/side-process.js';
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

/** The rounds in which its processes' own clues are followed too, and how long that is waited for and may take. */
const CLUE_ROUNDS = [0, 1, 4];
const CLUE_WAIT_MS = 2000;
const CLUE_TIMEOUT_MS = 10_000;
/** Searches that never ended, each of which may have left a process behind. */
const MAX_HUNG_SEARCHES = 8;

interface Unknown extends ContainerSought {
  place: Place;
  rounds: number;
}

const NOWHERE: Place = Object.freeze({});

/** Names containers from cgroups and the runtimes' own files, and remembers them after they exit. */
export class Containers {
  private readonly unknown = new Map<string, Unknown>();
  private readonly searchInTurn = pLimit(2);
  private readonly searches = new Set<Promise<unknown>>();
  private hungSearches = 0;
  private readonly places = new LRUCache<string, Place>({
    max: MAX_PLACES,
    dispose: (_place, id) => this.unknown.delete(id),
  });

  /** `onNamed` is called when a place changes by itself. */
  constructor(
    private readonly root = '/',
    private readonly onNamed?: () => void,
  ) {}

  /** Resolves when the searches under way have ended, or are no longer worth waiting for. */
  async settled(): Promise<void> {
    await Promise.all(this.searches);
  }

  /** Takes the text of a process's `/proc/PID/cgroup`. All processes of a container get the same object. */
  placeOf(cgroupFileText: string, { pid, comm }: { pid?: number; comm?: string } = {}): Place {
    const { containerId: id, podUid, machine, unit } = parseCgroups(cgroupFileText);
    if (machine) return { container: machine, isMachine: true, ...(unit && { unit }) };
    if (id === undefined) return unit ? { unit } : NOWHERE;
    let place = this.places.get(id);
    if (!place) {
      // These outlive the process, and should not keep the whole text of its file.
      const kept = { id: copyOfText(id), podUid: podUid && copyOfText(podUid) };
      place = { container: id.slice(0, SHORT_ID_LENGTH) };
      this.places.set(kept.id, place);
      this.lookUp(new RuntimeFiles(this.root), { ...kept, pid, place, rounds: 0 });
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
    for (const entry of this.unknown.values()) {
      if (++entry.rounds <= EAGER_RETRIES || entry.rounds % EAGER_RETRIES === 0) this.lookUp(files, entry);
    }
  }

  private lookUp(files: RuntimeFiles, entry: Unknown): void {
    const { id, podUid, pid, rounds } = entry;
    this.unknown.set(id, entry);
    if (this.fill(entry, files.namesOf({ id, podUid })) || !pid || !CLUE_ROUNDS.includes(rounds)) return;
    // The kubelet's files name a Pod's containers, wherever the engine keeps its own.
    if (podUid || this.hungSearches >= MAX_HUNG_SEARCHES) return;
    const search = withDeadline(
      this.searchInTurn(() => this.followClues(entry)),
      CLUE_WAIT_MS,
    ).finally(() => this.searches.delete(search));
    this.searches.add(search);
  }

  private async followClues(entry: Unknown): Promise<void> {
    const { id, pid } = entry;
    if (!this.unknown.has(id)) return;
    const finder = new SideProcess<object, ContainerNames>('dist/jobs/clue-finder.js', {
      timeoutMs: CLUE_TIMEOUT_MS,
      niceness: 0,
    });
    try {
      if (this.fill(entry, await finder.ask({ root: this.root, sought: { id, pid } }))) this.onNamed?.();
    } catch {
      this.hungSearches++;
      entry.rounds = Math.max(entry.rounds, ...CLUE_ROUNDS);
    } finally {
      finder.stop();
    }
  }

  /** Returns whether nothing is left to find. */
  private fill({ id, podUid, place }: Unknown, names: ContainerNames): boolean {
    for (const key of ['namespace', 'pod', 'container'] as const) if (names[key]) place[key] = names[key];
    const isNamed = names.container !== undefined && (podUid === undefined || names.pod !== undefined);
    if (isNamed) this.unknown.delete(id);
    return isNamed;
  }
}

/** `namespace/container`, else the container, else the systemd service without its ending, else the program. */
export function serviceName({ namespace, container, unit, isMachine }: Place, program: string): string {
  const local = unit?.replace(/\.service$/, '') || program;
  if (!container) return local;
  if (isMachine) return `${container}/${local}`;
  return namespace ? `${namespace}/${container}` : container;
}
