// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The usual ways from a frame of machine code to its caller: by a rule, by the frame pointer, and out of a signal handler.
#pragma once
#include "tables.h"

#if defined(__TARGET_ARCH_x86)

#define KEPT_REGISTERS (REGISTER_BIT(REG_FP) | REGISTER_BIT(REG_BX))
// rax, rdx, rcx, rsi, rdi and r8 to r11
#define SCRATCH_REGISTERS 0x0f37
// The frame record is at the top of every frame, so the caller's stack pointer follows from it.
#define KNOWN_AFTER_FRAME_POINTER (REGISTER_BIT(REG_FP) | REGISTER_BIT(REG_SP))
// mov $__NR_rt_sigreturn, %rax; and the first byte of syscall
#define SIGRETURN_CODE 0x0f0000000fc0c748ull
// This leads from the stack pointer at the trampoline to `uc_mcontext`, by <asm/ucontext.h>.
#define SIGNAL_REGISTERS_OFFSET 40

struct signal_registers {
	u64 r8, r9, r10, r11, r12, r13, r14, r15, di, si, bp, bx, dx, ax, cx, sp, ip;
};

#define LOAD_REGISTERS(walk, from)                                                                                 \
	do {                                                                                                       \
		u64 *to = (walk)->regs;                                                                            \
		to[0] = (from)->ax, to[1] = (from)->dx, to[2] = (from)->cx, to[3] = (from)->bx;                    \
		to[4] = (from)->si, to[5] = (from)->di, to[6] = (from)->bp, to[7] = (from)->sp;                    \
		to[8] = (from)->r8, to[9] = (from)->r9, to[10] = (from)->r10, to[11] = (from)->r11;                \
		to[12] = (from)->r12, to[13] = (from)->r13, to[14] = (from)->r14, to[15] = (from)->r15;            \
		(walk)->pc = (from)->ip, (walk)->known = -1, (walk)->is_interrupted = true;                        \
	} while (0)

#else

#define KEPT_REGISTERS REGISTER_BIT(REG_FP)
// x0 to x17
#define SCRATCH_REGISTERS 0x3ffff
// The frame record may be anywhere in its frame, so it gives only a lower bound for the stack pointer.
#define KNOWN_AFTER_FRAME_POINTER REGISTER_BIT(REG_FP)
// mov x8, #__NR_rt_sigreturn; svc #0
#define SIGRETURN_CODE 0xd4000001d2801168ull
// This leads past `siginfo` (128), the head of `ucontext` (176) and `fault_address` (8), by <asm/ucontext.h>.
#define SIGNAL_REGISTERS_OFFSET 312

struct signal_registers {
	u64 x[31], sp, ip;
};

#define LOAD_REGISTERS(walk, from)                                                          \
	do {                                                                                \
		_Pragma("unroll") for (int i = 0; i < REG_SP; i++)                          \
			(walk)->regs[i] = (from)->x[i];                                     \
		(walk)->regs[REG_SP] = (from)->sp;                                          \
		(walk)->pc = (from)->ip, (walk)->known = -1, (walk)->is_interrupted = true; \
	} while (0)

#endif

static __always_inline int step_signal(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct signal_registers *saved = (void *)walk->block;

	walk->block_address = -1;
#if defined(__TARGET_ARCH_arm64)
	// The kernel puts a frame record right above the signal frame, whose size varies; only the stack pointer finds it.
	if (!(walk->known & REGISTER_BIT(REG_SP)))
		return END_BAD_FRAME;
#endif
	if (read_user(walker, saved, sizeof(*saved), walk->regs[REG_SP] + SIGNAL_REGISTERS_OFFSET))
		return END_UNREADABLE_STACK;
	LOAD_REGISTERS(walk, saved);
	return WALK_ON;
}

// `may_switch_stacks` is for Go, whose chain of frame pointers passes from one stack to another.
static __always_inline int step_frame_pointer(const struct walker *walker, bool may_switch_stacks)
{
	struct walk *walk = walker->walk;
	u64 fp = walk->regs[REG_FP], return_address;

	if (!(walk->known & REGISTER_BIT(REG_FP)) || (fp < walk->regs[REG_SP] && !may_switch_stacks))
		return END_FRAME_POINTER;
	if (!read_stack(walker, fp, &walk->regs[REG_FP]) || !read_stack(walker, fp + sizeof(u64), &return_address))
		return END_FRAME_POINTER;
	return enter_caller(walk, return_address, fp + 2 * sizeof(u64), KNOWN_AFTER_FRAME_POINTER);
}

static __always_inline bool read_register(const struct walk *walk, u8 number, u64 *value)
{
	u64 index = bounded(number, REGISTERS);
	*value = walk->regs[index];
	return walk->known >> index & 1;
}

static __always_inline int find_cfa(const struct walker *walker, const struct rule *rule, u64 *cfa)
{
	struct walk *walk = walker->walk;
	u64 index;

	if (!read_register(walk, rule->cfa_register, cfa)) {
		// After a step by frame pointer on arm64, that pointer is the address of this frame's own record.
		if (rule->cfa_register != REG_SP || !(rule->flags & RULE_FP_AT_CFA))
			return END_UNSUPPORTED_RULE;
		*cfa = walk->regs[REG_FP] - rule->fp_offset;
		return WALK_ON;
	}
	*cfa += rule->cfa_offset;
	// A lazy PLT entry pushes one word part of the way through.
	if (rule->kind == RULE_PLT && (s32)(walk->pc & 15) >= rule->cfa_addend)
		*cfa += sizeof(u64);
	if (rule->cfa_index_register != NO_REGISTER) {
		if (!read_register(walk, rule->cfa_index_register, &index))
			return END_UNSUPPORTED_RULE;
		*cfa += index * sizeof(u64);
	}
	if (rule->flags & RULE_CFA_DEREF) {
		if (!read_stack(walker, *cfa, cfa))
			return END_UNREADABLE_STACK;
		*cfa += rule->cfa_addend;
	}
	return WALK_ON;
}

static __always_inline int step_rule(const struct walker *walker, const struct rule *rule)
{
	struct walk *walk = walker->walk;
	u64 cfa, return_address;

	int end = find_cfa(walker, rule, &cfa);
	if (end != WALK_ON)
		return end;
	// Only an interrupted function can have no frame at all.
	if (cfa + walk->is_interrupted <= walk->regs[REG_SP])
		return END_BAD_FRAME;
	if (rule->ra_register != NO_REGISTER) {
		if (!read_register(walk, rule->ra_register, &return_address))
			return END_UNSUPPORTED_RULE;
	} else if (!read_stack(walker, cfa + rule->ra_offset, &return_address)) {
		return END_UNREADABLE_STACK;
	}

	// Compilers leave a register's rule in place after they pop it. Its old slot is then in the red zone, intact.
	// Only assembly has a rule that needs a scratch register at a call, and its callees then leave that register alone.
	walk->known = (walk->known & (KEPT_REGISTERS | SCRATCH_REGISTERS)) | REGISTER_BIT(REG_SP);
	if (rule->flags & (RULE_FP_AT_CFA | RULE_FP_AT_FP | RULE_FP_LOST)) {
		u64 slot = (rule->flags & RULE_FP_AT_FP ? walk->regs[REG_FP] : cfa) + rule->fp_offset;
		walk->known &= ~REGISTER_BIT(REG_FP);
		if (!(rule->flags & RULE_FP_LOST) && read_stack(walker, slot, &walk->regs[REG_FP]))
			walk->known |= REGISTER_BIT(REG_FP);
	}
#if defined(__TARGET_ARCH_x86)
	if (rule->bx_offset && read_stack(walker, cfa + rule->bx_offset, &walk->regs[REG_BX]))
		walk->known |= REGISTER_BIT(REG_BX);
#endif
	return enter_caller(walk, return_address, cfa, walk->known);
}
