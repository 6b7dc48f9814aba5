// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once
#include "walk.h"

// A return probe, ours or anyone's, replaces a return address with the start of the kernel's own page of code,
// and a probed instruction runs in that page. Puts the real address back; returns false if `pc` is elsewhere.
__noinline int leave_uprobe_page(u32 slot, u64 mapping_start)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || !bpf_core_field_exists(struct task_struct, utask))
		return false;
	struct uprobe_task *probed = READ_KERNEL(task_struct, walk->task, utask);
	if (!probed || mapping_start != READ_KERNEL(mm_struct, walk->mm, uprobes_state.xol_area, vaddr))
		return false;
	if (walk->is_interrupted && walk->pc != mapping_start) {
		walk->pc = BPF_CORE_READ(probed, vaddr);
		return true;
	}
	// Pending returns are listed innermost first, each with the stack pointer at its function's entry.
	struct return_instance *pending = BPF_CORE_READ(probed, return_instances);
	for (int i = 0; i < 4 && pending && BPF_CORE_READ(pending, stack) + sizeof(u64) < walk->regs[REG_SP]; i++)
		pending = BPF_CORE_READ(pending, next);
	walk->pc = pending ? BPF_CORE_READ(pending, orig_ret_vaddr) : 0;
	walk->is_interrupted = false;
	return true;
}
