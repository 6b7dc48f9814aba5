// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From a frame of .NET code to its caller. On x86-64 a short method keeps no frame pointer, so this follows the unwind
// codes that every method has, by Microsoft's "x64 exception handling".
#pragma once
#include "code.h"

struct dotnet_unwinding {
	// The next of the codes in `scratch`, and how far into its function the frame is.
	u64 next, progress;
};

#if defined(__TARGET_ARCH_x86)

enum { UNWIND_PUSH, UNWIND_ALLOCATE_LARGE, UNWIND_ALLOCATE_SMALL, UNWIND_SET_FRAME, UNWIND_SAVE, UNWIND_SET_FRAME_LARGE = 11 };
// How many slots each kind of code takes, a nibble for each.
#define UNWIND_SLOTS 0x1111313232321121ull
enum { UNWIND_COUNT = 2, UNWIND_FRAME = 3, UNWIND_HEADER_BYTES, UNWIND_RBP = 5 };
enum { OPCODE_POP = 0x58, OPCODE_REX_B = 0x41, OPCODE_JUMP = 0xe9 };

#define MAX_UNWIND_CODES 24
#define MAX_POPS 7
#define MAX_STUB_WORDS 4

// Takes the pops that are left, if the function is about to return or to make a tail call.
static __always_inline bool finish_epilogue(const struct walker *walker, const struct dotnet_code *code, struct dotnet_unwinding *state)
{
	struct walk *walk = walker->walk;
	u64 sp = walk->regs[REG_SP], pc = walk->pc, bytes = word_or_zero(walker, pc);

	state->next = 0;
	for (int i = 0; i < MAX_POPS; i++) {
		u64 length = 1 + ((u8)bytes == OPCODE_REX_B);
		if ((bytes >> 8 * (length - 1) & 0xf8) != OPCODE_POP)
			break;
		if ((u8)bytes == OPCODE_POP + UNWIND_RBP)
			state->next = sp;
		sp += sizeof(u64);
		*(volatile u64 *)walk->scratch = pc + length;
		pc = *(volatile u64 *)walk->scratch;
		bytes = word_or_zero(walker, pc);
	}
	u64 target = pc + 5 + (s32)(bytes >> 8) - code->base;
	bool leaves = (u8)bytes == OPCODE_RET || (u16)bytes == 0x25ff || (bytes & 0x38fff8) == 0x20ff48 ||
		      ((u8)bytes == OPCODE_JUMP && (target < code->function.start || target >= code->function.end));
	if (!leaves)
		return false;
	if (state->next)
		walk->regs[REG_FP] = word_or_zero(walker, state->next);
	walk->regs[REG_SP] = sp;
	return true;
}

// Undoes one instruction of the prologue, if it has run. Returns false past the last.
__noinline int undo_unwind_code(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	struct dotnet_unwinding *state = (void *)walk->runtime_state;
	if (state->next >= walk->scratch[UNWIND_COUNT])
		return false;
	const u16 *code = (u16 *)(walk->scratch + UNWIND_HEADER_BYTES) + bounded(state->next, 128);
	u32 kind = code[0] >> 8 & 15, detail = code[0] >> 12, large = code[1] | (u32)code[2] << 16;
	u64 *sp = &walk->regs[REG_SP], *saved_fp = (u64 *)(walk->scratch + SCRATCH_BYTES);

	state->next += (UNWIND_SLOTS >> 4 * kind & 15) + (kind == UNWIND_ALLOCATE_LARGE && detail);
	if ((u8)code[0] > state->progress)
		return true;
	if ((kind == UNWIND_PUSH || kind == UNWIND_SAVE) && detail == UNWIND_RBP)
		*saved_fp = *sp + (kind == UNWIND_SAVE ? sizeof(u64) * code[1] : 0);
	if (kind == UNWIND_PUSH)
		*sp += sizeof(u64);
	else if (kind == UNWIND_ALLOCATE_SMALL)
		*sp += sizeof(u64) * (detail + 1);
	else if (kind == UNWIND_ALLOCATE_LARGE)
		*sp += detail ? large : sizeof(u64) * code[1];
	else if (kind == UNWIND_SET_FRAME || kind == UNWIND_SET_FRAME_LARGE)
		*sp = walk->regs[REG_FP] - 16ull * (kind == UNWIND_SET_FRAME ? walk->scratch[UNWIND_FRAME] >> 4 : large);
	return true;
}

__noinline int undo_prologue(u32 slot)
{
	for (int i = 0; i < MAX_UNWIND_CODES && undo_unwind_code(slot); i++)
		;
	return 0;
}

static __always_inline int leave_dotnet_function(const struct walker *walker, const struct dotnet_code *code, struct dotnet_unwinding *state)
{
	struct walk *walk = walker->walk;
	u64 *saved_fp = (u64 *)(walk->scratch + SCRATCH_BYTES), sp = walk->regs[REG_SP], return_address;
	u64 info = code->base + code->function.unwind_info;

	if (!walk->is_interrupted || !finish_epilogue(walker, code, state)) {
		u64 count = (u8)(word_or_zero(walker, info) >> 8 * UNWIND_COUNT);
		if (count > MAX_UNWIND_CODES * 2 || read_user(walker, walk->scratch, UNWIND_HEADER_BYTES + 2 * bounded(count, 64), info))
			return END_UNSUPPORTED_RULE;
		*state = (struct dotnet_unwinding){ 0, walk->pc - code->base - code->function.start };
		*saved_fp = 0;
		undo_prologue(walker->slot);
		if (*saved_fp && !read_stack(walker, *saved_fp, &walk->regs[REG_FP]))
			return END_UNREADABLE_STACK;
	}
	if (walk->regs[REG_SP] < sp)
		return END_BAD_FRAME;
	if (!read_stack(walker, walk->regs[REG_SP], &return_address))
		return END_UNREADABLE_STACK;
	return enter_caller(walk, return_address, walk->regs[REG_SP] + sizeof(u64), KNOWN_AFTER_FRAME_POINTER);
}

// A stub or a barrier gets no frame. It calls nothing, and pushes a few words at most.
static __always_inline int leave_dotnet_stub(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	for (int i = 0; i < MAX_STUB_WORDS && walk->is_interrupted; i++) {
		u64 slot = walk->regs[REG_SP] + i * sizeof(u64), word = word_or_zero(walker, slot);
		if (ends_with_call(word_or_zero(walker, word - sizeof(u64))))
			return enter_caller(walk, word, slot + sizeof(u64), KNOWN_AFTER_FRAME_POINTER);
	}
	return step_frame_pointer(walker, false);
}

#else

#define INSTRUCTION_RET 0xd65f03c0
// mov x29, sp, or add x29, sp, #n
#define SETS_FRAME(instruction) (((u32)(instruction) & 0xffc003ff) == 0x910003fd)
#define DOTNET_PROLOGUE_INSTRUCTIONS 16

static __always_inline int leave_dotnet_stub(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	if (!walk->is_interrupted)
		return step_frame_pointer(walker, false);
	return enter_caller(walk, walk->regs[REG_LR], walk->regs[REG_SP], KNOWN_AFTER_FRAME_POINTER);
}

// Every method has a frame record, from its prologue until just before it returns.
static __always_inline int leave_dotnet_function(const struct walker *walker, const struct dotnet_code *code, struct dotnet_unwinding *state)
{
	struct walk *walk = walker->walk;
	if (walk->is_interrupted && (u32)word_or_zero(walker, walk->pc) == INSTRUCTION_RET)
		return leave_dotnet_stub(walker);
	u64 prologue_end = code->base + code->function.start + 4 * DOTNET_PROLOGUE_INSTRUCTIONS;
	for (int i = 0; i < DOTNET_PROLOGUE_INSTRUCTIONS && walk->is_interrupted && walk->pc + 4 * i < prologue_end; i++)
		if (SETS_FRAME(word_or_zero(walker, walk->pc + 4 * i)))
			return leave_dotnet_stub(walker);
	return step_frame_pointer(walker, false);
}

#endif
