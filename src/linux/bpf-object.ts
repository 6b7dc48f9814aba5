import { closeSync } from 'node:fs';
import koffi from 'koffi';
import pLimit from 'p-limit';
import { Failure, messageOf } from '../base/errors.js';
import { packageFile } from '../base/package-files.js';
import { BpfMap } from './bpf-map.js';
import { returnFreedMemory } from './c-heap.js';
import { checked, type Handle, libbpf, present } from './libbpf.js';
import { callInOwnThread } from './threads.js';

/** `struct bpf_test_run_opts`, up to the fields that we use. */
const TEST_RUN = { bytes: 56, sz: 0, ctx_in: 32, ctx_size_in: 48 } as const;

const BPF_F_NO_PREALLOC = 1;

/** A large host has a link for each CPU, and the unit has a limit on threads. */
const closing = pLimit(8);

/** A program's attachment to an event. */
export class BpfLink {
  constructor(private readonly handle: Handle) {}

  /** The kernel waits for running programs to finish, which takes tens of milliseconds, so it is done off this thread. */
  close(): Promise<void> {
    return closing(() => callInOwnThread(libbpf().destroyLinkAddress, this.handle));
  }

  /** Starts an iterator program. Gives a descriptor for `nextOutput`, which the caller closes. */
  startIterator(): number {
    return checked(libbpf().createIterator(libbpf().linkFd(this.handle)), 'cannot start a BPF iterator');
  }
}

export class BpfProgram {
  constructor(
    private readonly name: string,
    readonly handle: Handle,
  ) {}

  /** Attaches the program to the event that its section names. */
  attach(): BpfLink {
    return new BpfLink(present(libbpf().attach(this.handle), `cannot attach the BPF program ${this.name}`));
  }

  attachToKernelFunction(name: string): BpfLink {
    return new BpfLink(present(libbpf().attachKprobe(this.handle, false, name), `cannot attach a kprobe to ${name}`));
  }

  /** The link takes over the event's descriptor. */
  attachToPerfEvent(fd: number): BpfLink {
    try {
      return new BpfLink(present(libbpf().attachPerfEvent(this.handle, fd), 'cannot attach to a perf event'));
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  /** Runs a raw tracepoint program once, in this thread. */
  run(argument: Buffer): void {
    const options = Buffer.alloc(TEST_RUN.bytes);
    options.writeUInt32LE(options.length, TEST_RUN.sz);
    options.writeBigUInt64LE(koffi.address(argument), TEST_RUN.ctx_in);
    options.writeUInt32LE(argument.length, TEST_RUN.ctx_size_in);
    checked(libbpf().testRun(libbpf().programFd(this.handle), options), `cannot run the BPF program ${this.name}`);
  }
}

export interface LoadOptions {
  /** The programs to load. The others may need what this kernel lacks. */
  programs: string[];
  /** Maps that exist already, to use in place of the object's own. */
  shared: ReadonlyMap<string, BpfMap>;
  /** The number of entries, by map name. */
  sizes: Record<string, number>;
  /** Hash maps whose entries are allocated as they are added. */
  growing: string[];
  /** The programs are loaded with this, in place of what their sections say. */
  attachType?: number;
}

function* handlesOf(object: Handle, next: (object: Handle, after: Handle | null) => Handle | null): Iterable<Handle> {
  for (let handle = next(object, null); handle; handle = next(object, handle)) yield handle;
}

/** One of the objects in bpf/objects/, loaded into the kernel. It owns its programs and maps, but not their links. */
export class BpfObject {
  readonly maps = new Map<string, BpfMap>();
  /** libbpf holds a descriptor for the object's types, for each loaded program, and for each map, even a shared one. */
  readonly descriptors: number;
  private readonly programs = new Map<string, BpfProgram>();
  private readonly handle: Handle;

  constructor(name: string, { programs, shared, sizes, growing, attachType }: LoadOptions) {
    const bpf = libbpf();
    const path = packageFile(`bpf/objects/${process.arch}/${name}.bpf.o`);
    this.handle = present(bpf.openObject(path, null), `cannot open ${path}`);
    try {
      for (const program of handlesOf(this.handle, bpf.nextProgram)) {
        const programName = bpf.programName(program);
        bpf.setAutoload(program, programs.includes(programName));
        if (attachType !== undefined) bpf.setAttachType(program, attachType);
        this.programs.set(programName, new BpfProgram(programName, program));
      }
      for (const map of handlesOf(this.handle, bpf.nextMap)) {
        const mapName = bpf.mapName(map);
        const existing = shared.get(mapName);
        if (existing) checked(bpf.reuseMap(map, existing.fd), `cannot share the map ${mapName}`);
        else if (mapName in sizes) bpf.setMaxEntries(map, sizes[mapName]);
        if (!existing && growing.includes(mapName)) bpf.setMapFlags(map, BPF_F_NO_PREALLOC);
      }
      const mapNames = [...handlesOf(this.handle, bpf.nextMap)].map((map) => [map, bpf.mapName(map)] as const);
      this.descriptors = 1 + programs.length + mapNames.length;
      checked(bpf.loadObject(this.handle), 'the kernel answered');
      for (const [map, mapName] of mapNames) {
        if (shared.has(mapName)) continue;
        this.maps.set(mapName, new BpfMap(mapName, bpf.mapFd(map), bpf.keyBytes(map), bpf.valueBytes(map)));
      }
    } catch (error) {
      this.close();
      throw new Failure(
        `cannot load the BPF programs of ${name} (${messageOf(error)}). Run \`stackprobe doctor\`, or set STACKPROBE_DEBUG=1 for the verifier's log.`,
      );
    } finally {
      // libbpf has read, and freed, megabytes of kernel types.
      returnFreedMemory();
    }
  }

  program(name: string): BpfProgram {
    return this.member(this.programs, name);
  }

  map(name: string): BpfMap {
    return this.member(this.maps, name);
  }

  close(): void {
    libbpf().closeObject(this.handle);
  }

  private member<T>(members: Map<string, T>, name: string): T {
    const member = members.get(name);
    if (!member) throw new Error(`the BPF object has nothing named ${name}`);
    return member;
  }
}
