// SPDX-License-Identifier: MIT OR GPL-2.0-only
// For an interpreter that keeps its frames in a chain of its own. The native walk leads, and each time it passes a
// call of the interpreter's loop, the frames that this call is running go in below it.
#pragma once
#include "../walk.h"

#if defined(__TARGET_ARCH_x86)
#define THREAD_POINTER thread.fsbase
#else
#define THREAD_POINTER thread.uw.tp_value
#endif

// An interpreter's frames come first, and then the mark for callers that are missing.
enum { FRAME_OF_INTERPRETER = FRAME_FIRST_RUNTIME, FRAME_GAP };

// A walk begins in phase 0, which like any from PHASE_FIRST_OWN is the interpreter's own.
enum interleave_phase {
	PHASE_NATIVE = 1,
	// The frames of one call of the loop are going in.
	PHASE_FRAMES,
	// The native walk is over, and frames are left.
	PHASE_REST,
	PHASE_FIRST_OWN,
};

// The code of the interpreter's loop, and the part of it that the compiler moved away as cold; see src/runtimes/loop.ts.
struct loop_code {
	u64 start, end, cold_start, cold_end;
};

static __always_inline bool is_in_loop(const struct loop_code *loop, u64 pc)
{
	return (pc >= loop->start && pc < loop->end) || (pc >= loop->cold_start && pc < loop->cold_end);
}

// Whether the walk has passed the interpreter's innermost frame, and if not, whether that frame's position is stale.
enum innermost_frame { INNERMOST_AHEAD, INNERMOST_STALE, INNERMOST_PASSED };

// The start of such a walker's state.
struct interleaving {
	u32 phase;
	u32 native_end;
	u32 innermost;
	u32 scanned_words;
	// The interpreter's next frame, and the address of something that the call which runs it has on the C stack.
	u64 frame;
	u64 record;
	// The loop's native frame, taken back until the frames that it runs are in.
	struct frame held;
};

static __always_inline struct interleaving *interleaving_of(struct walk *walk)
{
	return (void *)walk->runtime_state;
}

static __always_inline int resume_native(struct walk *walk)
{
	interleaving_of(walk)->phase = PHASE_NATIVE;
	walk->is_past_runtime = !interleaving_of(walk)->frame;
	return WALK_ON;
}

// Follows a native step that began at `sp` and gave `end`. `is_loop` is for an interpreter that keeps no record. The
// loop's frame is put at `loop_start`, if that is known, or what is inlined there would seem to call the whole program.
static __always_inline int interleave_after_native(struct walk *walk, u64 sp, int end, bool is_loop, u64 loop_start)
{
	struct interleaving *state = interleaving_of(walk);

	if (!state->frame || end == END_DEPTH_LIMIT)
		return end;
	if (end != WALK_ON) {
		// The interpreter's own chain is still sound where the native one is cut.
		state->native_end = end == END_ROOT ? END_INTERPRETER_UNMATCHED : end;
		state->phase = PHASE_REST;
		return push_runtime_frame(walk, FRAME_GAP, 0, 0, 0) ? WALK_ON : END_DEPTH_LIMIT;
	}
	if (is_loop || (state->record >= sp && state->record < walk->regs[REG_SP])) {
		state->held = walk->frames[bounded(--walk->depth, MAX_USER_FRAMES)];
		if (loop_start && holds(&walk->mapping, loop_start))
			state->held.offset = loop_start - walk->mapping.file_base;
		state->phase = PHASE_FRAMES;
	}
	return WALK_ON;
}

// What `interleave_after_frame` returns when the interpreter is to find its next call's record.
#define CALL_IS_OVER (-2)

// Follows each of the interpreter's frames, once `frame` is the next one.
static __always_inline int interleave_after_frame(struct walk *walk, bool ends_call)
{
	struct interleaving *state = interleaving_of(walk);

	state->innermost = INNERMOST_PASSED;
	if (state->phase == PHASE_REST)
		return state->frame ? WALK_ON : (u16)state->native_end;
	if (state->frame && !ends_call)
		return WALK_ON;
	return push_frame(walk, state->held.where, state->held.offset, state->held.tag) ? CALL_IS_OVER : END_DEPTH_LIMIT;
}
