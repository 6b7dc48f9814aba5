import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { dockerRootsOf, nameFromMonitor } from './process-clues.js';

export interface ContainerNames {
  namespace?: string;
  pod?: string;
  container?: string;
}

export interface ContainerSought {
  id: string;
  podUid?: string;
  /** One of the container's processes, whose clues are then followed. That may never end. */
  pid?: number;
}

const MAX_FILE_BYTES = 8 << 20;
const MAX_NAME_LENGTH = 253;
/** What the kubelet and CRI-O call the container that only holds a Pod's namespaces. */
export const SANDBOX_NAME = 'POD';
/** Podman and ECS have these names for a Pod's pause container. */
const OTHER_SANDBOXES = /^([0-9a-f]{12}-infra|~internal~ecs~pause)$/;
const STABLE_NAME_LABELS = [
  'com.amazonaws.ecs.container-name',
  'com.docker.swarm.service.name',
  'com.hashicorp.nomad.task_name',
];

const CONTAINERD_TASKS = ['run/containerd', 'run/k3s/containerd'].map((dir) => `${dir}/io.containerd.runtime.v2.task`);
const SHARED_STORAGE = ['var/lib', 'run'].map((dir) => `${dir}/containers/storage/overlay-containers`);
const DOCKER_ROOTS = ['var/lib/docker', 'var/snap/docker/common/var-lib-docker'];
const ISULAD_ENGINES = 'var/lib/isulad/engines';

function field(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((at, key) => (typeof at === 'object' && at !== null ? Reflect.get(at, key) : undefined), value);
}

function nameOf(value: unknown): string | undefined {
  return typeof value === 'string' && value !== '' ? value.slice(0, MAX_NAME_LENGTH) : undefined;
}

/** Takes the names from annotations or labels, under containerd's keys or the kubelet's. */
function kubernetesNames(labels: unknown): ContainerNames | undefined {
  const get = (key: string) => nameOf(field(labels, `io.kubernetes.${key}`));
  const pod = get('cri.sandbox-name') ?? get('pod.name');
  const isSandbox = get('cri.container-type') === 'sandbox';
  const container = get('cri.container-name') ?? get('container.name') ?? (isSandbox ? SANDBOX_NAME : undefined);
  if (!pod && !container) return undefined;
  return { namespace: get('cri.sandbox-namespace') ?? get('pod.namespace'), pod, container };
}

function plainName(value: unknown, labels?: unknown): ContainerNames | undefined {
  const engineName = nameOf(value)?.replace(/^\//, '');
  const stable = STABLE_NAME_LABELS.map((label) => nameOf(field(labels, label))).find(Boolean) ?? engineName;
  const container = stable?.replace(OTHER_SANDBOXES, SANDBOX_NAME);
  return container ? { container } : undefined;
}

/** Takes the names from what Docker and iSulad keep of a container. */
function configuredNames(config: unknown): ContainerNames | undefined {
  const labels = field(config, 'Config', 'Labels');
  return kubernetesNames(labels) ?? plainName(field(config, 'Name'), labels);
}

/** The files of the kubelet and the container runtimes. Folder listings are kept, so make one for each round. */
export class RuntimeFiles {
  private readonly listings = new Map<string, string[]>();

  constructor(private readonly root: string) {}

  /** Each name comes from the first source that has it. */
  namesOf(sought: ContainerSought): ContainerNames {
    const names: ContainerNames = {};
    for (const found of this.sources(sought)) {
      names.namespace ??= found?.namespace;
      names.pod ??= found?.pod;
      names.container ??= found?.container;
      if (names.container && (names.pod || !sought.podUid)) break;
    }
    return names;
  }

  private *sources({ id, podUid, pid }: ContainerSought): Generator<ContainerNames | undefined> {
    for (const tasks of CONTAINERD_TASKS) {
      for (const namespace of this.list(tasks)) {
        const annotations = field(this.json(tasks, namespace, id, 'config.json'), 'annotations');
        yield kubernetesNames(annotations) ?? plainName(field(annotations, 'nerdctl/name'));
      }
    }
    for (const storage of SHARED_STORAGE) {
      yield kubernetesNames(field(this.json(storage, id, 'userdata/config.json'), 'annotations'));
    }
    for (const root of DOCKER_ROOTS) yield this.fromDocker(root, id);
    for (const engine of this.list(ISULAD_ENGINES)) {
      yield kubernetesNames(field(this.json(ISULAD_ENGINES, engine, id, 'config.json'), 'annotations'));
      yield configuredNames(field(this.json(ISULAD_ENGINES, engine, id, 'config.v2.json'), 'CommonConfig'));
    }
    yield this.fromContainerLog(id);
    for (const list of ['containers.json', 'volatile-containers.json']) {
      const entries = this.json(SHARED_STORAGE[0], list);
      const entry: unknown = Array.isArray(entries) && entries.find((it) => field(it, 'id') === id);
      yield plainName(field(entry, 'names', '0'));
    }
    for (const root of pid ? dockerRootsOf(pid) : []) yield this.fromDocker(root, id);
    if (pid) yield plainName(nameFromMonitor(pid, id));
    const podFolder = podUid && this.list('var/log/pods').find((name) => name.endsWith(`_${podUid}`));
    if (podFolder) yield { namespace: podFolder.split('_')[0], pod: podFolder.split('_')[1] };
  }

  private fromDocker(dataRoot: string, id: string): ContainerNames | undefined {
    return configuredNames(this.json(dataRoot, 'containers', id, 'config.v2.json'));
  }

  /** `<pod>_<namespace>_<container>-<id>.log`, where the kubelet cuts the id short to fit 255 characters. */
  private fromContainerLog(id: string): ContainerNames | undefined {
    for (const name of this.list('var/log/containers')) {
      const [, pod, namespace, container, idPart] = /^([^_]+)_([^_]+)_(.+)-([0-9a-f]{8,64})\.log$/.exec(name) ?? [];
      if (idPart && id.startsWith(idPart)) return { namespace, pod, container };
    }
    return undefined;
  }

  private list(folder: string): string[] {
    let names = this.listings.get(folder);
    if (!names) {
      try {
        names = readdirSync(join(this.root, folder));
      } catch {
        names = [];
      }
      this.listings.set(folder, names);
    }
    return names;
  }

  /** A runtime may be half way through writing a file, so one that cannot be read is as good as absent. */
  private json(...parts: string[]): unknown {
    const path = join(this.root, ...parts);
    try {
      const stats = statSync(path, { throwIfNoEntry: false });
      return stats?.isFile() && stats.size <= MAX_FILE_BYTES ? JSON.parse(readFileSync(path, 'utf8')) : undefined;
    } catch {
      return undefined;
    }
  }
}
