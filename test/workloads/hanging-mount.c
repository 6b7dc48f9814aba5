// Mounts FOLDER, with a copy of PROGRAM in it as `job`. While the file FLAG exists, it answers nothing.
// With a fourth argument, FOLDER is the /dev/fd/N of a mount that is already made.
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <string.h>
#include <unistd.h>

static int program;
static const char *flag;

static int hang(void)
{
	while (access(flag, F_OK) == 0)
		usleep(50000);
	return 0;
}

static int describe(const char *path, struct stat *into, struct fuse_file_info *file)
{
	hang();
	fstat(program, into);
	if (strcmp(path, "/") == 0)
		into->st_mode = S_IFDIR | 0755;
	return strcmp(path, "/") == 0 || strcmp(path, "/job") == 0 ? 0 : -ENOENT;
}

static int opened(const char *path, struct fuse_file_info *file)
{
	file->keep_cache = 1;
	return hang();
}

static int closed(const char *path, struct fuse_file_info *file) { return hang(); }

static int fetch(const char *path, char *into, size_t bytes, off_t at, struct fuse_file_info *file)
{
	return hang() + pread(program, into, bytes, at);
}

int main(int argc, char **argv)
{
	struct fuse_operations calls = { .getattr = describe, .open = opened, .flush = closed, .read = fetch };
	char *words[] = { argv[0], "-f", argc > 4 ? "-oro" : "-oallow_other,max_threads=64", argv[1] };
	program = open(argv[2], O_RDONLY);
	flag = argv[3];
	return fuse_main(4, words, &calls, NULL);
}
