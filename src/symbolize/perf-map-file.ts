import { uptime } from 'node:os';
import { codeOf } from '../base/errors.js';
import { Batches, type Pending } from '../base/pending.js';
import { readProc, statusField } from '../linux/procfs.js';
import { type FilePlace, handleBelow } from '../linux/target-files.js';
import type { FunctionRow } from '../profile/frames.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { Handle } from '../targets/handles.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import type { FrameRun } from './frame-cache.js';

/** File times and the uptime are both coarse. */
const CLOCK_SLACK_MS = 2000;

/** A process's /tmp/perf-PID.map, which may appear at any time, even as the process exits. */
export class PerfMapFile {
  /** Its /tmp, which stays usable after its mount namespace is gone, or else its root. */
  private readonly folder: Handle;
  private readonly place: FilePlace;
  private readonly owners: number[];
  private readonly writtenSinceMs: number;
  private file?: Handle;
  /** That of the lookup under way, which may wait long for a reader while `file` is replaced. */
  private lent?: Handle;
  private isOnTmpfs = false;
  /** These hold only for the drain under way. */
  private frames = new Map<number, FunctionRow | UnnamedCause>();
  private mayExist?: boolean;
  private readonly lookups = new Batches<number, number>((addresses, onStall) => this.lookUp(addresses, onStall));

  /** Takes over the handle of the process's root. */
  constructor(
    private readonly access: Access,
    private readonly process: Process,
    tid: number,
    root: Handle,
  ) {
    const status = readProc(`${tid}/status`);
    const tmp = this.cached(root, { path: '/tmp' });
    if (typeof tmp !== 'string') root.close();
    this.folder = typeof tmp === 'string' ? root : tmp;
    const name = `perf-${statusField(status, 'NStgid').at(-1)}.map`;
    this.place = { path: this.folder === root ? `/tmp/${name}` : name, refusesLinks: true };
    this.owners = statusField(status, 'Uid').map(Number);
    this.writtenSinceMs = Date.now() - uptime() * 1000 + process.startedNs / 1e6 - CLOCK_SLACK_MS;
  }

  /** Takes hold of the file if it is there, so that deleting it costs nothing. False if it is certain not to be. */
  look(): boolean {
    const found = this.cached(this.folder, this.place);
    if (typeof found !== 'string') {
      if (this.file !== this.lent) this.file?.close();
      this.file = found;
    }
    // Every file of a tmpfs is in the kernel's cache. A file that is missing from another is, after one try.
    return this.file !== undefined || !(found === 'ENOENT' || (found === 'EAGAIN' && this.isOnTmpfs));
  }

  /** Code may have been replaced since the last drain. */
  forgetFrames(): void {
    if (this.frames.size > 0) this.frames = new Map();
    this.mayExist = undefined;
  }

  /** Adds the frame at an address, or gives what to wait for. */
  addFrame(run: FrameRun, address: number): Pending | undefined {
    this.mayExist ??= this.look();
    const found = this.mayExist ? this.frames.get(address) : 'generated_code';
    if (!found) return this.lookups.add(address, address);
    return typeof found === 'string' ? run.addUnknown(found) : void run.addRow(found);
  }

  close(): void {
    for (const handle of [this.file, this.lent, this.folder]) handle?.close();
  }

  private cached(folder: Handle, place: FilePlace): Handle | string {
    try {
      return this.access.handles.adopt(this.process.uid, () => handleBelow(folder.fd, place, { cachedOnly: true }));
    } catch (error) {
      return codeOf(error) ?? '';
    }
  }

  private async lookUp(wanted: number[], onStall: () => void): Promise<void> {
    const { process, owners, writtenSinceMs, file } = this;
    const addresses = Float64Array.from(wanted).sort();
    const asker = { uid: process.uid, source: `/tmp of ${process.id}`, handles: [file ?? this.folder], onStall };
    this.lent = file;
    try {
      const search = { addresses, owners, writtenSinceMs, ...(file ? {} : this.place) };
      const { frames, isOnTmpfs } = await this.access.readers.ask('perfMap', search, asker);
      this.isOnTmpfs ||= isOnTmpfs && !this.place.path?.startsWith('/');
      for (const [index, address] of addresses.entries()) {
        const name = frames[index];
        this.frames.set(address, name ? { kind: 'jit', name } : 'generated_code');
      }
    } catch (error) {
      for (const address of addresses) this.frames.set(address, reasonOf(error));
    } finally {
      this.lent = undefined;
      if (file !== this.file) file?.close();
    }
  }
}
