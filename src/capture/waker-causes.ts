// In an interrupt, the task that is running is a bystander. Only the kernel's stack tells that, and what the cause was.
import type { FrameTable } from '../profile/frame-table.js';
import { LOST, TIMER, UNKNOWN } from '../profile/frames.js';
import type { Stack } from '../profile/sample.js';

const HARD_INTERRUPT =
  /^(asm_(sysvec_\w+|common_interrupt|exc_xen_hypervisor_callback)|(fred_)?sysvec_\w+|fred_extint|common_interrupt|el[01][ht]?(_64)?_(irq|fiq)\w*|gic_handle_irq|handle_irq_event\w*|irq_thread|irq_work_run\w*)$/;
const SOFT_INTERRUPT = /^(handle_softirqs|__do_softirq|__softirqentry_text_start|do_softirq|run_ksoftirqd)/;
/** A packet for this same host is received in a soft interrupt of its sender, which is the true waker. */
const SENDING = /^(__dev_queue_xmit|dev_queue_xmit|ip6?_finish_output2|netif_rx)/;
const CAUSES: [RegExp, string][] = [
  [/^(net_[rt]x_action|__napi_poll|tcp_(v[46]_)?rcv|udp_rcv)/, '[network]'],
  [
    /^(_*blk_|bio_endio|nvme_|scsi_|virtblk_|iomap_\w*(end_?io|finish|complete)|ext4_end_io|xfs_\w*io(end|done))/,
    '[disk]',
  ],
  [/^(_*hrtimer_(run|interrupt|wakeup)|run_timer_softirq|call_timer_fn|__run_timers)/, TIMER],
];
/** What is called from here on is the tracepoint, and our own program. */
const OURS = /^(bpf_(prog_[0-9a-f]{16}|trace_run)|__bpf_trace_|__traceiter_|trace_sched_waking)/;

const [ANOTHER_PROCESS, INTERRUPT] = ['[another process]', '[interrupt]'];
export const [NETWORK] = CAUSES.map(([, name]) => name);

/** Says who is to be named for a wake-up, given what was running. Without a `process`, that is not ours to name. */
export function wakerOf(running: Stack, table: FrameTable, keepsKernelStack: boolean): Stack | string {
  const userDepth = running.frames.findLastIndex((id) => table.kindOf(id) !== 'kernel') + 1;
  if (userDepth === running.frames.length) return LOST;
  const all = Array.from(running.frames.subarray(userDepth), (id) => table.rowOf(id).name);
  // The interrupt may itself have come in a BPF program.
  const interrupt = all.findLastIndex((name) => HARD_INTERRUPT.test(name) || SOFT_INTERRUPT.test(name));
  const ours = all.findIndex((name, depth) => depth > interrupt && OURS.test(name));
  const names = ours < 0 ? all : all.slice(0, ours);
  if (names.every((name) => name === UNKNOWN)) return UNKNOWN;

  const [hard, soft, sending] = [HARD_INTERRUPT, SOFT_INTERRUPT, SENDING].map((pattern) =>
    names.findIndex((name) => pattern.test(name)),
  );
  const causeFrom = (first: number) => {
    for (const name of names.slice(first).reverse()) {
      const cause = CAUSES.find(([pattern]) => pattern.test(name));
      if (cause) return cause[1];
    }
    return undefined;
  };
  if (hard >= 0) return causeFrom(hard) ?? INTERRUPT;
  if (soft >= 0) {
    const cause = causeFrom(soft) ?? INTERRUPT;
    if (cause !== NETWORK || sending < 0 || sending > soft) return cause;
  }
  if (!running.process) return (names.includes('kthread') && causeFrom(0)) || ANOTHER_PROCESS;
  return { ...running, frames: running.frames.slice(0, userDepth + (keepsKernelStack ? names.length : 0)) };
}
