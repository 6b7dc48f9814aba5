import type { Settings } from '../../config/settings.js';
import type { KindName } from '../../profile/kinds.js';
import type { Access } from '../../symbolize/access.js';
import type { KernelSymbols } from '../../symbolize/kernel-symbols.js';
import type { Preloader } from '../../symbolize/preloader.js';
import type { Process, ProcessTable } from '../../targets/process-table.js';
import type { Kernel } from '../kernel.js';
import type { SideReader } from '../side-reader.js';
import type { Targets } from '../targets.js';

export interface ProbeContext {
  kernel: Kernel;
  settings: Settings;
  targets: Targets;
  processes: ProcessTable;
  access: Access;
  preloader: Preloader;
  usesOwnWalker: boolean;
  /** Makes every target there is now known to `processes`. */
  announceTargets(): Promise<void>;
  kernelSymbols: Pick<KernelSymbols, 'functionsNamed'>;
  /** Swaps a side that is filling up. */
  relieve(): Promise<void>;
  /** The name of a program's build for the walker in use. */
  withWalker(program: string): string;
  /** Waits for the next of the tables that the notices so far ask for. Returns whether the walker has improved since the last call. */
  settle(): Promise<boolean>;
}

/** What a probe has counted by itself. */
export interface Snapshot {
  /** Asks for the names of frames that are in no side. */
  load?(reader: SideReader): void;
  /** Hands it over, once the stacks of the aggregation are known. */
  read(reader: SideReader): void;
}

/** The BPF programs behind one or more kinds, and the owner of their links. */
export interface Probe {
  /** Does whatever takes time, before anything is measured. */
  prepare?(): Promise<void>;
  /** Sets how much detail it keeps, which a slowdown lessens. Called before `begin`, and whenever either changes. */
  setRate?(settings: Settings, slowdown: number): void;
  /** Starts what `setRate` has not. */
  begin?(): void;
  /** Takes new settings in place, without a gap. */
  reconfigure?(settings: Settings): void | Promise<void>;
  processAnnounced?(process: Process): void;
  /** A table or a runtime has become ready, so a walk that was cut may now get further. */
  walkerImproved?(): void;
  /** This is called before each aggregation's last swap. */
  beforeSwap?(): void | Promise<void>;
  /** Likewise, so that each stack that it refers to is in a side that will have been drained. */
  snapshot?(): Snapshot;
  /** Why it has measured nothing. */
  explainEmpty?(): string;
  close(): Promise<void>;
}

export interface ProbeType {
  kinds: KindName[];
  load(context: ProbeContext): Probe | Promise<Probe>;
}
