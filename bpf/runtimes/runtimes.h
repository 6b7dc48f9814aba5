// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Picks the walker for each frame. A runtime's id here is its `id` in src/runtimes/.
#pragma once
#include "hotspot/hotspot.h"
#include "../native.h"
#include "python.h"

enum { RUNTIME_HOTSPOT = 1, RUNTIME_PYTHON = 2 };

// Takes the walk one step further out. Returns WALK_ON, or why the walk ends.
static __always_inline int step(const struct walker *walker)
{
	u64 runtime = walker->runtime ? walker->runtime->id : 0;
	if (runtime == RUNTIME_HOTSPOT && is_in_code_cache(walker, walker->walk->pc))
		return hotspot_step(walker);
	if (runtime == RUNTIME_PYTHON && !python_yields(walker))
		return python_step(walker);

	u64 pc = walker->walk->pc, sp = walker->walk->regs[REG_SP];
	int end = native_step(walker);
	if (runtime == RUNTIME_PYTHON)
		return python_after_native(walker, pc, sp, end);
	return end == END_NO_RULE && runtime == RUNTIME_HOTSPOT ? leave_assembly_leaf(walker) : end;
}
