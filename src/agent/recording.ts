import { isatty } from 'node:tty';
import { Failure } from '../base/errors.js';
import type { Settings } from '../config/settings.js';
import { checkPrerequisites } from '../linux/prerequisites.js';
import { profileOf } from '../profile/aggregation.js';
import type { CapturedProfile } from '../profile/profile.js';
import { programsOf } from '../targets/command-files.js';
import { Life } from '../targets/family.js';
import { Command } from './command.js';
import { Profiler } from './profiler.js';

const POLL_MS = 100;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface RecordingPlan {
  /** In these settings, only the kinds to record are on. */
  settings: Settings;
  pids: number[];
  words: string[];
  durationMs?: number;
  keepsStdoutClear: boolean;
  wantsLineage?: boolean;
  onStart(): void;
  onProgress(elapsedMs: number): void;
}

/** Resolves when the time is up, the command or all the processes have exited, or the user interrupts. */
function untilOver({ pids, durationMs, onProgress }: RecordingPlan, command?: Command): Promise<unknown> {
  const lives = pids.map((pid) => new Life(pid));
  const startMs = performance.now();
  let timer: NodeJS.Timeout;
  return new Promise((resolve, reject) => {
    const poll = () => {
      const elapsedMs = performance.now() - startMs;
      const leftMs = (durationMs ?? Infinity) - elapsedMs;
      if (leftMs <= 0 || (!command && lives.length > 0 && !lives.some(({ isAlive }) => isAlive))) return resolve(0);
      onProgress(elapsedMs);
      timer = setTimeout(poll, Math.min(POLL_MS, leftMs));
    };
    poll();
    command?.status.then(resolve, reject);
    for (const signal of SIGNALS) {
      process.on(signal, () => {
        // A terminal sends Ctrl-C to the command itself.
        if (signal !== 'SIGINT' || !isatty(0)) command?.signal(signal);
        resolve(0);
      });
    }
  }).finally(() => {
    clearTimeout(timer);
    for (const life of lives) life.close();
  });
}

/** Takes one profile of each kind, and gives them to `save` before the slower work of detaching. Returns the exit status. */
export async function record(
  plan: RecordingPlan,
  save: (profiles: CapturedProfile[], about: Pick<Profiler, 'emptyReason' | 'ancestry'>) => Promise<void>,
): Promise<number> {
  const { settings, pids, words, keepsStdoutClear, wantsLineage } = plan;
  checkPrerequisites();
  const programs = words.length > 0 ? programsOf(words) : undefined;
  if (programs?.length === 0) throw new Failure(`cannot run ${words[0]}: there is no such executable file`);

  const profiler = await Profiler.start({ settings, pids, programs, wantsLineage, isRecording: true });
  let command: Command | undefined;
  try {
    if (pids.length === 0 && !programs && settings.flame_name.oncpu) await profiler.warmUp();
    if (programs) command = profiler.startCommand(() => new Command(words, keepsStdoutClear));
    const over = untilOver(plan, command);
    plan.onStart();
    await over;
    await save(
      (await profiler.collect()).map((aggregation) => profileOf(aggregation)),
      profiler,
    );
  } finally {
    await profiler.close();
  }
  return (await command?.status) ?? 0;
}
