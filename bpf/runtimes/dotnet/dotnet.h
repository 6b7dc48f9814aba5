// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for .NET. A method is known by its module and its row in that module's metadata, so all its tiers and
// instantiations are one frame. The structures are those of src/coreclr/vm/method.hpp in dotnet/runtime.
#pragma once
#include "unwind.h"

// `where` is a module and `offset` a method's row; an image and the index of a function in it; or a name.
enum { FRAME_DOTNET_METHOD = FRAME_FIRST_RUNTIME, FRAME_DOTNET_PRECOMPILED, FRAME_DOTNET_DYNAMIC };
// RealCodeHeader, which the word before a method's code points to. For a stub that word is a small number.
enum { HEADER_METHOD = 24, HEADER_FUNCTION_COUNT = 32, HEADER_FUNCTIONS = 36, LAST_STUB_KIND = 15 };
// MethodDesc, the MethodDescChunk before it, and MethodTable.
enum { METHOD_ROW_BITS = 12, METHOD_KIND_SHIFT = 48, METHOD_KIND_MASK = 7, METHOD_IS_DYNAMIC = 7 };
enum { CHUNK_TYPE, CHUNK_ROWS = 2, CHUNK_WORDS, TYPE_MODULE = 24 };

#define DOTNET_HASHED_NAME_WORDS 8
// This replaces a function's index. Such a frame has user space read the image's tables, which brings their pages in.
#define DOTNET_UNREAD 0xffffffff
// The pages may be taken away again, so it is a new frame every 17 seconds.
#define DOTNET_UNREAD_EPOCH_BITS 34

// The fields are in the order that src/runtimes/dotnet/dotnet.ts writes them.
struct dotnet_layout {
	u64 range_map;
	// These are offsets in a DynamicMethodDesc, in a Module, and in the LoaderAllocator that this points to.
	u64 dynamic_name, allocator, allocator_serial;
};

struct dotnet_state {
	struct dotnet_unwinding unwinding;
	struct dotnet_code code;
};
_Static_assert(sizeof(struct dotnet_state) <= sizeof(((struct walk *)0)->runtime_state), "the state must fit");

static __always_inline struct dotnet_state *dotnet_state_of(struct walk *walk)
{
	return (void *)walk->runtime_state;
}

// This must match `checkOfName` in src/runtimes/dotnet/dotnet-code.ts.
static __always_inline u32 dotnet_name_check(const struct walker *walker, u64 name)
{
	u64 *words = (u64 *)walker->walk->scratch, kept = -1;
	u32 check = 0;

	read_user(walker, words, DOTNET_HASHED_NAME_WORDS * sizeof(u64), name);
	for (int i = 0; i < DOTNET_HASHED_NAME_WORDS; i++) {
		u64 zeros = (words[i] - 0x0101010101010101) & ~words[i] & 0x8080808080808080;
		u64 word = words[i] & ((zeros & -zeros) - 1) & kept;
		kept &= ~((s64)(zeros | -zeros) >> 63);
		check = mix_check(check, word);
	}
	return check >> FRAME_TYPE_BITS;
}

// A module that is unloaded may leave its address to another, but never the serial number of its allocator.
static __always_inline bool push_dotnet_method(const struct walker *walker, const struct dotnet_layout *layout, u64 method)
{
	struct walk *walk = walker->walk;
	u64 *chunk = (u64 *)walk->scratch, first = word_or_zero(walker, method);

	if ((first >> METHOD_KIND_SHIFT & METHOD_KIND_MASK) == METHOD_IS_DYNAMIC) {
		u64 name = word_or_zero(walker, method + layout->dynamic_name);
		return push_runtime_frame(walk, FRAME_DOTNET_DYNAMIC, name, 0, dotnet_name_check(walker, name));
	}
	read_user(walker, chunk, CHUNK_WORDS * sizeof(u64), method - sizeof(u64) * ((u8)(first >> 16) + CHUNK_WORDS));
	u32 mask = (1 << METHOD_ROW_BITS) - 1, row = (chunk[CHUNK_ROWS] >> 16 & mask) << METHOD_ROW_BITS | (first & mask);
	u64 module = word_or_zero(walker, chunk[CHUNK_TYPE] + TYPE_MODULE), serial = 0;
	if (dotnet_state_of(walk)->code.range[RANGE_FLAGS] & RANGE_IS_COLLECTIBLE)
		serial = word_or_zero(walker, word_or_zero(walker, module + layout->allocator) + layout->allocator_serial);
	return push_runtime_frame(walk, FRAME_DOTNET_METHOD, module, row, row ^ mix_check(0, serial) >> FRAME_TYPE_BITS);
}

static __always_inline bool dotnet_takes_step(const struct walker *walker)
{
	const struct dotnet_layout *layout = (const void *)walker->runtime->layout;
	struct walk *walk = walker->walk;
	struct dotnet_code *code = &dotnet_state_of(walk)->code;

	if (is_in_range(code, walk->pc))
		return true;
	const struct mapping *mapping = mapping_of(walk, walker->slot, walk->pc);
	if (!mapping || mapping->file.state == FILE_HAS_TABLE || (!mapping->file_id && leave_uprobe_page(walker->slot, mapping->start)))
		return false;
	return find_range(walker, code, layout->range_map, walk->pc) || (!walk->mapping.file_id && walk->is_interrupted);
}

static __always_inline int dotnet_step(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct dotnet_state *state = dotnet_state_of(walk);
	struct dotnet_code *code = &state->code;
	u64 address = walk->pc - !walk->is_interrupted, flags = code->range[RANGE_FLAGS], header = 0;

	code->count = code->unread = 0;
	if (!is_in_range(code, address) || (flags & RANGE_IS_STUBS))
		return leave_dotnet_stub(walker);
	if (flags & RANGE_IS_HEAP) {
		u64 start = find_method_start(walker, code, address);
		if (code->searched_down_to)
			return WALK_ON;
		header = word_or_zero(walker, start - sizeof(u64));
		u64 count_and_first = header > LAST_STUB_KIND ? word_or_zero(walker, header + HEADER_FUNCTION_COUNT) : 0;
		code->count = (u32)count_and_first;
		code->functions = header + HEADER_FUNCTIONS;
		code->base = start - (count_and_first >> 32);
	} else {
		find_functions_of_image(walker, code);
	}
	bool is_found = code->count && find_function(walker, code, address);
	if (!header && (code->unread || (is_found && !(u32)word_or_zero(walker, code->base + code->function.unwind_info)))) {
		u32 epoch = bpf_ktime_get_ns() >> DOTNET_UNREAD_EPOCH_BITS;
		push_runtime_frame(walk, FRAME_DOTNET_PRECOMPILED, code->base, DOTNET_UNREAD, 1 << MAX_FUNCTION_BITS | (u16)epoch);
		return END_TABLE_PENDING;
	}
	if (!is_found)
		return leave_dotnet_stub(walker);
	bool has_room = header ? push_dotnet_method(walker, (const void *)walker->runtime->layout, word_or_zero(walker, header + HEADER_METHOD)) :
				 push_runtime_frame(walk, FRAME_DOTNET_PRECOMPILED, code->base, code->low, code->low);
	return has_room ? leave_dotnet_function(walker, code, &state->unwinding) : END_DEPTH_LIMIT;
}

static __always_inline int dotnet_after_native(const struct walker *walker, u64 pc, u64 sp, int end)
{
	return end;
}
