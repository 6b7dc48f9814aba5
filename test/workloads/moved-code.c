// Puts its own code into anonymous memory at the same address, as programs do to get huge pages, and spins there.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spin.h"

extern char _init[], _fini[];

NOINLINE void after_the_move(double ms) { spin_ms(ms); }

int main(int argc, char **argv)
{
	uintptr_t page = getpagesize(), start = (uintptr_t)_init & -page, bytes = ((uintptr_t)_fini + page - start) & -page;
	void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(copy, (void *)start, bytes);
	__builtin___clear_cache(copy, copy + bytes);
	if (mprotect(copy, bytes, PROT_READ | PROT_EXEC) ||
	    mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
		return 1;
	after_the_move(atof(argv[1]));
	NO_TAIL_CALL();
}
