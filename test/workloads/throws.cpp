// Survives a failed `new`, frees by every kind of `delete`, then leaks 40 MiB from `leaks` and prints "ok".
#include <cstdio>
#include <new>
#include "spin.h"

struct alignas(256) Wide {
	char bytes[1 << 17];
};
struct Plain {
	char bytes[1 << 17];
};
void *volatile kept;

extern "C" NOINLINE void frees_all()
{
	for (int i = 0; i < 100; i++) {
		delete static_cast<Plain *>(kept = new Plain);
		delete static_cast<Wide *>(kept = new Wide);
		delete[] static_cast<Plain *>(kept = new (std::nothrow) Plain[2]);
		operator delete(kept = operator new(1 << 17, std::nothrow), std::nothrow);
	}
}

extern "C" NOINLINE void leaks()
{
	for (int i = 0; i < 40; i++)
		kept = new char[1 << 20];
}

int main()
{
	try {
		volatile unsigned long too_much = 1ul << 62;
		kept = new char[too_much];
	} catch (std::bad_alloc &) {
		leaks();
		frees_all();
		puts("ok");
	}
}
