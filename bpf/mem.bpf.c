// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Memory first touched: a sample at every so many page faults.
#include "capture.h"

static __always_inline int on_fault(struct bpf_perf_event_data *ctx, enum unwinder unwinder)
{
	struct control *settings = element(&control, 0);
	if (!settings)
		return 0;
	return sample_current(ctx, unwinder, MEASURE_FAULT, settings->fault_sample_bytes, options_for_event(ctx));
}

WITH_EACH_UNWINDER("perf_event", fault, struct bpf_perf_event_data *, on_fault)
