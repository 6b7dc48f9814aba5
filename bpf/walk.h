// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The state of one stack walk, and what every walker needs: registers, memory and a place for frames.
//
// The state lives in a map rather than on the BPF stack, so that the verifier sees each step as the same one.
// Functions that read no user memory are global, take the state's slot number, and are verified only once.
#pragma once
#include "recent.h"

// DWARF register numbers, from each architecture's ABI.
#if defined(__TARGET_ARCH_x86)
enum { REG_AX, REG_DX, REG_CX, REG_BX, REG_SI, REG_DI, REG_FP, REG_SP, REG_R8, REG_R13 = 13 };
#else
enum { REG_FP = 29, REG_LR = 30, REG_SP = 31 };
#endif
#define REGISTER_BIT(number) (1u << (number))

// Aligned, so that a block never crosses into a page that may be absent.
#define STACK_BLOCK_BYTES 1024
#define MAX_KERNEL_FRAMES 128
#define MAX_SEGMENTS (MAX_USER_FRAMES / SEGMENT_FRAMES + 1)
// The next power of two.
#define SEGMENT_HASHES 256
#define RUNTIME_STATE_WORDS 112
#define SCRATCH_BYTES 512
// What a step returns, instead of an `enum walk_end`, when there is a caller.
#define WALK_ON (-1)

// Programs that the scheduler can preempt need more than one state for each CPU.
#ifndef WALKS_PER_CPU
#define WALKS_PER_CPU 1
#endif

#define MAPLE_RANGE_PIVOTS 15

// Global functions return 32 bits on older kernels, so the search of mapping.h keeps its place here.
struct tree_search {
	u64 node;
	u64 pivots[MAPLE_RANGE_PIVOTS];
};

// What every walk uses comes first, so that it takes few cache lines.
struct walk {
	u64 users;
	u64 task;
	u64 mm;
	u64 pc;
	// The registers that hold the current frame's values. All do in an interrupted frame.
	u32 known;
	// This is false if `pc` is a return address, which belongs to the instruction before it.
	u32 is_interrupted;
	u32 depth;
	u32 max_depth;
	u32 epoch;
	u32 has_runtime_frames;
	u32 needs_inspection;
	// The runtime has no frames left.
	u16 is_past_runtime;
	u16 has_runtime;
	u64 address_mask;
	u64 block_address;
	struct count_key key;
	// The one last asked for.
	struct mapping mapping;
	u64 regs[REGISTERS];
	struct segment segment;
	union {
		u64 block[STACK_BLOCK_BYTES / sizeof(u64)];
		u64 addresses[MAX_KERNEL_FRAMES];
	};
	// It is written out in one piece with the frames that follow it.
	struct sample_record sample;
	// Leaf first.
	struct frame frames[MAX_USER_FRAMES + MAX_KERNEL_FRAMES];
	// Zeroed before each walk, for the runtime's walker to use as it likes.
	u64 runtime_state[RUNTIME_STATE_WORDS];
	// This holds a runtime's structures, which are too large for the BPF stack. A word can be read at any offset.
	u8 scratch[SCRATCH_BYTES + sizeof(u64)];
	struct tree_search search;
	struct file_facts facts;
	// The hash of the stack before each of its segments, and after the last.
	u64 hashes[SEGMENT_HASHES + 1];
	struct recent_processes recent;
};

MAP(walks, BPF_MAP_TYPE_ARRAY, u32, struct walk, SIZED_AT_LOAD);

// What a step is given. These pointers cannot be kept in a map.
struct walker {
	struct walk *walk;
	struct task_struct *task;
	// This is NULL unless user space has recognized the process's runtime.
	struct runtime *runtime;
	u32 slot;
};

#ifdef READS_SAVED_STACK
// Where a byte of a saved stack is, if this many follow it there; else NULL. In deferred.bpf.c.
static __always_inline const void *saved_bytes_at(u64 address, u32 bytes);
// The walk that is being finished. In deferred.bpf.c.
static __always_inline const struct saved_walk *current_saved_walk(void);
#endif

// Returns 0 on success. Only a sleepable program can read a task other than the current one.
static __always_inline long read_user(const struct walker *walker, void *into, u32 bytes, u64 address)
{
#ifdef READS_OTHER_TASKS
	return bpf_copy_from_user_task(into, bytes, (void *)address, walker->task, 0);
#elif defined(READS_SAVED_STACK)
	return bpf_probe_read_kernel(into, bytes, saved_bytes_at(address, bytes));
#else
	return bpf_probe_read_user(into, bytes, (void *)address);
#endif
}

// A failed read gives zero, which fails the read that follows from it.
static __always_inline u64 word_or_zero(const struct walker *walker, u64 address)
{
	u64 word;
	read_user(walker, &word, sizeof(word), address);
	return word;
}

// Reads a word of the stack through a cached block, as one long copy costs little more than a short one.
static __always_inline bool read_stack(const struct walker *walker, u64 address, u64 *word)
{
	struct walk *walk = walker->walk;
	// Keeps the low bits, so that a misaligned address matches no block.
	u64 block_address = address & ~(u64)(STACK_BLOCK_BYTES - sizeof(u64));

	if (block_address != walk->block_address) {
		walk->block_address = -1;
		if (address % sizeof(u64) || read_user(walker, walk->block, STACK_BLOCK_BYTES, block_address))
			return false;
		walk->block_address = block_address;
	}
	*word = walk->block[bounded(address / sizeof(u64), STACK_BLOCK_BYTES / sizeof(u64))];
	return true;
}

static __always_inline u64 stack_word_or_zero(const struct walker *walker, u64 address)
{
	u64 word;
	return read_stack(walker, address, &word) ? word : 0;
}

// Adds the next frame outwards. Returns false at the depth limit.
static __always_inline bool push_frame(struct walk *walk, u64 where, u32 offset, u32 tag)
{
	if (walk->depth >= walk->max_depth)
		return false;
	walk->frames[bounded(walk->depth++, MAX_USER_FRAMES)] = (struct frame){ where, offset, tag };
	return true;
}

// Adds a frame that the process's runtime will name. `type` is FRAME_FIRST_RUNTIME or above.
static __always_inline bool push_runtime_frame(struct walk *walk, u32 type, u64 where, u32 offset, u32 check)
{
	walk->has_runtime_frames = true;
	return push_frame(walk, where, offset, type | check << FRAME_TYPE_BITS);
}

// Mixes a word into a frame's check value. This must match `mixCheck` in src/runtimes/runtime.ts.
static __always_inline u32 mix_check(u32 check, u64 word)
{
	check = (check ^ (u32)word) * 0x9e3779b1;
	check = (check ^ (check >> 15) ^ (u32)(word >> 32)) * 0x85ebca6b;
	return check ^ (check >> 15);
}

static __always_inline bool push_code_frame(struct walk *walk, const struct mapping *mapping, u64 address)
{
	if (!mapping->file_id)
		return push_frame(walk, address, 0, FRAME_ADDRESS);
	return push_frame(walk, mapping->file_id, address - mapping->file_base,
			  mapping->file.holds_runtime ? FRAME_RUNTIME_FILE : FRAME_FILE);
}

// Moves to the caller. `known` says which registers the step has set or kept.
static __always_inline int enter_caller(struct walk *walk, u64 return_address, u64 sp, u32 known)
{
	walk->pc = return_address & walk->address_mask;
	walk->regs[REG_SP] = sp;
	walk->known = known;
	walk->is_interrupted = false;
	return WALK_ON;
}

// Returns false once the walk has ended. `end` is what a step gave.
static __always_inline bool goes_on(const struct walker *walker, int end)
{
	if (end != WALK_ON)
		walker->walk->key.end = end;
	return end == WALK_ON;
}

// Some runtimes' code may be gone before user space can read it. If the frame that was pushed last is new, the walker
// puts its names in `scratch` and sends them. In sides.h.
int wants_names(u32 slot);
int send_names(u32 slot);

// Fills `walk->mapping`. Returns false if no code is mapped at the address. In mapping.h.
int read_mapping(u32 slot, u64 address);

static __always_inline bool holds(const struct mapping *mapping, u64 address)
{
	return address - mapping->start < mapping->end - mapping->start;
}

__noinline int find_mapping(u32 slot, u64 address)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	const struct recent_process *process = current_of(&walk->recent);
	u32 index = 0;
	while (index < RECENT_MAPPINGS && index < process->mappings_seen && !holds(&process->mappings[index], address))
		index++;
	if (index < RECENT_MAPPINGS && index < process->mappings_seen)
		walk->mapping = process->mappings[bounded(index, RECENT_MAPPINGS)];
	else if (!read_mapping(slot, address))
		return false;
	if (!walk->mapping.file_id || walk->mapping.file.holds_runtime)
		walk->needs_inspection = true;
	return true;
}

// The executable mapping around an address, until the next call; NULL if there is none.
static __always_inline struct mapping *mapping_of(struct walk *walk, u32 slot, u64 address)
{
	return holds(&walk->mapping, address) || find_mapping(slot, address) ? &walk->mapping : NULL;
}
