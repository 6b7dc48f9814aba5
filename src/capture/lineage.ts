// Who started each process, and with what command, from bpf/lineage.bpf.c.

import type { Ancestry, Program } from '../analysis/process-tree.js';
import type { BpfLink } from '../linux/bpf-object.js';
import { readProc, statusField } from '../linux/procfs.js';
import { readText } from '../linux/records.js';
import { RingBuffer } from '../linux/ring-buffer.js';
import type { Handles } from '../targets/handles.js';
import type { Process } from '../targets/process-table.js';
import { shortCommand } from '../targets/short-command.js';
import type { Kernel } from './kernel.js';

const HOOKS = ['note_fork', 'note_exec'];
const BIRTH = { pid: 0, parent: 4, comm: 8, arguments: 24 };
const [RING_BYTES, MAX_CMDLINE_BYTES, MAX_PROGRAMS] = [4 << 20, 16 << 10, 2e6];

interface Life {
  /** The programs that the process ran, by the name that it had at the time. */
  programs: Map<string, Program>;
  latest: Program;
  isCopy: boolean;
}

export class Lineage implements Ancestry {
  /** The processes that have had each pid, oldest first. */
  private readonly lives = new Map<number, Life[]>();
  private readonly ring: RingBuffer;
  private readonly links: BpfLink[];
  private count = 0;

  constructor(kernel: Kernel) {
    const object = kernel.load('lineage', HOOKS, { births: RING_BYTES });
    this.ring = new RingBuffer(object.map('births').fd, RING_BYTES, (record) => this.read(record));
    this.links = HOOKS.map((name) => object.program(name).attach());
  }

  /** Adds the processes that were running before the probes were. */
  async addRunning(processes: Process[], handles: Pick<Handles, 'read'>): Promise<void> {
    this.ring.consume();
    const unknown = processes.filter(({ pid }) => !this.lives.has(pid)).sort((a, b) => a.startedNs - b.startedNs);
    const reads = unknown.map(async (process) => {
      const { pid, comm } = process;
      const { latest } = this.begin(pid, Number(statusField(readProc(`${pid}/status`), 'PPid')[0]), comm, false);
      const text = await new Promise<string | undefined>((resolve) => {
        handles
          .read(process, `/proc/${pid}/cmdline`, MAX_CMDLINE_BYTES, () => resolve(undefined))
          .then(resolve, () => resolve(undefined));
      });
      latest.command = shortCommand(text?.split('\0') ?? []) || comm;
    });
    await Promise.all(reads);
  }

  programOf(pid: number, comm: string): Program | undefined {
    this.ring.consume();
    const lives = this.lives.get(pid) ?? [];
    const [found, ...others] = lives.length === 1 ? lives : lives.filter(({ programs }) => programs.has(comm));
    return others.length > 0 ? undefined : (found?.programs.get(comm) ?? found?.latest);
  }

  async close(): Promise<void> {
    await Promise.all(this.links.map((link) => link.close()));
    this.ring.close();
  }

  private begin(pid: number, parentPid: number, comm: string, isCopy: boolean): Life {
    const latest = { pid, command: comm, parent: this.lives.get(parentPid)?.at(-1)?.latest };
    const life = { programs: new Map([[comm, latest]]), latest, isCopy };
    this.lives.set(pid, [...(this.lives.get(pid) ?? []), life]);
    return life;
  }

  private read(record: Buffer): void {
    if (++this.count > MAX_PROGRAMS) return;
    const [pid, parentPid] = [BIRTH.pid, BIRTH.parent].map((at) => record.readUInt32LE(at));
    const comm = readText(record, BIRTH.comm, BIRTH.arguments - BIRTH.comm);
    const isFork = record.length === BIRTH.arguments;
    const life = (!isFork && this.lives.get(pid)?.at(-1)) || this.begin(pid, parentPid, comm, true);
    if (isFork) return;
    // The moment between a fork and its exec is charged to the program that it is for.
    if (!life.isCopy) life.latest = { ...life.latest };
    life.latest.command = shortCommand(record.toString('utf8', BIRTH.arguments).split('\0')) || comm;
    life.programs.set(comm, life.latest);
    life.isCopy = false;
  }
}
