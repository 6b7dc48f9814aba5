// Spins for MILLISECONDS in a fiber, made by the library that the first argument names: glibc or boost.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include "spin.h"

#define STACK_BYTES (256 << 10)

// Boost.Context's own interface, from <boost/context/detail/fcontext.hpp>.
struct transfer {
	void *context, *data;
};
void *make_fcontext(void *top, size_t bytes, void (*entry)(struct transfer));
struct transfer jump_fcontext(void *context, void *data);

static double ms;

NOINLINE void in_fiber(void) { spin_ms(ms); }

NOINLINE void fiber_main(struct transfer from)
{
	in_fiber();
	exit(0);
}

int main(int argc, char **argv)
{
	// Whatever was above a fiber's first frame must not be taken for its callers.
	void **stack = malloc(STACK_BYTES);
	for (size_t i = 0; i < STACK_BYTES / sizeof(*stack); i++)
		stack[i] = (char *)main + 8;
	ms = atof(argv[2]);
	if (!strcmp(argv[1], "boost"))
		jump_fcontext(make_fcontext((char *)stack + STACK_BYTES / 2, STACK_BYTES / 2, fiber_main), NULL);
	ucontext_t fiber;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES / 2 };
	makecontext(&fiber, (void (*)(void))fiber_main, 0);
	setcontext(&fiber);
}
