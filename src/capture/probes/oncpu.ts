import { PERIOD_OFFSET } from '../../profile/kinds.js';
import type { ProbeType } from './probe.js';
import { Sampler } from './sampler.js';

export const ON_CPU: ProbeType = {
  kinds: ['oncpu'],
  load({ kernel, settings, withWalker }) {
    const object = kernel.load('oncpu', [withWalker('tick')]);
    const sampler = new Sampler(object.program(withWalker('tick')), 'cpu-clock');
    let periodMs = settings.general.sample_period;
    let slowdown = 1;
    const begin = () => sampler.sampleEvery(Math.round(periodMs * slowdown * PERIOD_OFFSET * 1e6));
    return {
      begin,
      reconfigure({ general }) {
        periodMs = general.sample_period;
        begin();
      },
      setSlowdown(factor) {
        slowdown = factor;
        begin();
      },
      beforeSwap: () => sampler.followCpus(),
      close: () => sampler.close().then(() => kernel.unload(object)),
    };
  },
};
