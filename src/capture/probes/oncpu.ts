import { SampledEvent } from '../../linux/perf-events.js';
import { u32, u64 } from '../../linux/records.js';
import { PERIOD_OFFSET } from '../../profile/kinds.js';
import type { ProbeType } from './probe.js';

/** A period differs from the mean by a share between these. That also keeps it off the round one that programs use. */
const [MIN_DEVIATION, MAX_DEVIATION] = [0.06, 0.3];
/** Steps of this size cover a range evenly, so no two periods in a row are near the same loop's. */
const GOLDEN_RATIO = 0.6180339887;
/** A period holds for this many ticks, and for at least this long, since changing it interrupts every CPU. */
const MIN_TICKS_PER_PERIOD = 64;
const MIN_HOLD_NS = 250e6;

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
  const ticks = Math.max(MIN_TICKS_PER_PERIOD, Math.ceil(MIN_HOLD_NS / meanPeriodNs));
  for (let draw = random(); ; draw = (draw + GOLDEN_RATIO) % 1) {
    const deviation = MIN_DEVIATION + (MAX_DEVIATION - MIN_DEVIATION) * Math.abs(2 * draw - 1);
    const periodNs = Math.round(meanPeriodNs * (1 + (draw < 0.5 ? -deviation : deviation)));
    yield { periodNs, tickNs: Math.round(periodNs * (1 + 0.5 / ticks)), lengthNs: periodNs * (ticks + random()) };
  }
}

export const ON_CPU: ProbeType = {
  kinds: ['oncpu'],
  load({ kernel, withWalker }) {
    const object = kernel.load('oncpu', [withWalker('tick')]);
    const event = new SampledEvent(object.program(withWalker('tick')), 'cpu-clock');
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
        await event.close();
        kernel.unload(object);
      },
    };
  },
};
