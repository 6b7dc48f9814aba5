import { fstatSync } from 'node:fs';
import { uptime } from 'node:os';
import { unlessMalformed } from '../../elf/elf-file.js';
import { readProc, statusField } from '../../linux/procfs.js';
import { type OpenFile, TargetRoot } from '../../linux/target-files.js';
import { PerfMap } from '../../symbols/perf-map.js';

/** File times and the uptime are both coarse. */
const CLOCK_SLACK_MS = 2000;

/** A process's /tmp/perf-PID.map, which may appear at any time, even as the process exits. */
export class PerfMapFile {
  private readonly tmp?: TargetRoot;
  private readonly path: string;
  private readonly owners: number[];
  private readonly startedAtMs: number;
  private file?: OpenFile;
  private map?: PerfMap;

  constructor(tid: number, sinceBootNs: number) {
    const status = readProc(`${tid}/status`);
    const root = TargetRoot.at(`/proc/${tid}/root`);
    this.tmp = root?.folder('/tmp');
    root?.close();
    this.path = `perf-${statusField(status, 'NStgid').at(-1)}.map`;
    this.owners = [0, ...statusField(status, 'Uid').map(Number)];
    this.startedAtMs = Date.now() - uptime() * 1000 + sinceBootNs / 1e6;
  }

  /** Reads what is new. */
  update(): void {
    if (!this.file || fstatSync(this.file.fd).nlink === 0) this.open();
    unlessMalformed(() => this.map?.update());
  }

  lookup(address: number): string | undefined {
    return unlessMalformed(() => this.map?.lookup(address));
  }

  close(): void {
    this.file?.close();
    this.tmp?.close();
  }

  /** Anyone can write to /tmp, and an earlier process may have had this pid. */
  private open(): void {
    const file = this.tmp?.open(this.path, { followLinks: false });
    if (!file) return;
    const { uid, mtimeMs } = fstatSync(file.fd);
    if (!this.owners.includes(uid) || mtimeMs < this.startedAtMs - CLOCK_SLACK_MS) {
      file.close();
      return;
    }
    this.file?.close();
    this.file = file;
    this.map = new PerfMap(file);
  }
}
