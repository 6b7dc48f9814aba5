// Answers queries steadily. AT seconds after its start, it rebuilds its index for two seconds.
#include <algorithm>
#include <cstdlib>
#include <unistd.h>
#include <vector>
#include "../spin.h"

static std::vector<int> terms(20000);

NOINLINE void answer_query() { spin_ms(1); }

NOINLINE void rebuild_index()
{
	for (double until = clock_ms(CLOCK_MONOTONIC) + 2000; clock_ms(CLOCK_MONOTONIC) < until;) {
		std::generate(terms.begin(), terms.end(), rand);
		std::sort(terms.begin(), terms.end());
	}
}

int main(int argc, char **argv)
{
	for (double at = clock_ms(CLOCK_MONOTONIC) + 1000 * atof(argv[1]);; usleep(20000)) {
		answer_query();
		if (clock_ms(CLOCK_MONOTONIC) > at)
			rebuild_index(), at = 1e18;
	}
}
