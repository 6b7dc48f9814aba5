// Keeps a cache of a fixed size. From AT seconds after its start, it also loses a little memory with each request.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "../spin.h"

static void *volatile cache[256], *volatile lost;

NOINLINE void refill_cache(int slot)
{
	free(cache[slot]);
	cache[slot] = memset(malloc(20000), 1, 20000);
}

NOINLINE void remember_session(void) { lost = memset(malloc(8000), 1, 8000); }

int main(int argc, char **argv)
{
	double at = clock_ms(CLOCK_MONOTONIC) + 1000 * atof(argv[1]);
	for (int round = 0;; round++, usleep(20000)) {
		refill_cache(round % 256);
		if (clock_ms(CLOCK_MONOTONIC) > at)
			remember_session();
	}
}
