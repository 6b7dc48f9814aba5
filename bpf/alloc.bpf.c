// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Memory allocated on a managed heap. A runtime hands out objects from a buffer, and these uprobes are where it takes
// the next one. The allocation that found the last buffer empty stands for all of the new one.
#define WALKS_PER_CPU 4
#include "arguments.h"
#include "capture.h"

#define HOTSPOT_ID 1

// Go passes arguments in other registers than C does on x86-64; see its cmd/compile/abi-internal.md.
#if defined(__TARGET_ARCH_x86)
#define GO_ARGUMENT_2(ctx) ((ctx)->user.bx)
#else
#define GO_ARGUMENT_2(ctx) ARGUMENT_2(ctx)
#endif

// A process is counted only while user space keeps one of these for it. src/capture/managed/alloc-probes.ts mirrors it.
struct gate {
	u64 hits;
	u64 bytes;
	// One stack is walked for this many bytes, on average.
	u64 sample_bytes;
	// What a byte weighs, in percent. It is over 100 where the probes are in for only part of the time.
	u64 percent;
};

// The key is the pid in the outermost namespace.
MAP(gates, BPF_MAP_TYPE_HASH, u32, struct gate, SIZED_AT_LOAD);

static __always_inline u64 weight_of(u64 bytes)
{
	u32 host_pid = bpf_get_current_pid_tgid() >> 32;
	struct gate *gate = bpf_map_lookup_elem(&gates, &host_pid);
	if (!gate)
		return 0;
	atomic_add(&gate->hits, 1);
	atomic_add(&gate->bytes, bytes);
	return sampled_weight(bytes, gate->sample_bytes) * gate->percent / 100;
}

__noinline int push_class(u32 slot, u64 class)
{
	struct walk *walk = element(&walks, slot);
	struct runtime *runtime = walk ? bpf_map_lookup_elem(&runtimes, &walk->key.process) : NULL;
	if (!runtime || runtime->id != HOTSPOT_ID)
		return 0;
	const struct hotspot_layout *layout = (void *)runtime->layout;
	u64 name = word_or_zero(NULL, class + layout->class_name), head = word_or_zero(NULL, name);
	if (head)
		push_runtime_frame(walk, FRAME_NEW_OBJECT, name, 0, mix_check(0, head & (layout->symbol_mask | 0xffffffff00000000ull)));
	return 0;
}

static __always_inline int on_buffer(struct pt_regs *ctx, enum unwinder unwinder, u64 bytes, u64 class)
{
	u64 weight = weight_of(bytes);
	struct control *settings = element(&control, 0);
	if (!weight || !settings)
		return 0;
	struct task_struct *task = current_task(unwinder);
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return charge_lost(bpf_get_current_task(), MEASURE_HEAP, END_WALKER_BUSY, weight, 1);
	struct process *process = begin_current_walk(walk, settings, task, unwinder);
	if (process) {
		walk->key.measure = MEASURE_HEAP;
		if (class)
			push_class(slot, class);
		capture(ctx, walk, slot, settings, task, process, unwinder, CAPTURE_USER_ONLY);
		charge_sample(slot, weight, 1);
	}
	release_walk(walk);
	return 0;
}

// Both of HotSpot's `AllocTracer::send_allocation_*` take the class first, and the size of the TLAB or the object third.
static __always_inline int on_tlab(struct pt_regs *ctx, enum unwinder unwinder)
{
	return on_buffer(ctx, unwinder, ARGUMENT_3(ctx), ARGUMENT_1(ctx));
}

// Go's `gcControllerState.update` takes the free bytes of a new span. They are negative when spans are given back.
static __always_inline int on_span(struct pt_regs *ctx, enum unwinder unwinder)
{
	s64 bytes = GO_ARGUMENT_2(ctx);
	return bytes > 0 ? on_buffer(ctx, unwinder, bytes, 0) : 0;
}

WITH_EACH_UNWINDER("uprobe", at_tlab, struct pt_regs *, on_tlab)
WITH_EACH_UNWINDER("uprobe", at_span, struct pt_regs *, on_span)
