import type { Settings } from '../../config/settings.js';
import type { Process } from '../../targets/process-table.js';
import { type ManagedProcess, ManagedProcesses } from '../managed/managed-processes.js';
import { type ReadStack, snapshotOf } from '../managed/read-stacks.js';
import type { Probe, ProbeContext, Snapshot } from './probe.js';

/** The mean time between looks at a process, and the most tasks that one look reads. */
const IN_SERVICE = { periodMs: 1000, most: 64 };
const IN_RECORDING = { periodMs: 50, most: 256 };
/** In one aggregation. Further stacks keep their process and their reason. */
const MAX_STACKS = 50_000;

/** Samples the suspended tasks of each process that has any, through a reader and with no probe. */
class TaskProbe implements Probe {
  private readonly processes: ManagedProcesses;
  /** With the time of the last look at each, which is absent during one. */
  private readonly followed = new Map<ManagedProcess, number | undefined>();
  private readonly pace: typeof IN_SERVICE;
  private stacks = new Map<string, ReadStack & { moments: number[] }>();
  private slowdown = 1;
  private timer?: NodeJS.Timeout;
  private hasFound = false;

  constructor(context: ProbeContext) {
    this.pace = context.targets.isRecording ? IN_RECORDING : IN_SERVICE;
    this.processes = new ManagedProcesses(context, {
      kind: 'tasks',
      runtimes: ['go'],
      onFound: (managed) => {
        this.hasFound = true;
        this.followed.set(managed, performance.now());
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
    for (const managed of this.followed.keys()) this.followed.set(managed, performance.now());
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
    return this.hasFound ? 'no task was suspended' : 'no Go program was found';
  }

  async close(): Promise<void> {
    clearTimeout(this.timer);
    this.processes.close();
  }

  /** The gaps vary, so that no ticker stays in step with them. */
  private lookLater(): void {
    const lookAtAll = () => {
      for (const [managed, lastMs] of this.followed) {
        if (managed.isOver) this.followed.delete(managed);
        else if (lastMs !== undefined) void this.look(managed, lastMs);
      }
      this.lookLater();
    };
    this.timer = setTimeout(lookAtAll, this.pace.periodMs * this.slowdown * (0.5 + Math.random())).unref();
  }

  /** What a look finds stands for all the time since the last. */
  private async look(managed: ManagedProcess, lastMs: number): Promise<void> {
    const nowMs = performance.now();
    const untilMs = Date.now();
    this.followed.set(managed, undefined);
    const read = managed.go && (await managed.read('goroutines', { ...managed.go, most: this.pace.most }));
    this.followed.set(managed, nowMs);
    for (const { reason, count, ...found } of read?.answer ?? []) {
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
