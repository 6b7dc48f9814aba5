// A service that comes to one kind of harm, or does it. Its argument says which.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "spin.h"

int *volatile cart;

NOINLINE void serve(double ms)
{
	spin_ms(ms);
}

NOINLINE void load_cart(void)
{
	*cart = 1; // It faults here.
	NO_TAIL_CALL();
}

NOINLINE void check_total(void)
{
	abort(); // It aborts here.
}

NOINLINE void hoard(void)
{
	for (;;) {
		cart = memset(malloc(1 << 20), 1, 1 << 20);
		spin_ms(20);
	}
}

static void recover(int signal)
{
	_exit(0);
}

int main(int count, char **words)
{
	const char *trouble = words[1];
	if (!strcmp(trouble, "hoard"))
		hoard();
	if (!strcmp(trouble, "steady"))
		for (;; usleep(30000))
			serve(10);
	serve(300);
	// A runtime handles faults of its own, which are no crash.
	if (!strcmp(trouble, "handled"))
		signal(SIGSEGV, recover);
	if (!strcmp(trouble, "abort"))
		check_total();
	load_cart();
	NO_TAIL_CALL();
}
