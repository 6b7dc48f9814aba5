import type { BpfLink } from '../../linux/bpf-object.js';
import { PAGE_BYTES } from '../../linux/libc.js';
import type { ProbeType } from './probe.js';
import { Sampler } from './sampler.js';

/** A prime number of faults cannot fall in step with a short loop that touches pages in turn. */
function primeFrom(number: number): number {
  for (let divisor = 2; divisor * divisor <= number; divisor++) {
    if (number % divisor === 0) return primeFrom(number + 1);
  }
  return number;
}

export const MEMORY: ProbeType = {
  kinds: ['mem'],
  load({ kernel, settings, withWalker }) {
    const faults = kernel.load('mem', [withWalker('fault')]);
    const hugePages = kernel.load('huge-pages', [withWalker('page_alloc')]);
    const sampler = new Sampler(faults.program(withWalker('fault')), 'page-faults');
    let link: BpfLink | undefined;
    let [faultsPerSample, slowdown] = [settings.mem.sample_faults, 1];
    const sample = () => {
      const period = primeFrom(faultsPerSample * slowdown);
      kernel.configure({ fault_sample_bytes: period * PAGE_BYTES });
      sampler.sampleEvery(period);
    };
    return {
      begin() {
        sample();
        link = hugePages.program(withWalker('page_alloc')).attach();
      },
      reconfigure({ mem }) {
        faultsPerSample = mem.sample_faults;
        sample();
      },
      setSlowdown(factor) {
        slowdown = factor;
        sample();
      },
      beforeSwap: () => sampler.followCpus(),
      async close() {
        await Promise.all([sampler.close(), link?.close()]);
        kernel.unload(faults);
        kernel.unload(hugePages);
      },
    };
  },
};
