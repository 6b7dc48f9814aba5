// Spends 60, 30 and 10% of SECONDS of CPU time in three functions that are inlined, through much library code.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <vector>
#include "spin.h"
#define INLINE inline __attribute__((always_inline))

namespace shop {
volatile long sink;

template <class Work> INLINE void during(double ms, Work work)
{
	for (double until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms; clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;)
		work();
}

struct Cart {
	std::vector<int> prices = std::vector<int>(5000);

	INLINE void sixty()
	{
		during(60, [&] {
			std::generate(prices.begin(), prices.end(), [seed = unsigned(sink)]() mutable { return seed = seed * 1103515245 + 12345; });
			std::sort(prices.begin(), prices.end());
			sink = prices[7];
		});
	}

	INLINE void thirty()
	{
		during(30, [&] {
			std::map<int, int> counts;
			for (int price : prices)
				counts[price % 64]++;
			sink = counts.size();
		});
	}

	INLINE void ten() { spin_ms(10); }
};
}

int main(int argc, char **argv)
{
	shop::Cart cart;
	puts("ready");
	fflush(stdout);
	for (int round = 0; round < atof(argv[1]) * 10; round++) {
		cart.sixty();
		cart.thirty();
		cart.ten();
	}
}
