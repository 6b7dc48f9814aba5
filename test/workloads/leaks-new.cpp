// Leaks 1,000 objects and 1,000 arrays of 1,000 bytes each, and deletes as many.
#include "spin.h"

struct Order {
	char bytes[1000];
};
static void *volatile kept;

NOINLINE void leaks_orders()
{
	for (int i = 0; i < 1000; i++) {
		kept = new Order;
		kept = new char[1000];
		Order *volatile order = new Order;
		delete order;
	}
}

int main()
{
	leaks_orders();
	NO_TAIL_CALL();
}
