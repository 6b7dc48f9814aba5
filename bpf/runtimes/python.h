// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for CPython. From 3.10, a call of the evaluation loop keeps a record on the C stack, so the native frame
// around that record is the loop's, whatever its code is called. In 3.9 only its code tells. The structures are those
// of CPython's Include/cpython/pystate.h and Include/internal/pycore_frame.h.
#pragma once
#include "generated-code.h"

// How the frames of one call of the evaluation loop end.
enum python_style {
	// 3.9 and 3.10: a call runs one frame.
	PYTHON_ONE_FRAME,
	// 3.11: its outermost frame is flagged.
	PYTHON_FLAGGED_ENTRY,
	// From 3.12, the loop puts a frame of its own, on the C stack, above them.
	PYTHON_ENTRY_FRAME,
};

// FRAME_OWNED_BY_CSTACK in 3.12 and 3.13, FRAME_OWNED_BY_INTERPRETER in 3.14.
#define PYTHON_FIRST_ENTRY_OWNER 3
#define PYTHON_FIRST_MINOR_WITH_JIT 13
#define PYTHON_BUFFER_BYTES 256
// Of a name, its length and this many of its last bytes make up the check value.
#define PYTHON_HASHED_BYTES 64
#define PYTHON_HASHED_STRINGS 32

#if defined(__TARGET_ARCH_x86)
// A pthread_t is the thread pointer itself.
#define MAX_THREAD_RECORD_BYTES 0
#else
// A pthread_t is the start of the C library's record of the thread, which ends at the thread pointer.
#define MAX_THREAD_RECORD_BYTES 4096
#endif

// Field offsets, and a few addresses, in the order that src/runtimes/python/layout.ts writes them.
struct python_layout {
	u64 style;
	u64 first_interpreter_address;
	u64 next_interpreter;
	u64 first_thread;
	u64 next_thread;
	u64 thread_id;
	// This is 0 where a thread has no chain of C frames.
	u64 thread_cframe;
	u64 cframe_previous;
	// This is an offset in the C frame if `is_frame_in_cframe`, and else in the thread.
	u64 current_frame;
	u64 is_frame_in_cframe;
	u64 frame_previous;
	u64 frame_code;
	// `is_entry` or `owner`.
	u64 frame_entry;
	u64 frame_bytes;
	// An index of the last instruction before 3.11, and then its address.
	u64 frame_position;
	u64 code_instructions;
	u64 code_first_line;
	u64 code_name;
	u64 code_filename;
	u64 string_length;
	u64 string_kind_bit;
	u64 ascii_data;
	u64 compact_data;
	// Only 3.9 has more than its start.
	struct loop_code loop;
	u64 minor;
	// The rest is for user space.
};

enum python_phase { PYTHON_START, PYTHON_FIND_THREAD = PHASE_FIRST_OWN, PYTHON_FIND_ENTRY };

// A string that this walk has hashed. It cannot change meanwhile, as a frame of the stack holds it.
struct hashed_string {
	u64 address;
	u64 hash;
};

struct python_state {
	struct interleaving chain;
	// With sub-interpreters, a thread has a state in each that it has entered. The newest comes first.
	u64 has_subinterpreters;
	u64 is_in_trampoline;
	u64 interpreter;
	// The thread or the frame that a search looks at next.
	u64 candidate;
	// A recursion is hashed once.
	u64 last_code;
	u32 hashes[2];
	struct hashed_string strings[PYTHON_HASHED_STRINGS];
	union {
		u8 bytes[PYTHON_BUFFER_BYTES];
		u32 quarters[PYTHON_BUFFER_BYTES / sizeof(u32)];
		u64 words[PYTHON_BUFFER_BYTES / sizeof(u64)];
	};
};
_Static_assert(sizeof(struct python_state) <= sizeof(((struct walk *)0)->runtime_state), "the state must fit");
_Static_assert(sizeof(struct python_layout) <= RUNTIME_LAYOUT_BYTES, "the layout must fit");

static __always_inline struct python_state *python_state_of(struct walk *walk)
{
	return (struct python_state *)walk->runtime_state;
}

static __always_inline u64 buffered_word(const struct python_state *state, u64 offset)
{
	return state->words[bounded(offset / sizeof(u64), PYTHON_BUFFER_BYTES / sizeof(u64))];
}

// Takes up a thread state if it is this thread's and is running Python.
static __always_inline bool adopt_thread(const struct walker *walker, const struct python_layout *layout, u64 thread)
{
	struct python_state *state = python_state_of(walker->walk);
	u64 thread_pointer = READ_KERNEL(task_struct, walker->walk->task, THREAD_POINTER);
	if (thread_pointer - word_or_zero(walker, thread + layout->thread_id) > MAX_THREAD_RECORD_BYTES)
		return false;
	struct interleaving *chain = &state->chain;
	chain->record = layout->thread_cframe ? word_or_zero(walker, thread + layout->thread_cframe) : 0;
	chain->frame = word_or_zero(walker, (layout->is_frame_in_cframe ? chain->record : thread) + layout->current_frame);
	return chain->frame;
}

static __always_inline int await_next_call(struct walk *walk, const struct python_layout *layout)
{
	struct python_state *state = python_state_of(walk);
	state->candidate = state->chain.frame;
	if (state->chain.frame ? layout->style != PYTHON_ENTRY_FRAME : !state->has_subinterpreters || !state->interpreter)
		return resume_native(walk);
	state->chain.phase = state->chain.frame ? PYTHON_FIND_ENTRY : PYTHON_FIND_THREAD;
	return WALK_ON;
}

// This goes by the interpreter's list rather than by thread-local storage, whose layout is the C library's secret.
static __always_inline int find_thread(const struct walker *walker, const struct python_layout *layout)
{
	struct walk *walk = walker->walk;
	struct python_state *state = python_state_of(walk);
	bool is_guess = state->chain.phase == PYTHON_START;

	if (is_guess) {
		u64 newest = word_or_zero(walker, layout->first_interpreter_address);
		state->has_subinterpreters = word_or_zero(walker, newest + layout->next_interpreter);
		u64 *last_found = bpf_map_lookup_elem(&thread_states, &walk->task);
		state->candidate = last_found && !state->has_subinterpreters ? *last_found : 0;
	}
	if (state->candidate && adopt_thread(walker, layout, state->candidate)) {
		if (!is_guess)
			bpf_map_update_elem(&thread_states, &walk->task, &state->candidate, BPF_ANY);
		return await_next_call(walk, layout);
	}
	state->chain.phase = PYTHON_FIND_THREAD;
	if (!is_guess && state->candidate) {
		state->candidate = word_or_zero(walker, state->candidate + layout->next_thread);
		return WALK_ON;
	}
	u64 link = is_guess ? layout->first_interpreter_address : state->interpreter + layout->next_interpreter;
	state->interpreter = word_or_zero(walker, link);
	if (!state->interpreter)
		return resume_native(walk);
	state->candidate = word_or_zero(walker, state->interpreter + layout->first_thread);
	return WALK_ON;
}

static __always_inline bool read_python_frame(const struct walker *walker, const struct python_layout *layout, u64 frame)
{
	return !read_user(walker, python_state_of(walker->walk)->bytes, bounded(layout->frame_bytes, PYTHON_BUFFER_BYTES), frame);
}

static __always_inline u8 entry_byte(const struct python_state *state, const struct python_layout *layout)
{
	return state->bytes[bounded(layout->frame_entry, PYTHON_BUFFER_BYTES)];
}

static __always_inline int find_entry_frame(const struct walker *walker, const struct python_layout *layout)
{
	struct python_state *state = python_state_of(walker->walk);
	bool is_read = read_python_frame(walker, layout, state->candidate);
	if (is_read && entry_byte(state, layout) < PYTHON_FIRST_ENTRY_OWNER) {
		state->candidate = buffered_word(state, layout->frame_previous);
		return WALK_ON;
	}
	state->chain.record = state->candidate;
	if (!is_read || state->candidate != state->chain.frame || buffered_word(state, layout->frame_previous))
		return resume_native(walker->walk);
	state->chain.frame = 0;
	return await_next_call(walker->walk, layout);
}

// This is a function of its own, as its many values would enlarge the step's stack beyond what Linux 5.10 allows.
__noinline u32 hash_buffered_text(u32 slot, u32 bytes)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	u32 hash = bytes;
#pragma unroll
	for (int i = 0; i < PYTHON_HASHED_BYTES / sizeof(u32); i++) {
		hash = (hash ^ python_state_of(walk)->quarters[i]) * 0x9e3779b1;
		hash ^= hash >> 15;
	}
	return hash;
}

// Hashes what a string says rather than where it is, since Python reuses addresses at once. See `hashOfText`.
static __always_inline u32 hash_string(const struct walker *walker, const struct python_layout *layout, u64 string)
{
	struct python_state *state = python_state_of(walker->walk);
	struct hashed_string *known = &state->strings[bounded(hash_in(0, string) >> 32, PYTHON_HASHED_STRINGS)];
	if (known->address == string)
		return known->hash;
	known->address = string;

	// `length`, `hash` and `state`, whose bits are the bytes of a character (3), "compact" and "ascii".
	read_user(walker, state->words, 3 * sizeof(u64), string + layout->string_length);
	u64 flags = (u32)state->words[2] >> (layout->string_kind_bit & 31);
	u64 bytes = state->words[0] * (flags & 7);
	u64 end = string + layout->compact_data - (flags >> 4 & 1) * (layout->compact_data - layout->ascii_data) + bytes;
	u64 hashed_bytes = bytes < PYTHON_HASHED_BYTES ? bytes : PYTHON_HASHED_BYTES;

	__builtin_memset(state->words, 0, PYTHON_HASHED_BYTES);
	read_user(walker, state->words, bounded(hashed_bytes, PYTHON_BUFFER_BYTES), end - hashed_bytes);
	return known->hash = hash_buffered_text(walker->slot, bytes);
}

// 1 for a code object's first two bytes of instructions, and so on; 0 if they are elsewhere, as in a free-threaded build.
static __always_inline u64 python_position(const struct python_state *state, const struct python_layout *layout, u64 code)
{
	u64 position = buffered_word(state, layout->frame_position);
	if (state->chain.innermost == INNERMOST_STALE)
		return 0;
	if (layout->code_instructions)
		position = (s64)(position - code - layout->code_instructions) >> 1;
	else
		position = layout->loop.end ? (s32)position >> 1 : (s32)position;
	return position + 1 < 1 << (64 - FRAME_ADDRESS_BITS) ? position + 1 : 0;
}

// Pushes the frame that is in the buffer. Returns false at the depth limit.
static __always_inline bool push_python_frame(const struct walker *walker, const struct python_layout *layout, u64 code)
{
	struct python_state *state = python_state_of(walker->walk);
	u64 where = code | python_position(state, layout, code) << FRAME_ADDRESS_BITS;
	if (code != state->last_code) {
		read_user(walker, state->bytes, bounded(layout->code_name + sizeof(u64), PYTHON_BUFFER_BYTES), code);
		u64 name = buffered_word(state, layout->code_name), filename = buffered_word(state, layout->code_filename);
		u32 first_line = state->quarters[bounded(layout->code_first_line / sizeof(u32), PYTHON_BUFFER_BYTES / sizeof(u32))];
		// The interpreter's own stand-in frames, such as the one above `__init__`, have one string for both.
		if (name == filename && name)
			return true;
		state->last_code = code;
		state->hashes[0] = hash_string(walker, layout, name) + first_line;
		state->hashes[1] = hash_string(walker, layout, filename);
	}
	return push_runtime_frame(walker->walk, FRAME_OF_INTERPRETER, where, state->hashes[0], state->hashes[0] ^ state->hashes[1]);
}

static __always_inline int next_python_frame(const struct walker *walker, const struct python_layout *layout)
{
	struct walk *walk = walker->walk;
	struct python_state *state = python_state_of(walk);

	if (!read_python_frame(walker, layout, state->chain.frame))
		return END_INTERPRETER_FRAME;
	u8 entry = entry_byte(state, layout);
	bool is_entry_frame = layout->style == PYTHON_ENTRY_FRAME && entry >= PYTHON_FIRST_ENTRY_OWNER;
	bool ends_call = layout->style == PYTHON_ONE_FRAME || (layout->style == PYTHON_FLAGGED_ENTRY && entry) || is_entry_frame;
	state->chain.frame = buffered_word(state, layout->frame_previous);
	// From 3.14 the low bits are a tag.
	if (!is_entry_frame && !push_python_frame(walker, layout, buffered_word(state, layout->frame_code) & ~7ull))
		return END_DEPTH_LIMIT;

	int end = interleave_after_frame(walk, ends_call);
	if (end != CALL_IS_OVER)
		return end;
	if (layout->cframe_previous)
		state->chain.record = stack_word_or_zero(walker, state->chain.record + layout->cframe_previous);
	return await_next_call(walk, layout);
}

// With `-X perf`, each function is called through its own copy of Python/asm_trampoline.S, which gets no frame here.
static __always_inline int leave_trampoline(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	u64 sp = walk->regs[REG_SP];
#if defined(__TARGET_ARCH_x86)
	// The call is followed by `add $8, %rsp; ret` or `pop %rbp; ret`.
	if ((u8)python_state_of(walk)->words[0] == 0x5d)
		walk->regs[REG_FP] = word_or_zero(walker, sp);
#else
	walk->regs[REG_FP] = word_or_zero(walker, sp);
#endif
	return enter_caller(walk, word_or_zero(walker, sp + sizeof(u64)), sp + 2 * sizeof(u64), walk->known & (KEPT_REGISTERS | REGISTER_BIT(REG_SP)));
}

static __always_inline bool is_in_trampoline(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	u64 code = python_state_of(walk)->words[0] = word_or_zero(walker, walk->pc);
#if defined(__TARGET_ARCH_x86)
	// The sample may also be at the call itself, `call *%rcx`.
	u64 after_call = (u16)code == 0xd1ff ? code >> 16 : code;
	return (after_call & 0xffffffffff) == 0xc308c48348 || (u16)after_call == 0xc35d;
#else
	// ldp x29, x30, [sp], #16; ret
	return code == 0xd65f03c0a8c17bfd;
#endif
}

// The loop calls its JIT's code through one shim. An extension's generated code has more frames between it and the loop.
static __always_inline bool is_in_jit_code(const struct walker *walker)
{
	const struct python_layout *layout = (const void *)walker->runtime->layout;
	const struct interleaving *chain = interleaving_of(walker->walk);
	u64 sp = walker->walk->regs[REG_SP], fp = walker->walk->regs[REG_FP];
	if (layout->minor < PYTHON_FIRST_MINOR_WITH_JIT || !chain->frame || chain->record - sp > MAX_SCANNED_WORDS * sizeof(u64))
		return false;
	return fp - sp >= chain->record - sp || word_or_zero(walker, fp) > chain->record;
}

static __always_inline int leave_jit_code(const struct walker *walker)
{
	int end = leave_generated_code(walker);
	if (end == WALK_ON)
		return end;
	interleaving_of(walker->walk)->scanned_words = 0;
	return interleave_after_native(walker->walk, 0, end, false, 0);
}

static __always_inline bool python_takes_step(const struct walker *walker)
{
	struct python_state *state = python_state_of(walker->walk);
	if (state->chain.phase != PHASE_NATIVE || state->chain.scanned_words)
		return true;
	if (!generated_code_of(walker))
		return false;
	state->is_in_trampoline = is_in_trampoline(walker);
	return state->is_in_trampoline || is_in_jit_code(walker);
}

static __always_inline int python_step(const struct walker *walker)
{
	const struct python_layout *layout = (const void *)walker->runtime->layout;
	switch (interleaving_of(walker->walk)->phase) {
	case PHASE_NATIVE:
		return python_state_of(walker->walk)->is_in_trampoline ? leave_trampoline(walker) : leave_jit_code(walker);
	case PYTHON_START:
	case PYTHON_FIND_THREAD:
		return find_thread(walker, layout);
	case PYTHON_FIND_ENTRY:
		return find_entry_frame(walker, layout);
	default:
		return next_python_frame(walker, layout);
	}
}

static __always_inline int python_after_native(const struct walker *walker, u64 pc, u64 sp, int end)
{
	const struct python_layout *layout = (const void *)walker->runtime->layout;
	return interleave_after_native(walker->walk, sp, end, is_in_loop(&layout->loop, pc), layout->loop.start);
}
