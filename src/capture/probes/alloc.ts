import { uptime } from 'node:os';
import { withDeadline } from '../../base/deadline.js';
import type { Settings } from '../../config/settings.js';
import { AllocProbes } from '../managed/alloc-probes.js';
import { ManagedHeaps } from '../managed/managed-heaps.js';
import { ManagedProcesses } from '../managed/managed-processes.js';
import { snapshotOf } from '../managed/read-stacks.js';
import type { Probe, ProbeContext } from './probe.js';

/** How long a stop or a recording's end waits for a process that holds its own locks. */
const TIMEOUT_MS = 5000;

/** A Go process that keeps a heap profile is only read. Any other, and a JVM, gets uprobes. */
export function loadAllocProbe(context: ProbeContext): Probe {
  const [probes, heaps] = [new AllocProbes(context), new ManagedHeaps(context.targets.isRecording)];
  const beganNs = uptime() * 1e9;
  let hasFound = false;
  const processes = new ManagedProcesses(context, {
    kind: 'alloc',
    runtimes: ['go', 'jvm'],
    needsOnlyFile: true,
    async onFound(managed) {
      hasFound = true;
      const isRead = managed.runtime.go && (await heaps.add(managed, managed.process.startedNs > beganNs));
      if (!isRead) await probes.follow(managed);
    },
  });
  const setRate = ({ alloc }: Settings, slowdown: number) => {
    probes.maxHitsPerSecond = alloc.max_probes_per_second / slowdown;
  };
  setRate(context.settings, 1);
  return {
    setRate,
    prepare: () => processes.findAll(),
    reconfigure: () => processes.findAll(),
    processAnnounced: (process) => processes.announced(process),
    async beforeSwap() {
      if (context.targets.isRecording) await withDeadline(probes.endPauses(), TIMEOUT_MS);
      await heaps.readAll();
    },
    snapshot: () => snapshotOf('alloc', heaps.takeAllocated()),
    explainEmpty: () => (hasFound ? 'too little was allocated to be sampled' : 'no JVM or Go program was found'),
    async close() {
      processes.close();
      heaps.close();
      await withDeadline(probes.close(), TIMEOUT_MS);
    },
  };
}
