// Runs COUNT distinct copies of itself from FOLDER, ten at a time. Each deletes its file, and blocks until
// someone else opens that, or for 100 ms.
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc == 1) {
		struct pollfd opened = { inotify_init(), POLLIN };
		inotify_add_watch(opened.fd, argv[0], IN_OPEN);
		unlink(argv[0]);
		return poll(&opened, 1, 100) < 0;
	}
	int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	for (int made = 1; made <= atoi(argv[1]); made++) {
		char path[4096];
		off_t from = 0;
		snprintf(path, sizeof(path), "%s/program-%d", argv[2], made);
		int copy = open(path, O_WRONLY | O_CREAT, 0700);
		sendfile(copy, self, &from, 1 << 24);
		close(copy);
		if (fork() == 0)
			return execl(path, path, NULL);
		if (made >= 10)
			wait(NULL);
		if (made % 500 == 0)
			fprintf(stderr, "ran %d\n", made);
	}
}
