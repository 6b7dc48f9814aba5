// THREADS threads each work 2 ms in every 10, by the clock, for SECONDS. Prints the microseconds of CPU time used.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include "spin.h"

static int cycles;
static struct timespec origin;

static void *work(void *unused)
{
	struct timespec next = origin;
	for (int cycle = 0; cycle < cycles; cycle++) {
		spin_ms(2);
		next.tv_nsec += 10000000;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[atoi(argv[1])];
	cycles = atof(argv[2]) * 100;
	clock_gettime(CLOCK_MONOTONIC, &origin);
	for (int i = 0; i < atoi(argv[1]); i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < atoi(argv[1]); i++)
		pthread_join(threads[i], NULL);
	printf("%.0f\n", clock_ms(CLOCK_PROCESS_CPUTIME_ID) * 1000);
}
