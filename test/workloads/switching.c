// Allocates while it leaves functions in unusual ways, then leaks 40 MiB from `leaks` and prints "ok".
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include "spin.h"

enum { ROUNDS = 150, STACK_BYTES = 1 << 18 };
static ucontext_t fibers[2], home;
static sigjmp_buf escape;
static char stacks[2][STACK_BYTES];
static volatile int running, rounds;
static void *volatile kept;

static void maps_for_a_moment(void)
{
	munmap(mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 1 << 16);
}

static void tick(int on)
{
	struct itimerval every = { { 0, on * 2000 }, { 0, on * 2000 } };
	setitimer(ITIMER_REAL, &every, NULL);
}

static void maps_in_handler(int signal) { rounds++, maps_for_a_moment(); }
static void jumps_out(int signal) { rounds++, siglongjmp(escape, 1); }

static void switches(int signal)
{
	int from = running;
	rounds++, running = !from;
	swapcontext(&fibers[from], &fibers[!from]);
}

static void preempted_fiber(void)
{
	while (rounds < ROUNDS)
		maps_for_a_moment();
	tick(0);
}

static void yielding_fiber(void)
{
	while (rounds < ROUNDS) {
		void *volatile block = malloc(100000);
		switches(0);
		free(block);
	}
}

static void run_fibers(void (*body)(void))
{
	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
		fibers[i].uc_link = &home;
		makecontext(&fibers[i], body, 0);
	}
	tick(body == preempted_fiber);
	swapcontext(&home, &fibers[0]);
}

NOINLINE void leaks(void)
{
	for (int i = 0; i < 40; i++)
		kept = malloc(1 << 20);
}

int main(int argc, char **argv)
{
	char other_stack[1 << 16];
	if (strcmp(argv[1], "signal-stack") == 0) {
		// Above the frames that it interrupts, which is what return probes cannot bear.
		sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = maps_in_handler, .sa_flags = SA_ONSTACK }, NULL);
		for (tick(1); rounds < ROUNDS;)
			free(kept = malloc(5000));
	} else if (strcmp(argv[1], "longjmp") == 0) {
		signal(SIGALRM, jumps_out);
		if (!sigsetjmp(escape, 1))
			tick(1);
		while (rounds < ROUNDS)
			maps_for_a_moment();
	} else {
		signal(SIGALRM, switches);
		run_fibers(strcmp(argv[1], "preempted") == 0 ? preempted_fiber : yielding_fiber);
	}
	tick(0);
	leaks();
	puts("ok");
}
