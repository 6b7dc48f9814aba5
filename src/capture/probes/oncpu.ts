import { PERIOD_OFFSET } from '../../profile/kinds.js';
import type { ProbeType } from './probe.js';
import { Sampler } from './sampler.js';

export const ON_CPU: ProbeType = {
  kinds: ['oncpu'],
  load({ kernel, withWalker }) {
    const object = kernel.load('oncpu', [withWalker('tick')]);
    const sampler = new Sampler(object.program(withWalker('tick')), 'cpu-clock');
    return {
      setRate: ({ general }, slowdown) =>
        sampler.sampleEvery(Math.round(general.sample_period * slowdown * PERIOD_OFFSET * 1e6)),
      beforeSwap: () => sampler.followCpus(),
      close: () => sampler.close().then(() => kernel.unload(object)),
    };
  },
};
