// A pool grows in whichever call happens to find it empty, so its mappings say nothing about that caller.

import { log } from '../../base/log.js';
import type { Sample, SampledProcess } from '../../profile/sample.js';
import { HOTSPOT } from '../../runtimes/hotspot/hotspot.js';
import { runtimeWithId } from '../../runtimes/registry.js';
import type { Runtime } from '../../runtimes/runtime.js';
import type { SideReader } from '../side-reader.js';

/** How jemalloc, mimalloc and tcmalloc reach `mmap`. What they hand out of it is counted by itself. */
const ALLOCATOR =
  /^((\w*je_)?(os_)?pages_map|_?mi_(os|prim|unix)_|unix_mmap|TCMalloc_SystemAlloc|MmapSysAllocator|lib(je|tc|mi)malloc\S*\+0x)/;
const GO = /^(x_cgo_mmap|runtime\.(mmap|callCgoMmap))/;
const GO_POOLS = {
  frame: '[Go heap and pools]',
  advice: '--type alloc shows what allocates there',
};
/** `mmap` and its nearest callers, not counting those that were inlined. */
const TELLING_FRAMES = 4;

/**
 * Gives a listener for the samples of one stack's mappings, which sets a runtime's pools apart. `runtimeId` is that of the
 * file which called `mmap`, if it has one.
 */
export function withPoolsApart(
  { onSample, frames }: SideReader,
  hasHeap: (process: SampledProcess) => boolean,
  runtimeId?: number,
): (sample: Sample) => void {
  return (sample) => {
    const names = Array.from(sample.frames, (id) => frames.rowOf(id))
      .flatMap((row) => (row.isInlined ? [] : row.name))
      .reverse()
      .slice(0, TELLING_FRAMES);
    const isGo = names.some((name) => GO.test(name));
    if ((isGo || runtimeId === HOTSPOT.id) && sample.process && hasHeap(sample.process)) return;
    const pools: Runtime['pools'] | undefined = runtimeId
      ? runtimeWithId(runtimeId).pools
      : isGo
        ? GO_POOLS
        : undefined;
    if (pools) {
      if (pools.advice) log.once(`memleak cannot tell who has the memory in ${pools.frame}; ${pools.advice}`);
      const { kind, process, thread, weight, events } = sample;
      const pool = frames.internRow({ kind: 'marker', name: pools.frame });
      onSample({ kind, process, thread, weight, events, frames: Int32Array.of(pool) });
    } else if (!names.slice(1).some((name) => ALLOCATOR.test(name))) {
      onSample(sample);
    }
  };
}
