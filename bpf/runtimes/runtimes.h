// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Picks the walker for each frame.
#pragma once
#include "../native.h"
#include "dotnet/dotnet.h"
#include "hotspot/hotspot.h"
#include "php.h"
#include "python.h"
#include "ruby.h"
#include "v8/v8.h"

// Each row has the runtime's `id` in src/runtimes/, and the prefix of its three functions:
//   _takes_step(walker)                  whether the next step is its own, rather than the native walker's
//   _step(walker)                        takes that step
//   _after_native(walker, pc, sp, end)   follows a native step that began at `pc` and `sp`, and may change its result
#define FOR_EACH_RUNTIME(ROW) \
	ROW(1, hotspot)       \
	ROW(2, python)        \
	ROW(3, v8)            \
	ROW(4, ruby)          \
	ROW(5, php)           \
	ROW(6, dotnet)

#define STEP_IF_OWN(id, name)                           \
	if (runtime == id && name##_takes_step(walker)) \
		return name##_step(walker);
#define AFTER_NATIVE(id, name) \
	if (runtime == id)     \
		return name##_after_native(walker, pc, sp, end);

// Takes the walk one step further out. Returns WALK_ON, or why the walk ends.
static __always_inline int step(const struct walker *walker)
{
	u64 runtime = walker->runtime ? walker->runtime->id : 0;
	FOR_EACH_RUNTIME(STEP_IF_OWN)
	u64 pc = walker->walk->pc, sp = walker->walk->regs[REG_SP];
	int end = native_step(walker);
	FOR_EACH_RUNTIME(AFTER_NATIVE)
	return end;
}

// Follows the loading of the registers. Returns false if the task has no user stack, as in the middle of an exec.
static __always_inline bool prepare_steps(const struct walker *walker)
{
	struct walk *walk = walker->walk;
	walk->block_address = -1;
	walk->is_past_runtime = false;
	if (walker->runtime)
		__builtin_memset(walk->runtime_state, 0, sizeof(walk->runtime_state));
	if (!mapping_of(walk, walker->slot, walk->pc))
		return false;
	walk->key.end = END_DEPTH_LIMIT;
	return true;
}
