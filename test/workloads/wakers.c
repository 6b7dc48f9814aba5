// For two seconds, one thread or process keeps another waiting for 50 ms at a time, in the way that its argument names.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include "spin.h"

#define ROUNDS 30
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held, was_taken;
static char byte;

NOINLINE void works(void) { spin_ms(25); }
NOINLINE void naps(void) { usleep(25000); NO_TAIL_CALL(); }

NOINLINE void *holds_lock(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(&mutex);
		pthread_barrier_wait(&is_held);
		works();
		naps();
		pthread_mutex_unlock(&mutex);
		pthread_barrier_wait(&was_taken);
	}
	return NULL;
}

NOINLINE void stalls_on_lock(void) { pthread_mutex_lock(&mutex); NO_TAIL_CALL(); }
NOINLINE void stalls_on_read(int fd) { if (read(fd, &byte, 1) < 0) abort(); }
NOINLINE void stalls_on_timer(void) { usleep(50000); NO_TAIL_CALL(); }

NOINLINE void answers(int fd)
{
	for (int i = 0; i < ROUNDS; i++) {
		naps();
		naps();
		if (write(fd, &byte, 1) < 0)
			abort();
	}
}

static void reads_from_child(int ours, int theirs)
{
	if (fork() == 0) {
		prctl(PR_SET_NAME, "answerer");
		answers(theirs);
		_exit(0);
	}
	for (int i = 0; i < ROUNDS; i++)
		stalls_on_read(ours);
	wait(NULL);
}

int main(int argc, char **argv)
{
	int ends[2];
	if (!strcmp(argv[1], "mutex")) {
		pthread_t holder;
		pthread_barrier_init(&is_held, NULL, 2);
		pthread_barrier_init(&was_taken, NULL, 2);
		pthread_create(&holder, NULL, holds_lock, NULL);
		for (int i = 0; i < ROUNDS; i++) {
			pthread_barrier_wait(&is_held);
			stalls_on_lock();
			pthread_mutex_unlock(&mutex);
			pthread_barrier_wait(&was_taken);
		}
	} else if (!strcmp(argv[1], "pipe") && !pipe(ends)) {
		reads_from_child(ends[0], ends[1]);
	} else if (!strcmp(argv[1], "server")) {
		struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
		socklen_t length = sizeof(address);
		int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
		if (bind(listener, (void *)&address, length) || listen(listener, 1) || getsockname(listener, (void *)&address, &length) ||
		    connect(client, (void *)&address, length))
			abort();
		reads_from_child(client, accept(listener, NULL, NULL));
	} else {
		for (int i = 0; i < ROUNDS; i++)
			stalls_on_timer();
	}
}
