import type { LimitFunction } from 'p-limit';
import { readU64 } from '../base/byte-cursor.js';
import { isOwnProcess } from '../base/own-processes.js';
import { packageFile } from '../base/package-files.js';
import { Pending } from '../base/pending.js';
import type { BpfMap } from '../linux/bpf-map.js';
import { readProc } from '../linux/procfs.js';
import { PROCESS, PROCESS_KEY, u32 } from '../linux/records.js';
import { type Rights, rightsOf } from '../linux/rights.js';
import type { SharedMaps } from '../linux/shared-maps.js';
import { OWN_SERVICE, type ProcessLabels } from '../profile/frames.js';
import type { SampledProcess } from '../profile/sample.js';
import type { Applications, Verdict } from './applications.js';
import { type Containers, type Place, serviceName } from './containers/containers.js';
import { hasExited } from './family.js';
import type { Handles, Owner } from './handles.js';
import { scriptNameOf } from './script-name.js';

const MAX_CMDLINE_BYTES = 32 << 10;
const EXIT_CHECK_MS = 60_000;
const UNKNOWN_COMM = '?';
const OUR_BUNDLES = packageFile('dist/');
const UNJUDGED: Verdict = { isExcluded: false, isNamed: false, debugDirs: [] };

/** What the probes say of a process when they first meet it. */
export interface Announcement {
  hostPid: number;
  uid: number;
  comm: string;
  isKernelThread: boolean;
  /** Ids under /proc whose cgroups are this process's, for it may be gone already. */
  cgroupSources: number[];
  origin?: Origin;
}

/** What tells a service's own process from those that it starts. */
export interface Origin {
  /** It differs for another executable file. */
  version: number;
  /** When the process began that program, since the boot. */
  beganNs: number;
  hasParentsProgram: boolean;
  hasParentsCgroups: boolean;
}

let processesMet = 0;

export class Process implements SampledProcess, Owner {
  /** Tells it from other processes in 30 bits, and is never 0. */
  readonly serial = (processesMet++ % 2 ** 30) + 1;
  /** The pid in the outermost PID namespace. It is 0 if the process's notice never came. */
  hostPid = 0;
  uid = 0;
  comm = UNKNOWN_COMM;
  isKernelThread = false;
  place: Place = {};
  /** Its command line, where its service's name or the settings need that. */
  words?: string[];
  /** This is set while the command line is being read. Until then the verdict may be wrong. */
  describing?: Promise<void>;
  verdict = UNJUDGED;
  isReplacedByExec = false;
  calls?: LimitFunction;
  /** What its service is called outside units and containers, where that is not its own name. */
  program?: string;
  isOurs = false;
  origin?: Origin;
  /** Its on-CPU samples so far. */
  samples = 0;
  private lastRead?: { rights?: Rights };

  constructor(
    readonly id: number,
    readonly key: Buffer,
  ) {}

  get pid(): number {
    return this.key.readUInt32LE(PROCESS_KEY.pid);
  }

  /** Gives the process's start, counted from the boot. */
  get startedNs(): number {
    return readU64(this.key, PROCESS_KEY.start_ns);
  }

  /** They are read anew for each piece of work, as a process may give them up at any moment. */
  get rights(): Rights | undefined {
    if (!this.lastRead) queueMicrotask(() => Object.assign(this, { lastRead: undefined }));
    this.lastRead ??= { rights: rightsOf(this.pid, this.uid) };
    return this.lastRead.rights;
  }

  get isExcluded(): boolean {
    return this.verdict.isExcluded;
  }

  get labels(): ProcessLabels {
    const { comm, place } = this;
    const { namespace, pod, container } = place;
    const service = this.verdict.service ?? serviceName(place, this.isOurs ? OWN_SERVICE : (this.program ?? comm));
    return { pid: this.pid, comm, service, namespace, pod, container };
  }
}

/** A pid has 22 bits. The 30 below it tell apart the processes that have had that pid. */
function idAt(bytes: Buffer, at: number): number {
  const life = bytes.readInt32LE(at + PROCESS_KEY.start_ns) + bytes.readInt32LE(at + PROCESS_KEY.exec_count);
  return bytes.readUInt32LE(at + PROCESS_KEY.pid) * 2 ** 30 + (life & (2 ** 30 - 1));
}

/** The processes that the probes have met: who each is, and whether it is to be profiled. */
export class ProcessTable {
  private readonly byId = new Map<number, Process>();
  private readonly byHostPid = new Map<number, Process>();
  private readonly describing = new Set<Promise<void>>();
  /** The probes have been told to pass these processes over. */
  private readonly passedOver = new Set<Process>();
  private readonly records: BpfMap;
  private readonly excluded: BpfMap;
  private readonly namedPids: BpfMap;
  private walksOwnStacks = false;
  private checkedExitsAtMs = performance.now();

  constructor(
    kernel: SharedMaps,
    private readonly handles: Pick<Handles, 'read'>,
    private readonly containers: Containers,
    private applications: Applications,
  ) {
    this.records = kernel.map('processes');
    this.excluded = kernel.map('excluded');
    this.namedPids = kernel.map('named_pids');
  }

  [Symbol.iterator](): Iterator<Process> {
    return this.byId.values();
  }

  /** The process whose key is at this offset. */
  at(bytes: Buffer, at: number): Process {
    const known = this.byId.get(idAt(bytes, at));
    if (known) return known;
    const process = this.add(bytes, at);
    process.comm = readProc(`${process.pid}/comm`)?.slice(0, -1) ?? UNKNOWN_COMM;
    this.describe(process, [process.pid]);
    return process;
  }

  announced(bytes: Buffer, at: number, { cgroupSources, ...facts }: Announcement): Process {
    const process = this.byId.get(idAt(bytes, at)) ?? this.add(bytes, at);
    const before = this.byHostPid.get(facts.hostPid);
    if (before && before !== process) before.isReplacedByExec = before.key.compare(process.key, 0, 8, 0, 8) === 0;
    this.byHostPid.set(facts.hostPid, Object.assign(process, facts));
    this.describe(process, cgroupSources);
    return process;
  }

  /** Resolves when the verdicts asked for so far are in, or have stalled. */
  async settled(): Promise<void> {
    await Promise.all([...this.describing, this.containers.settled()]);
  }

  /** Judges every process again, after new settings or once a container's name is known. */
  rejudge(applications: Applications = this.applications): void {
    const needsWords = applications.needsCmdline && !this.applications.needsCmdline;
    this.applications = applications;
    for (const process of this.byId.values()) {
      if (needsWords) this.readWords(process);
      this.judge(process);
    }
  }

  /** The probes drop their record when a process is gone, and change its key at an exec. */
  isAlive(process: Process): boolean {
    return this.recordOf(process) !== undefined;
  }

  /**
   * The probes drop a record when its process is reaped, which a careless parent never does. They also miss a few, as
   * the kernel skips a program while another run of it is preempted on that CPU. This drops those records, and those of
   * processes outside our namespace, which the probes make again if needed.
   */
  dropExited(nowMs: number = performance.now()): void {
    if (nowMs - this.checkedExitsAtMs < EXIT_CHECK_MS) return;
    this.checkedExitsAtMs = nowMs;
    this.records.forEach((hostPids, hostPidAt, records, at) => {
      const pid = records.readUInt32LE(at + PROCESS.key + PROCESS_KEY.pid);
      if (hasExited(readProc(`${pid}/status`))) this.records.delete(hostPids.subarray(hostPidAt));
    });
  }

  allocatorCallsOf(process: Process): number {
    const record = this.recordOf(process);
    return record ? readU64(record, PROCESS.allocator_calls) : 0;
  }

  remove(process: Process): void {
    if (this.byId.get(process.id) === process) this.byId.delete(process.id);
    if (this.byHostPid.get(process.hostPid) === process) this.byHostPid.delete(process.hostPid);
    if (this.passedOver.delete(process)) this.excluded.delete(process.key);
  }

  private recordOf({ hostPid, key }: Process): Buffer | undefined {
    const record = this.records.get(u32(hostPid));
    return record && key.compare(record, PROCESS.key, PROCESS.key + PROCESS_KEY.bytes) === 0 ? record : undefined;
  }

  private add(bytes: Buffer, at: number): Process {
    // The key is not taken from the shared pool, of which one long-lived process would pin a whole slab.
    const process = new Process(
      idAt(bytes, at),
      Buffer.alloc(PROCESS_KEY.bytes, bytes.subarray(at, at + PROCESS_KEY.bytes)),
    );
    process.isOurs = isOwnProcess(process.pid);
    this.byId.set(process.id, process);
    return process;
  }

  private describe(process: Process, cgroupSources: number[]): void {
    for (const id of cgroupSources) {
      // An exiting task shows the root on cgroup v1, so an empty answer asks the next.
      process.place = this.containers.placeOf((id && readProc(`${id}/cgroup`)) || '', { pid: id, comm: process.comm });
      if (process.place.container ?? process.place.unit) break;
    }
    // Outside units and containers, an interpreter's service is named by its script.
    const mayRunScript = !process.isKernelThread && !process.isOurs && !process.place.container && !process.place.unit;
    if (this.applications.needsCmdline || mayRunScript) this.readWords(process);
    this.judge(process);
  }

  private readWords(process: Process): void {
    const pending = new Pending();
    const describing = pending.over.then(() => {
      this.describing.delete(describing);
      if (process.describing === describing) process.describing = undefined;
      this.judge(process);
    });
    this.describing.add(describing);
    process.describing = describing;
    void this.handles
      .read(process, `/proc/${process.pid}/cmdline`, MAX_CMDLINE_BYTES, pending.end, 'bulk')
      .then((text) => {
        // After an exec, it is another program's.
        if (text && !process.isReplacedByExec) process.words = text.split('\0');
      })
      .catch(() => {})
      .finally(pending.end);
  }

  /** The probes walk our own user stacks only if we are followed, or among the pids that were named. */
  private walkOwnStacks(isWanted: boolean): void {
    if (isWanted === this.walksOwnStacks) return;
    this.walksOwnStacks = isWanted;
    if (isWanted) this.namedPids.set(u32(process.pid), u32(1));
    else this.namedPids.delete(u32(process.pid));
  }

  private judge(process: Process): void {
    const { comm, words, place } = process;
    // Our commands, and another instance's helpers, would otherwise be services called `main.js` and `reader.js`.
    const script = words && (words.some((word) => word.startsWith(OUR_BUNDLES)) ? OWN_SERVICE : scriptNameOf(words));
    // After the slash comes a CPU, a device or a worker's number.
    process.program = process.isKernelThread ? comm.split('/')[0] : script;
    process.verdict = this.applications.judge({ ...place, comm, cmdline: words?.join(' ').trimEnd() });
    if (process.pid === globalThis.process.pid) this.walkOwnStacks(process.verdict.isNamed);
    const isPassedOver = process.isExcluded && !process.describing && this.byId.get(process.id) === process;
    if (isPassedOver === this.passedOver.has(process)) return;
    if (isPassedOver) {
      this.passedOver.add(process);
      this.excluded.set(process.key, u32(1));
    } else {
      this.passedOver.delete(process);
      this.excluded.delete(process.key);
    }
  }
}
