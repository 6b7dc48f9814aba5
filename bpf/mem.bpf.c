// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Memory first touched: a sample at every so many page faults.
#include "capture.h"

static __always_inline int on_fault(struct bpf_perf_event_data *ctx, enum unwinder unwinder)
{
	struct control *settings = element(&control, 0);
	return settings ? sample_current(ctx, unwinder, MEASURE_FAULT, settings->fault_sample_bytes, 0) : 0;
}

WITH_EACH_UNWINDER("perf_event", fault, struct bpf_perf_event_data *, on_fault)
