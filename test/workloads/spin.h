// Burns a given amount of the calling thread's CPU time, so that shares hold however busy the machine is.
#include <time.h>

#define NOINLINE __attribute__((noinline, noclone))
// Keeps the call before it from becoming a jump, which would leave no frame.
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) double clock_ms(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void spin_ms(double ms)
{
	double until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms;
	do {
		for (volatile int i = 0; i < 20000; i++)
			;
	} while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < until);
}
