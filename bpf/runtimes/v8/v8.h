// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for V8, all of whose frames keep a frame pointer. A frame does not say which code runs in it, and its
// function may have other code by now. So the code is found from the address, by looking back for its header.
#pragma once
#include "objects.h"

enum v8_frame { FRAME_V8_BYTECODE = FRAME_FIRST_RUNTIME, FRAME_V8_BASELINE, FRAME_V8_OPTIMIZED, FRAME_V8_LABEL };
enum v8_label { V8_LABEL_BUILTIN, V8_LABEL_REGEXP, V8_LABEL_WASM };
enum v8_phase { V8_NEW_FRAME, V8_SEARCH, V8_TRY_CANDIDATE, V8_FUNCTION };

// Below the frame pointer, by src/execution/frame-constants.h. The first holds a context, or else twice a frame's type.
enum { V8_MARKER = 8, V8_FUNCTION_SLOT = 16, V8_FIXED_BYTES = 24, V8_BYTECODE = 32, V8_BYTECODE_OFFSET = 40 };
#define V8_MAX_SEARCH_BYTES (256 << 10)
#define V8_DEOPTIMIZATION_BYTES 88
// What a phase returns to have the next one follow within the same step.
#define V8_NEXT_PHASE (-2)

// kInterpreterBytecodeArrayRegister and kInterpreterBytecodeOffsetRegister, and see `v8_after_native`.
#if defined(__TARGET_ARCH_x86)
enum { REG_V8_BYTECODE = 12, REG_V8_BYTECODE_OFFSET = 9, V8_PUSHED_BYTES = 48 };
#else
enum { REG_V8_BYTECODE = 20, REG_V8_BYTECODE_OFFSET = 19, V8_PUSHED_BYTES = 0 };
#endif

// Gives 0 if an interrupted function has not yet pushed that much.
static __always_inline u64 v8_slot(const struct walker *walker, u64 below)
{
	const struct walk *walk = walker->walk;
	u64 address = walk->regs[REG_FP] - below, word;
	return address >= walk->regs[REG_SP] && read_stack(walker, address, &word) ? word : 0;
}

static __always_inline u64 v8_function_of_frame(const struct walker *walker)
{
	return v8_slot(walker, V8_MARKER) & V8_TAG ? v8_slot(walker, V8_FUNCTION_SLOT) : 0;
}

static __always_inline bool push_v8_label(struct walk *walk, enum v8_label label)
{
	const struct control *settings = element(&control, 0);
	if (label == V8_LABEL_BUILTIN && settings && !(settings->flags & WANT_RUNTIME_C_FRAMES))
		return true;
	return push_runtime_frame(walk, FRAME_V8_LABEL, label * sizeof(u64), 0, 0);
}

// Pushes a frame for code that is no JavaScript function's. Generated code that has no position is not V8's.
static __always_inline bool push_v8_code(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	if (walk->mapping.file_id ? !v8_layout_of(walker)->names_builtins : v8_state_of(walk)->position)
		return push_v8_label(walk, V8_LABEL_BUILTIN);
	return push_code_frame(walk, &walk->mapping, walk->pc - !walk->is_interrupted);
}

static __always_inline int leave_v8_frame(const struct walker *walker, bool is_recorded)
{
	struct v8_state *state = v8_state_of(walker->walk);
	state->phase = V8_NEW_FRAME;
	state->is_doubtful = false;
	return is_recorded ? step_frame_pointer(walker, false) : END_DEPTH_LIMIT;
}

static __always_inline int await_v8_function(struct v8_state *state, enum v8_frame type, u32 position)
{
	state->phase = V8_FUNCTION, state->type = type, state->position = position;
	return V8_NEXT_PHASE;
}

// Leaves interrupted code that has no frame of its own, so that the frame pointer is its caller's.
static __always_inline int leave_frameless(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	u64 sp = walk->regs[REG_SP];
#if defined(__TARGET_ARCH_x86)
	u64 return_address = word_or_zero(walker, sp);
	if (return_address == walk->regs[REG_FP])
		return_address = word_or_zero(walker, sp += sizeof(u64));
	sp += sizeof(u64);
#else
	u64 return_address = walk->regs[REG_LR] & walk->address_mask;
#endif
	await_v8_function(state, FRAME_V8_BYTECODE, 0);
	if (!mapping_of(walk, walker->slot, return_address))
		return WALK_ON;
	state->phase = V8_NEW_FRAME;
	state->is_doubtful = true;
	return enter_caller(walk, return_address, sp, KNOWN_AFTER_FRAME_POINTER);
}

// Where an interpreted frame is in its bytecode, plus one. 0 for any other frame.
static __always_inline u32 v8_bytecode_position(const struct walker *walker)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	const struct walk *walk = walker->walk;
	u64 saved = v8_slot(walker, V8_BYTECODE_OFFSET), bytecode = v8_slot(walker, V8_BYTECODE);
	u64 first = layout->bytecode_header - V8_TAG, offset = (saved >> V8_SMI_SHIFT) - first;

	if ((u32)saved || !saved)
		return 0;
	if (walk->is_interrupted || v8_state_of(walker->walk)->is_doubtful) {
		if (!is_v8_object(bytecode) || v8_type_of_map(walker, word_or_zero(walker, bytecode - V8_TAG)) != layout->bytecode_type)
			return 0;
		// The slot is brought up to date only before a call, and the register is then put to other uses.
		u64 live = walk->regs[REG_V8_BYTECODE_OFFSET] - first;
		if (walk->is_interrupted && walk->regs[REG_V8_BYTECODE] == bytecode &&
		    live < word_or_zero(walker, bytecode - V8_TAG + V8_FIRST_FIELD) >> V8_SMI_SHIFT)
			offset = live;
	}
	// It is -1 at the function's entry.
	return offset >> 31 ? 1 : offset + 1;
}

// Whether the frame is that of the code that was found, rather than its caller's.
static __always_inline bool owns_v8_frame(const struct walker *walker, u64 shared)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	const struct walk *walk = walker->walk;
	if (walk->is_interrupted && walk->regs[REG_FP] - walk->regs[REG_SP] < V8_FIXED_BYTES)
		return true;
#if defined(__TARGET_ARCH_x86)
	// In a recursion only these tell: push %rbp; the move that follows it; ret; ret $n
	u32 code = walk->is_interrupted ? word_or_zero(walker, walk->pc) : 0;
	if ((u8)code == 0x55 || (code & 0xffffff) == 0xe58948 || ((u8)code | 1) == OPCODE_RET)
		return false;
#endif
	if (layout->wraps_shared)
		shared = word_or_zero(walker, shared - V8_TAG + V8_FIRST_FIELD);
	return word_or_zero(walker, v8_function_of_frame(walker) - V8_TAG + layout->function_shared) == shared;
}

static __always_inline int step_v8_optimized(const struct walker *walker)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);

	// Code that cannot be deoptimized has an empty array.
	if (read_user(walker, walk->scratch, V8_DEOPTIMIZATION_BYTES, state->deoptimization - V8_TAG) || !v8_word(walk, V8_FIRST_FIELD))
		return await_v8_function(state, FRAME_V8_BYTECODE, 0);
	u32 check = v8_check(v8_word(walk, layout->deoptimization_id) >> V8_SMI_SHIFT, state->size);
	bool has_frame = (!walk->is_interrupted && !state->is_doubtful) || owns_v8_frame(walker, v8_word(walk, layout->deoptimization_shared));
	if (!has_frame && !walk->is_interrupted)
		return await_v8_function(state, FRAME_V8_BYTECODE, 0);
	bool is_recorded = push_runtime_frame(walk, FRAME_V8_OPTIMIZED, state->code - V8_TAG, state->offset + 1, check);
	return has_frame || !is_recorded ? leave_v8_frame(walker, is_recorded) : leave_frameless(walker);
}

static __always_inline u64 *v8_header_hint(u64 address)
{
	return element(&code_headers, (address >> 8 ^ address >> 22) % CODE_HEADERS);
}

static __always_inline int begin_v8_frame(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	if (walk->mapping.file_id)
		return await_v8_function(state, FRAME_V8_LABEL, 0);
	if (leave_uprobe_page(walker->slot, walk->mapping.start))
		return WALK_ON;
	u64 marker = v8_slot(walker, V8_MARKER);
	if (!(marker & ~0x7eull) && v8_layout_of(walker)->wasm_frames >> (marker >> 1) & 1)
		return leave_v8_frame(walker, push_v8_label(walk, V8_LABEL_WASM));
	u64 *hint = v8_header_hint(walk->pc);
	state->candidate = hint ? *hint : 0;
	state->cursor = 0;
	state->phase = V8_TRY_CANDIDATE;
	return V8_NEXT_PHASE;
}

static __always_inline int search_v8_code(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	if (state->cursor < walk->mapping.start || walk->pc - state->cursor > V8_MAX_SEARCH_BYTES ||
	    read_user(walker, walk->scratch, SCRATCH_BYTES, state->cursor & -SCRATCH_BYTES))
		return await_v8_function(state, FRAME_V8_LABEL, 0);
	if (pick_v8_candidate(walker->slot))
		state->phase = V8_TRY_CANDIDATE;
	return WALK_ON;
}

static __always_inline int try_v8_candidate(const struct walker *walker)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	enum v8_header found = read_v8_code(walker, walk->pc - !walk->is_interrupted);

	if (found == V8_OTHER_CODE && state->cursor)
		return await_v8_function(state, FRAME_V8_LABEL, 0);
	if (found != V8_THIS_CODE) {
		state->cursor = state->cursor ?: ((walk->pc - layout->header_skew) & -V8_CODE_ALIGNMENT) + layout->header_skew;
		state->phase = V8_SEARCH;
		return WALK_ON;
	}
	u64 *hint = state->cursor ? v8_header_hint(walk->pc) : NULL;
	if (hint)
		*hint = state->candidate;
	if (state->kind > layout->baseline_kind)
		return step_v8_optimized(walker);
	// WebAssembly's kinds follow that of regular expressions.
	if (state->kind >= layout->regexp_kind && state->kind < layout->baseline_kind)
		return leave_v8_frame(walker, push_v8_label(walk, state->kind == layout->regexp_kind ? V8_LABEL_REGEXP : V8_LABEL_WASM));
	return await_v8_function(state, state->kind == layout->baseline_kind ? FRAME_V8_BASELINE : FRAME_V8_LABEL, state->offset + 1);
}

// Records the frame's own function. The type FRAME_V8_LABEL stands for built-in code, which may be the interpreter running
// that function, or code that it called and that makes no frame, or may have a frame of its own.
static __always_inline int step_v8_function(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	bool is_javascript = read_v8_function(walker, v8_function_of_frame(walker));

	if (state->type == FRAME_V8_LABEL) {
		bool is_recorded = (is_javascript && !walk->is_interrupted) || push_v8_code(walker);
		if (!is_javascript || !is_recorded)
			return leave_v8_frame(walker, is_recorded);
		state->type = FRAME_V8_BYTECODE;
		state->position = v8_bytecode_position(walker);
		if (!state->position && walk->is_interrupted)
			return leave_frameless(walker);
	}
	if (!is_javascript)
		return leave_v8_frame(walker, true);
	if (state->type == FRAME_V8_BASELINE && state->function_data != state->code)
		state->type = FRAME_V8_BYTECODE, state->position = 0;
	u32 check = v8_check(state->script_id, state->literal_id) ^ state->type;
	return leave_v8_frame(walker, push_runtime_frame(walk, state->type, state->shared - V8_TAG, state->position, check));
}

static __always_inline bool v8_takes_step(const struct walker *walker)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	struct walk *walk = walker->walk;
	if (v8_state_of(walk)->phase != V8_NEW_FRAME)
		return true;
	const struct mapping *mapping = mapping_of(walk, walker->slot, walk->pc);
	if (!mapping || !(walk->known & REGISTER_BIT(REG_FP)))
		return false;
	u64 offset = walk->pc - mapping->file_base;
	return !mapping->file_id || (mapping->file.holds_runtime && offset >= layout->builtins_start && offset < layout->builtins_end);
}

static __always_inline int v8_step(const struct walker *walker)
{
	const volatile u32 *phase = &v8_state_of(walker->walk)->phase;
	int end = V8_NEXT_PHASE;
	if (*phase == V8_NEW_FRAME)
		end = begin_v8_frame(walker);
	else if (*phase == V8_SEARCH)
		end = search_v8_code(walker);
	if (end == V8_NEXT_PHASE && *phase == V8_TRY_CANDIDATE)
		end = try_v8_candidate(walker);
	return end == V8_NEXT_PHASE ? step_v8_function(walker) : end;
}

// The collector calls itself through PushAllRegistersAndIterateStack, of src/heap/base/asm/, which has no unwind data.
static __always_inline int v8_after_native(const struct walker *walker, u64 pc, u64 sp, int end)
{
	const struct walk *walk = walker->walk;
	bool is_in_v8 = end == END_NO_RULE && walk->mapping.file.holds_runtime && !walk->is_interrupted;
	return is_in_v8 && walk->regs[REG_FP] - sp == V8_PUSHED_BYTES ? step_frame_pointer(walker, false) : end;
}
