// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The code that an interpreter's JIT compiler generates. It runs the interpreter's own frames, so it needs none.
#pragma once
#include "../native.h"
#include "interleave.h"

#define MAX_SCANNED_WORDS 256
#define MAX_FRAME_POINTER_REACH (8 << 20)

// The mapping, if `pc` is in code that the interpreter generated.
static __always_inline const struct mapping *generated_code_of(const struct walker *walker)
{
	const struct mapping *mapping = mapping_of(walker->walk, walker->slot, walker->walk->pc);
	return mapping && !mapping->file_id && !leave_uprobe_page(walker->slot, mapping->start) ? mapping : NULL;
}

// Such code saves its position only before the calls that need it, so the saved one may be that of a call long over.
static __always_inline void pass_generated_code(struct interleaving *state)
{
	if (state->innermost == INNERMOST_AHEAD)
		state->innermost = INNERMOST_STALE;
}

// Leaves generated code, which gets no frame. On x86-64 it keeps no frame pointer. It is entered by a call through a
// pointer, so each step looks at one more word of the stack for the end of such a call.
static __always_inline int leave_generated_code(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct interleaving *state = interleaving_of(walk);

	pass_generated_code(state);
#if defined(__TARGET_ARCH_x86)
	u64 slot = walk->regs[REG_SP], word;

	if (++state->scanned_words > MAX_SCANNED_WORDS || !read_stack(walker, slot, &word))
		return END_FRAME_POINTER;
	walk->regs[REG_SP] += sizeof(u64);
	u64 before = word >> 16 && !(word >> 47) ? word_or_zero(walker, word - sizeof(u64)) : 0;
	const struct mapping *caller = ends_with_call(before) ? mapping_of(walk, walker->slot, word) : NULL;
	if (!caller || (caller->file_id && !ends_with_indirect_call(before)))
		return WALK_ON;
	// Code that changes the frame pointer has pushed its caller's first.
	if (walk->regs[REG_FP] - slot > MAX_FRAME_POINTER_REACH)
		walk->regs[REG_FP] = word_or_zero(walker, slot - sizeof(u64));
	if (!caller->file_id)
		return WALK_ON;
	state->scanned_words = 0;
	return enter_caller(walk, word, slot + sizeof(u64), KNOWN_AFTER_FRAME_POINTER);
#else
	return step_frame_pointer(walker, false);
#endif
}
