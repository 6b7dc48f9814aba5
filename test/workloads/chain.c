// Spins for ever at the bottom of 26 different functions, whose frames all differ in size.
#include "spin.h"

NOINLINE void link_0(void) { spin_ms(1e9); }

#define LINK(number, callee)                      \
	NOINLINE void link_##number(void)         \
	{                                         \
		volatile char local[16 * number]; \
		local[0] = 1;                     \
		link_##callee();                  \
		NO_TAIL_CALL();                   \
	}

LINK(1, 0) LINK(2, 1) LINK(3, 2) LINK(4, 3) LINK(5, 4) LINK(6, 5) LINK(7, 6) LINK(8, 7) LINK(9, 8) LINK(10, 9)
LINK(11, 10) LINK(12, 11) LINK(13, 12) LINK(14, 13) LINK(15, 14) LINK(16, 15) LINK(17, 16) LINK(18, 17)
LINK(19, 18) LINK(20, 19) LINK(21, 20) LINK(22, 21) LINK(23, 22) LINK(24, 23) LINK(25, 24)

int main(void)
{
	link_25();
	NO_TAIL_CALL();
}
