// A batch job that is always there, and at times holds the wiki's lock or takes its CPU.
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>
#include "../spin.h"

NOINLINE void copy_pages(void)
{
	int lock = open("pages.lock", O_RDONLY);
	flock(lock, LOCK_EX);
	usleep(1500000);
	close(lock);
}

NOINLINE void compress_archive(void)
{
	for (volatile int block = 0; block < 20000000; block++)
		;
}

static void *compress_loop(void *unused)
{
	for (;;)
		access("noisy-neighbour", F_OK) ? (void)usleep(200000) : compress_archive();
}

int main(void)
{
	pthread_t thread;
	for (int count = 0; count < 6; count++)
		pthread_create(&thread, NULL, compress_loop, NULL);
	for (;; usleep(100000))
		if (!access("file-lock", F_OK))
			copy_pages();
}
