// SPDX-License-Identifier: MIT OR GPL-2.0-only
// One fault can bring in a whole transparent huge page. This charges the part that counting faults would miss.
#include "capture.h"

// __GFP_MOVABLE | __GFP_COMP | __GFP_NOMEMALLOC, from <linux/gfp_types.h>: together they mean GFP_TRANSHUGE_LIGHT.
#define GFP_HUGE_PAGE (0x08 | 0x40000 | 0x80000)

static __always_inline int on_page_alloc(u64 *args, enum unwinder unwinder)
{
	u64 page = args[0], order = (u32)args[1], flags = args[2];
	if (!order || !page || (flags & GFP_HUGE_PAGE) != GFP_HUGE_PAGE)
		return 0;
	struct control *settings = element(&control, 0);
	// khugepaged gathers pages that were touched before.
	if (!settings || !READ_KERNEL(task_struct, bpf_get_current_task(), mm))
		return 0;
	u64 bytes = ((1ull << (order & 31)) - 1) << (settings->page_shift & 63);
	u64 weight = sampled_weight(bytes, settings->fault_sample_bytes);
	return weight ? sample_current(args, unwinder, MEASURE_FAULT, weight, 1, CAPTURE_USER_ONLY) : 0;
}

WITH_EACH_UNWINDER("raw_tp/mm_page_alloc", page_alloc, u64 *, on_page_alloc)
