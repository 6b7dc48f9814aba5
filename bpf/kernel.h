// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The few kernel types that the probes read. libbpf finds each field's real offset in the running kernel's BTF.
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, __be16, u16;
typedef unsigned int __u32, __be32, __wsum, u32;
typedef unsigned long long __u64, u64;
typedef signed char s8;
typedef short __s16, s16;
typedef int __s32, s32;
typedef long long __s64, s64;
typedef _Bool bool;
#define true 1
#define false 0

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

// These are from <linux/bpf.h>.
enum { BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_ARRAY = 2, BPF_MAP_TYPE_PERCPU_ARRAY = 6, BPF_MAP_TYPE_LRU_HASH = 9 };
enum { BPF_MAP_TYPE_ARRAY_OF_MAPS = 12, BPF_MAP_TYPE_RINGBUF = 27 };
enum { BPF_ANY = 0, BPF_NOEXIST = 1 };
enum { BPF_RB_NO_WAKEUP = 1, BPF_RB_AVAIL_DATA = 0, BPF_RB_RING_SIZE = 1 };
enum { BPF_F_NO_PREALLOC = 1, BPF_F_USER_STACK = 1 << 8 };

// These are from <linux/sched.h>, <linux/mm.h> and <errno.h>.
enum { TASK_RUNNING = 0, TASK_DEAD = 0x80, TASK_WAKING = 0x200, PF_KTHREAD = 0x00200000, MAX_PID_NS_LEVEL = 32 };
enum { VM_EXEC = 4, VM_SHARED = 8, VM_HUGETLB = 0x400000 };
enum { EEXIST = 17, SIGSTOP = 19 };
enum bpf_func_id { BPF_FUNC_get_attach_cookie = 174, BPF_FUNC_task_pt_regs = 175 };

// The start of `struct pt_regs` is user-space ABI, so it needs no relocation.
#if defined(__TARGET_ARCH_x86)
struct user_registers {
	u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};
#define IS_USER_MODE(registers) ((registers)->cs & 3)
#else
struct user_registers {
	u64 x[31], sp, ip, pstate;
};
#define IS_USER_MODE(registers) (!((registers)->pstate & 15))
#endif

struct bpf_perf_event_data {
	struct user_registers regs;
	u64 sample_period;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common { u32 inum; };
struct pid_namespace { struct ns_common ns; };
struct upid { int nr; struct pid_namespace *ns; };
struct pid { u32 level; struct upid numbers[1]; };

struct timespec64 { s64 tv_sec; long tv_nsec; };
struct super_block { u32 s_dev; };
struct inode { struct super_block *i_sb; u64 i_ino; s64 i_size; u32 i_generation; s64 i_mtime_sec, i_ctime_sec; u32 i_mtime_nsec, i_ctime_nsec; };
struct inode___6_7 { struct timespec64 __i_mtime, __i_ctime; };
struct inode___5_10 { struct timespec64 i_mtime, i_ctime; };
struct qstr { const u8 *name; };
struct dentry { struct qstr d_name; };
struct path { struct dentry *dentry; };
struct file { struct path f_path; struct inode *f_inode; };

struct rb_node { struct rb_node *rb_right, *rb_left; };
struct rb_root { struct rb_node *rb_node; };
struct maple_tree { void *ma_root; };
struct maple_range_64 { u64 pivot[15]; void *slot[16]; };
struct maple_arange_64 { u64 pivot[9]; void *slot[10]; };

struct xol_area { u64 vaddr; };
struct uprobes_state { struct xol_area *xol_area; };
struct return_instance { u64 stack, orig_ret_vaddr; struct return_instance *next; };
struct uprobe_task { u64 vaddr; struct return_instance *return_instances; };

typedef struct { void *vdso; } mm_context_t;
typedef struct seqcount { u32 sequence; } seqcount_t;
struct mm_struct {
	struct maple_tree mm_mt;
	seqcount_t mm_lock_seq;
	u64 start_code, end_code, start_data, arg_start, arg_end;
	struct file *exe_file;
	mm_context_t context;
	struct uprobes_state uprobes_state;
};
struct mm_struct___6_4 { int mm_lock_seq; };
struct mm_struct___5_10 { struct rb_root mm_rb; };
struct vm_area_struct { u64 vm_start, vm_end, vm_flags, vm_pgoff; struct mm_struct *vm_mm; struct file *vm_file; };
struct vm_area_struct___5_10 { struct rb_node vm_rb; };

#if defined(__TARGET_ARCH_x86)
struct thread_struct { u64 fsbase; };
#else
struct thread_struct { struct { u64 tp_value; } uw; };
#endif

typedef struct { u32 val; } kuid_t;
struct cred { kuid_t uid; };

struct vm_struct { u32 nr_pages; };
struct pt_regs___whole { u64 sp; };

struct sched_entity { u64 sum_exec_runtime; };
struct sched_info { u64 run_delay; };
struct cfs_bandwidth { u64 throttled_time; };
struct task_group { struct task_group *parent; struct cfs_bandwidth cfs_bandwidth; };

typedef struct { int counter; } atomic_t;
struct signal_struct { atomic_t live; int group_exit_code; struct mm_struct *oom_mm; };
struct sigaction { void *sa_handler; };
struct k_sigaction { struct sigaction sa; };

struct task_struct {
	struct sched_entity se;
	struct sched_info sched_info;
	struct task_group *sched_task_group;
	struct signal_struct *signal;
	void *stack;
	struct vm_struct *stack_vm_area;
	u32 __state, flags;
	int on_cpu, exit_state, pid, tgid;
	u32 in_iowait : 1;
	u64 nvcsw, nivcsw, start_time, start_boottime, self_exec_id;
	char comm[16];
	struct mm_struct *mm;
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	const struct cred *real_cred;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct thread_struct thread;
};
struct task_struct___5_10 { long state; };

#pragma clang attribute pop

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

// Follows fields from an address. Given `ours->field` directly, BPF_CORE_READ would look for `ours` in the kernel too.
#define READ_KERNEL(type, address, ...)                \
	({                                             \
		struct type *from = (void *)(address); \
		BPF_CORE_READ(from, __VA_ARGS__);      \
	})

// This gives no result, which kernels before 5.12 cannot return and newer compilers would ask for.
static __always_inline void atomic_add(u64 *counter, s64 amount)
{
	asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(counter), "r"(amount) : "memory");
}

// Keeps an index below a power of two, in a way that the compiler cannot hide from the verifier.
static __always_inline u64 bounded(u64 index, u64 power_of_two)
{
	asm volatile("" : "+r"(index));
	return index & (power_of_two - 1);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
