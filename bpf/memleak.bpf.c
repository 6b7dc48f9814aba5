// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Memory allocated and not yet freed, from uprobes on the allocator. A probe at the entry notes what was asked for;
// one on the way out, which sees the address, walks the stack. Mappings can be given back in pieces, so user space
// keeps those.
#define WALKS_PER_CPU 4
#include "allocator-calls.h"

#define MAP_FAILED (-1ull)
#define PROT_NONE 0

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct allocation_key));
	__uint(value_size, sizeof(struct allocation));
	__uint(max_entries, SIZED_AT_LOAD);
} allocations SEC(".maps");

RING(mapping_changes);

static __always_inline struct allocation_key key_of(u64 address)
{
	return (struct allocation_key){ address, bpf_get_current_pid_tgid() >> 32 };
}

static __always_inline struct process *current_process(void)
{
	u32 host_pid = bpf_get_current_pid_tgid() >> 32;
	return bpf_map_lookup_elem(&processes, &host_pid);
}

static __always_inline void count_call(void)
{
	struct process *process = current_process();
	if (process)
		atomic_add(&process->allocator_calls, 1);
	else
		judge(bpf_get_current_task());
}

static __always_inline void keep(u64 address, const struct allocation *allocation)
{
	struct allocation_key key = key_of(address);
	if (bpf_map_update_elem(&allocations, &key, allocation, BPF_ANY))
		count_drop(DROP_ALLOCATIONS_FULL);
}

static __always_inline void change_mapping(u64 start, u64 bytes, u64 since_ns, const struct allocation *mapped, u64 runtime_file)
{
	struct process *process = current_process();
	if (!process)
		return;
	struct mapping_change *change = bpf_ringbuf_reserve(&mapping_changes, sizeof(*change), 0);
	if (!change) {
		process->has_lost_mappings = true;
		count_drop(DROP_MAPPING_CHANGES_FULL);
		return;
	}
	if (mapped)
		change->allocation = *mapped;
	else
		change->allocation.weight = 0;
	change->allocation.stack.process = process->key;
	change->start = start;
	change->end = start + bytes;
	change->since_ns = since_ns;
	change->runtime_file = runtime_file;
	change->follows_loss = process->has_lost_mappings;
	process->has_lost_mappings = false;
	bpf_ringbuf_submit(change, 0);
}

// One byte at random in each interval is sampled, and stands for the interval. That is unbiased, and it is
// much closer to the truth than a lot drawn for each allocation. One as large as the interval counts as it is.
static __always_inline u64 weigh(struct call *call, u64 bytes, u64 interval)
{
	if (bytes >= interval)
		return bytes;
	u64 start = call->interval_position % interval, end = start + bytes, hits = 0;
	if (start == 0)
		call->sampled_byte = bpf_get_prandom_u32() % interval;
	hits += call->sampled_byte >= start && call->sampled_byte < end;
	if (end > interval) {
		call->sampled_byte = bpf_get_prandom_u32() % interval;
		hits += call->sampled_byte < end - interval;
	}
	call->interval_position = end % interval;
	return hits * interval;
}

static __always_inline struct call *enter_at(struct pt_regs *ctx, u64 function, u64 sp, u64 bytes)
{
	struct control *settings = element(&control, 0);
	struct call *call = begin_call(ctx, function, sp);
	count_call();
	if (call && settings)
		call->weight = weigh(call, bytes, settings->allocation_sample_bytes);
	return call;
}

static __always_inline struct call *enter(struct pt_regs *ctx, u64 bytes)
{
	return enter_at(ctx, ctx->user.ip, ctx->user.sp, bytes);
}

static __always_inline struct call *enter_late(struct pt_regs *ctx, const struct exit_cookie *cookie)
{
	u64 function = ctx->user.ip - (cookie->entry >> 4), sp = entry_sp(ctx, cookie);
	struct call *call = current_call();
	if (call && call->sp == sp && call->function == function)
		return call;
	call = enter_at(ctx, function, sp, register_at(ctx, (cookie->entry & 15) - 1));
	if (call && call->weight)
		recover_callers_registers(call, cookie);
	return call;
}

// The old block is forgotten at the entry: by the exit, another thread may have been given its address.
static __always_inline int enter_resize(struct pt_regs *ctx, u64 bytes)
{
	struct call *call = enter(ctx, bytes);
	struct allocation_key key = key_of(ARGUMENT_1(ctx));
	struct allocation *old = bpf_map_lookup_elem(&allocations, &key);
	if (!old)
		return 0;
	if (call) {
		call->old = *old;
		// A size of 0 frees the block, and returns NULL without having failed.
		call->old_address = bytes ? key.address : 0;
	}
	bpf_map_delete_elem(&allocations, &key);
	return 0;
}

// Mappings are few and large, so each is kept.
static __always_inline struct call *enter_mapping(struct pt_regs *ctx, u64 bytes, bool has_access)
{
	struct call *call = begin_call(ctx, ctx->user.ip, ctx->user.sp);
	count_call();
	if (call) {
		call->mapped_bytes = bytes;
		call->weight = has_access ? bytes : 0;
	}
	return call;
}

#define ENTRY(role) SEC("uprobe") int at_##role(struct pt_regs *ctx)

ENTRY(malloc)
{
	enter(ctx, ARGUMENT_1(ctx));
	return 0;
}

ENTRY(calloc)
{
	enter(ctx, ARGUMENT_1(ctx) * ARGUMENT_2(ctx));
	return 0;
}

ENTRY(memalign)
{
	enter(ctx, ARGUMENT_2(ctx));
	return 0;
}

ENTRY(posix_memalign)
{
	struct call *call = enter(ctx, ARGUMENT_3(ctx));
	if (call)
		call->result_address = ARGUMENT_1(ctx);
	return 0;
}

ENTRY(realloc)
{
	return enter_resize(ctx, ARGUMENT_2(ctx));
}

ENTRY(reallocarray)
{
	return enter_resize(ctx, ARGUMENT_2(ctx) * ARGUMENT_3(ctx));
}

ENTRY(mmap)
{
	enter_mapping(ctx, ARGUMENT_2(ctx), (u32)ARGUMENT_3(ctx) != PROT_NONE);
	return 0;
}

ENTRY(mremap)
{
	struct call *call = enter_mapping(ctx, ARGUMENT_3(ctx), true);
	if (call) {
		call->old_address = ARGUMENT_1(ctx);
		call->old_bytes = ARGUMENT_2(ctx);
	}
	return 0;
}

ENTRY(free)
{
	struct allocation_key key = key_of(ARGUMENT_1(ctx));
	count_call();
	if (bpf_map_lookup_elem(&allocations, &key))
		bpf_map_delete_elem(&allocations, &key);
	return 0;
}

ENTRY(munmap)
{
	count_call();
	change_mapping(ARGUMENT_1(ctx), ARGUMENT_2(ctx), bpf_ktime_get_ns(), NULL, 0);
	return 0;
}

// An exception or a longjmp leaves the call by none of its exits.
ENTRY(throw)
{
	struct call *call = current_call();
	if (call)
		call->sp = 0;
	return 0;
}

// Leaves the caller's stack in `call->old`.
static __always_inline void walk_callers(struct pt_regs *ctx, struct call *call, struct process *process, enum unwinder unwinder)
{
	struct task_struct *task = current_task(unwinder);
	struct control *settings = element(&control, 0);
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (!walk || !settings) {
		call->old.stack = (struct count_key){ .process = process->key, .end = END_WALKER_BUSY };
		return;
	}
	begin_walk(walk, settings, bpf_get_current_task(), task, process, unwinder);
	return_to_caller(walk, call);
	struct mapping *mapping = mapping_of(walk, slot, walk->pc);
	call->runtime_file = mapping && mapping->file.holds_runtime ? mapping->file_id : 0;
	if ((settings->flags & WANT_USER_STACK) && (mapping = mapping_of(walk, slot, call->function)))
		push_code_frame(walk, mapping, call->function);
	capture(ctx, walk, slot, settings, task, process, unwinder, CAPTURE_LASTING | CAPTURE_USER_ONLY | CAPTURE_AT_RETURN);
	call->old.stack = walk->key;
	release_walk(walk);
}

static __always_inline int leave(struct pt_regs *ctx, u64 result, enum unwinder unwinder)
{
	struct exit_cookie cookie = cookie_of(ctx);
	struct call *call = cookie.entry ? enter_late(ctx, &cookie) : current_call();
	if (!call || !is_exit_of(ctx, &cookie, call, &result))
		return 0;
	if (call->result_address && ((u32)result || bpf_probe_read_user(&result, sizeof(result), (void *)call->result_address)))
		result = 0;

	struct process *process;
	if (!result || result == MAP_FAILED) {
		if (call->old_address && !call->mapped_bytes)
			keep(call->old_address, &call->old);
	} else if (call->weight && (process = target_of(bpf_get_current_task()))) {
		walk_callers(ctx, call, process, unwinder);
		call->old.stack.measure = MEASURE_ALLOCATION;
		call->old.weight = call->weight;
		// By now another thread may have mapped the old addresses again.
		if (call->mapped_bytes && call->old_address)
			change_mapping(call->old_address, call->old_bytes, call->entered_ns, NULL, 0);
		if (call->mapped_bytes)
			change_mapping(result, call->mapped_bytes, bpf_ktime_get_ns(), &call->old, call->runtime_file);
		else
			keep(result, &call->old);
	} else if (call->mapped_bytes) {
		change_mapping(result, call->mapped_bytes, bpf_ktime_get_ns(), NULL, 0);
	}
	call->sp = 0;
	return 0;
}

static __always_inline int on_exit(struct pt_regs *ctx, enum unwinder unwinder)
{
	return leave(ctx, RESULT(ctx), unwinder);
}

static __always_inline int on_tail_exit(struct pt_regs *ctx, enum unwinder unwinder)
{
	return leave(ctx, ARGUMENT_1(ctx), unwinder);
}

WITH_EACH_UNWINDER("uprobe", at_exit, struct pt_regs *, on_exit)
WITH_EACH_UNWINDER("uprobe", at_tail_exit, struct pt_regs *, on_tail_exit)
