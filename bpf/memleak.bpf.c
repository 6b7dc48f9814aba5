// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Memory allocated and not yet freed, from uprobes on the allocator. An entry probe notes what was asked for;
// the return probe, which sees the address, walks the stack.
#define WALKS_PER_CPU 4
#include "capture.h"

struct pt_regs {
	struct user_registers user;
};

#if defined(__TARGET_ARCH_x86)
#define ARGUMENT_1(ctx) ((ctx)->user.di)
#define ARGUMENT_2(ctx) ((ctx)->user.si)
#define ARGUMENT_3(ctx) ((ctx)->user.dx)
#define RESULT(ctx) ((ctx)->user.ax)
// What `ret` pops.
#define RETURN_ADDRESS_BYTES 8
#else
#define ARGUMENT_1(ctx) ((ctx)->user.x[0])
#define ARGUMENT_2(ctx) ((ctx)->user.x[1])
#define ARGUMENT_3(ctx) ((ctx)->user.x[2])
#define RESULT(ctx) ((ctx)->user.x[0])
#define RETURN_ADDRESS_BYTES 0
#endif

#define MAP_FAILED (-1ull)
#define PROT_NONE 0

// The outermost allocator call that a thread is in. What it calls in turn is the same allocation.
struct call {
	// At the entry; 0 between calls.
	u64 sp;
	u64 function;
	// 0 if the allocation is not sampled.
	u64 weight;
	// Where posix_memalign puts its result.
	u64 result_address;
	// The block that a failed realloc leaves as it was.
	u64 old_address;
	struct allocation old;
	// The thread's place in the present interval of bytes, and the one byte of it that is sampled.
	u32 interval_position;
	u32 sampled_byte;
};

MAP(calls, BPF_MAP_TYPE_LRU_HASH, u64, struct call, SIZED_AT_LOAD);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct allocation_key));
	__uint(value_size, sizeof(struct allocation));
	__uint(max_entries, SIZED_AT_LOAD);
} allocations SEC(".maps");

static __always_inline struct allocation_key key_of(u64 address)
{
	return (struct allocation_key){ address, bpf_get_current_pid_tgid() >> 32 };
}

static __always_inline void count_call(void)
{
	u32 host_pid = bpf_get_current_pid_tgid() >> 32;
	struct process *process = bpf_map_lookup_elem(&processes, &host_pid);
	if (process)
		atomic_add(&process->allocator_calls, 1);
	else
		is_target(bpf_get_current_task());
}

static __always_inline void keep(u64 address, const struct allocation *allocation)
{
	struct allocation_key key = key_of(address);
	if (bpf_map_update_elem(&allocations, &key, allocation, BPF_ANY))
		count_drop(DROP_ALLOCATIONS_FULL);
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

// Returns NULL inside another allocator call. A tail call has the same stack pointer as its caller had.
static __always_inline struct call *enter(struct pt_regs *ctx, u64 bytes, bool is_sampled)
{
	u64 thread = bpf_get_current_pid_tgid();
	struct control *settings = element(&control, 0);
	struct call *call = bpf_map_lookup_elem(&calls, &thread);
	if (!call) {
		struct call blank = {};
		bpf_map_update_elem(&calls, &thread, &blank, BPF_ANY);
		call = bpf_map_lookup_elem(&calls, &thread);
	}
	count_call();
	if (!call || !settings || ctx->user.sp <= call->sp)
		return NULL;
	call->sp = ctx->user.sp;
	call->function = ctx->user.ip;
	call->weight = is_sampled ? weigh(call, bytes, settings->allocation_sample_bytes) : bytes;
	call->result_address = call->old_address = 0;
	return call;
}

// The old block is forgotten at the entry: by the return, another thread may have been given its address.
static __always_inline int enter_resize(struct pt_regs *ctx, u64 bytes, bool is_sampled)
{
	struct call *call = enter(ctx, bytes, is_sampled);
	struct allocation_key key = key_of(ARGUMENT_1(ctx));
	struct allocation *old = call ? bpf_map_lookup_elem(&allocations, &key) : NULL;
	if (!call || !old)
		return 0;
	call->old = *old;
	// A size of 0 frees the block, and returns NULL without having failed.
	call->old_address = bytes ? key.address : 0;
	bpf_map_delete_elem(&allocations, &key);
	return 0;
}

SEC("uprobe")
int enter_malloc(struct pt_regs *ctx)
{
	enter(ctx, ARGUMENT_1(ctx), true);
	return 0;
}

SEC("uprobe")
int enter_calloc(struct pt_regs *ctx)
{
	enter(ctx, ARGUMENT_1(ctx) * ARGUMENT_2(ctx), true);
	return 0;
}

SEC("uprobe")
int enter_memalign(struct pt_regs *ctx)
{
	enter(ctx, ARGUMENT_2(ctx), true);
	return 0;
}

SEC("uprobe")
int enter_posix_memalign(struct pt_regs *ctx)
{
	struct call *call = enter(ctx, ARGUMENT_3(ctx), true);
	if (call)
		call->result_address = ARGUMENT_1(ctx);
	return 0;
}

SEC("uprobe")
int enter_realloc(struct pt_regs *ctx)
{
	return enter_resize(ctx, ARGUMENT_2(ctx), true);
}

// Mappings are few and large, so each is kept. One without access only reserves addresses.
SEC("uprobe")
int enter_mmap(struct pt_regs *ctx)
{
	enter(ctx, (u32)ARGUMENT_3(ctx) == PROT_NONE ? 0 : ARGUMENT_2(ctx), false);
	return 0;
}

SEC("uprobe")
int enter_mremap(struct pt_regs *ctx)
{
	return enter_resize(ctx, ARGUMENT_3(ctx), false);
}

SEC("uprobe")
int enter_free(struct pt_regs *ctx)
{
	struct allocation_key key = key_of(ARGUMENT_1(ctx));
	count_call();
	if (bpf_map_lookup_elem(&allocations, &key))
		bpf_map_delete_elem(&allocations, &key);
	return 0;
}

SEC("uprobe")
int enter_munmap(struct pt_regs *ctx)
{
	struct allocation_key key = key_of(ARGUMENT_1(ctx));
	struct control *settings = element(&control, 0);
	struct allocation *mapped = bpf_map_lookup_elem(&allocations, &key);
	count_call();
	if (!mapped || !settings)
		return 0;
	u64 page_mask = (1ull << (settings->page_shift & 63)) - 1;
	u64 unmapped_bytes = (ARGUMENT_2(ctx) + page_mask) & ~page_mask;
	struct allocation rest = *mapped;
	bpf_map_delete_elem(&allocations, &key);
	if (unmapped_bytes < rest.weight) {
		rest.weight -= unmapped_bytes;
		keep(key.address + unmapped_bytes, &rest);
	}
	return 0;
}

static __always_inline void record(struct pt_regs *ctx, struct call *call, u64 address, enum unwinder unwinder)
{
	u64 task_address = bpf_get_current_task();
	struct task_struct *task = current_task(unwinder);
	struct process *process = target_of(task_address);
	struct control *settings = element(&control, 0);
	if (!process || !settings)
		return;
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (walk) {
		begin_walk(walk, settings, task_address, task, process, unwinder);
		struct mapping *allocator = mapping_of(walk, slot, call->function);
		if (allocator && (settings->flags & WANT_USER_STACK))
			push_code_frame(walk, allocator, call->function);
		capture(ctx, walk, slot, settings, task, process, unwinder,
			CAPTURE_LASTING | CAPTURE_USER_ONLY | CAPTURE_AT_RETURN);
		call->old.stack = walk->key;
		release_walk(walk);
	} else {
		call->old.stack = (struct count_key){ .process = process->key, .end = END_WALKER_BUSY };
	}
	call->old.stack.measure = MEASURE_ALLOCATION;
	call->old.weight = call->weight;
	keep(address, &call->old);
}

static __always_inline int on_return(struct pt_regs *ctx, enum unwinder unwinder)
{
	u64 thread = bpf_get_current_pid_tgid();
	struct call *call = bpf_map_lookup_elem(&calls, &thread);
	if (!call || !call->sp || ctx->user.sp - RETURN_ADDRESS_BYTES < call->sp)
		return 0;
	call->sp = 0;

	u64 address = RESULT(ctx);
	if (call->result_address && ((u32)address || bpf_probe_read_user(&address, sizeof(address), (void *)call->result_address)))
		return 0;
	if (address && address != MAP_FAILED) {
		if (call->weight)
			record(ctx, call, address, unwinder);
	} else if (call->old_address) {
		keep(call->old_address, &call->old);
	}
	return 0;
}

WITH_EACH_UNWINDER("uretprobe", returned, struct pt_regs *, on_return)
