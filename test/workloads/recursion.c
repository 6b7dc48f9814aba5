// Spins for MILLISECONDS at the bottom of DEPTH calls.
#include <stdlib.h>
#include "spin.h"

#ifndef LEAF
#define LEAF bottom
#endif

NOINLINE void LEAF(double ms) { spin_ms(ms); }

NOINLINE void descend(int depth, double ms)
{
	if (depth > 1)
		descend(depth - 1, ms);
	else
		LEAF(ms);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	descend(atoi(argv[1]), atof(argv[2]));
	NO_TAIL_CALL();
}
