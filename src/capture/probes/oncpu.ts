import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { BpfLink, BpfObject } from '../../linux/bpf-object.js';
import { SampledEvent } from '../../linux/perf-events.js';
import { u32, u64 } from '../../linux/records.js';
import { PERIOD_OFFSET } from '../../profile/kinds.js';
import type { ProbeContext, ProbeType } from './probe.js';

/** A period differs from the mean by a share between these. That also keeps it off the round one that programs use. */
const [MIN_DEVIATION, MAX_DEVIATION] = [0.06, 0.3];
/** Steps of this size cover a range evenly, so no two periods in a row are near the same loop's. */
const GOLDEN_RATIO = 0.6180339887;
const MIN_TICKS_PER_PERIOD = 64;
/**
 * A change of period interrupts every CPU and spins until each has answered, which a virtual CPU that its host has paused does
 * only after milliseconds. So a period holds for a share of the time sampled so far, within these bounds.
 */
const HOLD = { share: 1 / 8, minNs: 250e6, maxNs: 10e9 };

interface SamplingStretch {
  periodNs: number;
  /** Each tick's share of the stretch, which includes the unfinished period at its end. */
  tickNs: number;
  lengthNs: number;
}

/**
 * A timer with a fixed period sees a loop of a related period always at the same points. So the timer is restarted
 * again and again, each time with another period and at another point of one.
 */
export function* samplingStretches(meanPeriodNs: number, random = Math.random): Generator<SamplingStretch, never> {
  for (let draw = random(), elapsedNs = 0; ; draw = (draw + GOLDEN_RATIO) % 1) {
    const holdNs = Math.min(HOLD.maxNs, Math.max(HOLD.minNs, HOLD.share * elapsedNs));
    const ticks = Math.max(MIN_TICKS_PER_PERIOD, Math.ceil(holdNs / meanPeriodNs));
    const deviation = MIN_DEVIATION + (MAX_DEVIATION - MIN_DEVIATION) * Math.abs(2 * draw - 1);
    const periodNs = Math.round(meanPeriodNs * (1 + (draw < 0.5 ? -deviation : deviation)));
    const lengthNs = periodNs * (ticks + random());
    elapsedNs += lengthNs;
    yield { periodNs, tickNs: Math.round(periodNs * (1 + 0.5 / ticks)), lengthNs };
  }
}

/** This must match bpf/exits.bpf.c. */
const EXIT_WALKS = 4;

/** Returns the way to stop. Sampling goes on without it. */
function watchExits({ kernel, withWalker }: ProbeContext): () => Promise<void> {
  const [programs, links]: [string[], BpfLink[]] = [['on_late_exec', 'on_exit', withWalker('signalled')], []];
  let object: BpfObject | undefined;
  try {
    object = kernel.load('exits', programs, { walks: EXIT_WALKS });
    for (const name of programs) links.push(object.program(name).attach());
  } catch (error) {
    log.warn(`crashes and OOM kills are not recorded: ${messageOf(error)}`);
  }
  return async () => {
    await Promise.all(links.map((link) => link.close()));
    if (object) kernel.unload(object);
  };
}

export const ON_CPU: ProbeType = {
  kinds: ['oncpu'],
  load(context) {
    const { kernel, withWalker, targets } = context;
    const object = kernel.load('oncpu', [withWalker('tick')]);
    const event = new SampledEvent(object.program(withWalker('tick')), 'cpu-clock');
    const stopWatching = targets.isRecording ? undefined : watchExits(context);
    let meanPeriodNs = 0;
    let timer: NodeJS.Timeout | undefined;
    const restart = (stretches: Iterator<SamplingStretch, never>) => {
      const { periodNs, tickNs, lengthNs } = stretches.next().value;
      object.map('ticks').set(u32(0), Buffer.concat([u64(tickNs), u64(meanPeriodNs)]));
      event.setPeriod(periodNs);
      clearTimeout(timer);
      timer = setTimeout(restart, lengthNs / 1e6, stretches).unref();
    };
    return {
      setRate({ general }, slowdown) {
        const wantedNs = Math.round(general.sample_period * slowdown * PERIOD_OFFSET * 1e6);
        if (wantedNs === meanPeriodNs) return;
        meanPeriodNs = wantedNs;
        restart(samplingStretches(meanPeriodNs));
      },
      begin: () => event.followCpus(),
      beforeSwap: () => event.followCpus(),
      async close() {
        clearTimeout(timer);
        await Promise.all([event.close(), stopWatching?.()]);
        kernel.unload(object);
      },
    };
  },
};
