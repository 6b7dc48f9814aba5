// SPDX-License-Identifier: MIT OR GPL-2.0-only
// HotSpot's interpreted frames, as laid out in OpenJDK's src/hotspot/cpu/x86/frame_x86.hpp and its aarch64 twin.
#pragma once
#include "code.h"

// The JVM reuses memory, so each frame has a check value that src/runtimes/hotspot/ must find there again.
enum hotspot_frame {
	// `where` is a Method, and `offset` is its bytecode's index plus 1, or 0. The check is a hash of its name and its class's.
	FRAME_INTERPRETED = FRAME_FIRST_RUNTIME,
	// `where` is an nmethod, and `offset` is into its code, or 0 outside its frame. The check is its compile id.
	// The bit above the address in `where` is set if the offset is that of a return address.
	FRAME_COMPILED,
	// `where` is a blob's name. The check is a hash of its first bytes.
	FRAME_STUB,
	// `where` is the Symbol that names an allocated object's class. The check is a hash of that name.
	FRAME_NEW_OBJECT,
};

// Bytes below an interpreted frame's frame pointer.
enum { SENDER_SP_SLOT = 8, LAST_SP_SLOT = 16, METHOD_SLOT = 24 };
// A frame record: the caller's frame pointer, then the return address.
#define RECORD_BYTES 16
// A method has at most 65,535 locals, and as many operands.
#define MAX_INTERPRETED_FRAME_BYTES (1 << 20)
#define MAX_METHOD_BYTECODES 65535
// Arguments and locals lie between a frame and its caller's; this covers all but freak methods.
#define MAX_ARGUMENT_BYTES 4096

#if defined(__TARGET_ARCH_x86)
#define REG_METHOD REG_BX
#define REG_BYTECODE REG_R13
#define BUILDS_FRAME_BY_PUSHES true
#define SENDER_SP_OVERHANG 0
#else
#define REG_METHOD 12
#define REG_BYTECODE 22
#define BUILDS_FRAME_BY_PUSHES false
// A callee's frame goes into the unused part of its caller's operand stack, so it can lie above the caller's sp.
#define SENDER_SP_OVERHANG MAX_ARGUMENT_BYTES
#define MAX_RETURN_CODE_BYTES 16
#endif
#define SP_AND_FP (REGISTER_BIT(REG_SP) | REGISTER_BIT(REG_FP))

static __always_inline bool is_just_above(u64 address, u64 base, u64 reach)
{
	return address - base <= reach;
}

static __always_inline u64 sender_sp_register(const struct walker *walker)
{
	return walker->walk->regs[bounded(hotspot_layout_of(walker)->sender_sp_register, REGISTERS)];
}

// Makes the state's method this one. Returns false if the address leads to no names.
static __always_inline bool identify_method(const struct walker *walker, u64 method)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	struct hotspot_state *state = hotspot_state_of(walker->walk);
	if (method == state->method)
		return true;

	u64 const_method = word_or_zero(walker, method + layout->method_const);
	u64 pool = word_or_zero(walker, const_method + layout->const_pool);
	u16 name_index = word_or_zero(walker, const_method + layout->const_name_index);
	u64 name = word_or_zero(walker, word_or_zero(walker, pool + layout->pool_entries + name_index * sizeof(u64)));
	if (pool != state->pool) {
		u64 holder = word_or_zero(walker, pool + layout->pool_holder);
		state->class_name = word_or_zero(walker, word_or_zero(walker, holder + layout->class_name));
		state->pool = pool;
	}
	u64 class_name = state->class_name;
	if (!name || !class_name)
		return false;
	u64 mask = layout->symbol_mask | 0xffffffff00000000ull;
	state->method = method;
	state->bytecodes = const_method + layout->const_method_bytes;
	state->method_check = mix_check(mix_check(0, class_name & mask), name & mask);
	return true;
}

// Records the state's method, at the bytecode with this address.
static __always_inline bool push_interpreted(struct walk *walk, u64 bytecode)
{
	const struct hotspot_state *state = hotspot_state_of(walk);
	u32 offset = bytecode - state->bytecodes < MAX_METHOD_BYTECODES ? bytecode - state->bytecodes + 1 : 0;
	return push_runtime_frame(walk, FRAME_INTERPRETED, state->method, offset, state->method_check);
}

// Records the state's blob, which is a compiled method.
static __always_inline bool push_compiled(struct walk *walk, u32 offset)
{
	const struct hotspot_blob *blob = &hotspot_state_of(walk)->blob;
	u64 where = blob->start | (u64)!walk->is_interrupted << FRAME_ADDRESS_BITS;
	return push_runtime_frame(walk, FRAME_COMPILED, where, offset, blob->compile_id);
}

static __always_inline bool is_in_interpreter(const struct walker *walker)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	return walker->walk->pc >= layout->interpreter_start && walker->walk->pc < layout->interpreter_end;
}

// Between two methods the interpreter has no frame of its own, and an adapter never has one: the return address
// and the caller's stack pointer are in registers. Moves to the caller, or returns false if they are not.
static __always_inline bool leave_transition(const struct walker *walker, u64 *callee)
{
	struct walk *walk = walker->walk;
	u64 sp = walk->regs[REG_SP], sender_sp = sender_sp_register(walker);
	u64 lowest = sp - SENDER_SP_OVERHANG, reach = SENDER_SP_OVERHANG + MAX_ARGUMENT_BYTES;
	bool is_entering = is_just_above(sender_sp, lowest, reach);
#if defined(__TARGET_ARCH_x86)
	// On the way in, the return address moves from the stack to rax and back. On the way out it goes to r13.
	u64 return_address = word_or_zero(walker, sp);
	if (!is_entering) {
		sender_sp = walk->regs[REG_BX];
		if (is_in_code_cache(walker, walk->regs[REG_R13]))
			return_address = walk->regs[REG_R13];
	} else if (!is_in_code_cache(walker, return_address)) {
		return_address = walk->regs[REG_AX];
	}
#else
	u64 return_address = walk->regs[REG_LR];
	// The return address of a call that is over stays in its register, but then it is just behind us.
	if (is_just_above(walk->pc, return_address, MAX_RETURN_CODE_BYTES))
		is_entering = false;
	if (!is_entering)
		sender_sp = sp;
#endif
	if (!is_in_code_cache(walker, return_address) || !is_just_above(sender_sp, lowest, reach))
		return false;
	*callee = is_entering ? walk->regs[REG_METHOD] : 0;
	enter_caller(walk, return_address, sender_sp, SP_AND_FP);
	return true;
}

static __always_inline int leave_by_record(const struct walker *walker, u64 caller_sp)
{
	struct walk *walk = walker->walk;
	u64 fp = walk->regs[REG_FP], return_address;
	if (!read_stack(walker, fp, &walk->regs[REG_FP]) || !read_stack(walker, fp + sizeof(u64), &return_address))
		return END_UNREADABLE_STACK;
	return enter_caller(walk, return_address, caller_sp, SP_AND_FP);
}

static __always_inline int step_interpreted(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	u64 sp = walk->regs[REG_SP], fp = walk->regs[REG_FP], method, bytecode = 0;
	bool has_frame = (walk->known & REGISTER_BIT(REG_FP)) && is_just_above(fp, sp, MAX_INTERPRETED_FRAME_BYTES);
	bool is_being_built = BUILDS_FRAME_BY_PUSHES && walk->is_interrupted && fp - sp < METHOD_SLOT;
	// This slot is set only while the frame's method calls another, so then the frame is not the running one.
	s64 last_sp = walk->is_interrupted && has_frame && !is_being_built ? word_or_zero(walker, fp - LAST_SP_SLOT) : 0;

	state->is_after_java = true;
	if (walk->is_interrupted && (!has_frame || last_sp)) {
		if (!leave_transition(walker, &method)) {
			// The callee has just returned. Newer JDKs count the slot in words from the frame pointer.
			if (!is_just_above(last_sp < 0 ? fp + last_sp * sizeof(u64) : last_sp, sp, MAX_ARGUMENT_BYTES))
				return END_JAVA_INTERPRETER;
			walk->is_interrupted = false;
			return WALK_ON;
		}
	} else {
		if (!has_frame)
			return END_JAVA_INTERPRETER;
		method = is_being_built ? walk->regs[REG_METHOD] : stack_word_or_zero(walker, fp - METHOD_SLOT);
		// The running method has it in a register, and saves it only for a call.
		bytecode = walk->is_interrupted ? walk->regs[REG_BYTECODE] :
						  stack_word_or_zero(walker, fp - hotspot_layout_of(walker)->bytecode_slot);
		u64 sender_sp = is_being_built && fp == sp ? sender_sp_register(walker) :
							     stack_word_or_zero(walker, fp - SENDER_SP_SLOT);
		if (!method || sender_sp + SENDER_SP_OVERHANG <= fp || leave_by_record(walker, sender_sp) != WALK_ON)
			return END_JAVA_INTERPRETER;
	}
	if (!method)
		return WALK_ON;
	if (!identify_method(walker, method))
		return END_JAVA_METHOD;
	return push_interpreted(walk, bytecode) ? WALK_ON : END_DEPTH_LIMIT;
}
