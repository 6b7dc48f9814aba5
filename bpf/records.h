// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The records that cross between the kernel and user space. src/linux/records.ts mirrors them, and a test
// compares the two. Hashes have 52 bits, so that JavaScript holds them as plain numbers.
#pragma once

#define MAX_USER_FRAMES 1024
#define SEGMENT_FRAMES 8
#define NAME_BYTES 16
#define TABLE_BLOCK_WORDS 1024
#define TABLE_CHUNK_BLOCKS 512
#define RUNTIME_LAYOUT_BYTES 504
#define VDSO_FILE 1
#define TICK_NS 100000000
#define TICKS_PER_SECOND 10
#define MAX_SLOT 65535
#define REGISTERS 32
#define SAVED_PAGE_BYTES 4096
#define MAX_SAVED_PAGES 128
#define MAX_SAVED_MAPPINGS 1024
// A runtime's frame has an address in the low bits of `where`, and above them a position that gives its line.
#define FRAME_ADDRESS_BITS 48

// Written by user space alone.
struct control {
	// The number of swaps so far. Its lowest bit picks the side that the probes fill.
	u32 epoch;
	u32 flags;
	u32 pid_namespace;
	u32 own_pid;
	u32 max_depth;
	// The most frames that the kernel's walker returns: kernel.perf_event_max_stack.
	u32 kernel_walker_depth;
	// A side that holds this many entries asks for an early swap.
	u32 early_swap_entries;
	u32 page_shift;
	// Rises after each change to `files`, `runtimes`, `named_pids` or `excluded`, or to these settings, so that the
	// probes can remember what they found there.
	u32 revision;
	// Rises whenever a table or a runtime becomes ready, after which a walk that was cut may get further.
	u32 improvements;
	u32 cpus;
	// A process younger than this may soon be gone, so its new code is announced at once. An older one's is found in
	// its samples.
	u32 young_seconds;
	// The bits of a code address; the others hold arm64's pointer authentication.
	u64 address_mask;
	// No wait is charged from before this time; none at all while it is zero.
	u64 waits_from_ns;
	// Threads that have no record are charged from the first of these times to the second.
	u64 unlisted_from_ns;
	u64 unlisted_until_ns;
	u64 fault_sample_bytes;
	u64 allocation_sample_bytes;
	// Each side's times count from this whole second of the wall clock.
	u64 origin_a_ns;
	u64 origin_b_ns;
	// A busy thread's waits are sampled if they are shorter than this. It is 0 where no probe runs as a thread resumes,
	// and every wait is then walked as it begins.
	u64 short_wait_ns;
	// A wait this long keeps its waker. 0 is none.
	u64 long_wait_ns;
	// The kernel's function that runs timers, if its address is known.
	u64 timer_code_start;
	u64 timer_code_end;
};

enum control_flag {
	WANT_KERNEL_STACK = 1,
	WANT_USER_STACK = 2,
	WANT_THREAD_NAMES = 4,
	WANT_KERNEL_THREAD_WAITS = 8,
	WANT_RUNTIME_C_FRAMES = 16,
	WANT_FOLLOWED_ONLY = 32,
	// This is set only while stackprobe forks the command that it is to follow.
	WANT_OWN_CHILDREN = 64,
	WANT_EVERY_START = 128,
	// The command's own process is stopped at each exec, until stackprobe has its uprobes in.
	WANT_HELD_EXECS = 256,
};

// A pid is reused and an exec replaces the program, so a process is all three of these.
struct process_key {
	u64 start_ns;
	u32 pid;
	u32 exec_count;
};

// Kept by the probes, under the pid in the outermost namespace.
struct process {
	struct process_key key;
	u64 allocator_calls;
	u64 comm[2];
	u64 cgroups;
	u64 mm;
	u64 inspect_at_ns;
	// When it began its program, since the boot, if that was long after its fork.
	u64 exec_ns;
	// The revision of `struct control` at which it was last found to be a target, with or without a runtime.
	u32 target_at_revision;
	u8 has_runtime;
	u8 inspections;
	u8 is_followed;
	u8 is_announced;
	u8 is_followed_from_exec;
	// Its memory is being read from outside, which may never end.
	u8 is_being_read;
	// Its next `struct mapping_change` follows one that found no room.
	u8 has_lost_mappings;
	// It is stackprobe, or was started by it.
	u8 is_ours;
};

// The low bits of a frame's tag. A runtime may keep a check value in the bits above them.
enum frame_type {
	// `where` is a file id, and `offset` is in that file.
	FRAME_FILE = 0,
	// This is a FRAME_FILE in the file that holds a language's runtime.
	FRAME_RUNTIME_FILE = 1,
	// `where` is an address in no file: generated code.
	FRAME_ADDRESS = 2,
	FRAME_KERNEL = 3,
	// From here on, types belong to the process's runtime, and so does the meaning of `where` and `offset`.
	FRAME_FIRST_RUNTIME = 4,
	FRAME_TYPE_BITS = 4,
};

struct frame {
	u64 where;
	u32 offset;
	u32 tag;
};

enum segment_flag {
	// A wait or an allocation may refer to this segment after its side has been drained.
	SEGMENT_LASTING = 1,
	SEGMENT_HIDES_RUNTIME_FILE = 2,
};

// A stack is a chain of segments from the root down, each stored under the hash of itself and its callers.
struct segment {
	u64 callers;
	// This is all zero in a kernel stack.
	struct process_key process;
	u32 length;
	u32 flags;
	struct frame frames[SEGMENT_FRAMES];
};

// Why a walk ended.
enum walk_end {
	END_ROOT = 0,
	END_DEPTH_LIMIT,
	END_TABLE_PENDING,
	END_NO_TABLE,
	END_TABLE_SPACE,
	END_NO_RULE,
	END_UNSUPPORTED_RULE,
	END_UNREADABLE_STACK,
	END_BAD_FRAME,
	END_NO_MAPPING,
	END_FRAME_POINTER,
	END_GO_STACK_SWITCH,
	END_JAVA_NO_CODE,
	END_JAVA_BAD_CALLER,
	END_JAVA_INTERPRETER,
	END_JAVA_METHOD,
	END_JAVA_ENTRY,
	END_JAVA_FRAMES_IN_HEAP,
	END_INTERPRETER_FRAME,
	END_INTERPRETER_UNMATCHED,
	// From here on, the stack is lost rather than cut.
	END_STACKS_FULL,
	END_WALKER_BUSY,
	END_PROCESSES_FULL,
	END_THREADS_FULL,
	END_NOT_WALKED,
};

enum measure { MEASURE_CPU, MEASURE_SLEEP, MEASURE_IO, MEASURE_RUNQUEUE, MEASURE_FAULT, MEASURE_ALLOCATION,
	       // Bytes allocated on a managed heap.
	       MEASURE_HEAP,
	       // The stack of a waker, which has no weight.
	       MEASURE_WAKER, MEASURES };

struct count_key {
	struct process_key process;
	u64 user_stack;
	u64 kernel_stack;
	char thread[NAME_BYTES];
	u16 measure;
	u16 end;
	// Keys are compared byte by byte, so they must have no padding.
	u32 zero;
};

// One tick on a CPU. Its user frames follow it, and then its kernel frames, each innermost first.
struct sample_record {
	struct process_key process;
	char thread[NAME_BYTES];
	u64 weight;
	u32 events;
	// The thread's id in the outermost namespace.
	u32 thread_id;
	u32 epoch;
	u32 slot;
	u32 end;
	// These are flags of `enum segment_flag` and `enum sample_flag`.
	u32 flags;
	u32 user_frames;
	u32 kernel_frames;
	// The thread's time in run queues so far, and the time for which quotas have held its cgroups back. Both wrap around.
	u32 queued_us;
	u32 throttled_us;
};

// A record with either of the first two is no sample. It comes before its thread's sample, which has the third.
enum sample_flag {
	// A page of the thread's stack follows it, and its weight is the hash of that page.
	SAMPLE_IS_PAGE = 16,
	// A `struct saved_walk` follows it.
	SAMPLE_IS_WALK = 32,
	SAMPLE_IS_DEFERRED = 64,
	// It has no weight, and is the stack of a thread whose process is about to die.
	SAMPLE_IS_FATAL = 128,
	// It is no sample either. One frame follows it, whose code a counted stack has had for the first time.
	SAMPLE_IS_CODE = 256,
};

// A walk that has stopped in a file whose table is not built yet.
struct saved_walk {
	u64 pc;
	u64 regs[REGISTERS];
	u32 known;
	u8 is_interrupted;
	u8 is_past_runtime;
	// What `bytes_above_return_address` in rare-steps.h gave, since the code that it looks at is not saved.
	s16 bytes_above_return_address;
	// The mapping that it has stopped in.
	u64 file_id;
	u64 file_base;
	// The stack's pages from this address up, each by the hash that it was sent with.
	u64 stack_address;
	u64 pages;
	u64 hashes[MAX_SAVED_PAGES];
};

struct saved_mapping {
	u64 start;
	u64 end;
	u64 file_base;
	u64 file_id;
};

// The rest of a saved walk, from the frame that it had stopped at.
struct resumed_walk {
	u32 end;
	u32 depth;
	struct frame frames[MAX_USER_FRAMES];
};

struct total {
	// Nanoseconds or bytes.
	u64 weight;
	// Samples, or waits.
	u64 events;
};

struct count {
	// The weight that fell within single slots of time. Each later slot than the first begins with a TIME_SLOT in the log.
	u64 weight;
	u64 events;
	// The weight of the waits that are in the log as a TIME_STRETCH.
	u64 stretched_weight;
	u32 id;
	u16 first_slot;
	u16 last_slot;
};

enum time_type { TIME_SLOT, TIME_STRETCH, TIME_WAKE };

// A TIME_SLOT ends before `until_ns`, and a TIME_STRETCH before `waker`. Times count from the side's origin.
struct time_entry {
	u32 id;
	u16 type;
	u16 slot;
	union {
		u64 weight_before;
		s64 from_ns;
	};
	s64 until_ns;
	// The id of the waker's count, or 0 for a timer.
	u32 waker;
	u32 waker_thread_id;
	u32 thread_id;
};

struct allocation_key {
	u64 address;
	u64 host_pid;
};

struct allocation {
	struct count_key stack;
	u64 weight;
};

// A range of addresses loses what was mapped there before `since_ns`. With a weight, it is then mapped anew.
struct mapping_change {
	struct allocation allocation;
	u64 start;
	u64 end;
	u64 since_ns;
	// The file that asked for it, if that holds a language's runtime.
	u64 runtime_file;
	u64 follows_loss;
};

// How a probe that comes before an x86-64 function's `ret` finds what the `ret` will see. All zero on the `ret` itself.
struct exit_cookie {
	s8 result_addend;
	// The result's register, as a word of `struct pt_regs`, or NO_REGISTER.
	u8 result_word;
	s16 sp_addend;
	// The low four bits hold a condition code.
	u8 flags;
	// If the probe stands for malloc's entry too, this is how many words down the stack the caller's rbp was pushed, and
	// in the high four bits its rbx. 0 for one that is unchanged.
	u8 slots;
	// The size's register, as a word plus one, in the low four bits, and above them the distance from the entry.
	u16 entry;
};
enum exit_flag { EXIT_CONDITIONAL = 0x10, EXIT_FROM_FP = 0x20, EXIT_NEVER = 0x40, EXIT_EARLY = 0x80 };

// Written by user space whenever it changes the period of the on-CPU timer.
struct ticks {
	// What one tick of the timer stands for, and what one sample weighs.
	u64 tick_ns;
	u64 sample_ns;
};

// Records that found no room.
enum drop { DROP_PROCESSES_FULL, DROP_THREADS_FULL, DROP_ALLOCATIONS_FULL, DROP_MAPPING_CHANGES_FULL, DROP_TIMES_FULL, DROPS };

// What the iterators over threads write for their reader, a byte each.
enum look { LOOK_WANTS_WALK, LOOK_SIDE_CROWDED };

enum file_state { FILE_PENDING, FILE_HAS_TABLE, FILE_NO_TABLE, FILE_NO_SPACE, FILE_GENERATED_CODE };

// An unwind table is `pages + 1` row numbers, one for each 64 KiB of the file from `first_page`, then the rows,
// then the rules. A row is the low 16 bits of a file offset, above the index of its rule. All tables share one
// run of blocks, in chunks that are made as they are needed. The first block stays zero, so that a file without a
// table has RULE_NONE everywhere.
struct code_file {
	u32 table_word;
	u32 rules_word;
	u32 first_page;
	u32 pages;
	u16 state;
	u8 holds_runtime;
	// User space has let go of the file, and wants it announced again.
	u8 wants_notice;
	// The file offset of its code, for a program that moves that into other memory. NO_CODE_OFFSET if one will not do.
	u32 code_offset;
};

// A file as it was when it ran. What user space then opens must be the same.
struct file_facts {
	u64 id;
	u64 size;
	u64 modified_ns;
	u64 device;
};

#define NO_CODE_OFFSET 0xffffffff

// src/binary/elf/unwind-rule.ts explains these.
enum rule_kind {
	RULE_NONE,
	RULE_ROOT,
	RULE_STEP,
	RULE_PLT,
	RULE_SIGNAL,
	RULE_FRAME_POINTER,
	RULE_UNSUPPORTED,
	RULE_FIBER_EXIT,
	RULE_GO_SWITCH,
	RULE_CHECKED_FRAME_POINTER,
	RULE_STEP_32_BIT,
};
enum rule_flag { RULE_CFA_DEREF = 1, RULE_FP_AT_CFA = 2, RULE_FP_AT_FP = 4, RULE_FP_LOST = 8, RULE_STARTS_FIBERS = 16 };
#define NO_REGISTER 0xff

// How to find a frame's caller. Registers have their DWARF numbers; the CFA is the caller's stack pointer.
struct rule {
	s32 cfa_offset;
	s32 cfa_addend;
	s32 ra_offset;
	s32 fp_offset;
	s16 bx_offset;
	u8 kind;
	u8 flags;
	u8 cfa_register;
	u8 cfa_index_register;
	u8 ra_register;
	// Only a copy that a CPU keeps has this. It says which rule of which table that is.
	u64 origin;
};

// Written by user space for a process whose runtime it has recognized. Each walker defines its own layout.
struct runtime {
	u32 id;
	// The process frees code soon after running it, so new code is announced at once until this second since boot.
	u32 announce_until_s;
	u8 layout[RUNTIME_LAYOUT_BYTES];
};

enum notice_type {
	// A process is new, renamed or in another cgroup.
	NOTICE_PROCESS,
	// A `file` is new, and `start` and `end` are its mapping.
	NOTICE_FILE,
	// A process runs generated code or a runtime's file, and has no `struct runtime` yet.
	NOTICE_INSPECT,
	// A runtime's `frame` is new, and should be read while the process lives.
	NOTICE_CODE,
	NOTICE_SIDE_FILLING,
	// A runtime's `frame` is new, and its names follow the notice.
	NOTICE_NAMES,
	NOTICE_SAMPLES_FILLING,
	// The last thread of a process is ending. It has a `struct ending`.
	NOTICE_EXIT,
};

// What a NOTICE_PROCESS says of the program that its process runs.
struct program {
	// It differs for another executable file.
	u64 version;
	u64 is_also_parents;
	// When the process began it, since the boot.
	u64 began_ns;
};

struct ending {
	// The time is counted from the boot.
	u64 time_ns;
	// The status as `wait` gives it.
	u32 status;
	u32 is_out_of_memory;
};

struct notice {
	u32 type;
	u32 tid;
	struct process_key process;
	u32 host_pid;
	// The parent's pid if it is in the same cgroups, for when the process is gone before we look.
	u32 cgroup_peer;
	u32 uid;
	u32 is_kernel_thread;
	u64 start;
	u64 end;
	union {
		struct frame frame;
		struct file_facts file;
		struct program program;
		struct ending ending;
	};
	char name[64];
};
