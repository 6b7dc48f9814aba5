// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finishes a walk that saved-walks.h has put off, once the tables are built. User space runs it, and its process may be
// gone by then. It is the usual walker for machine code, with a copy of the stack and a list of the mappings.
#define READS_SAVED_STACK
#include "native.h"

struct saved_page {
	u8 bytes[SAVED_PAGE_BYTES];
};

// They ascend. Those that are left over start at the highest address.
struct saved_mappings {
	struct saved_mapping all[MAX_SAVED_MAPPINGS];
};

MAP(saved_walk, BPF_MAP_TYPE_ARRAY, u32, struct saved_walk, 1);
// A page's place follows from its address, so that the pages which two samples share are written once.
MAP(saved_pages, BPF_MAP_TYPE_ARRAY, u32, struct saved_page, MAX_SAVED_PAGES);
MAP(saved_mappings, BPF_MAP_TYPE_ARRAY, u32, struct saved_mappings, 1);
MAP(resumed_walk, BPF_MAP_TYPE_ARRAY, u32, struct resumed_walk, 1);

static __always_inline const struct saved_walk *current_saved_walk(void)
{
	return element(&saved_walk, 0);
}

static __always_inline const void *saved_bytes_at(u64 address, u32 bytes)
{
	const struct saved_walk *saved = current_saved_walk();
	const u8 *page = element(&saved_pages, address / SAVED_PAGE_BYTES % MAX_SAVED_PAGES);
	u64 offset = bounded(address, SAVED_PAGE_BYTES);
	if (!saved || !page || address - saved->stack_address >= saved->pages * SAVED_PAGE_BYTES)
		return NULL;
	return offset + bytes <= SAVED_PAGE_BYTES ? page + offset : NULL;
}

__noinline int leave_uprobe_page(u32 slot, u64 mapping_start)
{
	return false;
}

// Moves on by `step` if the mapping there starts at or below the address.
__noinline u32 narrow_search(u32 index, u32 step, u64 address)
{
	const struct saved_mappings *mappings = element(&saved_mappings, 0);
	return mappings && mappings->all[bounded(index + step, MAX_SAVED_MAPPINGS)].start <= address ? index + step : index;
}

__noinline int read_mapping(u32 slot, u64 address)
{
	struct walk *walk = element(&walks, slot);
	const struct saved_mappings *mappings = element(&saved_mappings, 0);
	if (!walk || !mappings)
		return false;
	u32 index = 0;
	for (u32 step = MAX_SAVED_MAPPINGS / 2; step; step /= 2)
		index = narrow_search(index, step, address);
	const struct saved_mapping *found = &mappings->all[bounded(index, MAX_SAVED_MAPPINGS)];
	u64 file_id = found->file_id;
	walk->mapping = (struct mapping){ found->start, found->end, found->file_base, file_id };
	const struct code_file *file = bpf_map_lookup_elem(&files, &file_id);
	if (file_id && (!file || file->state == FILE_GENERATED_CODE))
		walk->mapping.end = walk->mapping.start;
	else if (file)
		walk->mapping.file = *file;
	return holds(&walk->mapping, address);
}

__noinline int step_once(u32 slot)
{
	struct walker walker = { element(&walks, slot), NULL, NULL, slot };
	return walker.walk && goes_on(&walker, native_step(&walker));
}

__noinline int run_steps(u32 slot)
{
	for (u32 i = 0; i < MAX_USER_FRAMES && step_once(slot); i++)
		;
	return 0;
}

// Its argument is the number of frames that come before the one where the walk stopped.
SEC("raw_tp")
int resume_walk(u64 *args)
{
	struct walk *walk = element(&walks, 0);
	const struct control *settings = element(&control, 0);
	const struct saved_walk *saved = current_saved_walk();
	struct resumed_walk *result = element(&resumed_walk, 0);
	if (!walk || !settings || !saved || !result)
		return 0;
	bpf_probe_read_kernel(walk->regs, sizeof(walk->regs), saved->regs);
	walk->pc = saved->pc, walk->known = saved->known, walk->is_interrupted = saved->is_interrupted;
	walk->is_past_runtime = saved->is_past_runtime;
	walk->depth = 0, walk->max_depth = settings->max_depth > args[0] ? settings->max_depth - args[0] : 0;
	walk->address_mask = settings->address_mask;
	walk->mapping.start = walk->mapping.end = 0;
	walk->block_address = -1;
	walk->key.end = END_DEPTH_LIMIT;
	run_steps(0);
	result->end = walk->key.end, result->depth = walk->depth;
	bpf_probe_read_kernel(result->frames, sizeof(result->frames), walk->frames);
	return 0;
}
