// Spins for MILLISECONDS in each of COUNT distinct stacks, up to 16,384. Prints the microseconds of CPU time used.
#include <stdio.h>
#include <stdlib.h>
#include "spin.h"

static double each_ms;
NOINLINE void left(int path, int depth);
NOINLINE void right(int path, int depth);
NOINLINE void leaf(void) { spin_ms(each_ms); }

#define BRANCH(path, depth) ((depth) == 0 ? leaf() : ((path) & 1 ? left : right)((path) >> 1, (depth) - 1))

void left(int path, int depth)
{
	BRANCH(path, depth);
	__asm__ volatile("nop");
}

void right(int path, int depth)
{
	BRANCH(path, depth);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	each_ms = atof(argv[2]);
	for (int path = 0; path < atoi(argv[1]); path++)
		BRANCH(path, 14);
	printf("%.0f\n", clock_ms(CLOCK_PROCESS_CPUTIME_ID) * 1000);
}
