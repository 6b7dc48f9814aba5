// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads the few instructions with which HotSpot's compilers build and remove a frame, to tell how much of it is there.
// They are those of `verified_entry`, `build_frame` and `remove_frame` in OpenJDK's src/hotspot/cpu/.
// The code is in `walk->scratch`, and the answer goes to the state's `extent`.
#pragma once
#include "code.h"

#define INSPECTED_CODE_BYTES 64
#define MAX_PROLOGUE_INSTRUCTIONS 12
#define MAX_EPILOGUE_INSTRUCTIONS 7

#if defined(__TARGET_ARCH_x86)

// What a call pushes.
#define RETURN_ADDRESS_BYTES 8
#define RET 0xc3
#define PUSH_RBP 0x55
#define POP_RBP 0x5d
#define MOV_RBP_RSP 0xec8b48

// Applies one instruction of a prologue to the extent. Returns its length, or 0 if it is no part of one.
__noinline int run_prologue_instruction(u32 slot, u64 code)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	struct frame_extent *extent = &hotspot_state_of(walk)->extent;
	if ((u8)code == PUSH_RBP) {
		*extent = (struct frame_extent){ extent->bytes + sizeof(u64), true };
		return 1;
	}
	switch (code & 0xffffff) {
	case 0x248489: // mov %eax, disp32(%rsp): the stack overflow check
		return 7;
	case 0x441f0f: // the five-byte nop that a jump can be patched over
		return 5;
	case MOV_RBP_RSP:
		return 3;
	case 0xec8348: // sub $imm8, %rsp
		extent->bytes += (u8)(code >> 24);
		return 4;
	case 0xec8148: // sub $imm32, %rsp
		extent->bytes += (u32)(code >> 24);
		return 7;
	case 0x6c8948: // mov %rbp, disp8(%rsp)
	case 0xac8948: // mov %rbp, disp32(%rsp)
		extent->has_record = true;
		return (code & 0xffffff) == 0x6c8948 ? 5 : 8;
	}
	return 0;
}

// Runs an instruction of an epilogue, where the extent is what is still to be removed. Returns -1 for the return itself.
__noinline int run_epilogue_instruction(u32 slot, u64 code)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || (u8)code == RET)
		return -1;
	struct frame_extent *extent = &hotspot_state_of(walk)->extent;
	if ((u8)code == POP_RBP) {
		*extent = (struct frame_extent){ extent->bytes + sizeof(u64), true };
		return 1;
	}
	// All else polls for a safepoint, as each JDK does it, or for an exception after a native method.
	switch ((u16)code) {
	case 0x0585: // test %eax, disp32(%rip)
	case 0x870f: // ja
	case 0x850f: // jne
		return 6;
	case 0xba49: // mov $imm64, %r10
		return 10;
	}
	switch (code & 0xffffff) {
	case 0x028541: // test %eax, (%r10)
		return 3;
	case 0x673b49: // cmp disp8(%r15), %rsp
		return 4;
	case 0x7f8349: // cmpq $imm8, disp8(%r15)
		return 5;
	case 0xa73b49: // cmp disp32(%r15), %rsp
	case 0x978b4d: // mov disp32(%r15), %r10
		return 7;
	case 0x7f8149: // cmpq $imm32, disp8(%r15)
		return 8;
	}
	return 0;
}

#define RESTORING_CODE_BYTES 384
#define MAX_RESTORING_POPS 16

// The code is from the program counter. Returns how far it raises the stack pointer within the frame, which is
// either by pops at once, or by an addition that comes before any subtraction and does not start the epilogue.
__noinline int measure_saved_registers(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	u32 pops = 0;
	for (u32 at = 0; pops < MAX_RESTORING_POPS; pops++) {
		u16 code = SCRATCH_AT(walk, u16, at);
		if ((code & 0xf8) != 0x58 && (code & 0xf8ff) != 0x5841) // pop, of a low register or a high one
			break;
		at += (u8)code == 0x41 ? 2 : 1;
	}
	for (u32 at = 0; !pops && at < RESTORING_CODE_BYTES - sizeof(u64); at++) {
		u64 code = SCRATCH_AT(walk, u64, at);
		if ((code & 0xd7fdff) != 0xc48148) // add or sub, of imm8 or imm32, on %rsp
			continue;
		bool is_short = code & 0x200;
		if ((u8)(code >> 16) != 0xc4 || (u8)(code >> (is_short ? 32 : 56)) == POP_RBP)
			return 0;
		return is_short ? (u8)(code >> 24) : (u16)(code >> 24);
	}
	return pops * sizeof(u64);
}

#else

#define RETURN_ADDRESS_BYTES 0
#define INSTRUCTION_BYTES 4
#define RET 0xd65f03c0
#define PUSH_RECORD 0xa9bf7bfd // stp x29, x30, [sp, #-16]!
#define POP_RECORD 0xa8c17bfd // ldp x29, x30, [sp], #16
#define MOV_FP_SP 0x910003fd
#define RECORD_OFFSET_MASK 0xffc07fff
#define SP_IMMEDIATE_MASK 0xff8003ff

static __always_inline u64 sp_immediate(u32 code)
{
	return (u64)(code >> 10 & 0xfff) << (code >> 22 & 1) * 12;
}

// Applies one instruction of a prologue to the extent, and returns its length.
__noinline int run_prologue_instruction(u32 slot, u64 word)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	struct frame_extent *extent = &hotspot_state_of(walk)->extent;
	u32 code = word;
	if (code == PUSH_RECORD)
		*extent = (struct frame_extent){ extent->bytes + 2 * sizeof(u64), true };
	else if ((code & RECORD_OFFSET_MASK) == 0xa9007bfd) // stp x29, x30, [sp, #offset]
		extent->has_record = true;
	else if ((code & SP_IMMEDIATE_MASK) == 0xd10003ff) // sub sp, sp, #immediate
		extent->bytes += sp_immediate(code);
	return INSTRUCTION_BYTES;
}

// Runs an instruction of an epilogue, where the extent is what is still to be removed. Returns -1 for the return itself,
// and 0 for an instruction that is no part of an epilogue.
__noinline int run_epilogue_instruction(u32 slot, u64 word)
{
	struct walk *walk = element(&walks, slot);
	u32 code = word;
	if (!walk || code == RET)
		return -1;
	struct frame_extent *extent = &hotspot_state_of(walk)->extent;
	if (code == POP_RECORD) {
		*extent = (struct frame_extent){ extent->bytes + 2 * sizeof(u64), true };
	} else if ((code & RECORD_OFFSET_MASK) == 0xa9407bfd) { // ldp x29, x30, [sp, #offset]
		extent->has_record = true;
	} else if ((code & SP_IMMEDIATE_MASK) == 0x910003ff) { // add sp, sp, #immediate
		extent->bytes += sp_immediate(code);
	} else {
		// A poll for a safepoint, or for an exception after a native method.
		bool is_poll = (code & 0xffc003ff) == 0xf9400388 || // ldr x8, [x28, #offset]
			       code == 0xeb2863ff || // cmp sp, x8
			       (code & 0xff00001f) == 0x54000008 || // b.hi
			       (code & 0xff00001f) == 0xb5000008 || // cbnz x8
			       (code & 0x9f00001f) == 0x90000008 || // adrp x8
			       code == 0xb940011f; // ldr wzr, [x8]
		return is_poll ? INSTRUCTION_BYTES : 0;
	}
	return INSTRUCTION_BYTES;
}

#endif

// The code is from the method's entry, and `executed_bytes` of it have run.
__noinline int measure_prologue(u32 slot, u32 executed_bytes)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	hotspot_state_of(walk)->extent = (struct frame_extent){ RETURN_ADDRESS_BYTES, false };
	u32 at = 0;
	for (int i = 0; i < MAX_PROLOGUE_INSTRUCTIONS && at < executed_bytes && at < INSPECTED_CODE_BYTES; i++) {
		int length = run_prologue_instruction(slot, SCRATCH_AT(walk, u64, at));
		if (!length)
			break;
		at += length;
	}
	return 0;
}

// The code is from the program counter. Returns false unless only an epilogue is left to run.
__noinline int measure_epilogue(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	hotspot_state_of(walk)->extent = (struct frame_extent){ RETURN_ADDRESS_BYTES, false };
	u32 at = 0;
	for (int i = 0; i < MAX_EPILOGUE_INSTRUCTIONS; i++) {
		int length = run_epilogue_instruction(slot, SCRATCH_AT(walk, u64, at));
		if (length <= 0)
			return length < 0;
		at += length;
	}
	return false;
}
