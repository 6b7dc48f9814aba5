// Spends 60, 30 and 10% of SECONDS of CPU time in three functions, then prints the microseconds it used.
#include <stdio.h>
#include <stdlib.h>
#include "spin.h"

NOINLINE void sixty(void) { spin_ms(60); }
NOINLINE void thirty(void) { spin_ms(30); }
NOINLINE void ten(void) { spin_ms(10); }

int main(int argc, char **argv)
{
	for (int round = 0; round < atof(argv[1]) * 10; round++) {
		sixty();
		thirty();
		ten();
	}
	printf("%.0f\n", clock_ms(CLOCK_PROCESS_CPUTIME_ID) * 1000);
}
