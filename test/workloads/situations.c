// Spins for MILLISECONDS in the situation that its first argument names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#include "spin.h"

static double ms;
static volatile sig_atomic_t is_handled;

NOINLINE void in_handler(int signal)
{
	spin_ms(ms);
	is_handled = 1;
}

NOINLINE void interrupted(void)
{
	signal(SIGALRM, in_handler);
	ualarm(1000, 0);
	while (!is_handled)
		;
}

// Short calls, so that many samples fall in PLT stubs, prologues, epilogues and the vDSO.
NOINLINE void short_calls(void)
{
	for (double until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms; clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;)
		for (int i = 0; i < 2000; i++)
			clock_ms(CLOCK_MONOTONIC), rand(), free(malloc(i));
}

NOINLINE void realigned(int bytes)
{
	volatile char aligned[64] __attribute__((aligned(64))), variable[bytes];
	aligned[0] = variable[0] = 1;
	in_handler(aligned[0]);
	NO_TAIL_CALL();
}

NOINLINE void *outliving(void *name)
{
	prctl(PR_SET_NAME, name);
	usleep(50000);
	spin_ms(ms);
	return NULL;
}

// Calls a function from assembly that has no unwind data, with the stack pointer kept where no unwinder looks.
void secret_frame(int argument, void (*function)(int));
__asm__(".text; .type secret_frame, %function; secret_frame:"
#ifdef __x86_64__
	"push %r12; mov %rsp, %r12; and $-64, %rsp; call *%rsi; mov %r12, %rsp; pop %r12; ret;"
#else
	"stp x19, x30, [sp, -16]!; mov x19, sp; and sp, x19, -64; blr x1; mov sp, x19; ldp x19, x30, [sp], 16; ret;"
#endif
	".size secret_frame, . - secret_frame");

NOINLINE void before_exec(void) { spin_ms(ms); }

NOINLINE void load_and_call(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);
	((void (*)(double))dlsym(library, name))(ms);
	dlclose(library);
}

int main(int argc, char **argv)
{
	const char *situation = argv[1];
	pthread_t thread;
	ms = atof(argv[2]);
	if (!strcmp(situation, "signal"))
		interrupted();
	if (!strcmp(situation, "short-calls"))
		short_calls();
	if (!strcmp(situation, "realigned"))
		realigned(argc * 100);
	if (!strcmp(situation, "secret-frame"))
		secret_frame(0, in_handler);
	if (!strcmp(situation, "dlopen"))
		for (int i = 3; i < argc; i += 2)
			load_and_call(argv[i], argv[i + 1]);
	if (!strcmp(situation, "exec")) {
		before_exec();
		execv(argv[3], argv + 3);
	}
	if (!strcmp(situation, "renamed")) {
		prctl(PR_SET_NAME, argv[3]);
		before_exec();
	}
	if (!strcmp(situation, "main-exits")) {
		pthread_create(&thread, NULL, outliving, "worker");
		puts("ready");
		fflush(stdout);
		pthread_exit(NULL);
	}
	NO_TAIL_CALL();
}
