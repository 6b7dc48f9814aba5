/** What a process's cgroup paths say about it. */
export interface CgroupIdentity {
  containerId?: string;
  podUid?: string;
  /** The systemd service, such as `nginx.service`. */
  unit?: string;
}

const MAX_TEXT_LENGTH = 64 << 10;
/** `ID`, `docker-ID.scope`, `….slice:cri-containerd:ID` and the like. */
const CONTAINER = /(?:^|[-:])([0-9a-f]{64})(?:\.scope)?$/;
/** CRI-O's and Podman's monitor carries the id of the container that it is outside of. */
const MONITOR = /conmon-/;
/** The systemd driver writes the UID's dashes as underscores. A static Pod's UID has none. */
const POD = /(?:^|-)pod([0-9a-f][0-9a-f_-]{31,35})(?:$|\.slice)/;

/** Reads the text of `/proc/PID/cgroup`, in which any line may be the telling one on cgroup v1 and hybrid hosts. */
export function parseCgroups(text: string): CgroupIdentity {
  let unit: string | undefined;
  for (const line of text.slice(0, MAX_TEXT_LENGTH).split('\n')) {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    if (path === undefined) continue;
    const parts = path.replace(/ \(deleted\)$/, '').split('/');
    // The outermost id is the one that this host's runtime gave. A container names the cgroups below it as it likes,
    // unless it is itself a node, as in kind: then a Pod lies between the two.
    const podAt = parts.findIndex((part) => POD.test(part));
    const container = parts.slice(Math.max(podAt, 0)).find((part) => CONTAINER.test(part) && !MONITOR.test(part));
    if (container) {
      const podUid = podAt < 0 ? undefined : POD.exec(parts[podAt])?.[1].replaceAll('_', '-');
      return { containerId: CONTAINER.exec(container)?.[1], podUid };
    }
    if (controllers !== '' && controllers !== 'name=systemd') continue;
    const innermost = parts.findLast((part) => /\.(service|scope)$/.test(part));
    if (innermost?.endsWith('.service')) unit = innermost;
  }
  return { unit };
}
