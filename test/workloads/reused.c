// Leaks small blocks that were just freed and large new ones, with one thread and then with two. Each takes another way
// through malloc. The callers' frames can only be found by their frame pointers.
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include "spin.h"

static void *volatile block;
static volatile size_t room = 64;

NOINLINE void leaks_reused(void)
{
	block = alloca(room);
	for (int i = 0; i < 1000; i++) {
		block = malloc(40);
		free(block);
		block = malloc(40);
	}
}

NOINLINE void leaks_new(void)
{
	block = alloca(room);
	for (int i = 0; i < 100; i++)
		block = malloc(300000);
}

NOINLINE void *work(void *unused)
{
	leaks_reused();
	leaks_new();
	return unused;
}

int main(void)
{
	pthread_t thread;
	work(NULL);
	pthread_create(&thread, NULL, work, NULL);
	return pthread_join(thread, NULL);
}
