// In an interrupt, the task that is running is a bystander. Only the kernel's stack tells that, and what the cause was.
import { LOST } from '../profile/frames.js';
import { type Frame, framesIn, markerFrame, type Runner, unknownFrame } from '../profile/sample.js';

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
  [/^(_*hrtimer_(run|interrupt|wakeup)|run_timer_softirq|call_timer_fn|__run_timers)/, '[timer]'],
];
/** What is called from here on is the tracepoint, and our own program. */
const OURS = /^(bpf_(prog_|trace_run)|__bpf_trace_|__traceiter_|trace_sched_waking)/;

const alone = (frame: Frame): Runner => ({ user: { frames: [frame] } });
const [ANOTHER_PROCESS, INTERRUPT, LOST_WAKER] = ['[another process]', '[interrupt]', LOST].map((name) =>
  alone(markerFrame(name)),
);
const BY_CAUSE = CAUSES.map(([, name]) => alone(markerFrame(name)));
export const TIMER = BY_CAUSE[2];

/** Who is to be named for a wake-up, given what was running. Without a `process`, that is not ours to name. */
export function wakerOf(running: Runner | undefined, keepsKernelStack: boolean): Runner {
  if (!running?.kernel) return LOST_WAKER;
  const all = framesIn(running.kernel);
  const ours = all.findIndex(({ row }) => OURS.test(row.name));
  const frames = ours < 0 ? all : all.slice(0, ours);
  if (frames.every(({ cause }) => cause)) return alone(unknownFrame('kernel_symbols'));

  const names = frames.map(({ row }) => row.name);
  const [hard, soft, sending] = [HARD_INTERRUPT, SOFT_INTERRUPT, SENDING].map((pattern) =>
    names.findIndex((name) => pattern.test(name)),
  );
  const causeFrom = (first: number) => {
    for (const name of names.slice(first).reverse()) {
      const index = CAUSES.findIndex(([pattern]) => pattern.test(name));
      if (index >= 0) return BY_CAUSE[index];
    }
    return undefined;
  };
  if (hard >= 0) return causeFrom(hard) ?? INTERRUPT;
  if (soft >= 0) {
    const cause = causeFrom(soft) ?? INTERRUPT;
    if (cause !== BY_CAUSE[0] || sending < 0 || sending > soft) return cause;
  }
  if (!running.process) return (names.includes('kthread') && causeFrom(0)) || ANOTHER_PROCESS;
  return { ...running, kernel: keepsKernelStack ? { frames } : undefined };
}
