// SPDX-License-Identifier: MIT OR GPL-2.0-only
// For an interpreter whose frames say only where a call of its loop ends, and not which call that is. They are paired in
// order. Just before and after a call, one side has one more than the other, so the walk is taken again with that known.
#pragma once
#include "generated-code.h"

// The start of such a walker's state.
struct counted_calls {
	struct interleaving chain;
	// 1 to join the two innermost runs of frames, -1 to pass over the innermost loop.
	s32 skew;
	u32 is_second_try, has_spare_loop;
	// These are as they were when the walk began.
	u32 known, is_interrupted, depth;
	u64 pc, regs[REGISTERS];
};

static __always_inline struct counted_calls *counted_calls_of(struct walk *walk)
{
	return (void *)walk->runtime_state;
}

// Ends phase 0. `frame` is the innermost, or 0.
static __always_inline int begin_counting(struct walk *walk, u64 frame)
{
	struct counted_calls *state = counted_calls_of(walk);
	state->known = walk->known, state->is_interrupted = walk->is_interrupted, state->depth = walk->depth, state->pc = walk->pc;
	__builtin_memcpy(state->regs, walk->regs, sizeof(state->regs));
	state->chain.frame = frame;
	state->chain.innermost = INNERMOST_AHEAD;
	return resume_native(walk);
}

static __always_inline int count_after_native(struct walk *walk, int end, bool is_loop, u64 loop_start)
{
	struct counted_calls *state = counted_calls_of(walk);

	if (end == END_ROOT && !state->is_second_try && (state->chain.frame || state->has_spare_loop)) {
		state->is_second_try = true;
		state->skew = state->chain.frame ? 1 : -1;
		state->chain.phase = 0;
		walk->known = state->known, walk->is_interrupted = state->is_interrupted, walk->depth = state->depth, walk->pc = state->pc;
		__builtin_memcpy(walk->regs, state->regs, sizeof(state->regs));
		return WALK_ON;
	}
	if (is_loop && state->skew < 0)
		state->skew = is_loop = 0;
	state->has_spare_loop |= is_loop && !state->chain.frame;
	return interleave_after_native(walk, 1, end, is_loop, loop_start);
}

// Follows each of the interpreter's frames, once `chain.frame` is the next one.
static __always_inline int count_after_frame(struct walk *walk, bool ends_call)
{
	struct counted_calls *state = counted_calls_of(walk);
	if (ends_call && state->skew > 0)
		state->skew = ends_call = 0;
	int end = interleave_after_frame(walk, ends_call);
	return end == CALL_IS_OVER ? resume_native(walk) : end;
}

static __always_inline bool counting_takes_step(const struct walker *walker)
{
	return interleaving_of(walker->walk)->phase != PHASE_NATIVE || generated_code_of(walker);
}
