// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Tells how programs begin and end, and takes the stack of a thread that dies of a fault or of `abort`.
#define SHARES_WALKS
#define WALKS_PER_CPU 4
#include "samples.h"

// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. CRASH_SIGNALS in src/capture/lives.ts has the same.
#define CRASH_SIGNALS (1u << 4 | 1u << 5 | 1u << 6 | 1u << 7 | 1u << 8 | 1u << 11 | 1u << 31)

// Runtimes handle such signals all the time. Only one that has no handler is fatal.
static __always_inline int on_signal(u64 *ctx, enum unwinder unwinder)
{
	u32 signal = ctx[0];
	if (signal > 31 || !(CRASH_SIGNALS >> signal & 1) || READ_KERNEL(k_sigaction, ctx[2], sa.sa_handler))
		return 0;
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	take_sample(ctx, slot, unwinder, CAPTURE_USER_ONLY, SAMPLE_IS_FATAL, 0, 0);
	release_walk(walk);
	// The names of a runtime's code can be read only until the process has gone.
	notify(NOTICE_SAMPLES_FILLING);
	return 0;
}

WITH_EACH_UNWINDER("raw_tp/signal_deliver", signalled, u64 *, on_signal)

// An exec that comes sooner after its fork than this is as good as the start of its process.
#define MIN_LATE_EXEC_NS 1000000000

// A script may wait for long before it becomes the service, and a service may become its own next version.
SEC("raw_tp/sched_process_exec")
int on_late_exec(u64 *args)
{
	u64 task = args[0], now_ns = bpf_ktime_get_boot_ns();
	if (now_ns - READ_KERNEL(task_struct, task, start_boottime) < MIN_LATE_EXEC_NS || !visible_id(task))
		return 0;
	struct process *process = process_of((void *)task);
	if (process) {
		process->exec_ns = now_ns;
		process->is_announced = false;
	}
	return 0;
}

// Most processes end without having been sampled, and are of no interest unless they were killed for memory.
SEC("raw_tp/sched_process_exit")
int on_exit(u64 *args)
{
	u64 task = args[0];
	struct signal_struct *signal = READ_KERNEL(task_struct, task, signal);
	if (BPF_CORE_READ(signal, live.counter))
		return 0;
	bool is_out_of_memory = BPF_CORE_READ(signal, oom_mm);
	if (is_out_of_memory)
		judge(task);
	struct process *process = record_of(task);
	struct notice *notice = process && process->is_announced ? begin_notice(NOTICE_EXIT, task, &process->key) : NULL;
	if (!notice)
		return 0;
	notice->ending = (struct ending){ bpf_ktime_get_boot_ns(), BPF_CORE_READ(signal, group_exit_code), is_out_of_memory };
	bpf_ringbuf_submit(notice, 0);
	return 0;
}
