// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for CRuby. The structures are those of its vm_core.h and method.h. It needs none of Ruby's own symbols, which
// distributions strip: it learns from the running process where the thread's state is, and where the loop is.
#pragma once
#include "counted-calls.h"

// The same in every version: rb_execution_context_t, rb_control_frame_t, rb_vm_tag, an instruction sequence and its body,
// a method entry and its definition.
enum { RUBY_STACK, RUBY_STACK_WORDS, RUBY_TOP_FRAME, RUBY_TAG, RUBY_CONTEXT_WORDS };
enum { RUBY_PC = 0, RUBY_SEQUENCE = 2, RUBY_ENVIRONMENT = 4, RUBY_FRAME_WORDS };
enum { RUBY_TAG_RESULT = 8, RUBY_TAG_SAVED_SP = 32, RUBY_TAG_PREVIOUS = 56 };
enum { RUBY_BODY = 16, RUBY_INSTRUCTIONS = 1, RUBY_PATH = 8, RUBY_LABEL = 10, RUBY_FIRST_LINE = 11, RUBY_BODY_WORDS };
enum { RUBY_DEFINITION = 16, RUBY_SERIAL = 40, RUBY_CONTENTS = 16 };
// The words up to an environment's address.
enum { RUBY_METHOD, RUBY_OUTER, RUBY_FLAGS, RUBY_ENVIRONMENT_WORDS };
enum { RUBY_IS_LOCAL = 2, RUBY_FINISHES = 0x20, RUBY_IS_C = 0x80, RUBY_MAGIC = 0x7fff0001, RUBY_CFUNC = 0x55550001, RUBY_DUMMY = 0x79990001 };
// An object's type, with that of an internal one.
enum { RUBY_TYPE_MASK = 0xf01f, RUBY_SPECIAL_VARIABLES = 0x201a, RUBY_METHOD_ENTRY = 0x601a };
enum { FRAME_RUBY_C_FUNCTION = FRAME_GAP + 1 };

#define RUBY_MAX_BLOCK_NESTING 6
#define RUBY_SEARCHED_WORDS 512
#define RUBY_MAX_STACK_BYTES (16 << 20)
#define RUBY_LOOP_BYTES 4096

// Thread-local variables are below the thread pointer on x86-64, and above it on arm64.
#if defined(__TARGET_ARCH_x86)
#define RUBY_SEARCH_STRIDE (-8)
#define JUMP_BUFFER_BYTES 200
#else
#define RUBY_SEARCH_STRIDE 8
#define JUMP_BUFFER_BYTES 312
#endif

// The fields are in the order that src/runtimes/ruby/ruby.ts writes them.
struct ruby_layout {
	u64 frame_bytes;
	u64 nil;
	// The walker fills these in: `ruby_current_ec` from the thread pointer, and an address in `rb_vm_exec`.
	s64 context_offset;
	u64 loop;
};

enum { RUBY_START, RUBY_FIND_CONTEXT = PHASE_FIRST_OWN };

struct ruby_state {
	struct counted_calls calls;
	// Each call of the loop keeps a tag on the C stack, as do `rb_ensure` and its like.
	u64 tag;
	u64 last_frame;
	s32 searched;
	// The thread is running Ruby, so its innermost tag is the loop's.
	u32 teaches_loop;
	u64 frame[RUBY_FRAME_WORDS], environment[RUBY_ENVIRONMENT_WORDS];
};
_Static_assert(sizeof(struct ruby_state) <= sizeof(((struct walk *)0)->runtime_state), "the state must fit");

static __always_inline struct ruby_state *ruby_state_of(struct walk *walk)
{
	return (void *)walk->runtime_state;
}

static __always_inline int find_ruby_context(const struct walker *walker, struct ruby_layout *layout)
{
	struct walk *walk = walker->walk;
	struct ruby_state *state = ruby_state_of(walk);
	u64 *context = (u64 *)walk->scratch;
	s64 offset = layout->context_offset ?: ++state->searched * RUBY_SEARCH_STRIDE;
	u64 address = word_or_zero(walker, READ_KERNEL(task_struct, walk->task, THREAD_POINTER) + offset);

	bool is_context = address >> 16 && !read_user(walker, context, RUBY_CONTEXT_WORDS * sizeof(u64), address);
	u64 top = context[RUBY_TOP_FRAME], end = context[RUBY_STACK] + context[RUBY_STACK_WORDS] * sizeof(u64);
	is_context = is_context && top > context[RUBY_STACK] && top < end && context[RUBY_STACK_WORDS] < 1 << 28 &&
		     context[RUBY_TAG] - walk->regs[REG_SP] < RUBY_MAX_STACK_BYTES;
	state->calls.chain.phase = RUBY_FIND_CONTEXT;
	if (!is_context)
		return layout->context_offset || state->searched >= RUBY_SEARCHED_WORDS ? begin_counting(walk, 0) : WALK_ON;
	layout->context_offset = offset;
	state->tag = context[RUBY_TAG];
	// The outermost frame is a dummy.
	state->last_frame = end - 2 * layout->frame_bytes;
	state->teaches_loop = word_or_zero(walker, top);
	return begin_counting(walk, top <= state->last_frame ? top : 0);
}

static __always_inline bool read_ruby_environment(const struct walker *walker, u64 address)
{
	u64 *environment = ruby_state_of(walker->walk)->environment;
	return !read_user(walker, environment, RUBY_ENVIRONMENT_WORDS * sizeof(u64), address - RUBY_FLAGS * sizeof(u64));
}

// The entry of the method that the frame, or the block in it, belongs to; 0 if there is none.
static __always_inline u64 ruby_method_of(const struct walker *walker)
{
	const volatile u64 *environment = ruby_state_of(walker->walk)->environment;
	for (int i = 0; i < RUBY_MAX_BLOCK_NESTING && !(environment[RUBY_FLAGS] & RUBY_IS_LOCAL); i++)
		read_ruby_environment(walker, environment[RUBY_OUTER] & ~3ull);
	u64 method = environment[RUBY_METHOD];
	u64 type = method ? word_or_zero(walker, method) & RUBY_TYPE_MASK : 0;
	if (type == RUBY_SPECIAL_VARIABLES && (method = word_or_zero(walker, method + sizeof(u64))))
		type = word_or_zero(walker, method) & RUBY_TYPE_MASK;
	return type == RUBY_METHOD_ENTRY ? method : 0;
}

// Each definition of a method has a serial number of its own. Other code is known by the first words of its names.
static __always_inline bool push_ruby_frame(const struct walker *walker, bool is_c_function)
{
	struct walk *walk = walker->walk;
	struct ruby_state *state = ruby_state_of(walk);
	u64 *body = (u64 *)walk->scratch, sequence = state->frame[RUBY_SEQUENCE], method = ruby_method_of(walker);
	u32 check = method ? mix_check(0, word_or_zero(walker, word_or_zero(walker, method + RUBY_DEFINITION) + RUBY_SERIAL)) : 0;

	if (is_c_function)
		return !method || push_runtime_frame(walk, FRAME_RUBY_C_FUNCTION, method, 0, check >> FRAME_TYPE_BITS);
	read_user(walker, body, RUBY_BODY_WORDS * sizeof(u64), word_or_zero(walker, sequence + RUBY_BODY));
	check = mix_check(mix_check(check, body[0]), (u32)body[RUBY_FIRST_LINE]);
	if (!method) {
		u64 *words = body + RUBY_BODY_WORDS;
		read_user(walker, words, 3 * sizeof(u64), body[RUBY_LABEL] + RUBY_CONTENTS);
		read_user(walker, words + 3, 3 * sizeof(u64), body[RUBY_PATH] + RUBY_CONTENTS);
		for (int i = 0; i < 6; i++)
			check = mix_check(check, words[i]);
	}
	// `pc` is past the instruction, so this is its position plus one. Both objects are in Ruby's heap.
	u64 position = (state->frame[RUBY_PC] - body[RUBY_INSTRUCTIONS]) / sizeof(u64);
	bool is_known = state->calls.chain.innermost != INNERMOST_STALE && !(position >> (64 - FRAME_ADDRESS_BITS));
	u64 where = sequence | (is_known ? position : 0) << FRAME_ADDRESS_BITS;
	return push_runtime_frame(walk, FRAME_OF_INTERPRETER, where, method ? (method - sequence) >> 3 : 0, check >> FRAME_TYPE_BITS);
}

static __always_inline int next_ruby_frame(const struct walker *walker, const struct ruby_layout *layout)
{
	struct ruby_state *state = ruby_state_of(walker->walk);
	u64 *frame = &state->calls.chain.frame;

	if (read_user(walker, state->frame, sizeof(state->frame), *frame) || !read_ruby_environment(walker, state->frame[RUBY_ENVIRONMENT]))
		return END_INTERPRETER_FRAME;
	*frame = *frame < state->last_frame ? *frame + layout->frame_bytes : 0;
	u64 flags = state->environment[RUBY_FLAGS];
	bool is_ruby = !(flags & RUBY_IS_C) && (flags & RUBY_MAGIC) != RUBY_DUMMY;
	if ((is_ruby || (flags & RUBY_MAGIC) == RUBY_CFUNC) && !push_ruby_frame(walker, !is_ruby))
		return END_DEPTH_LIMIT;
	return count_after_frame(walker->walk, is_ruby && (flags & RUBY_FINISHES));
}

#define ruby_takes_step counting_takes_step

static __always_inline int ruby_step(const struct walker *walker)
{
	struct ruby_layout *layout = (void *)walker->runtime->layout;
	switch (interleaving_of(walker->walk)->phase) {
	case PHASE_NATIVE:
		return leave_generated_code(walker);
	case RUBY_START:
	case RUBY_FIND_CONTEXT:
		return find_ruby_context(walker, layout);
	default:
		return next_ruby_frame(walker, layout);
	}
}

static __always_inline int ruby_after_native(const struct walker *walker, u64 pc, u64 sp, int end)
{
	struct ruby_layout *layout = (void *)walker->runtime->layout;
	struct walk *walk = walker->walk;
	struct ruby_state *state = ruby_state_of(walk);
	u64 tag = state->tag;
	bool is_loop = false;

	if (end == WALK_ON && tag && tag < walk->regs[REG_SP]) {
		// Only the loop sets the result of its tag; the others' may be nil by chance.
		if (word_or_zero(walker, tag + RUBY_TAG_RESULT) == layout->nil) {
			if (state->teaches_loop)
				layout->loop = pc;
			is_loop = !layout->loop || pc - layout->loop + RUBY_LOOP_BYTES < 2 * RUBY_LOOP_BYTES;
		}
		// The compiler's own kind of setjmp keeps a plain stack pointer, and takes less room than the C library's.
		bool is_short = tag - word_or_zero(walker, tag + RUBY_TAG_SAVED_SP) < RUBY_LOOP_BYTES;
		state->tag = word_or_zero(walker, tag + (is_short ? RUBY_TAG_PREVIOUS : 2 * sizeof(u64) + JUMP_BUFFER_BYTES));
		state->teaches_loop = false;
	}
	// A fiber's first function has no return address.
	return count_after_native(walk, end == WALK_ON && !walk->pc ? END_ROOT : end, is_loop, 0);
}
