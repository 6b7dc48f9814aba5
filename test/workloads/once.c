// Calls a function on the lines before and after a hot loop, until it is killed.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) long total(long rounds)
{
	long sum = rand(); // once
	for (long index = 0; index < rounds; index++)
		sum = (sum * 31 + index) % 65521;
	return sum + rand(); // once
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		total(300000);
}
