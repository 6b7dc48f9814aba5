// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads V8's heap: the function of a frame, and the compiled code around an address. The classes are those of V8's
// src/objects/, without pointer compression, as Node.js builds it.
#pragma once
#include "../../native.h"

// Field offsets and type numbers, in the order that src/runtimes/v8/layout.ts writes them.
struct v8_layout {
	// Offsets in the file, since V8 maps its built-in functions a second time, next to the code that it generates.
	u64 builtins_start, builtins_end;
	u64 names_builtins;
	u64 function_shared;
	u64 shared_script;
	u64 shared_literal_id;
	u64 script_type, debug_info_type, code_type, bytecode_type;
	u64 bytecode_header;
	// Up to V8 10, instructions follow their Code object after this many bytes. Later it is 0, and they follow an
	// InstructionStream that points to the Code.
	u64 inline_header;
	u64 code_start, code_size, code_flags, code_deoptimization;
	u64 deoptimization_id, deoptimization_shared, wraps_shared;
	u64 baseline_kind, regexp_kind;
	// A bit for each type of frame that is WebAssembly's.
	u64 wasm_frames;
	// A header begins this far above a multiple of V8_CODE_ALIGNMENT.
	u64 header_skew;
	// The rest is for user space.
};

struct v8_state {
	u32 phase;
	// The frame that V8_FUNCTION is to record, and its position plus one.
	u32 type, position;
	// The address was found on top of the stack, where it may be left over from an earlier call.
	u32 is_doubtful;
	u64 candidate;
	// Where the search for a header goes on, or 0 before it has begun.
	u64 cursor;
	// These are of the last function and script that were read. Addresses have their tags.
	u64 function, shared, function_data, script, script_map;
	u32 script_id, literal_id;
	// These are of the code that was found.
	u64 code, deoptimization;
	u32 kind, size, offset;
};
_Static_assert(sizeof(struct v8_state) <= sizeof(((struct walk *)0)->runtime_state), "the state must fit");

// These are the same in every version: Map::kInstanceTypeOffset, Script::kIdOffset, DebugInfo::kScriptOffset, the first field.
enum { V8_MAP_TYPE = 12, V8_SCRIPT_ID = 64, V8_DEBUG_INFO_SCRIPT = 24, V8_FIRST_FIELD = 8 };
enum { V8_TAG = 1, V8_SMI_SHIFT = 32, V8_KIND_MASK = 15 };
#define V8_OBJECT_BYTES 64
#define V8_CODE_ALIGNMENT 32
#define V8_MAX_HEADER_BYTES 128

static __always_inline struct v8_state *v8_state_of(struct walk *walk)
{
	return (struct v8_state *)walk->runtime_state;
}

static __always_inline const struct v8_layout *v8_layout_of(const struct walker *walker)
{
	return (const void *)walker->runtime->layout;
}

static __always_inline bool is_v8_object(u64 word)
{
	return (word & 0xffff000000000007) == V8_TAG && word >> 16;
}

static __always_inline u64 v8_word(const struct walk *walk, u64 offset)
{
	return ((u64 *)walk->scratch)[bounded(offset / sizeof(u64), SCRATCH_BYTES / sizeof(u64))];
}

static __always_inline u32 v8_number(const struct walk *walk, u64 offset)
{
	return ((u32 *)walk->scratch)[bounded(offset / sizeof(u32), SCRATCH_BYTES / sizeof(u32))];
}

// This must match `checkOf` in src/runtimes/v8/heap.ts.
static __always_inline u32 v8_check(u32 one, u32 other)
{
	return (one * 0x9e3779b1 + other * 0x85ebca6b) >> FRAME_TYPE_BITS;
}

// While the collector moves an object, its first word is the untagged address of the copy.
static __always_inline u16 v8_type_of_map(const struct walker *walker, u64 map)
{
	if (!(map & V8_TAG))
		map = word_or_zero(walker, map);
	return word_or_zero(walker, map - V8_TAG + V8_MAP_TYPE);
}

static __always_inline bool read_v8_script(const struct walker *walker, u64 script)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	struct v8_state *state = v8_state_of(walker->walk);
	if (script == state->script)
		return script;
	u64 address = script - V8_TAG, map = word_or_zero(walker, address);
	u16 type = map && map == state->script_map ? layout->script_type : v8_type_of_map(walker, map);
	if (type == layout->debug_info_type)
		address = word_or_zero(walker, address + V8_DEBUG_INFO_SCRIPT) - V8_TAG;
	else if (type == layout->script_type)
		state->script_map = map;
	else
		return false;
	state->script = script;
	state->script_id = word_or_zero(walker, address + V8_SCRIPT_ID) >> V8_SMI_SHIFT;
	return true;
}

// Returns false unless it is a function that was written in JavaScript.
static __always_inline bool read_v8_function(const struct walker *walker, u64 function)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	if (function == state->function || !is_v8_object(function))
		return function && function == state->function;
	state->function = 0;
	state->shared = word_or_zero(walker, function - V8_TAG + layout->function_shared);
	if (!is_v8_object(state->shared) || read_user(walker, walk->scratch, V8_OBJECT_BYTES, state->shared - V8_TAG))
		return false;
	state->function_data = v8_word(walk, V8_FIRST_FIELD);
	state->literal_id = v8_number(walk, layout->shared_literal_id);
	if (!read_v8_script(walker, v8_word(walk, layout->shared_script)))
		return false;
	state->function = function;
	return true;
}

enum v8_header { V8_NO_HEADER, V8_OTHER_CODE, V8_THIS_CODE };

// Whether `state->candidate` is the header of compiled code, and of the code around an address.
static __always_inline enum v8_header read_v8_code(const struct walker *walker, u64 address)
{
	const struct v8_layout *layout = v8_layout_of(walker);
	struct walk *walk = walker->walk;
	struct v8_state *state = v8_state_of(walk);
	u64 header = state->candidate;

	if (header < walk->mapping.start || header > address)
		return V8_NO_HEADER;
	state->code = layout->inline_header ? header + V8_TAG : word_or_zero(walker, header + V8_FIRST_FIELD);
	if (!is_v8_object(state->code) || read_user(walker, walk->scratch, V8_OBJECT_BYTES, state->code - V8_TAG))
		return V8_NO_HEADER;
	u64 start = layout->inline_header ? header + layout->inline_header : v8_word(walk, layout->code_start);
	if (start - header - 1 >= V8_MAX_HEADER_BYTES ||
	    (layout->inline_header && v8_type_of_map(walker, v8_word(walk, 0)) != layout->code_type))
		return V8_NO_HEADER;
	state->size = v8_number(walk, layout->code_size);
	state->kind = v8_number(walk, layout->code_flags) & V8_KIND_MASK;
	state->deoptimization = v8_word(walk, layout->code_deoptimization);
	state->offset = address - start;
	return address - start < state->size ? V8_THIS_CODE : V8_OTHER_CODE;
}

// Takes the nearest place at or below `cursor` that begins with two objects. The block around it must be in `scratch`.
__noinline int pick_v8_candidate(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	struct v8_state *state = v8_state_of(walk);
	for (int i = 0; i < SCRATCH_BYTES / V8_CODE_ALIGNMENT; i++) {
		u64 at = state->cursor % SCRATCH_BYTES;
		state->candidate = state->cursor;
		state->cursor -= V8_CODE_ALIGNMENT;
		if (is_v8_object(v8_word(walk, at)) && is_v8_object(v8_word(walk, at + V8_FIRST_FIELD)))
			return true;
		if (at < V8_CODE_ALIGNMENT)
			break;
	}
	return false;
}
