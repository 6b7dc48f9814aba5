// Leaks 50 MiB through an allocator's own names, given as macros, after freeing four times as much.
#include <stddef.h>
#include "spin.h"

void *ALLOCATE(size_t, size_t);
void RELEASE(void *, size_t, int);
static void *volatile blocks[200];

NOINLINE void frees_all(void)
{
	for (int i = 0; i < 200; i++)
		blocks[i] = ALLOCATE(1 << 20, SECOND);
	for (int i = 0; i < 200; i++)
		RELEASE(blocks[i], 1 << 20, 0);
}

NOINLINE void leaks(void)
{
	for (int i = 0; i < 50; i++)
		blocks[i] = ALLOCATE(1 << 20, SECOND);
}

int main(void)
{
	frees_all();
	leaks();
	NO_TAIL_CALL();
}
