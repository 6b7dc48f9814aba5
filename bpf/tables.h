// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the unwind rule for a place in a file.
#pragma once
#include "walk.h"

// A page of a table has at most one row for each of its 2^16 offsets.
#define TABLE_PAGE_BITS 16
#define RULE_INDEX_MASK 0xffffull

static __always_inline void *table_block(u32 index)
{
	void *chunk = element(&tables, index / TABLE_CHUNK_BLOCKS);
	return chunk ? element(chunk, index % TABLE_CHUNK_BLOCKS) : NULL;
}

__noinline u32 table_word(u32 index)
{
	struct table_block *block = table_block(index / TABLE_BLOCK_WORDS);
	return block ? block->words[bounded(index, TABLE_BLOCK_WORDS)] : 0;
}

// The index of the rule for a file offset. Rule 0 is RULE_NONE.
__noinline u32 find_rule(u32 table, u32 first_page, u32 pages, u32 offset)
{
	u32 page = (offset >> TABLE_PAGE_BITS) - first_page;
	if (page >= pages)
		return 0;
	u32 row = table_word(table + page);
	u32 rows = table_word(table + page + 1) - row;
	u64 wanted = offset << TABLE_PAGE_BITS | RULE_INDEX_MASK;

	// Each page starts with a row for its first offset. Without a branch, the verifier has one path to follow.
	for (int i = 0; i < TABLE_PAGE_BITS && rows > 1; i++) {
		u32 half = rows / 2;
		s64 is_above = wanted - table_word(table + row + half);
		barrier_var(is_above);
		is_above >>= 63;
		barrier_var(is_above);
		row += half & ~is_above;
		rows -= half;
	}
	return table_word(table + row) & RULE_INDEX_MASK;
}

// The rule for an offset in the walk's mapping.
static __always_inline const struct rule *rule_at(struct walk *walk, u32 offset)
{
	const u32 rule_words = sizeof(struct rule) / sizeof(u32), block_rules = TABLE_BLOCK_WORDS / rule_words;
	const struct code_file *file = &walk->mapping.file;
	u64 place = hash_in(walk->mapping.file_id, (u64)file->rules_word << 32 | offset);
	u64 *pair = &current_of(&walk->recent)->rules[2 * bounded(place, RECENT_RULES / 2)];
	u64 found = pair[0];

	if ((found ^ place) > RULE_INDEX_MASK)
		found = pair[1];
	if ((found ^ place) > RULE_INDEX_MASK) {
		found = find_rule(file->table_word, file->first_page, file->pages, offset) & RULE_INDEX_MASK;
		pair[1] = pair[0];
		pair[0] = (place & ~RULE_INDEX_MASK) | found;
	}
	u32 index = file->rules_word / rule_words + (found & RULE_INDEX_MASK);
	struct rule *copy = &current_of(&walk->recent)->copies[bounded(index, RECENT_RULE_COPIES)];
	u64 origin = walk->mapping.file_id ^ ((u64)file->rules_word << 32 | index);
	if (copy->origin != origin) {
		const struct rule *block = table_block(index / block_rules);
		if (!block)
			return NULL;
		*copy = block[bounded(index, block_rules)];
		copy->origin = origin;
	}
	return copy;
}
