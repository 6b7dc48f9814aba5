// Waits in the way that its first argument names. Prints what it measured itself, as "name microseconds" lines.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "spin.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2], rounds;
static char byte;

// Prints the time that a call took and was not on a CPU.
#define TIMED(name, call)                                                                                    \
	do {                                                                                                 \
		double start = clock_ms(CLOCK_MONOTONIC) - clock_ms(CLOCK_THREAD_CPUTIME_ID);                \
		call;                                                                                        \
		double end = clock_ms(CLOCK_MONOTONIC) - clock_ms(CLOCK_THREAD_CPUTIME_ID);                  \
		printf(name " %.0f\n", (end - start) * 1000);                                                \
	} while (0)

NOINLINE void sleeps(void)
{
	for (int i = 0; i < 100; i++)
		usleep(5000);
}

NOINLINE void takes_lock(void)
{
	pthread_mutex_lock(&lock);
	NO_TAIL_CALL();
}

NOINLINE void reads_pipe(int fd)
{
	if (read(fd, &byte, 1) != 1)
		exit(1);
}

NOINLINE void writes_pipe(int fd)
{
	if (write(fd, &byte, 1) != 1)
		exit(1);
}

static void *contender(void *unused)
{
	// A wait has the name that its thread had when it began, so this must come before the first.
	pthread_setname_np(pthread_self(), "contender");
	TIMED("takes_lock", takes_lock());
	TIMED("reads_pipe", reads_pipe(there[0]));
	return NULL;
}

static void *echo(void *unused)
{
	for (int i = 0; i < rounds; i++)
		reads_pipe(there[0]), writes_pipe(back[1]);
	return NULL;
}

NOINLINE void plays(void)
{
	for (int i = 0; i < rounds; i++)
		writes_pipe(there[1]), reads_pipe(back[0]);
}

NOINLINE void syncs(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0600);
	for (int i = 0; i < 100; i++)
		writes_pipe(fd), fdatasync(fd);
}

NOINLINE void *competes(void *unused)
{
	TIMED("competes", spin_ms(500));
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	double start = clock_ms(CLOCK_MONOTONIC) - clock_ms(CLOCK_THREAD_CPUTIME_ID);
	if (pipe(there) || pipe(back))
		return 1;
	if (!strcmp(argv[1], "mixed")) {
		pthread_mutex_lock(&lock);
		pthread_create(&thread, NULL, contender, NULL);
		TIMED("sleeps", sleeps());
		spin_ms(300);
		pthread_mutex_unlock(&lock);
		spin_ms(700);
		writes_pipe(there[1]);
		pthread_join(thread, NULL);
	} else if (!strcmp(argv[1], "ping-pong")) {
		rounds = atoi(argv[2]);
		pthread_create(&thread, NULL, echo, NULL);
		TIMED("plays", plays());
		TIMED("sleeps", sleeps());
	} else if (!strcmp(argv[1], "sync")) {
		syncs(argv[2]);
		sleeps();
	} else if (!strcmp(argv[1], "compete")) {
		cpu_set_t one = {};
		CPU_SET(sched_getcpu(), &one);
		sched_setaffinity(0, sizeof(one), &one);
		pthread_create(&thread, NULL, competes, NULL);
		competes(NULL);
		pthread_join(thread, NULL);
	} else {
		puts("ready");
		fflush(stdout);
		reads_pipe(there[0]);
	}
	printf("wall %.0f\n", (clock_ms(CLOCK_MONOTONIC) - start) * 1000);
}
