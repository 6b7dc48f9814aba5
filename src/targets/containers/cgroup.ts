/** What a process's cgroup paths say about it. */
export interface CgroupIdentity {
  containerId?: string;
  podUid?: string;
  /** An LXC or systemd-nspawn container, which has services of its own. */
  machine?: string;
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
/** Each gives the machine's name: LXC and Incus, old LXC and Proxmox, libvirt, and systemd-nspawn. */
const MACHINES = [
  /\/lxc\.payload[./]([^/]+)/,
  /^\/lxc\/([^/]+)/,
  /\/machine-lxc\\x2d(?:\d+\\x2d)?([^/]+)\.scope/,
  /\/(?:systemd-nspawn@|machine-)?([^/]+)\.(?:service|scope)\/payload(?=\/|$)/,
];
/**
 * Instances that are made for one use: a socket's, as `instance_from_socket` in systemd names them (a count, then
 * addresses or a pid and a uid), and those with a random id. Others, such as `postgresql@15-main`, are chosen names.
 */
const PASSING_INSTANCE =
  /@(\d+-(unknown|\d+(-\d+|_\d+)+|.*:.*)|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12})(?=\.service$)/;
/** What `systemd-run` calls a command that was given no name. */
const NAMELESS = /^run-(u\d+|r[0-9a-f]{32}|p\d+-i\d+|\d+)\.service$/;

const unescaped = (name: string): string =>
  name.replace(/\\x([0-9a-f]{2})/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));

function unitIn(path: string): string | undefined {
  const innermost = path.split('/').findLast((part) => /\.(service|scope)$/.test(part));
  if (!innermost?.endsWith('.service') || NAMELESS.test(innermost)) return undefined;
  return innermost.replace(PASSING_INSTANCE, '');
}

function serviceIn(path: string): CgroupIdentity {
  for (const pattern of MACHINES) {
    const match = pattern.exec(path);
    if (match) return { machine: unescaped(match[1]), unit: unitIn(path.slice(match.index + match[0].length)) };
  }
  return { unit: unitIn(path) };
}

/** Reads the text of `/proc/PID/cgroup`, in which any line may be the telling one on cgroup v1 and hybrid hosts. */
export function parseCgroups(text: string): CgroupIdentity {
  let service: CgroupIdentity = {};
  for (const line of text.slice(0, MAX_TEXT_LENGTH).split('\n')) {
    const [, controllers, path] = /^\d+:([^:]*):(.*?)(?: \(deleted\))?$/.exec(line) ?? [];
    if (path === undefined) continue;
    const parts = path.split('/');
    // The outermost id is the one that this host's runtime gave. A container names the cgroups below it as it likes,
    // unless it is itself a node, as in kind: then a Pod lies between the two.
    const podAt = parts.findIndex((part) => POD.test(part));
    const container = parts.slice(Math.max(podAt, 0)).find((part) => CONTAINER.test(part) && !MONITOR.test(part));
    if (container) {
      const podUid = podAt < 0 ? undefined : POD.exec(parts[podAt])?.[1].replaceAll('_', '-');
      return { containerId: CONTAINER.exec(container)?.[1], podUid };
    }
    if (controllers !== '' && controllers !== 'name=systemd') continue;
    const found = serviceIn(path);
    if (found.unit ?? (found.machine && !service.unit)) service = found;
  }
  return service;
}
