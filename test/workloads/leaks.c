// Two threads leak known amounts beside one that frees all it takes. With "wait", it starts at a line on standard
// input and stays until the end of it; with "seccomp", under a filter that kills for any call it does not know;
// with "churn", it allocates and frees without end.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#include "spin.h"

static void *volatile kept;
static volatile size_t too_much = -1ul >> 2;

// 80,000,000 bytes.
NOINLINE void *leaks_small(void *unused)
{
	for (int i = 0; i < 20000; i++)
		kept = malloc(4000);
	return NULL;
}

// 400 times 450,560 bytes.
NOINLINE void *leaks_every_way(void *unused)
{
	for (int i = 0; i < 400; i++) {
		void *block;
		kept = calloc(10, 4096);
		kept = block = malloc(100);
		kept = block = realloc(block, 204800);
		kept = realloc(block, too_much);
		kept = malloc(too_much);
		kept = aligned_alloc(64, 40960);
		kept = memalign(128, 40960);
		if (posix_memalign(&block, 256, 40960) == 0)
			kept = block;
		kept = block = mmap(0, 147456, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		munmap(block, 65536);
	}
	return NULL;
}

NOINLINE void *frees_all(void *unused)
{
	for (int i = 0; i < 10000; i++) {
		void *volatile block = malloc(1 + i * 37 % 300000);
		block = realloc(block, 1 + i * 91 % 300000);
		free(block);
	}
	return NULL;
}

// musl's compiler has no kernel headers.
#if __has_include(<linux/seccomp.h>)
#include <linux/filter.h>
#include <linux/seccomp.h>

static void filter_system_calls(void)
{
	// The numbers from 335 to 423 are unassigned on x86-64, apart from those that uprobes use.
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 335, 0, 2),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 424, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		exit(1);
}
#else
#define filter_system_calls abort
#endif

int main(int argc, char **argv)
{
	void *(*work[])(void *) = { leaks_small, leaks_every_way, frees_all };
	pthread_t threads[3];
	int waits = argc > 1;
	if (waits && !strcmp(argv[1], "seccomp"))
		filter_system_calls();
	setbuf(stdout, NULL);
	puts("ready");
	if (waits)
		getchar();
	while (waits && !strcmp(argv[1], "churn"))
		frees_all(NULL);
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, work[i], NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	puts("leaked");
	while (waits && getchar() != EOF)
		;
}
