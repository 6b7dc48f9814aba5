// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for PHP. The structures are those of its Zend/zend_compile.h. Without opcache a function lasts for one request,
// so the walker copies its names out itself.
#pragma once
#include "counted-calls.h"

// These count words, and are the same in every version: zend_execute_data, zend_function, zend_class_entry and zend_string.
enum { PHP_OPLINE = 0, PHP_FUNCTION = 3, PHP_THIS, PHP_CALL_INFO, PHP_PREVIOUS, PHP_FRAME_WORDS };
enum { PHP_TYPE, PHP_NAME, PHP_SCOPE, PHP_FUNCTION_WORDS = 32 };
enum { PHP_CLASS_NAME = 8, PHP_STRING_HASH = 8, PHP_STRING_LENGTH = 16, PHP_STRING_TEXT = 24, PHP_OPLINE_LINE = 24 };
enum { PHP_OPLINE_OPCODE = 28, PHP_OPLINE_BYTES = 32 };
enum { PHP_INTERNAL_FUNCTION = 1, PHP_CALL_TOP = 1 << 17, PHP_IS_OBJECT = 8, PHP_YIELD_FROM = 166 };
// How src/runtimes/php/php.ts finds them in a notice: the function's name, its class, its file, and its first line.
enum { PHP_NAME_BYTES = 96, PHP_CLASS_BYTES = 160, PHP_FILE_BYTES = 252 };
#define PHP_HASHED_WORDS 8

// ZEND_VM_FP_GLOBAL_REG and ZEND_VM_IP_GLOBAL_REG in Zend/zend_execute.c
#if defined(__TARGET_ARCH_x86)
enum { REG_PHP_FRAME = 14, REG_PHP_OPLINE };
#else
enum { REG_PHP_FRAME = 27, REG_PHP_OPLINE };
#endif

// The fields are in the order that src/runtimes/php/php.ts writes them.
struct php_layout {
	u64 current_frame_address;
	// These say where a function has its file, which its first and last lines follow, and how much of the function to read.
	u64 file_word, function_bytes;
	// These say where a zend_generator has its frame, and the generator that it delegates to.
	u64 generator_frame, generator_parent;
	// `execute_ex`
	struct loop_code loop;
};

enum { PHP_COUNT_DELEGATORS = PHASE_FIRST_OWN, PHP_PUSH_DELEGATORS };

struct php_state {
	struct counted_calls calls;
	// The innermost frame's position, or 0 if it is not known.
	u64 live_opline;
	// Of the generators that wait in `yield from`: the outermost, the next to look at, their number, and how many are in.
	u64 first_delegator, delegator;
	u32 delegators, pushed_delegators, depth_before_delegators, phase_before_delegators;
	u64 frame[PHP_FRAME_WORDS];
	// The name, the class's name and the file of the frame before, and their hashes.
	u64 strings[3], hashes[3];
};
_Static_assert(sizeof(struct php_state) <= sizeof(((struct walk *)0)->runtime_state), "the state must fit");

static __always_inline struct php_state *php_state_of(struct walk *walk)
{
	return (void *)walk->runtime_state;
}

// Copies the end of a string, or all of it.
static __always_inline void copy_php_string(const struct walker *walker, void *into, u64 string, u64 room)
{
	u64 length = word_or_zero(walker, string + PHP_STRING_LENGTH), copied = length < room ? length : room;
	read_user(walker, into, bounded(copied, 256), string + PHP_STRING_TEXT + length - copied);
}

// PHP has hashed most names already.
static __always_inline u64 hash_php_string(const struct walker *walker, int index, u64 string)
{
	struct php_state *state = php_state_of(walker->walk);
	if (string == state->strings[index])
		return state->hashes[index];
	u64 *words = (u64 *)walker->walk->scratch, hash = string ? word_or_zero(walker, string + PHP_STRING_HASH) : 1;
	if (!hash) {
		__builtin_memset(words, 0, PHP_HASHED_WORDS * sizeof(u64));
		copy_php_string(walker, words, string, PHP_HASHED_WORDS * sizeof(u64));
		for (int i = 0; i < PHP_HASHED_WORDS; i++)
			hash = hash_in(hash, words[i]);
	}
	state->strings[index] = string;
	return state->hashes[index] = string ? hash : 0;
}

// Pushes a frame for the function in `scratch`. Returns false at the depth limit.
static __always_inline bool push_php_frame(const struct walker *walker, const struct php_layout *layout, bool is_internal)
{
	struct walk *walk = walker->walk;
	struct php_state *state = php_state_of(walk);
	const u64 *function = (u64 *)walk->scratch, *place = function + bounded(layout->file_word, PHP_FUNCTION_WORDS);
	u64 name = function[PHP_NAME], file = is_internal ? 0 : place[0], lines = is_internal ? 0 : place[1];
	u64 class_name = function[PHP_SCOPE] ? word_or_zero(walker, function[PHP_SCOPE] + PHP_CLASS_NAME) : 0;
	u32 line = is_internal ? 0 : word_or_zero(walker, state->frame[PHP_OPLINE] + PHP_OPLINE_LINE);

	u64 hash = hash_in(hash_in(0, (u32)lines), hash_php_string(walker, 0, name));
	hash = hash_in(hash_in(hash, hash_php_string(walker, 1, class_name)), hash_php_string(walker, 2, file));
	// A frame that has not yet saved its place has that of an earlier call.
	u64 detail = line >= (u32)lines && line <= lines >> 32 && !(line >> (64 - FRAME_ADDRESS_BITS)) ? line : 0;
	if (!push_runtime_frame(walk, FRAME_OF_INTERPRETER, hash >> (64 - FRAME_ADDRESS_BITS) | detail << FRAME_ADDRESS_BITS, 0, hash))
		return false;
	if (!wants_names(walker->slot))
		return true;
	__builtin_memset(walk->scratch, 0, SCRATCH_BYTES);
	copy_php_string(walker, walk->scratch, name, PHP_NAME_BYTES);
	copy_php_string(walker, walk->scratch + PHP_NAME_BYTES, class_name, PHP_CLASS_BYTES);
	copy_php_string(walker, walk->scratch + PHP_NAME_BYTES + PHP_CLASS_BYTES, file, PHP_FILE_BYTES);
	*(u32 *)(walk->scratch + PHP_NAME_BYTES + PHP_CLASS_BYTES + PHP_FILE_BYTES) = lines;
	send_names(walker->slot);
	return true;
}

// The generator that runs is called by a frame with no function, which stands for all that delegate to it. Those are
// linked from the outermost inwards, so they are counted, and then each is put in its place.
// See `zend_generator_check_placeholder_frame` in Zend/zend_generators.c.
static __always_inline int count_php_delegators(const struct walker *walker, const struct php_layout *layout)
{
	struct walk *walk = walker->walk;
	struct php_state *state = php_state_of(walk);

	state->delegator = word_or_zero(walker, state->delegator + layout->generator_parent);
	if (state->delegator)
		return walk->depth + ++state->delegators > walk->max_depth ? END_DEPTH_LIMIT : WALK_ON;
	state->delegator = state->first_delegator;
	state->depth_before_delegators = walk->depth;
	state->calls.chain.phase = PHP_PUSH_DELEGATORS;
	return WALK_ON;
}

// Puts the next delegating generator's frame in the state, and returns its place among the walk's frames.
static __always_inline u64 take_php_delegator(const struct walker *walker, const struct php_layout *layout)
{
	struct php_state *state = php_state_of(walker->walk);
	u64 generator = state->delegator;

	state->delegator = word_or_zero(walker, generator + layout->generator_parent);
	read_user(walker, state->frame, sizeof(state->frame), word_or_zero(walker, generator + layout->generator_frame));
	// Older versions have moved on to the next instruction already.
	if ((u8)word_or_zero(walker, state->frame[PHP_OPLINE] + PHP_OPLINE_OPCODE) != PHP_YIELD_FROM)
		state->frame[PHP_OPLINE] -= PHP_OPLINE_BYTES;
	return state->depth_before_delegators + state->delegators - ++state->pushed_delegators;
}

static __always_inline int push_php_delegator(const struct walker *walker, const struct php_layout *layout)
{
	struct walk *walk = walker->walk;
	struct php_state *state = php_state_of(walk);

	if (state->pushed_delegators >= state->delegators) {
		walk->depth = state->depth_before_delegators + state->delegators;
		state->calls.chain.phase = state->phase_before_delegators;
		return count_after_frame(walk, false);
	}
	walk->depth = take_php_delegator(walker, layout);
	bool is_pushed = !read_user(walker, walk->scratch, bounded(layout->function_bytes, 256), state->frame[PHP_FUNCTION]) &&
			 push_php_frame(walker, layout, false);
	// A walk that ends here must not hold the places that are still empty.
	walk->depth = state->depth_before_delegators;
	return is_pushed ? WALK_ON : END_INTERPRETER_FRAME;
}

static __always_inline int next_php_frame(const struct walker *walker, const struct php_layout *layout)
{
	struct walk *walk = walker->walk;
	struct php_state *state = php_state_of(walk);
	const u64 *function = (u64 *)walk->scratch;

	if (read_user(walker, state->frame, sizeof(state->frame), state->calls.chain.frame))
		return END_INTERPRETER_FRAME;
	if (state->calls.chain.innermost != INNERMOST_PASSED)
		state->frame[PHP_OPLINE] = state->calls.chain.innermost == INNERMOST_STALE ? 0 : state->live_opline;
	state->calls.chain.frame = state->frame[PHP_PREVIOUS];
	if (!state->frame[PHP_FUNCTION]) {
		if ((u8)state->frame[PHP_CALL_INFO] != PHP_IS_OBJECT)
			return count_after_frame(walk, false);
		state->first_delegator = state->delegator = state->frame[PHP_THIS];
		state->delegators = state->pushed_delegators = 0;
		state->phase_before_delegators = state->calls.chain.phase;
		state->calls.chain.phase = PHP_COUNT_DELEGATORS;
		return WALK_ON;
	}
	if (read_user(walker, walk->scratch, bounded(layout->function_bytes, 256), state->frame[PHP_FUNCTION]))
		return END_INTERPRETER_FRAME;
	bool is_internal = (u8)function[PHP_TYPE] == PHP_INTERNAL_FUNCTION;
	bool ends_call = !is_internal && (state->frame[PHP_CALL_INFO] & PHP_CALL_TOP);
	if ((!is_internal || function[PHP_NAME]) && !push_php_frame(walker, layout, is_internal))
		return END_DEPTH_LIMIT;
	if (ends_call && state->calls.chain.frame) {
		// A fiber begins with a function that has no name. The frames beyond it are on another stack.
		u64 next = word_or_zero(walker, state->calls.chain.frame + PHP_FUNCTION * sizeof(u64));
		if (!next && !word_or_zero(walker, state->calls.chain.frame + PHP_PREVIOUS * sizeof(u64)))
			state->calls.chain.frame = 0;
		if (next && (u8)word_or_zero(walker, next) == PHP_INTERNAL_FUNCTION && !word_or_zero(walker, next + PHP_NAME * sizeof(u64)))
			state->calls.chain.frame = 0;
	}
	return count_after_frame(walk, ends_call);
}

static __always_inline bool is_php_opline(const struct walker *walker, const struct php_layout *layout, u64 address)
{
	// It begins with the address of its handler.
	return is_in_loop(&layout->loop, word_or_zero(walker, address));
}

// The loop keeps its frame and its position in registers, and saves the position only before what may throw.
static __always_inline int begin_php_walk(const struct walker *walker, const struct php_layout *layout)
{
	struct walk *walk = walker->walk;
	u64 frame = word_or_zero(walker, layout->current_frame_address), opline = walk->regs[REG_PHP_OPLINE];
	bool is_live = walk->regs[REG_PHP_FRAME] == frame || is_php_opline(walker, layout, opline);
	php_state_of(walk)->live_opline = is_live ? opline : 0;
	return begin_counting(walk, frame);
}

// A function that needs both registers pushes them first, or just after the frame pointer. Follows the step out of it.
static __always_inline void recover_php_opline(const struct walker *walker, const struct php_layout *layout)
{
#if defined(__TARGET_ARCH_x86)
	struct php_state *state = php_state_of(walker->walk);
	for (int below = 3; below <= 4; below++) {
		u64 slot = walker->walk->regs[REG_SP] - below * sizeof(u64), word;
		if (read_stack(walker, slot, &word) && word == state->calls.chain.frame) {
			word = word_or_zero(walker, slot + sizeof(u64));
			if (is_php_opline(walker, layout, word))
				state->live_opline = word;
		}
	}
#endif
}

#define php_takes_step counting_takes_step

static __always_inline int php_step(const struct walker *walker)
{
	const struct php_layout *layout = (const void *)walker->runtime->layout;
	struct walk *walk = walker->walk;
	u32 phase = interleaving_of(walk)->phase;

	if (!phase)
		return begin_php_walk(walker, layout);
	if (phase == PHP_COUNT_DELEGATORS)
		return count_php_delegators(walker, layout);
	if (phase == PHP_PUSH_DELEGATORS)
		return push_php_delegator(walker, layout);
	if (phase != PHASE_NATIVE)
		return next_php_frame(walker, layout);
	// Opcache's code is in shared memory, and runs in the loop's own frame. Other code is a regular expression's.
	if (walk->mapping.file.state != FILE_GENERATED_CODE)
		return leave_generated_code(walker);
	pass_generated_code(interleaving_of(walk));
	return enter_caller(walk, layout->loop.start / 2 + layout->loop.end / 2, walk->regs[REG_SP], walk->known);
}

static __always_inline int php_after_native(const struct walker *walker, u64 pc, u64 sp, int end)
{
	const struct php_layout *layout = (const void *)walker->runtime->layout;
	const struct interleaving *chain = interleaving_of(walker->walk);
	bool is_loop = is_in_loop(&layout->loop, pc);

	if (end == WALK_ON && !is_loop && chain->frame && chain->innermost == INNERMOST_AHEAD)
		recover_php_opline(walker, layout);
	return count_after_native(walker->walk, end, is_loop, layout->loop.start);
}
