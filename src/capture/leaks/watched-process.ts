import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { Failure } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { AllocatorProbes } from '../../binary/allocators/probe-points.js';
import { hasAttachCookies } from '../../linux/prerequisites.js';
import { readProc, statusField } from '../../linux/procfs.js';
import type { Link } from '../../linux/uprobes.js';
import { reasonOf } from '../../profile/unnamed-causes.js';
import { FileReading } from '../../symbolize/file-reading.js';
import type { MappedFile } from '../../symbolize/mapped-files.js';
import { Life } from '../../targets/family.js';
import type { Process } from '../../targets/process-table.js';
import type { ProbeContext } from '../probes/probe.js';
import type { LeakPrograms } from './leak-programs.js';

const MAX_KNOWN_FILES = 4096;
/** Each waits for a grace period, perhaps in one of libuv's threads. */
const detaching = pLimit(4);

/** What all watched processes share. */
export class Watching {
  readonly knownFiles = new LRUCache<number, AllocatorProbes>({ max: MAX_KNOWN_FILES });
  readonly hasCookies: boolean;

  constructor(
    readonly context: ProbeContext,
    readonly programs: LeakPrograms,
  ) {
    // The kernel's walker is right only once the frame is gone.
    this.hasCookies = context.usesOwnWalker && hasAttachCookies();
  }
}

/** One process, through its execs, with uprobes on its allocators. */
export class WatchedProcess {
  readonly life: Life;
  /** Whether any of its files had a function that allocates, apart from mappings. */
  hasAllocator = false;
  /** The links to its probes, by file id. */
  private readonly links = new Map<number, Link[]>();
  /** The thread that some of the probes end with. */
  private anchor?: number;
  private readonly inTurn = pLimit(1);
  private isClosed = false;

  constructor(
    private readonly watching: Watching,
    public process: Process,
  ) {
    this.life = new Life(process.pid);
  }

  /** Tells whether the probes are gone, in which case some frees have been missed since. */
  get hasLostItsProbes(): boolean {
    if (this.anchor === undefined) return false;
    const [state = 'Z'] = statusField(readProc(`${this.process.pid}/task/${this.anchor}/status`), 'State');
    return state === 'Z' && this.life.isAlive;
  }

  /**
   * Attaches to the files that the process has mapped since the last call, and to those that it is about to. Their
   * unwind tables come first, as an allocation keeps its stack for good. Fails if the process must be left alone.
   */
  follow(expected: MappedFile[] = []): Promise<void> {
    return this.inTurn(async () => {
      if (this.isClosed) return;
      const { preloader } = this.watching.context;
      const { tid, mappedFiles } = await preloader.mappedFilesIn(this.process);
      const fresh = new Map([...mappedFiles, ...expected].map((mappedFile) => [mappedFile.facts.id, mappedFile]));
      for (const id of this.links.keys()) fresh.delete(id);
      if (fresh.size === 0) return;
      await Promise.all([
        preloader.loadProcess(this.process),
        ...expected.map((mappedFile) => preloader.load(mappedFile)),
      ]);
      for (const mappedFile of fresh.values()) if (!this.isClosed) await this.attach(tid, mappedFile);
    });
  }

  /** The next `follow` attaches afresh. */
  detach(): Promise<void> {
    return this.inTurn(async () => {
      const links = [...this.links.values()].flat().reverse();
      this.links.clear();
      this.anchor = undefined;
      await Promise.all(links.map((link) => detaching(() => link.close())));
    });
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.detach();
  }

  private async attach(tid: number, mappedFile: MappedFile): Promise<void> {
    const { context, knownFiles, hasCookies } = this.watching;
    const { id } = mappedFile.facts;
    const links: Link[] = [];
    this.links.set(id, links);
    if (knownFiles.get(id)?.points.length === 0 || context.preloader.fileWithId(id)?.isGenerated) return;
    let reading: FileReading | undefined;
    try {
      reading = await FileReading.begin(context.access, mappedFile);
      const known = knownFiles.get(id);
      const probes =
        known ?? (await context.access.readers.ask('allocators', { ...reading.file, hasCookies }, reading.asker));
      knownFiles.set(id, probes);
      for (const reason of known ? [] : probes.leftAlone)
        log.warn(`in ${mappedFile.name}, memleak leaves alone ${reason}`);
      if (probes.points.length > 0) await this.attachPoints(tid, reading, probes, links);
    } catch (error) {
      // Each free is in the same file as its allocator, so a file with no probes at all makes no false leak.
      if (links.length > 0 || !['process_gone', 'file_changed', 'bad_file'].includes(reasonOf(error))) throw error;
      if (reasonOf(error) === 'process_gone') this.links.delete(id);
    } finally {
      reading?.close();
    }
  }

  private async attachPoints(
    tid: number,
    { caught }: FileReading,
    { points }: AllocatorProbes,
    links: Link[],
  ): Promise<void> {
    const { programs, context } = this.watching;
    const { handles } = context.access;
    const { pid, uid } = this.process;
    // By a path, it could be another file than the one that was read.
    if (!caught || caught.place.path) throw new Failure('its files can be reached only with CAP_SYS_ADMIN');
    if (programs.needsLivingThread(pid, tid)) this.anchor ??= tid;
    for (const attach of programs.attachments(pid, this.anchor ?? tid, `/proc/self/fd/${caught.handle.fd}`, points)) {
      // A perf event and its link are two descriptors.
      const release = handles.reserve(uid, 2);
      try {
        const link = await handles.call(this.process, () => attach().catch(asFailure));
        links.push({ close: () => link.close().finally(release) });
      } catch (error) {
        release();
        throw error;
      }
    }
    this.hasAllocator ||= points.some(({ role }) => role === 'malloc' || role === 'late_entry');
  }
}

function asFailure(error: Error): never {
  throw new Failure(error.message);
}
