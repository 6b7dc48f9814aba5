// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for machine code: by unwind table in files, and by frame pointer in generated code.
#pragma once
#include "rare-steps.h"

// This is defined in uprobe-page.h.
int leave_uprobe_page(u32 slot, u64 mapping_start);

static __always_inline int end_without_rule(const struct mapping *mapping)
{
	switch (mapping->file.state) {
	case FILE_PENDING:
		return END_TABLE_PENDING;
	case FILE_NO_TABLE:
		return END_NO_TABLE;
	case FILE_NO_SPACE:
		return END_TABLE_SPACE;
	default:
		return END_NO_RULE;
	}
}

// Records the frame at `walk->pc` and moves to its caller.
static __always_inline int native_step(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct mapping *mapping = mapping_of(walk, walker->slot, walk->pc);
	if (!mapping)
		return END_NO_MAPPING;
	if (!mapping->file_id && leave_uprobe_page(walker->slot, mapping->start))
		return WALK_ON;
#if defined(__TARGET_ARCH_x86)
	if (mapping->file_id == VDSO_FILE && !(mapping->start >> 32))
		return leave_32_bit_vdso(walker);
#endif

	u64 address = walk->pc - !walk->is_interrupted;
	const struct rule *rule = rule_at(walk, address - mapping->file_base);
	if (!rule)
		return END_NO_RULE;
	u64 code = 0;
	if (rule->kind == RULE_NONE && mapping->file_id)
		read_user(walker, &code, sizeof(code), walk->pc);
	bool is_signal = rule->kind == RULE_SIGNAL || code == SIGRETURN_CODE;
	bool is_fiber_exit = rule->kind == RULE_FIBER_EXIT || IS_FIBER_EXIT(code);

	// Neither of those made a call, so their addresses are exact.
	if (!push_code_frame(walk, mapping, is_signal || is_fiber_exit ? walk->pc : address))
		return END_DEPTH_LIMIT;
	if (is_fiber_exit || ((rule->flags & RULE_STARTS_FIBERS) && walk->is_past_runtime))
		return END_ROOT;
	if (is_signal)
		return step_signal(walker);
	if (!mapping->file_id || rule->kind == RULE_FRAME_POINTER)
		return step_frame_pointer(walker, mapping->file_id);
	switch (rule->kind) {
	case RULE_ROOT:
		return END_ROOT;
	case RULE_STEP:
	case RULE_PLT:
		return step_rule(walker, rule);
	case RULE_GO_SWITCH:
		return step_to_goroutine(walker, rule);
#if defined(__TARGET_ARCH_x86)
	case RULE_CHECKED_FRAME_POINTER:
		return step_checked_frame_pointer(walker);
	case RULE_STEP_32_BIT:
		return step_32_bit_rule(walker, rule);
#endif
	case RULE_UNSUPPORTED:
		return END_UNSUPPORTED_RULE;
	default:
		return end_without_rule(mapping);
	}
}
