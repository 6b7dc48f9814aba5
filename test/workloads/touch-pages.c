// Touches 256 MiB, in small pages or with a request for huge ones, and reserves as much again without touching it.
#include <string.h>
#include <sys/mman.h>
#include "spin.h"

#define BYTES (256 << 20)

static char *reserve(void) { return mmap(0, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

NOINLINE void touches(volatile char *memory)
{
	for (long at = 0; at < BYTES; at += 1024)
		memory[at] = 1;
}

int main(int argc, char **argv)
{
	char *memory = reserve();
	madvise(memory, BYTES, strcmp(argv[1], "huge") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
	touches(memory);
	return reserve() == MAP_FAILED;
}
