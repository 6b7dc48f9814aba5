import { existsSync } from 'node:fs';
import { readU64 } from '../base/byte-cursor.js';
import type { Containers, Place } from '../containers/containers.js';
import { serviceName } from '../containers/service-name.js';
import type { BpfMap } from '../linux/bpf-map.js';
import { readProc } from '../linux/procfs.js';
import { PROCESS, PROCESS_KEY, u32 } from '../linux/records.js';
import type { Applications, Verdict } from '../processes/applications.js';
import { statOf } from '../processes/family.js';
import { scriptNameOf } from '../processes/script-name.js';
import type { ProcessLabels } from '../profile/frames.js';
import type { SampledProcess } from '../profile/sample.js';
import type { Kernel } from './kernel/kernel.js';

const MAX_CMDLINE_BYTES = 32 << 10;
const EXIT_CHECK_MS = 60_000;
const UNKNOWN_COMM = '?';

interface Description {
  comm: string;
  words?: string[];
  isKernelThread?: boolean;
  place: Place;
}

export class Process implements SampledProcess {
  /** In the outermost PID namespace; 0 if its notice never came. */
  hostPid = 0;
  isReplacedByExec = false;
  /** What its service is called outside units and containers, where that is not its own name. */
  program?: string;

  constructor(
    readonly id: number,
    readonly key: Buffer,
    public description: Description,
    public verdict: Verdict,
  ) {}

  get pid(): number {
    return this.key.readUInt32LE(PROCESS_KEY.pid);
  }

  get labels(): ProcessLabels {
    const { comm, place } = this.description;
    const { namespace, pod, container } = place;
    const service = this.verdict.service ?? serviceName(place, this.program ?? comm);
    return { pid: this.pid, comm, service, namespace, pod, container };
  }
}

/** A pid has 22 bits. The 30 below it tell apart the processes that have had that pid. */
function idAt(bytes: Buffer, at: number): number {
  const life = bytes.readInt32LE(at + PROCESS_KEY.start_ns) + bytes.readInt32LE(at + PROCESS_KEY.exec_count);
  return bytes.readUInt32LE(at + PROCESS_KEY.pid) * 2 ** 30 + (life & (2 ** 30 - 1));
}

/** A zombie that is the only thread left counts. One whose other threads still run does not. */
function hasExited(pid: number): boolean {
  return statOf(pid)?.hasExited ?? !existsSync(`/proc/${pid}`);
}

/** The processes that the probes have met: who each is, and whether it is to be profiled. */
export class ProcessTable {
  private readonly byId = new Map<number, Process>();
  private readonly byHostPid = new Map<number, Process>();
  private readonly records: BpfMap;
  private readonly excluded: BpfMap;
  private checkedExitsAtMs = performance.now();

  constructor(
    kernel: Pick<Kernel, 'map'>,
    private readonly containers: Containers,
    private applications: Applications,
  ) {
    this.records = kernel.map('processes');
    this.excluded = kernel.map('excluded');
  }

  [Symbol.iterator](): Iterator<Process> {
    return this.byId.values();
  }

  /** The process whose key is at this offset. */
  at(bytes: Buffer, at: number): Process {
    return (
      this.byId.get(idAt(bytes, at)) ?? this.add(bytes, at, this.describe(bytes.readUInt32LE(at + PROCESS_KEY.pid)))
    );
  }

  /** `cgroupSources` are ids under /proc whose cgroups are this process's, for it may be gone already. */
  announced(bytes: Buffer, at: number, hostPid: number, comm: string, cgroupSources: number[]): Process {
    const description = this.describe(bytes.readUInt32LE(at + PROCESS_KEY.pid), comm, cgroupSources);
    const process = this.byId.get(idAt(bytes, at)) ?? this.add(bytes, at, description);
    const before = this.byHostPid.get(hostPid);
    if (before && before !== process) before.isReplacedByExec = before.key.compare(process.key, 0, 8, 0, 8) === 0;
    process.hostPid = hostPid;
    process.description = description;
    this.byHostPid.set(hostPid, process);
    this.judge(process);
    return process;
  }

  /** For a process that no probe has met yet. */
  verdictOn(pid: number): Verdict {
    return this.verdictFor(this.describe(pid));
  }

  /** Judges every process again, after new settings or once a container's name is known. */
  rejudge(applications: Applications = this.applications): void {
    this.applications = applications;
    for (const process of this.byId.values()) this.judge(process);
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
      if (hasExited(pid)) this.records.delete(hostPids.subarray(hostPidAt));
    });
  }

  allocatorCallsOf(process: Process): number {
    const record = this.recordOf(process);
    return record ? readU64(record, PROCESS.allocator_calls) : 0;
  }

  remove(process: Process): void {
    this.byId.delete(process.id);
    if (this.byHostPid.get(process.hostPid) === process) this.byHostPid.delete(process.hostPid);
    if (process.verdict.isExcluded) this.excluded.delete(process.key);
  }

  private recordOf({ hostPid, key }: Process): Buffer | undefined {
    const record = this.records.get(u32(hostPid));
    return record && key.compare(record, PROCESS.key, PROCESS.key + PROCESS_KEY.bytes) === 0 ? record : undefined;
  }

  private add(bytes: Buffer, at: number, description: Description): Process {
    // Not from the shared pool, of which one long-lived process would pin a whole slab.
    const key = Buffer.alloc(PROCESS_KEY.bytes, bytes.subarray(at, at + PROCESS_KEY.bytes));
    const process = new Process(idAt(bytes, at), key, description, this.verdictFor(description));
    process.program = this.programOf(description);
    this.byId.set(process.id, process);
    if (process.verdict.isExcluded) this.excluded.set(key, u32(1));
    return process;
  }

  private describe(pid: number, knownComm?: string, cgroupSources: number[] = [pid]): Description {
    const comm = knownComm ?? readProc(`${pid}/comm`)?.slice(0, -1) ?? UNKNOWN_COMM;
    let place: Place = {};
    for (const id of cgroupSources) {
      // An exiting task shows the root on cgroup v1, so an empty answer asks the next.
      place = this.containers.placeOf((id && readProc(`${id}/cgroup`)) || '', { pid: id, comm });
      if (place.container ?? place.unit) break;
    }
    return { comm, place, words: this.wordsOf(pid), isKernelThread: comm.includes('/') && statOf(pid)?.isKernelThread };
  }

  private wordsOf(pid: number): string[] | undefined {
    if (!this.applications.needsCmdline) return undefined;
    return readProc(`${pid}/cmdline`, MAX_CMDLINE_BYTES)?.split('\0');
  }

  private programOf({ comm, words, isKernelThread }: Description): string | undefined {
    // After the slash comes a CPU, a device or a worker's number.
    if (isKernelThread) return comm.split('/')[0];
    return words && this.applications.namesByScript ? scriptNameOf(words) : undefined;
  }

  private verdictFor({ comm, words, place }: Description): Verdict {
    return this.applications.judge({ ...place, comm, cmdline: words?.join(' ').trimEnd() });
  }

  private judge(process: Process): void {
    const wasExcluded = process.verdict.isExcluded;
    process.description.words ??= this.wordsOf(process.pid);
    process.program = this.programOf(process.description);
    process.verdict = this.verdictFor(process.description);
    if (process.verdict.isExcluded === wasExcluded) return;
    if (wasExcluded) this.excluded.delete(process.key);
    else this.excluded.set(process.key, u32(1));
  }
}
