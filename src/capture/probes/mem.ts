import type { BpfLink } from '../../linux/bpf-object.js';
import { PAGE_BYTES } from '../../linux/libc.js';
import { SampledEvent } from '../../linux/perf-events.js';
import type { ProbeType } from './probe.js';

export const MEMORY: ProbeType = {
  kinds: ['mem'],
  load({ kernel, withWalker }) {
    const faults = kernel.load('mem', [withWalker('fault')]);
    const hugePages = kernel.load('huge-pages', [withWalker('page_alloc')]);
    const sampler = new SampledEvent(faults.program(withWalker('fault')), 'page-faults');
    let link: BpfLink | undefined;
    return {
      setRate({ mem }, slowdown) {
        kernel.configure({ fault_sample_bytes: mem.sample_faults * slowdown * PAGE_BYTES });
      },
      begin() {
        sampler.followCpus();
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
