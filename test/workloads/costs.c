// At each line on standard input, does ROUNDS of one cheap thing and prints the nanoseconds that a round took.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <pthread.h>
#include <unistd.h>
#include "spin.h"

static int there[2], back[2];
static void *volatile block;

static void *echo(void *unused)
{
	for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
		;
	return NULL;
}

NOINLINE void ping_pong(void)
{
	char byte = 0;
	if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
		exit(1);
}

NOINLINE void malloc_free(void)
{
	block = malloc(64);
	free(block);
}

int main(int argc, char **argv)
{
	// On one CPU, so that a round trip is two switches and no waking of an idle core.
	cpu_set_t one = {};
	pthread_t thread;
	CPU_SET(sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back))
		return 1;
	pthread_create(&thread, NULL, echo, NULL);
	void (*round)(void) = strcmp(argv[1], "malloc") ? ping_pong : malloc_free;
	int rounds = atoi(argv[2]);
	setbuf(stdout, NULL);
	for (puts("ready"); getchar() != EOF;) {
		double start = clock_ms(CLOCK_MONOTONIC);
		for (int i = 0; i < rounds; i++)
			round();
		printf("%.1f\n", (clock_ms(CLOCK_MONOTONIC) - start) * 1e6 / rounds);
	}
}
