// Programs that repeat themselves exactly, which a sampler must not fall in step with. Each prints what it really did.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"

static inline __attribute__((always_inline)) double spin_until(double until_ms)
{
	double began_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID);
	while (clock_ms(CLOCK_MONOTONIC) < until_ms)
		;
	return clock_ms(CLOCK_THREAD_CPUTIME_ID) - began_ms;
}

static double spent_ms[3];
NOINLINE void first(double until_ms) { spent_ms[0] += spin_until(until_ms); }
NOINLINE void second(double until_ms) { spent_ms[1] += spin_until(until_ms); }
NOINLINE void third(double until_ms) { spent_ms[2] += spin_until(until_ms); }

// Spends 10, 30 and 20% of each period in three functions, and sleeps for the rest.
static void periodic(double period_ms, double seconds)
{
	double at_ms = clock_ms(CLOCK_MONOTONIC);
	for (int turn = 0; turn < 1000 * seconds / period_ms; turn++) {
		first(at_ms + 0.1 * period_ms);
		second(at_ms + 0.4 * period_ms);
		third(at_ms + 0.6 * period_ms);
		at_ms += period_ms;
		long ns = at_ms * 1e6;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){ ns / 1000000000, ns % 1000000000 }, NULL);
	}
	printf("first %.0f\nsecond %.0f\nthird %.0f\n", 1e3 * spent_ms[0], 1e3 * spent_ms[1], 1e3 * spent_ms[2]);
}

// These wait at the same instruction and stack pointer, so only a walk tells them apart.
NOINLINE void pauses(int which, long ns)
{
	double began_ms = clock_ms(CLOCK_MONOTONIC) - clock_ms(CLOCK_THREAD_CPUTIME_ID);
	nanosleep(&(struct timespec){ 0, ns }, NULL);
	spent_ms[which] += clock_ms(CLOCK_MONOTONIC) - clock_ms(CLOCK_THREAD_CPUTIME_ID) - began_ms;
}
NOINLINE void often(void) { pauses(0, 1000); NO_TAIL_CALL(); }
NOINLINE void seldom(void) { pauses(1, 700000); NO_TAIL_CALL(); }
NOINLINE void once(void) { pauses(2, 30000000); NO_TAIL_CALL(); }

static void callers(int turns)
{
	for (int turn = 0; turn < turns; turn++) {
		for (int i = 0; i < 20; i++)
			often();
		seldom();
		if (turn == turns / 2)
			once();
	}
	printf("often %.0f\nseldom %.0f\nonce %.0f\n", 1e3 * spent_ms[0], 1e3 * spent_ms[1], 1e3 * spent_ms[2]);
}

static inline __attribute__((always_inline)) void touch(volatile char *pages, int count)
{
	for (int i = 0; i < count; i++)
		pages[i * getpagesize()] = 1;
}
NOINLINE void touches_front(char *pages, int count) { touch(pages, count); }
NOINLINE void touches_back(char *pages, int count) { touch(pages + count * getpagesize(), count); }

static void faults(int pages_per_half)
{
	size_t bytes = 2 * pages_per_half * getpagesize();
	char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int turn = 0; turn < 2000; turn++) {
		touches_front(pages, pages_per_half);
		touches_back(pages, pages_per_half);
		madvise(pages, bytes, MADV_DONTNEED);
	}
}

// Each child prints its pid and how long it has lived without running, from just before its fork.
static void children(int count)
{
	for (int i = 0; i < count; i++, usleep(3000)) {
		double forked_ms = clock_ms(CLOCK_MONOTONIC);
		if (fork())
			continue;
		usleep(1000000);
		printf("%d %.0f\n", getpid(), 1e3 * (clock_ms(CLOCK_MONOTONIC) - forked_ms - clock_ms(CLOCK_THREAD_CPUTIME_ID)));
		exit(0);
	}
	while (wait(NULL) > 0)
		;
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "periodic") == 0)
		periodic(atof(argv[2]), atof(argv[3]));
	else if (strcmp(argv[1], "callers") == 0)
		callers(atoi(argv[2]));
	else if (strcmp(argv[1], "faults") == 0)
		faults(atoi(argv[2]));
	else
		children(atoi(argv[2]));
}
