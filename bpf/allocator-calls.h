// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Matches an allocator's exit with its entry. Both are ordinary uprobes, which change nothing on the stack. An exit
// counts only at the stack pointer of the entry, so a thread that switches stacks or throws can lose one allocation,
// and never gains one.
#pragma once
#include "arguments.h"
#include "capture.h"

// An entry is inside the call before it only within these. Past them, that one was left by a jump.
#define MAX_NESTING_BYTES (64 << 10)
#define MAX_NESTING_NS 1000000000

// The outermost allocator call that a thread is in. What it calls in turn is the same allocation.
struct call {
	// The stack pointer at the call's entry. It is 0 between calls.
	u64 sp;
	u64 function;
	u64 entered_ns;
	// The caller's registers that a walk needs: the frame pointer, and rbx or the link register.
	u64 fp;
	u64 other_register;
	// This is 0 if the allocation is not sampled.
	u64 weight;
	// Where posix_memalign puts its result.
	u64 result_address;
	// The block that a failed realloc leaves as it was, or the mapping that mremap moves.
	u64 old_address;
	u64 old_bytes;
	// This is 0 unless the call makes a mapping.
	u64 mapped_bytes;
	// This means the same as in `struct mapping_change`.
	u64 runtime_file;
	struct allocation old;
	// The thread's place in the present interval of bytes, and the one byte of it that is sampled.
	u32 interval_position;
	u32 sampled_byte;
};

MAP(calls, BPF_MAP_TYPE_LRU_HASH, u64, struct call, SIZED_AT_LOAD);

static __always_inline struct call *current_call(void)
{
	u64 thread = bpf_get_current_pid_tgid();
	return bpf_map_lookup_elem(&calls, &thread);
}

// Apart, since the walker needs nearly all of the 512 bytes of stack that a chain of calls may have.
static __noinline int add_thread(void)
{
	u64 thread = bpf_get_current_pid_tgid();
	struct call blank = {};
	return bpf_map_update_elem(&calls, &thread, &blank, BPF_ANY);
}

// Returns NULL inside another call. A tail call has the same stack pointer as its caller had, and takes its place.
static __always_inline struct call *begin_call(struct pt_regs *ctx, u64 function, u64 sp)
{
	struct call *call = current_call();
	if (!call) {
		add_thread();
		if (!(call = current_call()))
			return NULL;
	}
	u64 now_ns = bpf_ktime_get_ns();
	if (sp < call->sp && call->sp - sp < MAX_NESTING_BYTES && now_ns - call->entered_ns < MAX_NESTING_NS &&
	    function != call->function)
		return NULL;
	call->sp = sp;
	call->function = function;
	call->entered_ns = now_ns;
#if defined(__TARGET_ARCH_x86)
	call->fp = ctx->user.bp, call->other_register = ctx->user.bx;
#else
	call->fp = ctx->user.x[REG_FP], call->other_register = ctx->user.x[REG_LR];
#endif
	call->result_address = call->old_address = call->mapped_bytes = call->runtime_file = 0;
	return call;
}

// Has the walk begin where the call will return to.
static __always_inline void return_to_caller(struct walk *walk, const struct call *call)
{
	u64 return_address = call->other_register, sp = call->sp;
	walk->regs[REG_FP] = call->fp;
#if defined(__TARGET_ARCH_x86)
	walk->regs[REG_BX] = call->other_register;
	bpf_probe_read_user(&return_address, sizeof(return_address), (void *)sp);
	sp += sizeof(u64);
#endif
	enter_caller(walk, return_address, sp, KEPT_REGISTERS | REGISTER_BIT(REG_SP));
}

#if defined(__TARGET_ARCH_x86)
// The codes come in pairs, of a condition and its opposite: Intel's Software Developer's Manual, volume 1, appendix B.
static __always_inline bool holds_condition(u64 flags, u32 code)
{
	u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1, overflow = flags >> 11 & 1;
	u64 less = sign ^ overflow;
	u64 all = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 | (less | zero) << 7;
	return ((all >> (code >> 1 & 7)) ^ code) & 1;
}
#endif

// A probe that has no cookie gets one that is all zero.
static __always_inline struct exit_cookie cookie_of(struct pt_regs *ctx)
{
	union {
		u64 word;
		struct exit_cookie exit;
	} cookie = {};
#if defined(__TARGET_ARCH_x86)
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_attach_cookie))
		cookie.word = bpf_get_attach_cookie(ctx);
#endif
	return cookie.exit;
}

static __always_inline u64 register_at(struct pt_regs *ctx, u32 word)
{
	u64 value = 0;
	bpf_probe_read_kernel(&value, sizeof(value), (u64 *)address_of(ctx) + word);
	return value;
}

static __always_inline u64 entry_sp(struct pt_regs *ctx, const struct exit_cookie *cookie)
{
	u64 sp = ctx->user.sp;
#if defined(__TARGET_ARCH_x86)
	u64 fp = ctx->user.bp;
	barrier_var(fp);
	barrier_var(sp);
	sp = (cookie->flags & EXIT_FROM_FP ? fp : sp) + cookie->sp_addend;
#endif
	return sp;
}

// Recovers the registers of a call that began at a probe past its entry.
static __always_inline void recover_callers_registers(struct call *call, const struct exit_cookie *cookie)
{
	if (cookie->slots & 15)
		bpf_probe_read_user(&call->fp, sizeof(u64), (u64 *)call->sp - (cookie->slots & 15));
	if (cookie->slots >> 4)
		bpf_probe_read_user(&call->other_register, sizeof(u64), (u64 *)call->sp - (cookie->slots >> 4));
}

// Whether the probe is on this call's way out; if so, with the call's result.
static __always_inline bool is_exit_of(struct pt_regs *ctx, const struct exit_cookie *cookie, const struct call *call, u64 *result)
{
	u8 flags = cookie->flags;
	if (entry_sp(ctx, cookie) != call->sp || (flags & EXIT_NEVER))
		return false;
#if defined(__TARGET_ARCH_x86)
	if ((flags & EXIT_CONDITIONAL) && !holds_condition(ctx->user.flags, flags))
		return false;
	if (flags & EXIT_EARLY)
		*result = (cookie->result_word == NO_REGISTER ? 0 : register_at(ctx, cookie->result_word)) + cookie->result_addend;
#endif
	return true;
}
