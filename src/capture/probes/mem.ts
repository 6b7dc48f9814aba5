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
  load({ kernel, withWalker }) {
    const faults = kernel.load('mem', [withWalker('fault')]);
    const hugePages = kernel.load('huge-pages', [withWalker('page_alloc')]);
    const sampler = new Sampler(faults.program(withWalker('fault')), 'page-faults');
    let link: BpfLink | undefined;
    return {
      setRate({ mem }, slowdown) {
        const period = primeFrom(mem.sample_faults * slowdown);
        kernel.configure({ fault_sample_bytes: period * PAGE_BYTES });
        sampler.sampleEvery(period);
      },
      begin() {
        link = hugePages.program(withWalker('page_alloc')).attach();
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
