// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Takes a task's stacks and stores them, leaving their key in `walk->key`. Every probe goes through here.
#pragma once
#include "mapping.h"
#include "runtimes/runtimes.h"
#include "sides.h"
#include "uprobe-page.h"

// Each probe comes in three builds, as a kernel without bpf_loop (before 5.17) refuses any program that mentions it.
// STEPPED_WALKER takes the same steps as OWN_WALKER in a plain loop, and uses nothing that Linux 5.10 lacks.
enum unwinder { OWN_WALKER, STEPPED_WALKER, KERNEL_WALKER };

enum capture_option {
	// The stack will be referred to after the next swap.
	CAPTURE_LASTING = 1,
	CAPTURE_USER_ONLY = 2,
	// A function is about to return. The walk begins at its caller, whose registers the probe has put in.
	CAPTURE_AT_RETURN = 4,
	// The key is about to be counted as it is, so a count for it shows that its stack is stored.
	CAPTURE_FOR_COUNT = 8,
	// Whatever the settings say.
	CAPTURE_KERNEL_STACK = 16,
};

// A process is inspected again after 16 ms, then ever more rarely, down to about once a minute.
#define FIRST_INSPECTION_DELAY_NS (1ull << 24)
#define MAX_INSPECTION_DOUBLINGS 12
// Steps that record no frame, such as a search for a Python thread's state, are bounded too.
#define MAX_STEPS (8 * MAX_USER_FRAMES)
// The verifier follows each turn of a plain loop, and keeps at most 8,192 branches waiting.
#define MAX_PLAIN_STEPS (2 * MAX_USER_FRAMES)
// THREAD_SIZE on both architectures, unless the stack is a mapping that tells its own.
#define USUAL_KERNEL_STACK_BYTES 16384

// The slot of a walk that is ours until `release_walk`, or -1 if preempted programs hold them all.
static __always_inline int claim_walk(void)
{
#if defined(READS_OTHER_TASKS) || defined(SHARES_WALKS)
	// Few of these run at once, so all CPUs share one set.
	u32 first = 0;
#else
	u32 first = bpf_get_smp_processor_id() * WALKS_PER_CPU;
#endif
	if (WALKS_PER_CPU == 1)
		return first;
	for (int i = 0; i < WALKS_PER_CPU; i++) {
		u32 slot = first + i;
		struct walk *walk = element(&walks, slot);
		if (!walk)
			break;
		atomic_add(&walk->users, 1);
		if (walk->users == 1)
			return slot;
		atomic_add(&walk->users, -1);
	}
	return -1;
}

static __always_inline void release_walk(struct walk *walk)
{
	atomic_add(&walk->users, -1);
}

// These are the current task's, or `task`'s for OWN_WALKER, from the top of its kernel stack; see `task_pt_regs` in each
// architecture's <asm/processor.h>.
static __always_inline const struct user_registers *user_registers_of(struct task_struct *task, enum unwinder unwinder)
{
	if (unwinder == OWN_WALKER)
		return (void *)bpf_task_pt_regs(task);
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
		return (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	struct task_struct *current = (void *)bpf_get_current_task();
	struct control *settings = element(&control, 0);
	u64 bytes = USUAL_KERNEL_STACK_BYTES;
	if (bpf_core_field_exists(current->stack_vm_area) && settings)
		bytes = (u64)BPF_CORE_READ(current, stack_vm_area, nr_pages) << (settings->page_shift & 63);
	return BPF_CORE_READ(current, stack) + bytes - bpf_core_type_size(struct pt_regs___whole);
}

static long run_step(u64 index, struct walker *walker)
{
	return !goes_on(walker, step(walker));
}

// Takes a step in a process that has no runtime. Its code is short and in one piece, which counts when it is cold.
static long run_native_step(u64 index, struct walker *walker)
{
	return !goes_on(walker, native_step(walker));
}

#ifndef READS_OTHER_TASKS
// Being global, it is verified once and not at each turn.
__noinline int step_once(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	struct walker walker = { walk, NULL, walk->has_runtime ? bpf_map_lookup_elem(&runtimes, &walk->key.process) : NULL, slot };
	return goes_on(&walker, step(&walker));
}

__noinline int run_steps(u32 slot)
{
	for (u32 i = 0; i < MAX_PLAIN_STEPS && step_once(slot); i++)
		;
	return 0;
}
#endif

static __always_inline void walk_user_stack(struct walker *walker, enum unwinder unwinder, u32 options)
{
	struct walk *walk = walker->walk;

	if (!(options & CAPTURE_AT_RETURN)) {
		const volatile struct user_registers *registers = user_registers_of(walker->task, unwinder);
		if (unwinder == STEPPED_WALKER) {
			bpf_probe_read_kernel(walk->block, sizeof(*registers), (const void *)registers);
			registers = (void *)walk->block;
		}
		LOAD_REGISTERS(walk, registers);
	}
	if (!prepare_steps(walker))
		return;
#ifndef READS_OTHER_TASKS
	if (unwinder == STEPPED_WALKER) {
		walk->has_runtime = walker->runtime != NULL;
		run_steps(walker->slot);
		return;
	}
#endif
	if (walker->runtime)
		bpf_loop(MAX_STEPS, run_step, walker, 0);
	else
		bpf_loop(MAX_STEPS, run_native_step, walker, 0);
}

// Turns an address from the kernel's walker into a frame. Returns false where the chain has left the code.
__noinline int push_user_address(u32 slot, u32 index, u32 is_return_address)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	u64 address = walk->addresses[bounded(index, MAX_KERNEL_FRAMES)];
	struct mapping *mapping = mapping_of(walk, slot, address);
	if (!mapping)
		return false;
	if (push_code_frame(walk, mapping, address - is_return_address))
		return true;
	walk->key.end = END_DEPTH_LIMIT;
	return false;
}

// The kernel's walker cannot tell a root from a broken chain, so only its depth limit counts as a cut.
__noinline int push_user_addresses(u32 slot, u32 count, u32 starts_at_return)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return 0;
	for (u32 i = 0; i < MAX_KERNEL_FRAMES && i < count; i++)
		if (!push_user_address(slot, i, i ? true : starts_at_return))
			return 0;
	if (count >= settings->kernel_walker_depth)
		walk->key.end = END_DEPTH_LIMIT;
	return 0;
}

// Puts the kernel's frames after this many of the walk's own, and returns their number.
__noinline int push_kernel_addresses(u32 slot, u32 count, u64 after)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || after > MAX_USER_FRAMES)
		return 0;
	// Some kernels report the interrupted instruction twice.
	u32 first = count > 1 && walk->addresses[0] == walk->addresses[1];
	u32 depth = 0;
	for (; depth < MAX_KERNEL_FRAMES && first + depth < count; depth++) {
		u64 address = walk->addresses[bounded(first + depth, MAX_KERNEL_FRAMES)];
		walk->frames[after + depth] = (struct frame){ address - (depth > 0), 0, FRAME_KERNEL };
	}
	return depth;
}

static __always_inline u32 addresses_in(long bytes)
{
	return bytes > 0 ? (u64)bytes / sizeof(u64) : 0;
}

static __always_inline void request_inspection(struct walk *walk, struct process *process)
{
	u64 now_ns = bpf_ktime_get_ns();
	if (now_ns < process->inspect_at_ns)
		return;
	process->inspect_at_ns = now_ns + (FIRST_INSPECTION_DELAY_NS << (process->inspections & 15));
	if (process->inspections < MAX_INSPECTION_DOUBLINGS)
		process->inspections++;
	struct notice *notice = begin_notice(NOTICE_INSPECT, walk->task, &process->key);
	if (notice)
		bpf_ringbuf_submit(notice, 0);
}

static __always_inline void store_stack(struct walk *walk, u32 slot)
{
	if (store_frames(slot, segments_of(walk)))
		return;
	walk->key.end = END_STACKS_FULL;
	walk->key.user_stack = walk->key.kernel_stack = 0;
}

// `task` is the one at `address`, as a pointer that the verifier tracks. Only OWN_WALKER needs it.
static __always_inline void begin_walk(struct walk *walk, const struct control *settings, u64 address,
				       struct task_struct *task, const struct process *process, enum unwinder unwinder)
{
	walk->key = (struct count_key){ .process = process->key };
	if (settings->flags & WANT_THREAD_NAMES)
		BPF_CORE_READ_STR_INTO(&walk->key.thread, (struct task_struct *)address, comm);
	walk->task = address;
	walk->mm = unwinder == OWN_WALKER ? (u64)task->mm : (u64)READ_KERNEL(task_struct, address, mm);
	walk->epoch = settings->epoch;
	walk->max_depth = settings->max_depth;
	walk->address_mask = settings->address_mask;
	walk->depth = walk->has_runtime_frames = walk->needs_inspection = 0;
	walk->mapping.start = walk->mapping.end = 0;
	u64 mm = *(volatile u64 *)&walk->mm;
	u64 stamp = unwinder == OWN_WALKER ? layout_stamp(task, &process->key, mm, settings->revision) : 0;
	recall_process(&walk->recent, process->key.pid, stamp);
}

static __always_inline void capture_kernel_stack(void *ctx, struct walk *walk, u32 slot, struct task_struct *task, u32 flags)
{
#ifdef READS_OTHER_TASKS
	long bytes = bpf_get_task_stack(task, walk->addresses, sizeof(walk->addresses), 0);
#else
	long bytes = bpf_get_stack(ctx, walk->addresses, sizeof(walk->addresses), 0);
#endif
	walk->depth = push_kernel_addresses(slot, addresses_in(bytes), 0);
	walk->segment.process = (struct process_key){};
	walk->segment.flags = flags;
	walk->key.kernel_stack = hash_frames(walk, slot);
	store_stack(walk, slot);
}

// Follows `begin_walk`, and leaves the user stack in `walk->frames`. Returns the flags of its segments.
static __always_inline u32 capture_user_stack(void *ctx, struct walk *walk, u32 slot, const struct control *settings,
					      struct task_struct *task, struct process *process, enum unwinder unwinder,
					      u32 options)
{
	// Our own stacks would need the tables and symbols of Node, which are a quarter of the cost of a start.
	if ((settings->flags & WANT_USER_STACK) && walk->mm && (!process->is_ours || is_followed(process))) {
		struct runtime *runtime = process->has_runtime ? bpf_map_lookup_elem(&runtimes, &walk->key.process) : NULL;
		if (unwinder != KERNEL_WALKER) {
			struct walker walker = { walk, task, runtime, slot };
			walk_user_stack(&walker, unwinder, options);
		} else {
			long bytes = bpf_get_stack(ctx, walk->addresses, sizeof(walk->addresses), BPF_F_USER_STACK);
			if (options & CAPTURE_AT_RETURN)
				walk->addresses[0] = walk->pc;
			push_user_addresses(slot, addresses_in(bytes), !!(options & CAPTURE_AT_RETURN));
		}
		if (runtime)
			walk->needs_inspection = false;
		if (walk->needs_inspection)
			request_inspection(walk, process);
	}
	return walk->has_runtime_frames && !(settings->flags & WANT_RUNTIME_C_FRAMES) ? SEGMENT_HIDES_RUNTIME_FILE : 0;
}

static __always_inline bool wants_kernel_stack(const struct control *settings, u32 options)
{
	return (options & CAPTURE_KERNEL_STACK) || ((settings->flags & WANT_KERNEL_STACK) && !(options & CAPTURE_USER_ONLY));
}

// Follows `begin_walk`. With CAPTURE_FOR_COUNT, it may return the key's count.
static __always_inline struct count *capture(void *ctx, struct walk *walk, u32 slot, const struct control *settings,
					     struct task_struct *task, struct process *process, enum unwinder unwinder,
					     u32 options)
{
	u32 lasting = options & CAPTURE_LASTING ? SEGMENT_LASTING : 0;

	walk->segment.flags = lasting | capture_user_stack(ctx, walk, slot, settings, task, process, unwinder, options);
#ifdef READS_OTHER_TASKS
	// The walk may have slept through a swap.
	walk->epoch = *(volatile u32 *)&settings->epoch;
#endif
	walk->segment.process = walk->key.process;
	walk->key.user_stack = hash_frames(walk, slot);

	bool has_kernel_stack = wants_kernel_stack(settings, options);
	struct count *count = (options & CAPTURE_FOR_COUNT) && !has_kernel_stack ? count_for(walk->epoch, &walk->key) : NULL;
	if (count)
		return count;
	store_stack(walk, slot);

	if (has_kernel_stack && walk->key.end != END_STACKS_FULL)
		capture_kernel_stack(ctx, walk, slot, task, lasting);
	return NULL;
}

static __always_inline struct task_struct *current_task(enum unwinder unwinder)
{
	return unwinder == OWN_WALKER ? bpf_get_current_task_btf() : NULL;
}

// Begins a walk of the current task, and returns its process. NULL if it is no target, or if `walk->key.end` then says
// that its process has no record.
static __always_inline struct process *begin_current_walk(struct walk *walk, const struct control *settings,
							  struct task_struct *task, enum unwinder unwinder)
{
	// Through the map and back, a pointer becomes a plain number without a call.
	walk->task = unwinder == OWN_WALKER ? (u64)task : bpf_get_current_task();
	u64 address = *(volatile u64 *)&walk->task;
	struct process *process = unwinder == OWN_WALKER ? unchanged_target(task, settings) : NULL;
	if (!process) {
		enum verdict verdict = judge(address);
		walk->key.end = verdict == UNLISTED ? END_PROCESSES_FULL : END_ROOT;
		if (verdict != TARGET || !(process = record_of(address)))
			return NULL;
	}
	begin_walk(walk, settings, address, task, process, unwinder);
	return process;
}

// The whole of a counting probe: adds `weight` to the current task's stack, if it is a target.
static __always_inline int sample_current(void *ctx, enum unwinder unwinder, enum measure measure, u64 weight,
					  u64 events, u32 options)
{
	struct task_struct *task = current_task(unwinder);
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return 0;
	struct process *process = begin_current_walk(walk, settings, task, unwinder);
	if (!process)
		return walk->key.end == END_PROCESSES_FULL ? charge_lost(walk->task, measure, END_PROCESSES_FULL, weight, events) : 0;
	walk->key.measure = measure;
	struct count *count = capture(ctx, walk, slot, settings, task, process, unwinder, options | CAPTURE_FOR_COUNT);
	if (count)
		charge_to(count, settings, walk->epoch, &walk->key, weight, events, bpf_ktime_get_ns(), false);
	else
		charge_sample(slot, weight, events);
	return 0;
}

// Picks an event with a chance in proportion to its bytes. Returns 0, or a weight whose mean is `bytes`.
static __always_inline u64 sampled_weight(u64 bytes, u64 interval_bytes)
{
	if (bytes >= interval_bytes)
		return bytes;
	return bpf_get_prandom_u32() % interval_bytes < bytes ? interval_bytes : 0;
}

// An event in user mode has no kernel stack to ask for.
static __always_inline u32 options_for_event(const struct bpf_perf_event_data *ctx)
{
	return IS_USER_MODE(&ctx->regs) ? CAPTURE_USER_ONLY : 0;
}

// A probe that runs at every switch or fault times only one run in so many, as reading the clock would double its cost.
#ifndef RUNS_PER_TIMING
#define RUNS_PER_TIMING 32
#endif
// No run is this long, unless it was preempted.
#define MAX_RUN_NS 1000000

// The runs are drawn by a linear congruential generator, since a call of the kernel's own costs as much as the clock.
static __always_inline u64 begin_timing(void)
{
	if (RUNS_PER_TIMING == 1)
		return bpf_ktime_get_ns();
	u64 *state = element(&spent, SPENT_DRAW);
	if (!state)
		return 0;
	*state = *state * 6364136223846793005ull + 1;
	return (*state >> 48) % RUNS_PER_TIMING == 0 ? bpf_ktime_get_ns() : 0;
}

__noinline int end_timing(u64 began_ns)
{
	u64 *spent_ns = element(&spent, SPENT_NS), run_ns = bpf_ktime_get_ns() - began_ns;
	if (spent_ns && run_ns < MAX_RUN_NS)
		*spent_ns += run_ns * RUNS_PER_TIMING;
	return 0;
}

#define PROBE(section, name, context_type, body, unwinder)  \
	SEC(section) int name(context_type ctx)             \
	{                                                   \
		u64 began_ns = begin_timing();              \
		body(ctx, unwinder);                        \
		if (began_ns)                               \
			end_timing(began_ns);               \
		return 0;                                   \
	}

// Declares a probe's builds, `name`, `name_sw` and `name_kw`, from a function of its context and an `enum unwinder`.
#define WITH_EACH_UNWINDER(section, name, context_type, body)         \
	PROBE(section, name, context_type, body, OWN_WALKER)          \
	PROBE(section, name##_sw, context_type, body, STEPPED_WALKER) \
	PROBE(section, name##_kw, context_type, body, KERNEL_WALKER)
