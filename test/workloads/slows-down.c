// Serves a steady stream of requests. Once the file named by its argument exists, encode_reply takes five times as long.
#include <unistd.h>
#include "spin.h"

NOINLINE void parse_request(void)
{
	spin_ms(12);
}

NOINLINE void encode_reply(int slow)
{
	spin_ms(slow ? 20 : 4);
}

int main(int argc, char **argv)
{
	while (argc > 1) {
		parse_request();
		encode_reply(access(argv[1], F_OK) == 0);
		usleep(20000);
	}
	return 2;
}
