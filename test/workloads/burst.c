// Sleeps for SECONDS, runs for 300 ms of the clock on the wall, and says when that was. Then it waits to be killed.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "spin.h"

NOINLINE void burst(double until_ms)
{
	while (clock_ms(CLOCK_REALTIME) < until_ms)
		spin_ms(0.1);
}

NOINLINE void dozes(double seconds)
{
	usleep(seconds * 1e6);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	dozes(atof(argv[1]));
	double from_ms = clock_ms(CLOCK_REALTIME);
	burst(from_ms + 300);
	printf("burst %.0f %.0f\n", from_ms, clock_ms(CLOCK_REALTIME));
	fflush(stdout);
	pause();
}
