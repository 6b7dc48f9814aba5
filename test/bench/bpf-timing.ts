import { closeSync } from 'node:fs';
import koffi from 'koffi';

const BPF_STATS_RUN_TIME = 0;

/** The kernel times BPF programs for as long as we hold a descriptor that asks it to. */
export async function withBpfTiming(measure) {
  const fd = koffi.load('libbpf.so.1').func('int bpf_enable_stats(int)')(BPF_STATS_RUN_TIME);
  if (fd < 0) throw new Error(`cannot time BPF programs: error ${-fd}`);
  try {
    return await measure();
  } finally {
    closeSync(fd);
  }
}
