import type { Settings } from '../../config/settings.js';
import { TASKS_PER_LOOK } from '../../profile/kinds.js';
import type { Process } from '../../targets/process-table.js';
import { type ManagedProcess, ManagedProcesses } from '../managed/managed-processes.js';
import { type ReadStack, snapshotOf } from '../managed/read-stacks.js';
import type { Probe, ProbeContext, Snapshot } from './probe.js';

/**
 * These are the mean time between looks at a process, the most tasks that one look reads, and how long the next look is
 * put off for each link of a list that had to be followed.
 */
const IN_SERVICE = { periodMs: 1000, most: TASKS_PER_LOOK, restMsPerLink: 0.3 };
const IN_RECORDING = { periodMs: 50, most: 256, restMsPerLink: 0.005 };
/** One aggregation keeps at most this many stacks. Further stacks keep their process and their reason. */
const MAX_STACKS = 50_000;

/** Samples the suspended tasks of each process that has any, through a reader and with no probe. */
class TaskProbe implements Probe {
  private readonly processes: ManagedProcesses;
  /** Each has the time of the last look at it, and the earliest time for the next. */
  private readonly followed = new Map<ManagedProcess, { lastMs: number; nextMs: number }>();
  private readonly pace: typeof IN_SERVICE;
  private stacks = new Map<string, ReadStack & { moments: number[] }>();
  private slowdown = 1;
  private timer?: NodeJS.Timeout;
  private hasFound = false;

  constructor(context: ProbeContext) {
    this.pace = context.targets.isRecording ? IN_RECORDING : IN_SERVICE;
    this.processes = new ManagedProcesses(context, {
      kind: 'tasks',
      runtimes: ['go', 'python'],
      onFound: (managed) => {
        this.hasFound = true;
        this.followed.set(managed, { lastMs: performance.now(), nextMs: 0 });
      },
    });
  }

  prepare(): Promise<void> {
    return this.processes.findAll();
  }

  reconfigure(): Promise<void> {
    return this.processes.findAll();
  }

  setRate(_: Settings, slowdown: number): void {
    this.slowdown = slowdown;
  }

  begin(): void {
    for (const times of this.followed.values()) times.lastMs = performance.now();
    this.lookLater();
  }

  processAnnounced(process: Process): void {
    this.processes.announced(process);
  }

  snapshot(): Snapshot {
    const stacks = [...this.stacks.values()];
    this.stacks = new Map();
    return snapshotOf('tasks', stacks);
  }

  explainEmpty(): string {
    return this.hasFound ? 'no task was suspended' : 'no Go program was found, and no Python that uses asyncio';
  }

  async close(): Promise<void> {
    clearTimeout(this.timer);
    this.processes.close();
  }

  /** The gaps vary, so that no ticker stays in step with them. */
  private lookLater(): void {
    const lookAtAll = () => {
      for (const [managed, { lastMs, nextMs }] of this.followed) {
        if (managed.isOver) this.followed.delete(managed);
        else if (performance.now() >= nextMs) void this.look(managed, lastMs);
      }
      this.lookLater();
    };
    this.timer = setTimeout(lookAtAll, this.pace.periodMs * this.slowdown * (0.5 + Math.random())).unref();
  }

  /** What a look finds stands for all the time since the last. */
  private async look(managed: ManagedProcess, lastMs: number): Promise<void> {
    const nowMs = performance.now();
    const untilMs = Date.now();
    this.followed.set(managed, { lastMs, nextMs: Infinity });
    const { suspended = [], links = 0 } =
      (await managed.read('tasks', { runtime: managed.runtime, most: this.pace.most }))?.answer ?? {};
    this.followed.set(managed, { lastMs: nowMs, nextMs: nowMs + links * this.pace.restMsPerLink });
    for (const { reason, count, ...found } of suspended) {
      const keyOf = (stack: object) => JSON.stringify([managed.process.id, reason, stack]);
      const frames = this.stacks.size < MAX_STACKS || this.stacks.has(keyOf(found)) ? found : {};
      const key = keyOf(frames);
      const stack = this.stacks.get(key) ?? {
        managed,
        ...frames,
        marker: `[${reason}]`,
        weight: 0,
        events: 0,
        moments: [],
      };
      this.stacks.set(key, stack);
      stack.weight += 1000 * count * (nowMs - lastMs);
      stack.events++;
      addMoments(stack.moments, untilMs - (nowMs - lastMs), untilMs, count);
    }
  }
}

/** Spreads an amount for each millisecond over the seconds between two times. */
function addMoments(moments: number[], fromMs: number, untilMs: number, amount: number): void {
  for (let secondMs = 1000 * Math.floor(fromMs / 1000); secondMs < untilMs; secondMs += 1000) {
    const part = amount * (Math.min(untilMs, secondMs + 1000) - Math.max(fromMs, secondMs));
    if (moments.at(-2) === secondMs) moments[moments.length - 1] += part;
    else moments.push(secondMs, part);
  }
}

export const loadTaskProbe = (context: ProbeContext): Probe => new TaskProbe(context);
