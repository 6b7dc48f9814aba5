// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Keeps the table of processes in step with fork, exec and exit. This object also creates the shared maps.
#include "mapping.h"

static __always_inline void announce_start(u64 task)
{
	struct control *settings = element(&control, 0);
	if (settings && (settings->flags & WANT_EVERY_START))
		judge(task);
}

SEC("raw_tp/sched_process_fork")
int on_fork(u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct control *settings = element(&control, 0);
	if (!settings || BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
		return 0;

	bool is_ours = visible_id((u64)BPF_CORE_READ(parent, group_leader)) == settings->own_pid;
	struct process *helper = is_ours ? process_of(child) : NULL;
	if (helper)
		helper->is_ours = true;
	if (settings->flags & WANT_FOLLOWED_ONLY) {
		// The pid is in new hands, whoever had it when it was named.
		u32 pid = visible_id((u64)child);
		bpf_map_delete_elem(&named_pids, &pid);
		struct process *process = process_of(parent);
		bool inherits = process && is_followed(process);
		bool is_command = (settings->flags & WANT_OWN_CHILDREN) && is_ours;
		if ((inherits || is_command) && (process = process_of(child))) {
			process->is_followed = inherits;
			process->is_followed_from_exec = is_command;
		}
	}
	announce_start((u64)child);
	return 0;
}

// The first walk is for `identify_file`, and each CPU has one after that.
__noinline int announce_program(u64 task)
{
	u32 slot = 1 + bpf_get_smp_processor_id();
	struct walk *walk = element(&walks, slot);
	struct process *process = target_of(task);
	if (!walk || !process)
		return 0;
	walk->task = task;
	walk->mm = process->mm;
	walk->key.process = process->key;
	return read_mapping(slot, READ_KERNEL(mm_struct, process->mm, start_code));
}

// A command that stackprobe starts is followed from its exec: before that, it is still a copy of stackprobe.
SEC("raw_tp/sched_process_exec")
int on_exec(u64 *args)
{
	struct process *process = record_of(args[0]);
	if (process && process->is_followed_from_exec)
		process->is_followed = true;
	announce_start(args[0]);
	struct control *settings = element(&control, 0);
	// A program that runs for a moment needs its table before its first sample. On a whole host, most never get one.
	if (settings && (settings->flags & WANT_FOLLOWED_ONLY) && process && is_followed(process))
		announce_program(args[0]);
	// Without the notice, nothing would let it go on.
	if (settings && (settings->flags & WANT_HELD_EXECS) && process && process->is_followed_from_exec && process->is_announced)
		bpf_send_signal(SIGSTOP);
	return 0;
}

// Later than the exit itself, as tearing a process down takes CPU time that is still its own.
SEC("raw_tp/sched_process_free")
int on_free(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	u32 host_pid = BPF_CORE_READ(task, tgid);
	if (BPF_CORE_READ(task, pid) != host_pid)
		return 0;
	struct process *process = bpf_map_lookup_elem(&processes, &host_pid);
	if (process && process->key.start_ns == BPF_CORE_READ(task, start_boottime))
		bpf_map_delete_elem(&processes, &host_pid);
	return 0;
}

// Run by user space, to learn of the targets before their first sample. A zombie will have none.
SEC("iter/task")
int announce_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (task && !task->exit_state)
		judge(address_of(task));
	return 0;
}

MAP(answer, BPF_MAP_TYPE_ARRAY, u32, struct file_facts, 1);

// Run by user space, on an address in a target, or in its own memory for a pid of 0: answers with the file mapped there.
// `stat` cannot give its id, since overlayfs and btrfs report other numbers than the kernel's inode holds.
SEC("raw_tp")
int identify_file(u64 *args)
{
	u64 address = args[0];
	u32 host_pid = args[1];
	struct walk *walk = element(&walks, 0);
	struct file_facts *facts = element(&answer, 0);
	if (!walk || !facts)
		return 0;
	struct process *process = bpf_map_lookup_elem(&processes, &host_pid);
	walk->mm = host_pid ? (process ? process->mm : 0) : (u64)READ_KERNEL(task_struct, bpf_get_current_task(), mm);
	struct vm_area_struct *vma = find_vma(walk, 0, address);
	struct file *file = vma ? BPF_CORE_READ(vma, vm_file) : NULL;
	facts->id = 0;
	if (file)
		read_facts(facts, file);
	return 0;
}

MAP(asked_address, BPF_MAP_TYPE_ARRAY, u32, u64, 1);

// Run by user space, to have the kernel name an address in its own code. Before Linux 5.13, only an iterator can print.
SEC("iter/task")
int describe_address(struct bpf_iter__task *ctx)
{
	// This format is for return addresses, and names the byte before the one that it is given.
	volatile char format[4];
	format[0] = '%', format[1] = 'p', format[2] = 'B', format[3] = 0;
	u64 *address = element(&asked_address, 0), after = address ? *address + 1 : 0;
	bpf_seq_printf(ctx->meta->seq, (const char *)format, sizeof(format), &after, sizeof(after));
	return 0;
}
