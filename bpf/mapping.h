// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the mapping around an address in the kernel's own tree of them. No copy has to be kept up to date, so
// a fork, an exec or a dlopen is right from its first instruction.
//
// The tree is read without its lock. A result counts only if the mapping itself confirms the address and the
// address space, so a concurrent change costs one cut stack and never a wrong frame.
#pragma once
#include "process.h"
#include "walk.h"

// As <linux/maple_tree.h> has it, a pointer to a node carries the node's type in its low byte.
enum { MAPLE_NODE_MASK = 255, MAPLE_TYPE_SHIFT = 3, MAPLE_TYPE_MASK = 15, MAPLE_LEAF_64 = 1, MAPLE_ARANGE_64 = 3 };
enum { MAPLE_ARANGE_PIVOTS = 9 };
// These are enough for millions of mappings; the default limit is 65,530.
enum { MAX_MAPLE_HEIGHT = 8, MAX_RED_BLACK_HEIGHT = 40 };

static __always_inline bool descend_maple_tree(struct tree_search *search, u64 address)
{
	u64 type = (search->node >> MAPLE_TYPE_SHIFT) & MAPLE_TYPE_MASK;
	u64 node = search->node & ~(u64)MAPLE_NODE_MASK;
	bool has_gaps = type == MAPLE_ARANGE_64;
	u64 pivots = has_gaps ? MAPLE_ARANGE_PIVOTS : MAPLE_RANGE_PIVOTS;
	u64 slots = has_gaps ? bpf_core_field_offset(struct maple_arange_64, slot) :
			       bpf_core_field_offset(struct maple_range_64, slot);
	u64 slot = 0;

	bpf_probe_read_kernel(search->pivots, sizeof(search->pivots),
			      (void *)node + bpf_core_field_offset(struct maple_range_64, pivot));
	// A pivot is the last address of its slot. Past the first, a zero pivot stands for the node's own limit.
	while (slot < pivots && search->pivots[slot] < address && (slot == 0 || search->pivots[slot]))
		slot++;
	bpf_probe_read_kernel(&search->node, sizeof(search->node), (void *)(node + slots + slot * sizeof(u64)));
	return type != MAPLE_LEAF_64 && search->node;
}

static __always_inline bool descend_red_black_tree(struct tree_search *search, u64 address)
{
	struct rb_node *node = (struct rb_node *)search->node;
	struct vm_area_struct *vma = (void *)node - bpf_core_field_offset(struct vm_area_struct___5_10, vm_rb);

	if (address < BPF_CORE_READ(vma, vm_start)) {
		search->node = (u64)BPF_CORE_READ(node, rb_left);
	} else if (address >= BPF_CORE_READ(vma, vm_end)) {
		search->node = (u64)BPF_CORE_READ(node, rb_right);
	} else {
		search->node = (u64)vma;
		return false;
	}
	return search->node;
}

// Linux 6.1 replaced the red-black tree with a maple tree.
#define HAS_MAPLE_TREE bpf_core_field_exists(((struct mm_struct *)0)->mm_mt)

// One step down the tree. When it returns false, `search->node` is the candidate mapping.
static __always_inline bool descend(struct tree_search *search, u64 address)
{
	return HAS_MAPLE_TREE ? descend_maple_tree(search, address) : descend_red_black_tree(search, address);
}

static __always_inline u32 begin_search(struct tree_search *search, struct mm_struct *mm)
{
	if (HAS_MAPLE_TREE) {
		search->node = (u64)BPF_CORE_READ(mm, mm_mt.ma_root);
		return MAX_MAPLE_HEIGHT;
	}
	search->node = (u64)READ_KERNEL(mm_struct___5_10, mm, mm_rb.rb_node);
	return MAX_RED_BLACK_HEIGHT;
}

// The fields were renamed in Linux 6.6 and 6.7, and split in 6.11. From 6.13, the top bit of the nanoseconds is a flag.
#define INODE_TIME_NS(node, name)                                                                                 \
	({                                                                                                        \
		struct inode___6_7 *renamed = (void *)(node);                                                     \
		struct inode___5_10 *original = (void *)(node);                                                   \
		bpf_core_field_exists((node)->name##_sec) ?                                                       \
			BPF_CORE_READ(node, name##_sec) * 1000000000 + (BPF_CORE_READ(node, name##_nsec) << 1 >> 1) : \
		bpf_core_field_exists(renamed->__##name) ?                                                        \
			BPF_CORE_READ(renamed, __##name.tv_sec) * 1000000000 + BPF_CORE_READ(renamed, __##name.tv_nsec) : \
			BPF_CORE_READ(original, name.tv_sec) * 1000000000 + BPF_CORE_READ(original, name.tv_nsec); \
	})

// The id names a file's contents: it is the same in every process and container, and changes when the file does,
// even if its size and its time of modification are put back.
static __always_inline void read_facts(struct file_facts *facts, struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	facts->size = BPF_CORE_READ(inode, i_size);
	facts->modified_ns = INODE_TIME_NS(inode, i_mtime);
	facts->device = BPF_CORE_READ(inode, i_sb, s_dev);

	u64 hash = hash_in(0, BPF_CORE_READ(inode, i_ino));
	hash = hash_in(hash, facts->device << 32 | BPF_CORE_READ(inode, i_generation));
	hash = hash_in(hash_in(hash, facts->size), facts->modified_ns);
	facts->id = hash_out(hash_in(hash, INODE_TIME_NS(inode, i_ctime)));
}

// Returns false if user space is behind.
static __always_inline bool announce_file(struct walk *walk, struct vm_area_struct *vma, struct file *file)
{
	struct notice *notice = begin_notice(NOTICE_FILE, walk->task, &walk->key.process);
	if (!notice)
		return false;
	notice->start = BPF_CORE_READ(vma, vm_start);
	notice->end = BPF_CORE_READ(vma, vm_end);
	notice->file = walk->facts;
	bpf_probe_read_kernel_str(notice->name, sizeof(notice->name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
	bpf_ringbuf_submit(notice, 0);
	return true;
}

__noinline int descend_once(u32 slot, u64 address)
{
	struct walk *walk = element(&walks, slot);
	return walk && descend(&walk->search, address);
}

static __always_inline struct vm_area_struct *find_vma(struct walk *walk, u32 slot, u64 address)
{
	u32 height = begin_search(&walk->search, (struct mm_struct *)walk->mm);
	for (u32 level = 0; level < height && descend_once(slot, address); level++)
		;
	struct vm_area_struct *vma = (struct vm_area_struct *)walk->search.node;
	bool is_confirmed = vma && (u64)BPF_CORE_READ(vma, vm_mm) == walk->mm &&
			    address >= BPF_CORE_READ(vma, vm_start) && address < BPF_CORE_READ(vma, vm_end);
	return is_confirmed ? vma : NULL;
}

// A program may copy its code into huge pages at the same address. Its data is still mapped from its file, and that
// mapping is then left in `walk->search`.
__noinline int is_moved_code(u32 slot, u64 address)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	struct mm_struct *mm = (void *)walk->mm;
	if (address < BPF_CORE_READ(mm, start_code) || address >= BPF_CORE_READ(mm, end_code))
		return false;
	struct vm_area_struct *data = find_vma(walk, slot, BPF_CORE_READ(mm, start_data));
	return data && BPF_CORE_READ(data, vm_file) == BPF_CORE_READ(mm, exe_file);
}

__noinline int read_mapping(u32 slot, u64 address)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return false;
	struct vm_area_struct *vma = find_vma(walk, slot, address);
	if (!vma || !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC))
		return false;
	struct mapping *mapping = &walk->mapping;
	struct file *file = BPF_CORE_READ(vma, vm_file);
	*mapping = (struct mapping){ .start = BPF_CORE_READ(vma, vm_start), .end = BPF_CORE_READ(vma, vm_end) };
	mapping->file_base = mapping->start;
	bool is_moved = (!file || (BPF_CORE_READ(vma, vm_flags) & VM_HUGETLB)) && is_moved_code(slot, address);
	if (is_moved) {
		vma = (struct vm_area_struct *)walk->search.node;
		file = BPF_CORE_READ(vma, vm_file);
	} else if (BPF_CORE_READ(vma, vm_flags) & VM_SHARED) {
		// A compiler writes it through another mapping, so it would be a new file after each change.
		mapping->file.state = FILE_GENERATED_CODE;
		file = NULL;
	}
	if (file) {
		read_facts(&walk->facts, file);
		mapping->file_id = walk->facts.id;
		mapping->file_base -= BPF_CORE_READ(vma, vm_pgoff) << (settings->page_shift & 63);
	} else if (mapping->start == (u64)READ_KERNEL(mm_struct, walk->mm, context.vdso)) {
		mapping->file_id = VDSO_FILE;
	}

	struct recent_process *process = current_of(&walk->recent);
	struct code_file *known = bpf_map_lookup_elem(&files, &mapping->file_id);
	if (known) {
		if (known->wants_notice && file && announce_file(walk, vma, file))
			known->wants_notice = false;
		mapping->file = *known;
	} else if (file) {
		if (!bpf_map_update_elem(&files, &mapping->file_id, &mapping->file, BPF_NOEXIST) &&
		    !announce_file(walk, vma, file))
			bpf_map_delete_elem(&files, &mapping->file_id);
		// The next walk looks again, as the notice may have found no room.
		process->stamp = 0;
	}
	if (is_moved)
		mapping->file_base = READ_KERNEL(mm_struct, walk->mm, start_code) - mapping->file.code_offset;
	if (mapping->file.state == FILE_GENERATED_CODE ||
	    (is_moved && (mapping->file.state != FILE_HAS_TABLE || mapping->file.code_offset == NO_CODE_OFFSET)))
		*mapping = (struct mapping){ mapping->start, mapping->end, mapping->start, .file.state = mapping->file.state };
	process->mappings[bounded(process->mappings_seen++, RECENT_MAPPINGS)] = *mapping;
	return true;
}
