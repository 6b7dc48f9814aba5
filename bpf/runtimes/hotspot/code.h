// SPDX-License-Identifier: MIT OR GPL-2.0-only
// HotSpot's code cache: from an address to the blob of code around it. See OpenJDK's src/hotspot/share/memory/heap.cpp
// and code/codeBlob.hpp.
#pragma once
#include "../../walk.h"

#define HOTSPOT_HEAPS 4
// A hop goes back at most 254 segments of 64 or 128 bytes, and less where freed blocks have been joined.
#define MAX_SEGMENT_HOPS 32
#define FREE_SEGMENT 0xff
// This reaches past the largest `nmethod` header, and is short enough for the smallest blob at the very end of a heap.
#define BLOB_HEADER_BYTES 384
#define SHORT_BLOB_HEADER_BYTES 112

// The first eight bytes of a blob's name.
#define BLOB_COMPILED 0x00646f6874656d6eull // "nmethod"
#define BLOB_NATIVE_WRAPPER 0x6e2065766974616eull // "native nmethod"
#define BLOB_DISPATCH 0x6320656c62617476ull // "vtable chunks"
#define BLOB_ADAPTERS 0x204932432f433249ull // "I2C/C2I adapters"
#define BLOB_UPCALL 0x735f6c6c61637075ull // "upcall_stub"

// Filled by src/runtimes/hotspot/walker-layout.ts from what the JVM says of itself. A test compares the two.
struct hotspot_layout {
	u64 heap_starts[HOTSPOT_HEAPS];
	u64 heap_ends[HOTSPOT_HEAPS];
	u64 segment_maps[HOTSPOT_HEAPS];
	u64 code_start;
	u64 code_end;
	u64 interpreter_start;
	u64 interpreter_end;
	u64 call_stub_return;
	u64 segment_shift;
	u64 block_header_bytes;
	// From JDK 9 to 22 a blob holds the address of its code. Before and after, it holds an offset.
	u64 has_code_offset;
	u64 has_entry_offset;
	u64 sender_sp_register;
	// Clears the reference count in the first four bytes of a Symbol, leaving its length and random hash.
	u64 symbol_mask;
	// Below an interpreted frame's frame pointer.
	u64 bytecode_slot;
	u64 const_method_bytes;
	// The rest are offsets of fields.
	u64 blob_name;
	u64 blob_size;
	u64 blob_code;
	u64 blob_frame_words;
	u64 blob_frame_complete;
	u64 nmethod_entry;
	u64 nmethod_stubs;
	u64 nmethod_original_pc;
	u64 nmethod_compile_id;
	u64 method_const;
	u64 const_pool;
	u64 const_name_index;
	u64 pool_holder;
	u64 pool_entries;
	u64 class_name;
	// These fields serve virtual threads, and are all 0 if those cannot be read.
	u64 return_barrier;
	// The JVM sets this variable only when it starts its first virtual thread.
	u64 entry_return_variable;
	u64 has_coloured_references;
	u64 reference_mask;
	u64 reference_base;
	u64 reference_shift;
	u64 continuation_tail;
	u64 chunk_parent;
	u64 chunk_sp;
	u64 chunk_bottom;
	u64 chunk_stack;
};
_Static_assert(sizeof(struct hotspot_layout) <= RUNTIME_LAYOUT_BYTES, "the layout must fit in struct runtime");

struct hotspot_blob {
	u64 start;
	u64 end;
	u64 name_address;
	u64 name;
	u64 code;
	u64 frame_bytes;
	// The rest is for compiled methods only.
	u64 entry;
	u64 frame_complete;
	u64 stubs;
	u64 original_pc_slot;
	u64 compile_id;
};

// How much of a frame is on the stack.
struct frame_extent {
	// The distance from the stack pointer to the caller's.
	u64 bytes;
	// This is false if the frame pointer register, and on arm64 the link register, still hold the caller's values.
	u64 has_record;
};

struct hotspot_state {
	// The last blob and method that were looked up, which a recursion asks for again.
	struct hotspot_blob blob;
	u64 method;
	u64 method_check;
	u64 bytecodes;
	// The last class's constant pool and the start of its name, as callers are often in the class of their callee.
	u64 pool;
	u64 class_name;
	// The frame before this one was a Java method's, rather than a stub's or native code's.
	u64 is_after_java;
	struct frame_extent extent;
	// While the walk is among a virtual thread's frames in the heap, this is where on the stack it goes on after them.
	u64 entry;
	u64 entry_return;
	// The next chunk of those frames, and what is left of the present one.
	u64 chunk;
	u64 chunk_sp;
	u64 chunk_end;
};
_Static_assert(sizeof(struct hotspot_state) <= RUNTIME_STATE_WORDS * sizeof(u64), "the state must fit in struct walk");

static __always_inline const struct hotspot_layout *hotspot_layout_of(const struct walker *walker)
{
	return (const void *)walker->runtime->layout;
}

static __always_inline struct hotspot_state *hotspot_state_of(struct walk *walk)
{
	return (void *)walk->runtime_state;
}

static __always_inline bool is_in_code_cache(const struct walker *walker, u64 address)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	return (address & walker->walk->address_mask) - layout->code_start < layout->code_end - layout->code_start;
}

#define SCRATCH_AT(walk, type, offset) (*(type *)&(walk)->scratch[bounded(offset, SCRATCH_BYTES)])

static __always_inline bool is_compiled_method(const struct hotspot_blob *blob)
{
	return blob->name == BLOB_COMPILED || blob->name == BLOB_NATIVE_WRAPPER;
}

// Each byte of a heap's segment map says how many segments to go back towards the start of the block.
static __always_inline u64 find_blob_start(const struct walker *walker, u64 address)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	u64 heap_start = 0, map = 0;

	for (int i = 0; i < HOTSPOT_HEAPS; i++) {
		if (address >= layout->heap_starts[i] && address < layout->heap_ends[i]) {
			heap_start = layout->heap_starts[i];
			map = layout->segment_maps[i];
		}
	}
	u64 segment = (address - heap_start) >> (layout->segment_shift & 63);
	for (int i = 0; i < MAX_SEGMENT_HOPS; i++) {
		u8 hop;
		if (read_user(walker, &hop, sizeof(hop), map + segment) || hop == FREE_SEGMENT)
			return 0;
		if (!hop)
			return heap_start + (segment << (layout->segment_shift & 63)) + layout->block_header_bytes;
		segment -= hop;
	}
	return 0;
}

// Makes the state's blob the one around the address.
static __always_inline bool find_blob(const struct walker *walker, u64 address)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	struct walk *walk = walker->walk;
	struct hotspot_blob *blob = &hotspot_state_of(walk)->blob;
	if (address >= blob->start && address < blob->end)
		return true;

	u64 start = find_blob_start(walker, address);
	if (!start || (read_user(walker, walk->scratch, BLOB_HEADER_BYTES, start) &&
		       read_user(walker, walk->scratch, SHORT_BLOB_HEADER_BYTES, start)))
		return false;
	u64 name_address = SCRATCH_AT(walk, u64, layout->blob_name);
	if (name_address != blob->name_address && read_user(walker, &blob->name, sizeof(blob->name), name_address))
		return false;
	blob->name_address = name_address;
	blob->start = start;
	blob->end = start + SCRATCH_AT(walk, u32, layout->blob_size);
	u64 code = SCRATCH_AT(walk, u64, layout->blob_code);
	blob->code = layout->has_code_offset ? start + (u32)code : code;
	u64 entry = SCRATCH_AT(walk, u64, layout->nmethod_entry);
	blob->entry = layout->has_entry_offset ? blob->code + (u16)entry : entry;
	s64 frame_words = SCRATCH_AT(walk, s32, layout->blob_frame_words);
	blob->frame_bytes = frame_words > 0 ? frame_words * sizeof(u64) : 0;
	blob->frame_complete = blob->code + SCRATCH_AT(walk, s16, layout->blob_frame_complete);
	blob->stubs = start + SCRATCH_AT(walk, u32, layout->nmethod_stubs);
	blob->original_pc_slot = SCRATCH_AT(walk, u32, layout->nmethod_original_pc);
	blob->compile_id = SCRATCH_AT(walk, u32, layout->nmethod_compile_id);
	return address < blob->end;
}
