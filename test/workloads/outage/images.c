// libevent's HTTP server. Several services run it, and each has only the incidents that begin with its argument.
#include <event2/event.h>
#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "../spin.h"

static const char *service;
char *volatile kept;
int *volatile header;

// With `unlink`, the incident happens only once.
static int has(const char *incident, int once)
{
	char name[64];
	snprintf(name, sizeof(name), "%s-%s", service, incident);
	return !(once ? unlink(name) : access(name, F_OK));
}

NOINLINE void resize_image(void)
{
	for (volatile int pixel = 0; pixel < 1200000; pixel++)
		;
}

NOINLINE void decode_header(void)
{
	*header = 1;
	NO_TAIL_CALL();
}

NOINLINE void check_size(void)
{
	abort();
}

NOINLINE void cache_originals(void)
{
	for (;;) {
		kept = memset(malloc(1 << 20), 1, 1 << 20);
		for (volatile int pixel = 0; pixel < 8000000; pixel++)
			;
	}
}

NOINLINE void remember_image(void)
{
	kept = memset(malloc(20000), 1, 20000);
	NO_TAIL_CALL();
}

static void serve(struct evhttp_request *request, void *unused)
{
	if (has("fault", 1))
		decode_header();
	if (has("abort", 1))
		check_size();
	if (has("hoard", 1))
		cache_originals();
	if (has("leak", 0))
		remember_image();
	resize_image();
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

int main(int count, char **words)
{
	struct event_base *events = event_base_new();
	struct evhttp *server = evhttp_new(events);
	service = words[1];
	evhttp_set_gencb(server, serve, NULL);
	return evhttp_bind_socket(server, "127.0.0.1", atoi(words[2])) || event_base_dispatch(events);
}
