// Stands for a JIT compiler: it spins for MILLISECONDS in code that it made, and names that in a perf map.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spin.h"

// Each sets up a frame, counts its argument down, and returns.
#if defined(__x86_64__)
static const char CODE[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
#else
static const unsigned CODE[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#endif

int main(int argc, char **argv)
{
	char path[64];
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, CODE, sizeof(CODE));
	__builtin___clear_cache(code, code + sizeof(CODE));
	sprintf(path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	// With a second argument, that many lines for other code come first.
	for (long line = argc > 2 ? atol(argv[2]) : 0; line > 0; line--)
		fprintf(map, "%lx 40 JS:*f%ld\n", (long)code + 64 * line, line);
	fprintf(map, "%lx 40 made_at_run_time\n", (long)code);
	fclose(map);
	for (double until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + atof(argv[1]); clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;)
		((void (*)(long))code)(1000000);
	if (argc > 3)
		pause();
}
