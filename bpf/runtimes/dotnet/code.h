// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From an address to the .NET code around it. The structures are those of src/coreclr/vm/codeman.h in dotnet/runtime, as
// its docs/design/datacontracts/ExecutionManager.md describes them.
#pragma once
#include "../../native.h"

// These count words in RangeSectionFragment, RangeSection and HeapList.
enum { FRAGMENT_NEXT, FRAGMENT_START, FRAGMENT_END, FRAGMENT_RANGE, FRAGMENT_WORDS };
enum { RANGE_START, RANGE_END, RANGE_FLAGS, RANGE_HEAP = 5, RANGE_WORDS };
enum { HEAP_MAP_BASE = 4, HEAP_NIBBLES, HEAP_WORDS };
enum { RANGE_IS_COLLECTIBLE = 1, RANGE_IS_HEAP = 2, RANGE_IS_STUBS = 4 };
// The map of ranges has a level for each byte of an address from bit 17 up. A pointer in it may have its lowest bit set.
enum { RANGE_LEVELS = 5, RANGE_CHUNK_BITS = 17 };
// A word of the nibble map stands for 256 bytes of code. From .NET 10 it may instead point to the start of its method.
enum { NIBBLE_WORD_BYTES = 256, NIBBLE_BYTES = 32, NIBBLE_MOST = 8 };
// These say where a PE file's header is, and where in that its table of functions is.
enum { PE_HEADER_OFFSET = 0x3c, PE_FUNCTIONS = 160 };

#define MAX_RANGE_FRAGMENTS 8
#define NIBBLE_WORDS_PER_STEP 8
#define MAX_FUNCTION_BITS 20

// RUNTIME_FUNCTION, with offsets from its image or heap.
struct dotnet_function {
	u32 start;
#if defined(__TARGET_ARCH_x86)
	u32 end;
#endif
	u32 unwind_info;
};

struct dotnet_code {
	// The range that was last asked for, and its heap if it is one.
	u64 range[RANGE_WORDS], heap[HEAP_WORDS];
	// Where a search of the nibble map goes on, for a method too long for one step.
	u64 searched_down_to;
	// The functions that may hold the address, and what their offsets count from.
	u64 base, functions, count, low;
	struct dotnet_function function;
	// This is set if the search met a page that the process has not touched, which a probe cannot read.
	u64 unread;
};

static __always_inline bool is_in_range(const struct dotnet_code *code, u64 address)
{
	return address - code->range[RANGE_START] < code->range[RANGE_END] - code->range[RANGE_START];
}

static __always_inline bool find_range(const struct walker *walker, struct dotnet_code *code, u64 map, u64 address)
{
	u64 *fragment = (u64 *)walker->walk->scratch;

	for (int level = RANGE_LEVELS - 1; level >= 0; level--)
		map = word_or_zero(walker, map + sizeof(u64) * (u8)(address >> (RANGE_CHUNK_BITS + 8 * level))) & ~1ull;
	for (int i = 0; i < MAX_RANGE_FRAGMENTS && !read_user(walker, fragment, FRAGMENT_WORDS * sizeof(u64), map); i++) {
		if (address - fragment[FRAGMENT_START] < fragment[FRAGMENT_END] - fragment[FRAGMENT_START])
			break;
		map = fragment[FRAGMENT_NEXT] & ~1ull;
	}
	read_user(walker, code->range, sizeof(code->range), fragment[FRAGMENT_RANGE]);
	read_user(walker, code->heap, sizeof(code->heap), code->range[RANGE_HEAP]);
	return is_in_range(code, address);
}

// Returns 0 if there is none, or if `searched_down_to` says where to go on.
static __always_inline u64 find_method_start(const struct walker *walker, struct dotnet_code *code, u64 address)
{
	u64 base = code->heap[HEAP_MAP_BASE], offset = (code->searched_down_to ?: address) - base;
	u32 shift = 28 - 4 * (offset % NIBBLE_WORD_BYTES / NIBBLE_BYTES);
	u64 index = offset / NIBBLE_WORD_BYTES;
	u32 word = word_or_zero(walker, code->heap[HEAP_NIBBLES] + sizeof(u32) * index);

	code->searched_down_to = 0;
	if ((word & 15) <= NIBBLE_MOST) {
		bool starts_later = (word >> shift & 15) > offset % NIBBLE_BYTES / 4 + 1;
		word = (u64)word >> (shift + 4 * starts_later) << (shift + 4 * starts_later);
	}
	for (int i = 0; i < NIBBLE_WORDS_PER_STEP && !word && index; i++)
		word = word_or_zero(walker, code->heap[HEAP_NIBBLES] + sizeof(u32) * --index);
	if (!word) {
		code->searched_down_to = index ? base + index * NIBBLE_WORD_BYTES - 1 : 0;
		return 0;
	}
	if ((word & 15) > NIBBLE_MOST)
		return base + (word & ~15u) + 4 * ((word & 15) - NIBBLE_MOST - 1);
	u32 lowest = word & -word;
	shift = (lowest & 0xffff0000 ? 16 : 0) + (lowest & 0xff00ff00 ? 8 : 0) + (lowest & 0xf0f0f0f0 ? 4 : 0);
	return base + index * NIBBLE_WORD_BYTES + (28 - shift) / 4 * NIBBLE_BYTES + 4 * ((word >> shift & 15) - 1);
}

// Takes a range that is a ReadyToRun image.
static __always_inline void find_functions_of_image(const struct walker *walker, struct dotnet_code *code)
{
	u64 base = code->base = code->range[RANGE_START];
	u64 directory = word_or_zero(walker, base + (u32)word_or_zero(walker, base + PE_HEADER_OFFSET) + PE_FUNCTIONS);
	code->unread = !directory;
	code->functions = base + (u32)directory;
	code->count = (directory >> 32) / sizeof(struct dotnet_function);
}

// Leaves the one of `functions` that holds the address in `function`, and its index in `low`. It halves without a
// branch, so that the verifier has one path to follow.
static __always_inline bool find_function(const struct walker *walker, struct dotnet_code *code, u64 address)
{
	volatile struct dotnet_code *search = code;
	u64 offset = address - code->base;

	search->low = 0;
	for (int i = 0; i < MAX_FUNCTION_BITS && search->count > 1; i++) {
		u64 half = search->count / 2;
		u32 start;
		search->unread |= read_user(walker, &start, sizeof(start), code->functions + (search->low + half) * sizeof(code->function));
		search->low += half & ~((s64)(offset - start) >> 63);
		search->count -= half;
	}
	search->unread |= read_user(walker, &code->function, sizeof(code->function), code->functions + search->low * sizeof(code->function));
#if defined(__TARGET_ARCH_x86)
	return offset >= code->function.start && offset < code->function.end;
#else
	return offset >= code->function.start;
#endif
}
