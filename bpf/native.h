// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for machine code: by unwind table in files, and by frame pointer in generated code.
#pragma once
#include "walk.h"

// A page of a table has at most one row for each of its 2^16 offsets.
#define TABLE_PAGE_BITS 16
#define RULE_INDEX_MASK 0xffffull

static __always_inline void *table_block(u32 index)
{
	void *chunk = element(&tables, index / TABLE_CHUNK_BLOCKS);
	return chunk ? element(chunk, index % TABLE_CHUNK_BLOCKS) : NULL;
}

__noinline u32 table_word(u32 index)
{
	struct table_block *block = table_block(index / TABLE_BLOCK_WORDS);
	return block ? block->words[bounded(index, TABLE_BLOCK_WORDS)] : 0;
}

// The index of the rule for a file offset. Rule 0 is RULE_NONE.
__noinline u32 find_rule(u32 table, u32 first_page, u32 pages, u32 offset)
{
	u32 page = (offset >> TABLE_PAGE_BITS) - first_page;
	if (page >= pages)
		return 0;
	u32 row = table_word(table + page);
	u32 rows = table_word(table + page + 1) - row;
	u64 wanted = offset << TABLE_PAGE_BITS | RULE_INDEX_MASK;

	// Each page starts with a row for its first offset. Without a branch, the verifier has one path to follow.
	for (int i = 0; i < TABLE_PAGE_BITS && rows > 1; i++) {
		u32 half = rows / 2;
		s64 is_above = wanted - table_word(table + row + half);
		barrier_var(is_above);
		is_above >>= 63;
		barrier_var(is_above);
		row += half & ~is_above;
		rows -= half;
	}
	return table_word(table + row) & RULE_INDEX_MASK;
}

// The rule for an offset in the walk's mapping.
static __always_inline const struct rule *rule_at(struct walk *walk, u32 offset)
{
	const u32 rule_words = sizeof(struct rule) / sizeof(u32), block_rules = TABLE_BLOCK_WORDS / rule_words;
	const struct code_file *file = &walk->mapping.file;
	u64 place = hash_in(walk->mapping.file_id, (u64)file->rules_word << 32 | offset);
	u64 *pair = &current_of(&walk->recent)->rules[2 * bounded(place, RECENT_RULES / 2)];
	u64 found = pair[0];

	if ((found ^ place) > RULE_INDEX_MASK)
		found = pair[1];
	if ((found ^ place) > RULE_INDEX_MASK) {
		found = find_rule(file->table_word, file->first_page, file->pages, offset) & RULE_INDEX_MASK;
		pair[1] = pair[0];
		pair[0] = (place & ~RULE_INDEX_MASK) | found;
	}
	u32 index = file->rules_word / rule_words + (found & RULE_INDEX_MASK);
	const struct rule *block = table_block(index / block_rules);
	return block ? &block[bounded(index, block_rules)] : NULL;
}

#if defined(__TARGET_ARCH_x86)

#define KEPT_REGISTERS (REGISTER_BIT(REG_FP) | REGISTER_BIT(REG_BX))
// The frame record is at the top of every frame, so the caller's stack pointer follows from it.
#define KNOWN_AFTER_FRAME_POINTER (REGISTER_BIT(REG_FP) | REGISTER_BIT(REG_SP))
// mov $__NR_rt_sigreturn, %rax; and the first byte of syscall
#define SIGRETURN_CODE 0x0f0000000fc0c748ull
// From the stack pointer at the trampoline to `uc_mcontext`, by <asm/ucontext.h>.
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
// The frame record may be anywhere in its frame, so it gives only a lower bound for the stack pointer.
#define KNOWN_AFTER_FRAME_POINTER REGISTER_BIT(REG_FP)
// mov x8, #__NR_rt_sigreturn; svc #0
#define SIGRETURN_CODE 0xd4000001d2801168ull
// Past `siginfo` (128), the head of `ucontext` (176) and `fault_address` (8), by <asm/ucontext.h>.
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
		// After a step by frame pointer on arm64: that pointer is the address of this frame's own record.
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
	walk->known = (walk->known & KEPT_REGISTERS) | REGISTER_BIT(REG_SP);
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

// A return probe, ours or anyone's, replaces a return address with the start of the kernel's own page of code,
// and a probed instruction runs in that page. Puts the real address back; returns false if `pc` is elsewhere.
__noinline int leave_uprobe_page(u32 slot, u64 mapping_start)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || !bpf_core_field_exists(struct task_struct, utask))
		return false;
	struct uprobe_task *probed = READ_KERNEL(task_struct, walk->task, utask);
	if (!probed || mapping_start != READ_KERNEL(mm_struct, walk->mm, uprobes_state.xol_area, vaddr))
		return false;
	if (walk->is_interrupted && walk->pc != mapping_start) {
		walk->pc = BPF_CORE_READ(probed, vaddr);
		return true;
	}
	// Pending returns are listed innermost first, each with the stack pointer at its function's entry.
	struct return_instance *pending = BPF_CORE_READ(probed, return_instances);
	for (int i = 0; i < 4 && pending && BPF_CORE_READ(pending, stack) + sizeof(u64) < walk->regs[REG_SP]; i++)
		pending = BPF_CORE_READ(pending, next);
	walk->pc = pending ? BPF_CORE_READ(pending, orig_ret_vaddr) : 0;
	walk->is_interrupted = false;
	return true;
}

static __always_inline int end_without_rule(const struct mapping *mapping)
{
	switch (mapping->file.state) {
	case FILE_PENDING:
		return END_TABLE_PENDING;
	case FILE_NO_TABLE:
		return END_NO_TABLE;
	case FILE_NO_SPACE:
		return END_TABLE_SPACE;
	default:
		return END_NO_RULE;
	}
}

// Records the frame at `walk->pc` and moves to its caller.
static __always_inline int native_step(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct mapping *mapping = mapping_of(walk, walker->slot, walk->pc);
	if (!mapping)
		return END_NO_MAPPING;
	if (!mapping->file_id && leave_uprobe_page(walker->slot, mapping->start))
		return WALK_ON;

	u64 address = walk->pc - !walk->is_interrupted;
	const struct rule *rule = rule_at(walk, address - mapping->file_base);
	if (!rule)
		return END_NO_RULE;
	u64 code = 0;
	if (rule->kind == RULE_NONE && mapping->file_id)
		read_user(walker, &code, sizeof(code), walk->pc);
	bool is_signal = rule->kind == RULE_SIGNAL || code == SIGRETURN_CODE;

	// Nothing called the signal trampoline, so its address is exact.
	if (!push_code_frame(walk, mapping, is_signal ? walk->pc : address))
		return END_DEPTH_LIMIT;
	if (is_signal)
		return step_signal(walker);
	if (!mapping->file_id || rule->kind == RULE_FRAME_POINTER)
		return step_frame_pointer(walker, mapping->file_id);
	switch (rule->kind) {
	case RULE_ROOT:
		return END_ROOT;
	case RULE_STEP:
	case RULE_PLT:
		return step_rule(walker, rule);
	case RULE_UNSUPPORTED:
		return END_UNSUPPORTED_RULE;
	default:
		return end_without_rule(mapping);
	}
}
