import type { Settings } from '../../config/settings.js';
import type { KindName } from '../../profile/kinds.js';
import type { Kernel } from '../kernel/kernel.js';
import type { Targets } from '../kernel/targets.js';
import type { CountReader } from '../naming/count-reader.js';
import type { Process, ProcessTable } from '../process-table.js';

export interface ProbeContext {
  kernel: Kernel;
  settings: Settings;
  targets: Targets;
  processes: ProcessTable;
  /** The name of a program's build for the walker in use. */
  withWalker(program: string): string;
  /** Handles the notices so far and waits for the tables that they ask for. Returns whether the walker has improved since the last call. */
  settle(): Promise<boolean>;
}

/** The BPF programs behind one or more kinds, and the owner of their links. */
export interface Probe {
  /** Does whatever takes time, before anything is measured. */
  prepare?(): Promise<void>;
  /** Starts to measure. */
  begin(): void;
  /** Takes new settings in place, without a gap. */
  reconfigure?(settings: Settings): void;
  /** Multiplies the sampling period. */
  setSlowdown?(factor: number): void;
  processAnnounced?(process: Process): void;
  /** A table or a runtime has become ready, so a walk that was cut may now get further. */
  walkerImproved?(): void;
  /** Called with the pid of the targets' program, before that runs. */
  commandStarting?(pid: number): void;
  /** Called before each aggregation's last swap. */
  beforeSwap?(): void | Promise<void>;
  /** Called after that swap, once its stacks are known. */
  afterDrain?(counts: CountReader): void;
  close(): Promise<void>;
}

export interface ProbeType {
  kinds: KindName[];
  load(context: ProbeContext): Probe;
}
