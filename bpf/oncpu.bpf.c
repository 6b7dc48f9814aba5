// SPDX-License-Identifier: MIT OR GPL-2.0-only
// On-CPU time, from the ticks of a cpu-clock perf event. Their period keeps changing, so that no loop can stay in step
// with them. Every sample still weighs the mean period: now and then a tick makes no sample, or two.
#define RUNS_PER_TIMING 1
#include "samples.h"

MAP(ticks, BPF_MAP_TYPE_ARRAY, u32, struct ticks, 1);
// The time that a CPU's ticks have stood for, and that is in no sample yet.
MAP(unsampled, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, 1);

static __always_inline int on_tick(struct bpf_perf_event_data *ctx, enum unwinder unwinder)
{
	bool is_idle_task = unwinder == OWN_WALKER ? !bpf_get_current_task_btf()->pid : !(u32)bpf_get_current_pid_tgid();
	const struct ticks *rate = element(&ticks, 0);
	u64 *unsampled_ns = element(&unsampled, 0);
	if (is_idle_task || !rate || !unsampled_ns)
		return 0;
	u64 sample_ns = rate->sample_ns, due_ns = *unsampled_ns + rate->tick_ns, due = due_ns / sample_ns;
	*unsampled_ns = due_ns - due * sample_ns;
	return due ? take_sample(ctx, claim_walk(), unwinder, options_for_event(ctx), 0, due * sample_ns, due) : 0;
}

WITH_EACH_UNWINDER("perf_event", tick, struct bpf_perf_event_data *, on_tick)
