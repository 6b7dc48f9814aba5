// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Ways to a caller that few programs need: across Go's switch of stacks, without unwind data, and in 32-bit code.
#pragma once
#include "native-steps.h"

// These are from `g`, `m` and `gobuf` in Go's src/runtime/runtime2.go. src/binary/unwind/go-rules.ts checks them.
enum { GO_STACK_LOW = 0, GO_STACK_HIGH = 8, GO_THREAD = 48, GO_SAVED_SP = 56, GO_SAVED_PC = 64, GO_OWN_GOROUTINE = 0 };

#if defined(__TARGET_ARCH_x86)
// Holds the running goroutine, by cmd/compile/abi-internal.md.
#define REG_GOROUTINE 14
// `finish` in Boost.Context's src/asm/make_x86_64_sysv_elf_gas.S: [endbr64;] xor %rdi, %rdi; call _exit
#define IS_FIBER_EXIT(code) ((u32)(code) == 0xe8ff3148 || (code) == 0xe8ff3148fa1e0ff3)
#else
#define REG_GOROUTINE 28
// In make_arm64_aapcs_elf_gas.S, a fiber ends in: mov x0, #0; bl _exit
#define IS_FIBER_EXIT(code) (((code) & 0xfc000000ffffffff) == 0x94000000d2800000)
#endif

// Steps from `morestack`, on the thread's own stack, back to the goroutine that needed room. The rule's `cfa_offset` is that
// of the thread's current goroutine, and its `ra_offset` that of a goroutine's saved link register.
static __always_inline int step_to_goroutine(const struct walker *walker, const struct rule *rule)
{
	struct walk *walk = walker->walk;
	u64 own = walk->regs[REG_GOROUTINE], thread = word_or_zero(walker, own + GO_THREAD), sp = walk->regs[REG_SP];

	if (word_or_zero(walker, thread + GO_OWN_GOROUTINE) != own || sp < word_or_zero(walker, own + GO_STACK_LOW) ||
	    sp > word_or_zero(walker, own + GO_STACK_HIGH))
		return END_GO_STACK_SWITCH;
	u64 goroutine = word_or_zero(walker, thread + rule->cfa_offset);
	// It was preempted, and the thread has gone on to the scheduler.
	if (!goroutine)
		return END_ROOT;
	u32 known = REGISTER_BIT(REG_SP);
#if defined(__TARGET_ARCH_arm64)
	walk->regs[REG_LR] = word_or_zero(walker, goroutine + rule->ra_offset);
	known |= REGISTER_BIT(REG_LR);
#endif
	enter_caller(walk, word_or_zero(walker, goroutine + GO_SAVED_PC), word_or_zero(walker, goroutine + GO_SAVED_SP), known);
	// It has no frame yet.
	walk->is_interrupted = true;
	return WALK_ON;
}

#if defined(__TARGET_ARCH_x86)

// Encodings are from Intel's Software Developer's Manual, volume 2.
#define OPCODE_RET 0xc3
#define OPCODE_CALL 0xe8
// push %rbp; mov %rsp, %rbp
#define FRAME_PROLOGUE 0xe5894855
#define ENDBR64 0xfa1e0ff3
#define MAX_CHECKED_FRAME_BYTES (1 << 20)
#define MAX_FRAMELESS_FUNCTION_BYTES 4096

// `before` is the eight bytes that end at an address. A call through a register or memory is `ff /2`.
static __always_inline bool ends_with_indirect_call(u64 before)
{
	u64 differences = (before ^ 0x10ff10ff10ff10ff) & 0x38ff38ff38ff38ff;
	u64 shifted = (before >> 8 ^ 0x10ff10ff10ff) & 0x38ff38ff38ff;
	return !(u16)(differences >> 48) || !(u16)(differences >> 32) || !(u16)(differences >> 16) || !(u16)(shifted >> 32) ||
	       !(u16)shifted;
}

static __always_inline bool ends_with_call(u64 before)
{
	return (u8)(before >> 24) == OPCODE_CALL || ends_with_indirect_call(before);
}

static __always_inline bool starts_frame(u64 code)
{
	return (u32)code == FRAME_PROLOGUE || code == ((u64)FRAME_PROLOGUE << 32 | ENDBR64);
}

// How far above the stack pointer an interrupted function's return address is, or -1 if it has its frame.
static __always_inline int bytes_above_return_address(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	u64 code = word_or_zero(walker, walk->pc);
	if ((code & 0xffffff) == FRAME_PROLOGUE >> 8)
		return sizeof(u64);
	if ((u8)code == OPCODE_RET || starts_frame(code))
		return 0;
	// A function that keeps no frame is told by the call that is on top of the stack.
	u64 top = word_or_zero(walker, walk->regs[REG_SP]), call = word_or_zero(walker, top - sizeof(u64));
	u64 callee = top + ((s64)call >> 32);
	bool is_frameless = (u8)(call >> 24) == OPCODE_CALL && walk->pc - callee < MAX_FRAMELESS_FUNCTION_BYTES &&
			    !starts_frame(word_or_zero(walker, callee));
	return is_frameless ? 0 : -1;
}

// Steps in a file that has no unwind data, and whose functions were seen to keep frame pointers. Each record must lie just
// above the last, and lead to the end of a call. A saved stack comes without the code to check that by, but its walk
// counts only if every record leads into code, and it reaches a root or the depth limit.
static __always_inline int step_checked_frame_pointer(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	u64 sp = walk->regs[REG_SP];
#ifdef READS_SAVED_STACK
	const struct saved_walk *saved = current_saved_walk();
	if (!saved || (walk->is_interrupted && walk->pc != saved->pc))
		return END_FRAME_POINTER;
	int bytes = walk->is_interrupted ? saved->bytes_above_return_address : -1;
#else
	int bytes = walk->is_interrupted ? bytes_above_return_address(walker) : -1;
#endif

	if (bytes >= 0)
		enter_caller(walk, word_or_zero(walker, sp + bytes), sp + bytes + sizeof(u64), KNOWN_AFTER_FRAME_POINTER);
	else if (walk->regs[REG_FP] - sp > MAX_CHECKED_FRAME_BYTES || step_frame_pointer(walker, false) != WALK_ON)
		return END_FRAME_POINTER;
#ifndef READS_SAVED_STACK
	if (!ends_with_call(word_or_zero(walker, walk->pc - sizeof(u64))))
		return END_FRAME_POINTER;
#endif
	return WALK_ON;
}

// The end of `__kernel_vsyscall` in Linux's arch/x86/entry/vdso/vdso32/system_call.S: pop %ebp; pop %edx; pop %ecx; ret
#define VSYSCALL_END 0xc3595a5d

static __always_inline u32 short_word_or_zero(const struct walker *walker, u64 address)
{
	u32 word;
	read_user(walker, &word, sizeof(word), address);
	return word;
}

static __always_inline int step_32_bit_rule(const struct walker *walker, const struct rule *rule)
{
	struct walk *walk = walker->walk;
	u64 cfa;

	if (!read_register(walk, rule->cfa_register, &cfa))
		return END_UNSUPPORTED_RULE;
	cfa = (u32)(cfa + rule->cfa_offset);
	if (rule->flags & RULE_CFA_DEREF)
		cfa = short_word_or_zero(walker, cfa);
	if (cfa <= walk->regs[REG_SP])
		return END_BAD_FRAME;
	if (rule->flags & (RULE_FP_AT_CFA | RULE_FP_AT_FP))
		walk->regs[REG_FP] = short_word_or_zero(walker, (rule->flags & RULE_FP_AT_FP ? walk->regs[REG_FP] : cfa) + rule->fp_offset);
	return enter_caller(walk, short_word_or_zero(walker, cfa + rule->ra_offset), cfa, KNOWN_AFTER_FRAME_POINTER);
}

// A 32-bit process has a vDSO of its own, which has no table and gets no frame. Its functions keep frame pointers.
static __always_inline int leave_32_bit_vdso(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	bool is_in_system_call = short_word_or_zero(walker, walk->pc) == VSYSCALL_END;
	u64 record = is_in_system_call ? walk->regs[REG_SP] : walk->regs[REG_FP];
	u64 return_slot = record + (is_in_system_call ? 3 : 1) * sizeof(u32);

	if (record < walk->regs[REG_SP])
		return END_FRAME_POINTER;
	walk->regs[REG_FP] = short_word_or_zero(walker, record);
	return enter_caller(walk, short_word_or_zero(walker, return_slot), return_slot + sizeof(u32), KNOWN_AFTER_FRAME_POINTER);
}

#endif
