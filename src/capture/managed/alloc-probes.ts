import { setTimeout as sleep } from 'node:timers/promises';
import { readU64 } from '../../base/byte-cursor.js';
import { Failure, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { Pending } from '../../base/pending.js';
import type { BpfObject } from '../../linux/bpf-object.js';
import { u32, u64 } from '../../linux/records.js';
import { attachOne, type Link } from '../../linux/uprobes.js';
import { FileReading } from '../../symbolize/file-reading.js';
import type { ProbeContext } from '../probes/probe.js';
import type { ManagedProcess } from './managed-processes.js';

/** This must match bpf/alloc.bpf.c. */
const WALKS_PER_CPU = 4;
const MAX_GATES = 1024;
/** The hits are counted over this long, and a process that is spared has its probes in for this long at a time. */
const SLICE_MS = 200;
const FIRST_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 20_000;
const MIN_SAMPLE_BYTES = 128 << 10;
const MAX_SAMPLE_BYTES = 2 ** 30;
/** A walk costs its process three times what the probe itself does, so the service walks at few of the hits it allows. */
const WALKED_SHARE = { inService: 1 / 10, inRecording: 1 };

/** Gives how long to leave the probes out after a slice, so that on average they are hit no more often than the limit. */
export function pauseMsAfter(hits: number, sliceMs: number, maxPerSecond: number): number {
  const pauseMs = maxPerSecond > 0 ? (1000 * hits) / maxPerSecond - sliceMs : 0;
  return pauseMs > sliceMs / 2 ? Math.min(pauseMs, MAX_PAUSE_MS) : 0;
}

/** The uprobes of bpf/alloc.bpf.c. A process that hits them too often has them in for only part of the time. */
export class AllocProbes {
  maxHitsPerSecond = 0;
  private readonly object: BpfObject;
  private readonly closing = new AbortController();
  private readonly running = new Set<Promise<void>>();
  /** Each pause that is under way, and the end of the slice that will stand for it. */
  private readonly pauses = new Map<Pending, Pending>();

  constructor(private readonly context: ProbeContext) {
    const { kernel, withWalker } = context;
    const sizes = { walks: kernel.cpus * WALKS_PER_CPU, gates: MAX_GATES };
    this.object = kernel.load('alloc', ['at_tlab', 'at_span'].map(withWalker), sizes);
  }

  /** Resolves once the probes are in, or have failed. They stay until the process ends. */
  follow(managed: ManagedProcess): Promise<void> {
    return new Promise((onAttached) => {
      const running = this.run(managed, onAttached)
        .catch((error: unknown) => {
          const { process } = managed;
          if (!this.closing.signal.aborted && this.context.processes.isAlive(process))
            log.warn(`alloc leaves process ${process.pid} alone: ${messageOf(error)}`, 'alloc');
        })
        .finally(() => {
          this.running.delete(running);
          onAttached();
        });
      this.running.add(running);
    });
  }

  /** Cuts the pauses short, and resolves when a slice has counted each. A recording would otherwise lose its last. */
  async endPauses(): Promise<void> {
    for (const pause of this.pauses.keys()) pause.end();
    await Promise.all([...this.pauses.values()].map(({ over }) => over));
  }

  async close(): Promise<void> {
    this.closing.abort();
    await Promise.all(this.running);
    this.context.kernel.unload(this.object);
  }

  private async run(managed: ManagedProcess, onAttached: () => void): Promise<void> {
    const [gates, key] = [this.object.map('gates'), u32(managed.process.hostPid)];
    const wait = (ms: number) => sleep(ms, undefined, { signal: this.closing.signal });
    const links: Link[] = [];
    const detach = () => {
      gates.delete(key);
      return Promise.all(links.splice(0).map((link) => link.close()));
    };
    const reading = await FileReading.begin(this.context.access, managed.mappedFile);
    const walkedShare = this.context.targets.isRecording ? WALKED_SHARE.inRecording : WALKED_SHARE.inService;
    let [sampleBytes, pauseMs, pause] = [MIN_SAMPLE_BYTES, 0, new Pending()];
    const markCounted = () => {
      this.pauses.get(pause)?.end();
      this.pauses.delete(pause);
    };
    try {
      for (let countedUntilMs: number | undefined; !managed.isOver; ) {
        if (links.length === 0) await this.attach(managed, reading, links);
        // A slice also stands for the time since the last one.
        const fromMs = performance.now();
        const percent = Math.round(100 * (1 + (fromMs - (countedUntilMs ?? fromMs)) / SLICE_MS));
        gates.set(key, Buffer.concat([0, 0, sampleBytes, percent].map((field) => u64(field))));
        onAttached();
        await wait(SLICE_MS);
        countedUntilMs = performance.now();
        markCounted();
        const gate = gates.get(key) ?? Buffer.alloc(16);
        const [hits, bytes, sliceMs] = [readU64(gate), readU64(gate, 8), countedUntilMs - fromMs];
        // A storm's first slice has many hits, as its TLABs are still small. A long pause would then hide when it began.
        pauseMs = Math.min(pauseMsAfter(hits, sliceMs, this.maxHitsPerSecond), Math.max(FIRST_PAUSE_MS, 2 * pauseMs));
        const walks = (walkedShare * this.maxHitsPerSecond * (sliceMs + pauseMs)) / 1000 || Infinity;
        sampleBytes = Math.round(Math.min(Math.max(bytes / walks, MIN_SAMPLE_BYTES), MAX_SAMPLE_BYTES));
        if (pauseMs === 0) continue;
        pause = new Pending();
        this.pauses.set(pause, new Pending());
        await Promise.all([detach(), Promise.race([wait(pauseMs), pause.over])]);
      }
    } finally {
      markCounted();
      await detach();
      reading.close();
    }
  }

  private async attach({ process, tid, file }: ManagedProcess, { caught }: FileReading, links: Link[]): Promise<void> {
    const { access, withWalker } = this.context;
    if (!caught || caught.place.path) throw new Failure('its files can be reached only with CAP_SYS_ADMIN');
    const offsets = file.go ? [file.go.spanProbe] : (file.jvm?.tlabProbes ?? []);
    if (offsets.length === 0) throw new Failure('its JVM is older than JDK 11, or has been stripped of its symbols');
    const program = this.object.program(withWalker(file.go ? 'at_span' : 'at_tlab'));
    for (const fileOffset of offsets) {
      const path = `/proc/self/fd/${caught.handle.fd}`;
      links.push(await access.handles.call(process, () => attachOne(program, tid, path, { fileOffset, cookie: 0n })));
    }
  }
}
