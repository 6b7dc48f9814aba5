// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which process a task belongs to, and whether it is one that we profile.
#pragma once
#include "maps.h"

#define MAX_ANCESTORS 8

// UNLISTED is a target for which the table of processes has no room.
enum verdict { NOT_TARGET, TARGET, UNLISTED };

// A task's id in stackprobe's PID namespace, at any depth below it; 0 for a task outside.
__noinline u32 visible_id(u64 task_address)
{
	struct control *settings = element(&control, 0);
	struct pid *pid = READ_KERNEL(task_struct, task_address, thread_pid);
	if (!settings || !pid)
		return 0;
	u32 level = BPF_CORE_READ(pid, level);
	void *numbers = (void *)pid + bpf_core_field_offset(struct pid, numbers);
	for (u32 i = 0; i <= MAX_PID_NS_LEVEL && i <= level; i++) {
		struct upid *number = numbers + i * bpf_core_type_size(struct upid);
		if (BPF_CORE_READ(number, ns, ns.inum) == settings->pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

// Helpers hand out pointers that the verifier tracks; a plain number can be stored and passed anywhere.
static __always_inline u64 address_of(const void *pointer)
{
	u64 address;
	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

// A notice about a task, to be completed and submitted by the caller; NULL while user space is behind.
static __always_inline struct notice *begin_long_notice(enum notice_type type, u64 task, const struct process_key *process, u64 more_bytes)
{
	u32 tid = visible_id(task);
	struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice) + more_bytes, 0);
	if (!notice)
		return NULL;
	notice->type = type;
	notice->tid = tid;
	notice->process = *process;
	notice->host_pid = READ_KERNEL(task_struct, task, tgid);
	notice->uid = READ_KERNEL(task_struct, task, real_cred, uid.val);
	return notice;
}

#define begin_notice(type, task, process) begin_long_notice(type, task, process, 0)

// Following is handed down at each fork, which needs a record. This stands in for that where one found no room.
__noinline int has_followed_ancestor(u64 task_address)
{
	struct control *settings = element(&control, 0);
	u64 *dropped = element(&drops, DROP_PROCESSES_FULL);
	if (!settings || !dropped || !*dropped)
		return false;
	struct task_struct *task = READ_KERNEL(task_struct, task_address, group_leader);
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		u32 pid = visible_id((u64)task), host_pid = BPF_CORE_READ(task, tgid);
		struct process *process = bpf_map_lookup_elem(&processes, &host_pid);
		if (!pid || pid == settings->own_pid)
			break;
		if ((process && process->is_followed) || bpf_map_lookup_elem(&named_pids, &pid))
			return true;
		task = BPF_CORE_READ(task, real_parent, group_leader);
	}
	return false;
}

// The record of a task's process, made on first sight.
static __always_inline struct process *process_of(struct task_struct *task)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	u32 host_pid = BPF_CORE_READ(task, tgid);
	u64 start_ns = BPF_CORE_READ(leader, start_boottime);
	u32 exec_count = BPF_CORE_READ(task, self_exec_id);
	struct process *process = bpf_map_lookup_elem(&processes, &host_pid);

	if (!process || process->key.start_ns != start_ns) {
		struct process fresh = { .key = { start_ns, visible_id((u64)leader), exec_count } };
		struct control *settings = element(&control, 0);
		fresh.is_ours = settings && fresh.key.pid == settings->own_pid;
		fresh.is_followed = has_followed_ancestor((u64)leader);
		long error = bpf_map_update_elem(&processes, &host_pid, &fresh, process ? BPF_ANY : BPF_NOEXIST);
		if (error && error != -EEXIST)
			count_drop(DROP_PROCESSES_FULL);
		return bpf_map_lookup_elem(&processes, &host_pid);
	}
	if (process->key.exec_count != exec_count) {
		process->key.exec_count = exec_count;
		process->is_announced = false;
		process->target_at_revision = 0;
		process->inspections = 0;
		process->inspect_at_ns = 0;
	}
	return process;
}

static __always_inline bool is_followed(struct process *process)
{
	return process->is_followed || bpf_map_lookup_elem(&named_pids, &process->key.pid);
}

static __always_inline void announce_changes(struct task_struct *task, struct process *process)
{
	u64 comm[2];
	u64 cgroups = (u64)BPF_CORE_READ(task, cgroups);
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	bpf_core_read(comm, sizeof(comm), &leader->comm);
	if (process->is_announced && process->cgroups == cgroups && process->comm[0] == comm[0] &&
	    process->comm[1] == comm[1])
		return;

	struct task_struct *parent = BPF_CORE_READ(task, real_parent);
	u32 cgroup_peer = (u64)BPF_CORE_READ(parent, cgroups) == cgroups ? visible_id((u64)parent) : 0;
	struct notice *notice = begin_notice(NOTICE_PROCESS, (u64)task, &process->key);
	if (!notice)
		return;
	notice->cgroup_peer = cgroup_peer;
	struct inode *executable = BPF_CORE_READ(task, mm, exe_file, f_inode);
	u64 inode_hash = hash_in(BPF_CORE_READ(executable, i_ino), BPF_CORE_READ(executable, i_generation));
	notice->program.version = executable ? hash_out(hash_in(inode_hash, BPF_CORE_READ(executable, i_size))) : 0;
	notice->program.began_ns = process->exec_ns ?: process->key.start_ns;
	notice->program.is_also_parents = executable == BPF_CORE_READ(parent, mm, exe_file, f_inode);
	notice->is_kernel_thread = BPF_CORE_READ(task, flags) & PF_KTHREAD;
	__builtin_memcpy(notice->name, comm, sizeof(comm));
	notice->name[sizeof(comm)] = 0;
	bpf_ringbuf_submit(notice, 0);
	process->is_announced = true;
	process->cgroups = cgroups;
	process->comm[0] = comm[0];
	process->comm[1] = comm[1];
}

// Whether to profile a task. A process that user space has not judged yet is profiled, and filtered there.
__noinline enum verdict judge(u64 task_address)
{
	struct task_struct *task = (struct task_struct *)task_address;
	struct control *settings = element(&control, 0);
	struct process *process = process_of(task);
	if (!settings)
		return NOT_TARGET;
	if (!process) {
		bool is_wanted = settings->flags & WANT_FOLLOWED_ONLY ? has_followed_ancestor(task_address) : visible_id(task_address);
		return is_wanted ? UNLISTED : NOT_TARGET;
	}
	u32 revision = *(volatile u32 *)&settings->revision;
	if (!process->key.pid || ((settings->flags & WANT_FOLLOWED_ONLY) && !is_followed(process)))
		return NOT_TARGET;
	u64 mm = (u64)BPF_CORE_READ(task, mm);
	if (mm)
		process->mm = mm;
	announce_changes(task, process);
	if (bpf_map_lookup_elem(&excluded, &process->key))
		return NOT_TARGET;
	process->has_runtime = bpf_map_lookup_elem(&runtimes, &process->key) != NULL;
	process->target_at_revision = revision;
	return TARGET;
}

static __always_inline struct process *record_of(u64 task)
{
	u32 host_pid = READ_KERNEL(task_struct, task, tgid);
	return bpf_map_lookup_elem(&processes, &host_pid);
}

// The record of a task's process if it is one that we profile, else NULL.
static __always_inline struct process *target_of(u64 task)
{
	return judge(task) == TARGET ? record_of(task) : NULL;
}

// The key of a task's process, with or without a record.
static __always_inline struct process_key key_of_process(u64 task)
{
	struct task_struct *leader = READ_KERNEL(task_struct, task, group_leader);
	return (struct process_key){ BPF_CORE_READ(leader, start_boottime), visible_id((u64)leader),
				     READ_KERNEL(task_struct, task, self_exec_id) };
}

// Finds, in one lookup, a target that has not changed since it was judged, or gives NULL. `task` is a pointer
// that the verifier tracks, whose fields are read without a call.
static __always_inline struct process *unchanged_target(struct task_struct *task, const struct control *settings)
{
	struct task_struct *leader = task->group_leader;
	u32 host_pid = task->tgid;
	struct process *process = bpf_map_lookup_elem(&processes, &host_pid);
	if (!process)
		return NULL;
	const u64 *comm = (const u64 *)leader->comm;
	u64 differences = (process->target_at_revision ^ settings->revision) | !process->is_announced |
			  (process->key.start_ns ^ leader->start_boottime) |
			  (process->key.exec_count ^ (u32)task->self_exec_id) | (process->comm[0] ^ comm[0]) |
			  (process->comm[1] ^ comm[1]);
	return differences || process->cgroups != (u64)task->cgroups ? NULL : process;
}
