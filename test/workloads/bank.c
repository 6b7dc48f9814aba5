// Three clerks post entries under one lock, which an audit holds for most of the time.
#include <pthread.h>
#include <unistd.h>
#include "spin.h"

static pthread_mutex_t books = PTHREAD_MUTEX_INITIALIZER;

NOINLINE void post_entry(void)
{
	pthread_mutex_lock(&books);
	spin_ms(0.1);
	pthread_mutex_unlock(&books);
	NO_TAIL_CALL();
}

NOINLINE void *clerk(void *unused)
{
	for (;; usleep(1000))
		post_entry();
}

NOINLINE void audit_books(void)
{
	pthread_mutex_lock(&books);
	usleep(200000);
	pthread_mutex_unlock(&books);
	NO_TAIL_CALL();
}

int main(void)
{
	pthread_t thread;
	for (int i = 0; i < 3; i++)
		pthread_create(&thread, NULL, clerk, NULL);
	for (;; usleep(10000))
		audit_books();
}
