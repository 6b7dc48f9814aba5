// The walkers as a plain program. It reads a scene, as test/replay/scene.ts writes it, and prints the frames.
//   walk SCENE       replays the scene's registers and memory
//   walk SCENE TID   takes them from a stopped thread instead, and also prints what it read
// The kernel and the C library each have a structure of this name.
#define sigaction kernel_sigaction
#include "runtimes/runtimes.h"
#undef sigaction

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_STEPS (8 * MAX_USER_FRAMES)

// As PTRACE_GETREGSET gives them on x86-64.
struct thread_registers {
	struct user_registers user;
	u64 thread_pointer, others[5];
};

struct piece {
	u64 address, bytes;
};

// Followed by the mappings, the blocks of the tables, and each piece of memory with its bytes.
static struct scene {
	u64 mappings, blocks, pieces;
	struct thread_registers registers;
	struct runtime runtime;
} *scene;

static struct mapping *mappings;
static struct table_block *blocks;
static struct walk walk;
static struct control settings = { .flags = WANT_RUNTIME_C_FRAMES };
static int live_memory = -1;

void *bpf_map_lookup_elem(void *map, const void *key)
{
	u32 index = *(const u32 *)key;
	if (map == &walks)
		return &walk;
	if (map == &control)
		return &settings;
	if (map == &thread_states || map == &code_headers)
		return NULL;
	struct table_block *block = map == &tables ? blocks + index * TABLE_CHUNK_BLOCKS : (struct table_block *)map + index;
	return block < blocks + scene->blocks ? block : NULL;
}

long bpf_map_update_elem(void *map, const void *key, const void *value, u64 flags) { return 0; }
int wants_names(u32 slot) { return true; }
int leave_uprobe_page(u32 slot, u64 mapping_start) { return false; }

long bpf_probe_read_user(void *into, u32 bytes, const void *from)
{
	u64 address = (u64)from;
	if (live_memory >= 0 && pread(live_memory, into, bytes, address) == bytes)
		return printf("read %llu %u\n", address, bytes), 0;
	struct piece *piece = (void *)(blocks + scene->blocks);
	for (u64 i = 0; i < scene->pieces; i++, piece = (void *)(piece + 1) + piece->bytes)
		if (address >= piece->address && address - piece->address <= piece->bytes && bytes <= piece->address + piece->bytes - address)
			return memcpy(into, (u8 *)(piece + 1) + (address - piece->address), bytes), 0;
	memset(into, 0, bytes);
	return -1;
}

int read_mapping(u32 slot, u64 address)
{
	for (u64 i = 0; i < scene->mappings; i++)
		if (holds(&mappings[i], address))
			return walk.mapping = mappings[i], true;
	return false;
}

static void print_bytes(const char *what, const void *bytes, size_t length)
{
	printf("%s ", what);
	for (size_t i = 0; i < length; i++)
		printf("%02x", ((const u8 *)bytes)[i]);
}

int send_names(u32 slot)
{
	print_bytes("names", walk.scratch, SCRATCH_BYTES);
	return printf(" %llu\n", walk.frames[walk.depth - 1].where);
}

static void take_from_thread(int id)
{
	char path[32];
	struct iovec registers = { &scene->registers, sizeof(scene->registers) };
	if (ptrace(PTRACE_SEIZE, id, 0, 0) || ptrace(PTRACE_INTERRUPT, id, 0, 0) || waitpid(id, NULL, __WALL) < 0 ||
	    ptrace(PTRACE_GETREGSET, id, NT_PRSTATUS, &registers))
		perror("ptrace"), exit(1);
	snprintf(path, sizeof(path), "/proc/%d/mem", id);
	live_memory = open(path, O_RDONLY);
	print_bytes("registers", &scene->registers, sizeof(scene->registers));
	printf("\n");
}

int main(int argc, char **argv)
{
	int file = open(argv[1], O_RDONLY);
	off_t bytes = lseek(file, 0, SEEK_END);
	scene = malloc(bytes);
	if (pread(file, scene, bytes, 0) != bytes)
		return perror(argv[1]), 1;
	mappings = (void *)(scene + 1);
	blocks = (void *)(mappings + scene->mappings);
	if (argc > 2)
		take_from_thread(atoi(argv[2]));

	struct task_struct task = { .thread = { scene->registers.thread_pointer } };
	struct walker walker = { &walk, &task, scene->runtime.id ? &scene->runtime : NULL };
	walk.task = (u64)&task;
	walk.max_depth = MAX_USER_FRAMES;
	walk.address_mask = -1;
	LOAD_REGISTERS(&walk, &scene->registers.user);
	printf("address %llu\n", walk.pc);
	if (prepare_steps(&walker))
		for (int i = 0; i < MAX_STEPS && goes_on(&walker, step(&walker)); i++)
			printf("address %llu\n", walk.pc - !walk.is_interrupted);
	for (u32 i = walk.depth; i-- > 0;)
		printf("frame %llu %u %u\n", walk.frames[i].where, walk.frames[i].offset, walk.frames[i].tag);
	printf("end %u\n", walk.key.end);
}
