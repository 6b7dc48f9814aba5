import { closeSync, statSync } from 'node:fs';
import { readU64 } from '../base/byte-cursor.js';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { Settings } from '../config/settings.js';
import { firstOutput, nextOutput } from '../linux/bpf-iterator.js';
import type { BpfMap } from '../linux/bpf-map.js';
import { type BpfLink, BpfObject } from '../linux/bpf-object.js';
import { libbpf } from '../linux/libbpf.js';
import { PAGE_BYTES } from '../linux/libc.js';
import { Mapped, PROTECTION } from '../linux/mmap.js';
import { hasBpfLoop } from '../linux/prerequisites.js';
import { readProc, sysctl } from '../linux/procfs.js';
import { CONTROL, u32, u64 } from '../linux/records.js';
import { type FileFacts, fileFactsAt, type SharedMaps } from '../linux/shared-maps.js';
import type { OpenFile } from '../linux/target-files.js';
import { COUNTING_MAPS, GROWING_MAPS, type MapSizes, mapSizesFor } from './map-sizes.js';

type ControlField = Exclude<keyof typeof CONTROL, 'bytes' | 'revision'>;

const LIFECYCLE_HOOKS = ['on_fork', 'on_exec', 'on_free'];
/** The programs that run only when user space asks. */
const ON_REQUEST = ['announce_targets', 'identify_file', 'describe_address'];
/** Every object has its own of these. */
const PRIVATE_MAPS = ['walks', 'answer', 'asked_address'];
/** The probes remember what they find in these, until the revision changes. */
const REMEMBERED_MAPS = ['files', 'runtimes', 'named_pids', 'excluded'];
/** These objects store no stacks and count nothing. */
const NOT_COUNTING = ['lifecycle', 'lineage', 'oncpu', 'deferred', 'exits'];
const DEFAULT_KERNEL_WALKER_DEPTH = 127;

/** On arm64, the bits above the highest user address hold a signature. Our own stack is near that address. */
function addressMask(): bigint {
  const stackEnd = /-([0-9a-f]+) .*\[stack\]$/m.exec(readProc('self/maps', 1 << 20) ?? '')?.[1];
  if (process.arch !== 'arm64' || !stackEnd) return BigInt.asUintN(64, -1n);
  return (1n << BigInt((BigInt(`0x${stackEnd}`) - 1n).toString(2).length)) - 1n;
}

/** The part of stackprobe that lives in the kernel and that all probes share: the maps and their settings. */
export class Kernel implements SharedMaps {
  readonly sizes: MapSizes;
  readonly cpus = libbpf().possibleCpus();
  /** The ending of the programs that have our own walker in a form that this kernel takes, if it takes either. */
  readonly walkerSuffix?: '' | '_sw';
  readonly pidNamespace = statSync('/proc/self/ns/pid').ino;
  hasCountingMaps = false;
  private readonly lifecycle: BpfObject;
  private readonly objects = new Set<BpfObject>();
  private readonly shared = new Map<string, BpfMap>();
  private readonly links: BpfLink[] = [];
  /** Reads that were under way may still come back and ask. */
  private isClosed = false;
  private readonly control = Buffer.alloc(CONTROL.bytes);
  private revision = 0;
  private readonly iterators = new Map<string, BpfLink>();

  constructor(settings: Settings) {
    this.sizes = mapSizesFor(settings);
    this.lifecycle = this.load('lifecycle', [...LIFECYCLE_HOOKS, ...ON_REQUEST], {
      ...Object.fromEntries(Object.entries(this.sizes).filter(([name]) => !COUNTING_MAPS.includes(name))),
      walks: 1 + this.cpus,
    });
    for (const [name, map] of this.lifecycle.maps) if (!PRIVATE_MAPS.includes(name)) this.shared.set(name, map);
    for (const name of REMEMBERED_MAPS) this.map(name).onChange = () => this.configure({});
    this.configure({
      pid_namespace: this.pidNamespace,
      own_pid: process.pid,
      improvements: 1,
      cpus: this.cpus,
      kernel_walker_depth: Math.min(sysctl('kernel/perf_event_max_stack') ?? Infinity, DEFAULT_KERNEL_WALKER_DEPTH),
      early_swap_entries: this.sizes.stacks_a / 2,
      page_shift: Math.log2(PAGE_BYTES),
      address_mask: addressMask(),
    });
    this.walkerSuffix = hasBpfLoop() ? '' : this.loads('oncpu', 'tick_sw') ? '_sw' : undefined;
  }

  get hasOwnWalker(): boolean {
    return this.walkerSuffix !== undefined;
  }

  get mapBytes(): number {
    return [...this.objects].flatMap(({ maps }) => [...maps.values()]).reduce((sum, { bytes }) => sum + bytes, 0);
  }

  get descriptors(): number {
    return [...this.objects].reduce((sum, { descriptors }) => sum + descriptors, 0);
  }

  /** The time that the probes have taken so far, by their own measure. */
  get cpuMs(): number {
    const perCpu = this.map('spent').get(u32(0), this.cpus);
    let ns = 0;
    for (let at = 0; perCpu && at < perCpu.length; at += 8) ns += readU64(perCpu, at);
    return ns / 1e6;
  }

  /** Starts to follow forks and exits. */
  watchProcesses(): void {
    for (const name of LIFECYCLE_HOOKS) this.links.push(this.lifecycle.program(name).attach());
  }

  /** Has a notice sent for each target that has not had one, as far as there is room for notices. */
  announceTargets(): void {
    this.iterate('announce_targets', nextOutput);
  }

  describeAddress(address: bigint): string {
    if (this.isClosed) return '';
    try {
      this.map('asked_address').set(u32(0), u64(address));
      return this.iterate('describe_address', firstOutput);
    } catch (error) {
      // A shortage of descriptors must cost a name, and not the drain.
      log.warn(`some kernel frames have no names: ${messageOf(error)}`, 'kernel names');
      return '';
    }
  }

  map(name: string): BpfMap {
    return this.shared.get(name) ?? this.lifecycle.map(name);
  }

  configure(fields: Partial<Record<ControlField, number | bigint>>): void {
    if (this.isClosed) return;
    for (const [name, value] of Object.entries(fields)) {
      const at = CONTROL[name as ControlField];
      (at < CONTROL.address_mask ? u32(Number(value)) : u64(value)).copy(this.control, at);
    }
    // Never 0, which is what a new process's record holds.
    this.control.writeUInt32LE((this.revision++ % 2 ** 31) + 1, CONTROL.revision);
    this.map('control').set(u32(0), this.control);
  }

  /** Loads a probe's object, wired to the shared maps and to any others given. */
  load(
    name: string,
    programs: string[],
    sizes: Record<string, number> = {},
    alsoShared: BpfMap[] = [],
    attachType?: number,
  ): BpfObject {
    if (!this.hasCountingMaps && !NOT_COUNTING.includes(name)) this.makeCountingMaps();
    const shared = new Map([...this.shared, ...alsoShared.map((map) => [map.name, map] as const)]);
    const allSizes = { walks: this.cpus, ...sizes };
    const object = new BpfObject(name, { programs, shared, sizes: allSizes, growing: GROWING_MAPS, attachType });
    this.objects.add(object);
    return object;
  }

  /** Whether the kernel accepts a program. */
  loads(name: string, program: string): boolean {
    try {
      this.unload(this.load(name, [program]));
      return true;
    } catch (error) {
      log.debug(messageOf(error));
      return false;
    }
  }

  unload(object: BpfObject): void {
    if (this.objects.delete(object)) object.close();
  }

  factsAt(hostPid: number, address: number): FileFacts | undefined {
    if (this.isClosed) return undefined;
    const argument = Buffer.alloc(16);
    u64(address).copy(argument);
    argument.writeUInt32LE(hostPid, 8);
    this.lifecycle.program('identify_file').run(argument);
    const answer = this.map('answer').get(u32(0));
    return answer && readU64(answer) !== 0 ? fileFactsAt(answer, 0) : undefined;
  }

  factsOfOpenFile(file: OpenFile): FileFacts | undefined {
    let mapped: Mapped;
    try {
      mapped = new Mapped(file.fd, 0, PAGE_BYTES, PROTECTION.none);
    } catch {
      return undefined;
    }
    try {
      return this.factsAt(0, mapped.address);
    } finally {
      mapped.close();
    }
  }

  private iterate<T>(program: string, read: (fd: number) => T): T {
    const link = this.iterators.get(program) ?? this.lifecycle.program(program).attach();
    this.iterators.set(program, link);
    const fd = link.startIterator();
    try {
      return read(fd);
    } finally {
      closeSync(fd);
    }
  }

  private makeCountingMaps(): void {
    const shared = new Map([...this.shared].filter(([name]) => !COUNTING_MAPS.includes(name)));
    const holder = new BpfObject('lifecycle', { programs: [], shared, sizes: this.sizes, growing: [] });
    this.objects.add(holder);
    for (const name of COUNTING_MAPS) this.shared.set(name, holder.map(name));
    this.hasCountingMaps = true;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.links, ...this.iterators.values()].map((link) => link.close()));
    for (const object of this.objects) this.unload(object);
  }
}
