// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker for the code that HotSpot generates: the interpreter, compiled methods and stubs.
#pragma once
#include "continuation.h"
#include "extent.h"

#define MAX_STUB_FRAME_BYTES 8192
// The stub that guards a method's entry pushes this between its return address and its frame pointer, on x86-64.
#define ENTRY_BARRIER_COOKIE -1ull
// The stub through which native code calls Java reaches at least this far before and after its one return address.
#define CALL_STUB_BYTES_BEFORE 128
#define CALL_STUB_BYTES_AFTER 48

// Removes the state's extent. Generated code is called only from generated code, which confirms the return address.
static __always_inline int leave_extent(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	const struct frame_extent *extent = &hotspot_state_of(walk)->extent;
	u64 caller_sp = walk->regs[REG_SP] + extent->bytes;

#if defined(__TARGET_ARCH_arm64)
	if (!extent->has_record) {
		if (!walk->is_interrupted || !is_in_code_cache(walker, walk->regs[REG_LR]))
			return END_JAVA_BAD_CALLER;
		return enter_caller(walk, walk->regs[REG_LR], caller_sp, SP_AND_FP);
	}
#endif
	u64 return_address = stack_word_or_zero(walker, caller_sp - sizeof(u64));
	if (!is_in_code_cache(walker, return_address))
		return END_JAVA_BAD_CALLER;
	if (!extent->has_record)
		return enter_caller(walk, return_address, caller_sp, walk->known & SP_AND_FP);
	walk->regs[REG_FP] = stack_word_or_zero(walker, caller_sp - RECORD_BYTES);
	return enter_caller(walk, return_address, caller_sp, SP_AND_FP);
}

// Sets the state's extent for an interrupted method. Returns false if it is in its body, with all of its frame.
static __always_inline bool measure_partial_frame(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	const struct hotspot_blob *blob = &hotspot_state_of(walk)->blob;
	// Before the entry is the check of the receiver's class, and after the code are stubs that lead to callees.
	bool is_frameless = walk->pc <= blob->entry || walk->pc >= blob->stubs || !blob->frame_bytes;
	bool is_in_prologue = is_frameless || walk->pc < blob->frame_complete;

	read_user(walker, walk->scratch, INSPECTED_CODE_BYTES, is_in_prologue ? blob->entry : walk->pc);
	if (!is_in_prologue)
		return measure_epilogue(walker->slot);
	measure_prologue(walker->slot, is_frameless ? 0 : walk->pc - blob->entry);
	return true;
}

// A collector's barriers and other slow paths save registers below the frame, which its size does not count.
static __always_inline u64 saved_bytes(const struct walker *walker)
{
#if defined(__TARGET_ARCH_x86)
	struct walk *walk = walker->walk;
	read_user(walker, walk->scratch, RESTORING_CODE_BYTES, walk->pc);
	u64 bytes = (u32)measure_saved_registers(walker->slot);
	u64 return_slot = walk->regs[REG_SP] + hotspot_state_of(walk)->blob.frame_bytes - sizeof(u64);
	if (bytes && is_in_code_cache(walker, word_or_zero(walker, return_slot + bytes)))
		return bytes;
	// The intrinsic for String.compareTo keeps one word pushed all through its loops. The slot then holds the
	// saved rbp, and the return address is the next word.
	if (walk->is_interrupted && !is_in_code_cache(walker, stack_word_or_zero(walker, return_slot)))
		return sizeof(u64);
#endif
	return 0;
}

// Records a compiled method's frame, and sets the state's extent.
static __always_inline bool record_compiled(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	const struct hotspot_blob *blob = &state->blob;
	u64 pc = walk->pc;

	if (walk->is_interrupted && measure_partial_frame(walker)) {
		pc = blob->code;
	} else {
		state->extent = (struct frame_extent){ blob->frame_bytes, true };
		if (walk->is_interrupted || !state->is_after_java)
			state->extent.bytes += saved_bytes(walker);
		// A deoptimized frame returns to a handler among the stubs, and keeps its true address in a slot.
		if (pc >= blob->stubs) {
			pc = word_or_zero(walker, walk->regs[REG_SP] + blob->original_pc_slot);
			if (pc < blob->code || pc > blob->stubs)
				pc = blob->code;
		}
	}
	return push_compiled(walk, pc - blob->code);
}

// Stubs are the JVM's own code, and are hidden along with the rest of it.
static __always_inline bool record_stub(struct walk *walk)
{
	const struct hotspot_blob *blob = &hotspot_state_of(walk)->blob;
	const struct control *settings = element(&control, 0);
	return !settings || !(settings->flags & WANT_RUNTIME_C_FRAMES) ||
	       push_runtime_frame(walk, FRAME_STUB, blob->name_address, 0, mix_check(0, blob->name));
}

// Most stubs start with a frame record. Compiled code may leave the register pointing at an interpreted frame
// further up, which is told by its saved stack pointer.
static __always_inline bool stub_has_record(const struct walker *walker)
{
	const struct walk *walk = walker->walk;
	u64 sp = walk->regs[REG_SP], fp = walk->regs[REG_FP];
	if (!(walk->known & REGISTER_BIT(REG_FP)) || !is_just_above(fp, sp, MAX_STUB_FRAME_BYTES) ||
	    !is_in_code_cache(walker, word_or_zero(walker, fp + sizeof(u64))))
		return false;
	u64 sender_sp = word_or_zero(walker, fp - SENDER_SP_SLOT);
	return fp == sp || !is_just_above(sender_sp, fp + RECORD_BYTES, MAX_ARGUMENT_BYTES);
}

// Sets the state's extent for a stub that other generated code has called. Returns false if it cannot.
static __always_inline bool measure_stub(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	const struct hotspot_blob *blob = &state->blob;
	u64 sp = walk->regs[REG_SP];

	state->extent = (struct frame_extent){ RETURN_ADDRESS_BYTES, false };
	if (walk->is_interrupted) {
		u32 code = word_or_zero(walker, walk->pc);
#if defined(__TARGET_ARCH_x86)
		bool is_at_edge = (u8)code == RET || code == ((u32)MOV_RBP_RSP << 8 | PUSH_RBP);
		bool has_pushed_record = (code & 0xffffff) == MOV_RBP_RSP;
#else
		bool is_at_edge = code == RET || code == PUSH_RECORD;
		bool has_pushed_record = code == MOV_FP_SP;
#endif
		if (has_pushed_record)
			state->extent.bytes = RECORD_BYTES;
		if (is_at_edge || has_pushed_record || blob->name == BLOB_DISPATCH || blob->name == BLOB_ADAPTERS)
			return true;
	}
	bool has_size =
		blob->frame_bytes && is_in_code_cache(walker, word_or_zero(walker, sp + blob->frame_bytes - sizeof(u64)));
	// A Java method returns into a stub with no size where the rest of a virtual thread's frames are in the heap.
	if (!has_size && state->is_after_java && !walk->is_interrupted)
		return false;
	if ((walk->is_interrupted || !has_size) && stub_has_record(walker))
		state->extent = (struct frame_extent){ walk->regs[REG_FP] + RECORD_BYTES - sp, true };
	else if (has_size)
		state->extent = (struct frame_extent){ blob->frame_bytes, true };
	return true;
}

static __always_inline u64 leaf_return_address(const struct walker *walker)
{
#if defined(__TARGET_ARCH_x86)
	return word_or_zero(walker, walker->walk->regs[REG_SP]);
#else
	return walker->walk->regs[REG_LR] & walker->walk->address_mask;
#endif
}

static __always_inline int leave_leaf(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	return enter_caller(walk, leaf_return_address(walker), walk->regs[REG_SP] + RETURN_ADDRESS_BYTES, SP_AND_FP);
}

// The JVM itself calls a few frameless stubs, such as the one that flushes the instruction cache.
static __always_inline bool is_called_from_jvm(const struct walker *walker)
{
	const struct mapping *mapping = mapping_of(walker->walk, walker->slot, leaf_return_address(walker));
	return mapping && mapping->file.holds_runtime;
}

static __always_inline int step_stub(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	const struct hotspot_blob *blob = &state->blob;
	u64 callee;

	if (!measure_stub(walker))
		return END_JAVA_FRAMES_IN_HEAP;
	if (!record_stub(walk))
		return END_DEPTH_LIMIT;
	if (walk->is_interrupted && blob->name == BLOB_ADAPTERS && leave_transition(walker, &callee))
		return WALK_ON;
	state->is_after_java = false;
	u64 fp = walk->regs[REG_FP];
	if (!state->extent.has_record && word_or_zero(walker, fp + sizeof(u64)) == ENTRY_BARRIER_COOKIE &&
	    is_just_above(fp, walk->regs[REG_SP], MAX_STUB_FRAME_BYTES)) {
		walk->regs[REG_FP] = word_or_zero(walker, fp);
		state->extent.bytes = fp + RECORD_BYTES + sizeof(u64) - walk->regs[REG_SP];
	}
	if (walk->is_interrupted && !state->extent.has_record && is_called_from_jvm(walker))
		return leave_leaf(walker);
	return leave_extent(walker);
}

// The only code in libjvm.so that has no unwind data is a few leaf routines in assembly, such as SpinPause and the
// array copies. Moves on from one of those, after the native walker has recorded it and found no rule.
static __always_inline int hotspot_after_native(const struct walker *walker, u64 pc, u64 sp, int end)
{
	const struct walk *walk = walker->walk;
	bool is_in_jvm = walk->frames[bounded(walk->depth - 1, MAX_USER_FRAMES)].tag == FRAME_RUNTIME_FILE;
	return end == END_NO_RULE && is_in_jvm && walk->is_interrupted ? leave_leaf(walker) : end;
}

static __always_inline bool hotspot_takes_step(const struct walker *walker)
{
	return hotspot_state_of(walker->walk)->entry || is_in_code_cache(walker, walker->walk->pc);
}

// Records the frame at `walk->pc`, which is in the code cache, and moves to its caller.
static __always_inline int hotspot_step(const struct walker *walker)
{
	const struct hotspot_layout *layout = hotspot_layout_of(walker);
	struct walk *walk = walker->walk;
	struct hotspot_state *state = hotspot_state_of(walk);
	const struct hotspot_blob *blob = &state->blob;

	if (state->entry)
		return step_in_heap(walker);
	if (walk->pc == layout->return_barrier)
		return enter_heap(walker);
	if (is_in_interpreter(walker))
		return step_interpreted(walker);
	bool is_called_from_native = is_just_above(walk->pc, layout->call_stub_return - CALL_STUB_BYTES_BEFORE,
						   CALL_STUB_BYTES_BEFORE + CALL_STUB_BYTES_AFTER);
	if (!is_called_from_native) {
		if (!(walk->known & REGISTER_BIT(REG_SP)) || !find_blob(walker, walk->pc))
			return END_JAVA_NO_CODE;
		is_called_from_native = blob->name == BLOB_UPCALL;
	}
	if (is_called_from_native) {
		state->is_after_java = false;
		if (!(walk->known & REGISTER_BIT(REG_FP)) || walk->regs[REG_FP] < walk->regs[REG_SP])
			return END_JAVA_ENTRY;
		return leave_by_record(walker, walk->regs[REG_FP] + RECORD_BYTES);
	}

	if (!is_compiled_method(blob))
		return step_stub(walker);
	if (!record_compiled(walker))
		return END_DEPTH_LIMIT;
	state->is_after_java = true;
	return leave_extent(walker);
}
