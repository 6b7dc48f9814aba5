// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A sample may come before its file's table is built. The walk's registers and the rest of its stack then go to user
// space, which has deferred.bpf.c finish the walk later. Most of a deep stack stays the same from one sample to the
// next, so a page is sent only once for each side.
#pragma once
#include "capture.h"

// A function that has been interrupted may keep registers this far below the stack pointer.
#define RED_ZONE_BYTES 128
// User space has to see the process's mappings while it lives, so it is woken, though no more often than this.
#define MIN_WAKE_GAP_NS 20000000

struct saving {
	u64 woken_ns;
	struct sample_record page_head;
	u64 page[SAVED_PAGE_BYTES / sizeof(u64)];
	struct sample_record walk_head;
	struct saved_walk walk;
};

MAP(savings, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct saving, 1);

// Samples come first, so half of the ring is left to them.
static __always_inline bool send_saved(struct sample_record *head, u64 bytes)
{
	return 2 * bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) < bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE) &&
	       !bpf_ringbuf_output(&samples, head, sizeof(*head) + bytes, BPF_RB_NO_WAKEUP);
}

// Returns false if the page cannot be read or sent.
__noinline int save_page(u32 index)
{
	struct saving *saving = element(&savings, 0);
	if (!saving)
		return false;
	struct sample_record *head = &saving->page_head;
	u64 address = saving->walk.stack_address + (u64)index * SAVED_PAGE_BYTES;
	if (bpf_probe_read_user(saving->page, SAVED_PAGE_BYTES, (void *)address))
		return false;
	u64 hash = hash_in(head->process.start_ns + head->process.exec_count, address);
	for (u32 word = 0; word < SAVED_PAGE_BYTES / sizeof(u64); word++)
		hash = hash_in(hash, saving->page[word]);
	head->weight = saving->walk.hashes[bounded(index, MAX_SAVED_PAGES)] = hash_out(hash);

	struct code_key key = { head->weight, head->epoch, head->process.pid };
	if (!bpf_map_lookup_elem(&announced_code, &key)) {
		if (!send_saved(head, SAVED_PAGE_BYTES))
			return false;
		bpf_map_update_elem(&announced_code, &key, &key.tag, BPF_ANY);
	}
	saving->walk.pages = index + 1;
	return true;
}

// Returns false if nothing was saved. A runtime's walker may have gone on past the file, and that cannot be done later.
__noinline int save_walk(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	struct saving *saving = element(&savings, 0);
	if (!walk || !saving)
		return false;
	const struct frame *last = &walk->frames[bounded(walk->depth - 1, MAX_USER_FRAMES)];
	if (last->tag > FRAME_RUNTIME_FILE || last->where != walk->mapping.file_id ||
	    last->offset != (u32)(walk->pc - !walk->is_interrupted - walk->mapping.file_base))
		return false;
	struct vm_area_struct *stack = find_vma(walk, slot, walk->regs[REG_SP]);
	if (!stack)
		return false;
	u64 stack_end = BPF_CORE_READ(stack, vm_end), lowest = walk->regs[REG_SP] - RED_ZONE_BYTES;

	struct saved_walk *saved = &saving->walk;
	bpf_probe_read_kernel(saved->regs, sizeof(saved->regs), walk->regs);
	saved->pc = walk->pc, saved->known = walk->known, saved->is_interrupted = walk->is_interrupted;
	saved->is_past_runtime = walk->is_past_runtime;
#if defined(__TARGET_ARCH_x86)
	saved->bytes_above_return_address = bytes_above_return_address(&(struct walker){ .walk = walk });
#endif
	saved->file_id = walk->mapping.file_id, saved->file_base = walk->mapping.file_base;
	saved->stack_address = lowest - lowest % SAVED_PAGE_BYTES;
	saved->pages = 0;
	struct sample_record *head = &saving->page_head;
	head->process = walk->key.process, head->epoch = walk->epoch, head->thread_id = walk->sample.thread_id;
	head->flags = SAMPLE_IS_PAGE;
	// The page of the red zone may never have been touched.
	if (!save_page(0))
		saved->stack_address = walk->regs[REG_SP] - walk->regs[REG_SP] % SAVED_PAGE_BYTES;
	for (u32 i = 0; i < MAX_SAVED_PAGES; i++)
		if (saved->stack_address + saved->pages * SAVED_PAGE_BYTES >= stack_end || saved->pages >= MAX_SAVED_PAGES ||
		    !save_page(saved->pages))
			break;

	u64 now_ns = bpf_ktime_get_ns();
	if (now_ns - saving->woken_ns >= MIN_WAKE_GAP_NS) {
		saving->woken_ns = now_ns;
		notify(NOTICE_SAMPLES_FILLING);
	}
	saving->walk_head = *head;
	saving->walk_head.flags = SAMPLE_IS_WALK;
	return send_saved(&saving->walk_head, sizeof(*saved));
}
