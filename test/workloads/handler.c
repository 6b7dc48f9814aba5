// A handler whose time divides evenly into running, sleeping, a lock and the network.
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>
#include "spin.h"

#define PART_MS 50

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static int sockets[2];

static void *answer(void *unused)
{
	for (char byte; read(sockets[1], &byte, 1) == 1;) {
		usleep(1000 * PART_MS);
		pthread_mutex_lock(&accounts);
		write(sockets[1], &byte, 1);
		usleep(1000 * PART_MS);
		pthread_mutex_unlock(&accounts);
	}
	return NULL;
}

NOINLINE void query(void)
{
	char byte = 0;
	write(sockets[0], &byte, 1);
	read(sockets[0], &byte, 1);
	NO_TAIL_CALL();
}

NOINLINE void handle(void)
{
	spin_ms(PART_MS);
	usleep(1000 * PART_MS);
	query();
	pthread_mutex_lock(&accounts);
	pthread_mutex_unlock(&accounts);
	NO_TAIL_CALL();
}

int main(void)
{
	pthread_t other;
	socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
	pthread_create(&other, NULL, answer, NULL);
	for (int i = 0; i < 10; i++)
		handle();
}
