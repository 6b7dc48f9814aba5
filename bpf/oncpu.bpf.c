// SPDX-License-Identifier: MIT OR GPL-2.0-only
// On-CPU time: a sample at each tick of a cpu-clock perf event, weighed by the event's own period.
#include "capture.h"

static __always_inline int on_tick(struct bpf_perf_event_data *ctx, enum unwinder unwinder)
{
	bool is_idle_task = unwinder == OWN_WALKER ? !bpf_get_current_task_btf()->pid : !(u32)bpf_get_current_pid_tgid();
	return is_idle_task ? 0 : sample_current(ctx, unwinder, MEASURE_CPU, ctx->sample_period, options_for_event(ctx));
}

WITH_EACH_UNWINDER("perf_event", tick, struct bpf_perf_event_data *, on_tick)
