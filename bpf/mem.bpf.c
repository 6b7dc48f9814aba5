// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Memory first touched. One page fault at random is sampled in each run of so many, so no loop can stay in step.
#include "capture.h"

struct fault_run {
	u32 faults;
	u32 sampled_fault;
};

MAP(runs, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct fault_run, 1);

static __always_inline int on_fault(struct bpf_perf_event_data *ctx, enum unwinder unwinder)
{
	struct control *settings = element(&control, 0);
	struct fault_run *run = element(&runs, 0);
	if (!settings || !run)
		return 0;
	u32 length = settings->fault_sample_bytes >> (settings->page_shift & 63);
	if (run->faults >= length)
		*run = (struct fault_run){ 0, bpf_get_prandom_u32() % length };
	if (run->faults++ != run->sampled_fault)
		return 0;
	return sample_current(ctx, unwinder, MEASURE_FAULT, settings->fault_sample_bytes, 1, options_for_event(ctx));
}

WITH_EACH_UNWINDER("perf_event", fault, struct bpf_perf_event_data *, on_fault)
