// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The registers in which a uprobe finds a C function's arguments and its result.
#pragma once
#include "kernel.h"

struct pt_regs {
	struct user_registers user;
};

#if defined(__TARGET_ARCH_x86)
#define ARGUMENT_1(ctx) ((ctx)->user.di)
#define ARGUMENT_2(ctx) ((ctx)->user.si)
#define ARGUMENT_3(ctx) ((ctx)->user.dx)
#define RESULT(ctx) ((ctx)->user.ax)
#else
#define ARGUMENT_1(ctx) ((ctx)->user.x[0])
#define ARGUMENT_2(ctx) ((ctx)->user.x[1])
#define ARGUMENT_3(ctx) ((ctx)->user.x[2])
#define RESULT(ctx) ((ctx)->user.x[0])
#endif
