// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A virtual thread that has yielded gets only its innermost frames back. The others stay in chunks in the Java heap,
// behind a return barrier. They are read as OpenJDK's src/hotspot/share/runtime/stackChunkFrameStream.inline.hpp does.
#pragma once
#include "interpreter.h"

#define STACK_ALIGNMENT 16
#define MAX_STACK_ARGUMENT_PAIRS 4

// Generational ZGC keeps a colour below each address; see `ZPointer::load_shift_lookup` in gc/z/zAddress.inline.hpp.
static __always_inline u64 without_colour(u64 bits)
{
#if defined(__TARGET_ARCH_x86)
	// The address begins just above the one bit of these four that is set.
	return bits >> (bits & 0x1000 ? 13 : bits & 0x2000 ? 14 : bits & 0x4000 ? 15 : 16);
#else
	return bits >> 16;
#endif
}

static __always_inline u64 reference_at(const struct walker *walker, u64 address)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	u64 bits = word_or_zero(walker, address);
	if (layout->has_coloured_references)
		return without_colour(bits);
	bits &= layout->reference_mask;
	return bits ? layout->reference_base + (bits << (layout->reference_shift & 63)) : 0;
}

static __always_inline u64 words_at(const struct walker *walker, u64 address)
{
	return (s64)(s32)word_or_zero(walker, address) * sizeof(u64);
}

// At the barrier, only the last method's arguments are left below the frame through which the carrier thread entered.
// That frame starts with the record of runtime/continuationEntry.hpp. Its second or third word, by version, is the
// continuation, which follows a `_parent` that is null for a virtual thread.
static __always_inline int enter_heap(const struct walker *walker)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);

	state->entry_return = word_or_zero(walker, layout->entry_return_variable);
	if (!find_blob(walker, state->entry_return))
		return END_JAVA_FRAMES_IN_HEAP;
	state->entry = walk->regs[REG_SP] & -STACK_ALIGNMENT;
	for (int i = 0; !is_in_code_cache(walker, word_or_zero(walker, state->entry + state->blob.frame_bytes - sizeof(u64))); i++) {
		if (i == MAX_STACK_ARGUMENT_PAIRS)
			return END_JAVA_FRAMES_IN_HEAP;
		state->entry += STACK_ALIGNMENT;
	}
	u64 continuation = word_or_zero(walker, state->entry + sizeof(u64)) ?: word_or_zero(walker, state->entry + 2 * sizeof(u64));
	state->chunk = reference_at(walker, continuation + layout->continuation_tail);
	state->chunk_sp = state->chunk_end = 0;
	return state->chunk ? WALK_ON : END_JAVA_FRAMES_IN_HEAP;
}

// Moves to the next chunk's first frame, or after the last chunk back to the carrier's stack.
static __always_inline int next_chunk(const struct walker *walker)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	u64 chunk = state->chunk, stack = chunk + layout->chunk_stack, entry = state->entry;

	if (!chunk) {
		state->entry = 0;
		return enter_caller(walk, state->entry_return, entry, REGISTER_BIT(REG_SP));
	}
	state->chunk = reference_at(walker, chunk + layout->chunk_parent);
	state->chunk_sp = stack + words_at(walker, chunk + layout->chunk_sp);
	state->chunk_end = stack + words_at(walker, chunk + layout->chunk_bottom);
	if (state->chunk_end == stack)
		return END_JAVA_FRAMES_IN_HEAP;
	return enter_caller(walk, word_or_zero(walker, state->chunk_sp - sizeof(u64)), state->chunk_sp, REGISTER_BIT(REG_SP));
}

// In a chunk, an interpreted frame's pointers into the stack are counts of words.
static __always_inline int step_in_heap(const struct walker *walker)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	u64 sp;

	if (state->chunk_sp + RECORD_BYTES >= state->chunk_end)
		return next_chunk(walker);
	if (is_in_interpreter(walker)) {
		u64 fp = state->chunk_sp - RECORD_BYTES + words_at(walker, state->chunk_sp - RECORD_BYTES);
		u64 bytecode = word_or_zero(walker, fp - layout->bytecode_slot);
		// The slot of the locals is above that of the bytecode.
		u64 top = fp + words_at(walker, fp - layout->bytecode_slot + sizeof(u64)) + sizeof(u64);
		if (fp <= state->chunk_sp || !identify_method(walker, word_or_zero(walker, fp - METHOD_SLOT)))
			return END_JAVA_FRAMES_IN_HEAP;
		if (!push_interpreted(walk, bytecode))
			return END_DEPTH_LIMIT;
		sp = fp + words_at(walker, fp - SENDER_SP_SLOT);
		state->chunk_sp = top >= state->chunk_end ? top : fp + RECORD_BYTES;
	} else {
		const struct hotspot_blob *blob = &state->blob;
		if (!find_blob(walker, walk->pc) || !is_compiled_method(blob))
			return END_JAVA_FRAMES_IN_HEAP;
		if (!push_compiled(walk, walk->pc < blob->stubs ? walk->pc - blob->code : 0))
			return END_DEPTH_LIMIT;
		sp = state->chunk_sp = walk->regs[REG_SP] + blob->frame_bytes;
	}
	return enter_caller(walk, word_or_zero(walker, state->chunk_sp - sizeof(u64)), sp, REGISTER_BIT(REG_SP));
}
