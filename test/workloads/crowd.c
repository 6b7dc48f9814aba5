// Starts COUNT "threads" or "processes" that each wake once, and then sleep for good. Prints their mean time of birth.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "spin.h"

static void *idles(void *unused)
{
	usleep(1000);
	for (;;)
		pause();
}

int main(int argc, char **argv)
{
	pthread_attr_t small;
	pthread_t thread;
	int started = 0;
	double sum_ms = 0;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, sysconf(_SC_THREAD_STACK_MIN));
	// Without guards, the stacks are one mapping, and stay within vm.max_map_count.
	pthread_attr_setguardsize(&small, 0);
	for (int count = atoi(argv[2]); count > 0; count--) {
		sum_ms += clock_ms(CLOCK_REALTIME);
		if (strcmp(argv[1], "threads") == 0) {
			started += pthread_create(&thread, &small, idles, NULL) == 0;
			continue;
		}
		int child = fork();
		if (child == 0)
			idles(NULL);
		started += child > 0;
	}
	fprintf(stderr, "started %d around %.0f\n", started, sum_ms / atoi(argv[2]));
	idles(NULL);
}
