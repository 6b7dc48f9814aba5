// Keeps known parts of its mappings. With an argument, the main thread exits and another does that at a line of input.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include "spin.h"

#define MIB (1 << 20)
#define MAP(at, bytes, access, flags) (char *)mmap(at, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, 0)
static void *volatile kept;

NOINLINE void keeps_nothing(void)
{
	char *start = MAP(NULL, 4 * MIB, PROT_READ, 0), *other = MAP(NULL, 2 * MIB, PROT_READ, 0);
	munmap(start + 3 * MIB, MIB);
	munmap(start, MIB);
	munmap(start + MIB, 2 * MIB);
	kept = MAP(other, 2 * MIB, PROT_NONE, MAP_FIXED);
}

NOINLINE void keeps_3_mib_around_a_hole(void) { munmap(MAP(NULL, 8 * MIB, PROT_READ, 0) + MIB, 5 * MIB); }
NOINLINE void grows_to_5_mib(void) { kept = mremap(MAP(NULL, MIB, PROT_READ, 0), MIB, 5 * MIB, MREMAP_MAYMOVE); }
NOINLINE void leaks_1_mib(void) { kept = malloc(MIB); }

static void *work(void *waits)
{
	if (waits)
		getchar();
	for (int i = 0; i < 10; i++)
		keeps_nothing(), keeps_3_mib_around_a_hole(), grows_to_5_mib(), leaks_1_mib();
	exit(0);
}

int main(int argc, char **argv)
{
	pthread_t worker;
	pthread_create(&worker, NULL, work, argv[1]);
	puts("ready");
	fflush(stdout);
	pthread_exit(NULL);
}
