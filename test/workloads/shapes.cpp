// Spends SECONDS (or one) in a template's method, reached through a virtual call and the standard library.
#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include "spin.h"

namespace shop {
struct Priced {
	virtual long total(int rounds) const = 0;
};

template <typename Key> struct Cart : Priced {
	NOINLINE long total(int rounds) const override
	{
		std::map<Key, long> prices;
		for (int i = 0; i < rounds; i++)
			prices[std::to_string(i * 7919 % 1000)] += i;
		return prices.size();
	}
};
}

int main(int argc, char **argv)
{
	double each_ms = 500 * (argc > 1 ? std::stod(argv[1]) : 1);
	shop::Cart<std::string> cart;
	std::function<void()> shop = [&] {
		while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < each_ms)
			static_cast<shop::Priced &>(cart).total(5000);
	};
	std::thread(shop).join();
	shop();
}
