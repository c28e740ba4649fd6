/*
 * diarist DIARY SEED STEPS [MISCHIEF STEP]: an OpenCL program that notes what it does in a mapped
 * file, which outlives any kill and owes nothing to kerntap. diary.py reads it.
 *
 * Each step calls `leaf` a random number of times, and runs one of two kernels on a random number
 * of fresh pages, which take a fault each. The mischief comes before the given step; at -1, before
 * OpenCL is started.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "../../examples/opencl.h"

enum { MOST_PAGES = 48, PAGE_BYTES = 4096, MOST_LEAVES = 600, OWN_FILES = 32, STATUS = 7 };

struct entry {
	int64_t kernel, pages, leaves, before_ns, after_ns;
};

struct diary {
	int64_t pid;
	_Atomic int64_t begun, done;
	struct entry entries[];
};

static const char source[] =
	"kernel void even(global char *pages) { pages[get_global_id(0) * 4096] = 2; }\n"
	"kernel void odd(global char *pages) { pages[get_global_id(0) * 4096] = 1; }\n";

static cl_command_queue queue;
static cl_kernel kernels[2];
static char *pages;
static volatile long total;
static int own_files_end = 3;

static int64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((noinline)) static void leaf(void)
{
	total++;
}

__attribute__((noinline)) static void step(const struct entry *entry)
{
	for (int i = 0; i < entry->leaves; i++)
		leaf();
	size_t items = (size_t)entry->pages, one = 1;
	madvise(pages, MOST_PAGES * PAGE_BYTES, MADV_DONTNEED);
	CL_CHECK(clEnqueueNDRangeKernel(queue, kernels[entry->kernel], 1, NULL, &items, &one, 0,
					NULL, NULL));
	CL_CHECK(clFinish(queue));
	total += pages[(items - 1) * PAGE_BYTES];
}

static void prepare(void)
{
	struct cl_setup setup = cl_setup(source);
	queue = CL_MAKE(clCreateCommandQueueWithProperties, setup.context, setup.device, NULL);
	pages = mmap(NULL, MOST_PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, MOST_PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
	cl_mem buffer = CL_MAKE(clCreateBuffer, setup.context, CL_MEM_USE_HOST_PTR,
				MOST_PAGES * PAGE_BYTES, pages);
	for (int i = 0; i < 2; i++) {
		kernels[i] = CL_MAKE(clCreateKernel, setup.program, i ? "odd" : "even");
		CL_CHECK(clSetKernelArg(kernels[i], 0, sizeof(cl_mem), &buffer));
	}
}

static void overwrite_shared_memory(bool with_zeros, unsigned seed)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	for (char line[512]; maps && fgets(line, sizeof line, maps);) {
		char *rest, *from = (char *)strtoull(line, &rest, 16),
			    *to = (char *)strtoull(rest + 1, NULL, 16);
		for (char *at = from; at < to && (at > from || strstr(line, "memfd:kerntap")); at++)
			*at = (char)(with_zeros ? 0 : rand_r(&seed));
	}
	if (maps)
		fclose(maps);
}

static void do_mischief(const char *name, const char *diary, unsigned seed)
{
#define IS(word) (strcmp(name, word) == 0)
	if (IS("close")) {
		closefrom(3);
		while (own_files_end < OWN_FILES && open(diary, O_RDONLY) == own_files_end)
			own_files_end++;
	} else if (IS("no-descriptors") || IS("no-files")) {
		setrlimit(IS("no-files") ? RLIMIT_FSIZE : RLIMIT_NOFILE, &(struct rlimit){ 0, 0 });
		closefrom(3);
	} else if (IS("clearenv")) {
		clearenv();
		setenv("PATH", "/usr/bin:/bin", 1); /* PoCL runs the linker */
	} else if (IS("scribble") || IS("zeros")) {
		overwrite_shared_memory(IS("zeros"), seed);
	} else if (IS("stop-collector")) {
		kill(getppid(), SIGSTOP);
	} else if (!IS("daemon") || daemon(1, 1) != 0) {
		exit(2);
	}
}

/* They took the numbers of those that were closed, and nobody else may read or close them. */
static bool own_files_are_untouched(void)
{
	for (int fd = 3; fd < own_files_end; fd++)
		if (lseek(fd, 0, SEEK_CUR) != 0)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	struct diary *diary = MAP_FAILED;
	int fd = argc >= 4 ? open(argv[1], O_RDWR) : -1;
	if (fd >= 0)
		diary = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE,
			     MAP_SHARED, fd, 0);
	if (diary == MAP_FAILED)
		return 2;
	close(fd);
	diary->pid = getpid();
	unsigned seed = (unsigned)strtoul(argv[2], NULL, 10);
	long mischief_step = argc == 6 ? strtol(argv[5], NULL, 10) : -2;
	if (mischief_step == -1)
		do_mischief(argv[4], argv[1], seed);
	prepare();

	for (long steps = strtol(argv[3], NULL, 10); diary->done < steps; diary->done++) {
		struct entry *entry = &diary->entries[diary->done];
		if (diary->done == mischief_step)
			do_mischief(argv[4], argv[1], seed);
		entry->kernel = rand_r(&seed) % 2;
		entry->pages = 1 + rand_r(&seed) % MOST_PAGES;
		entry->leaves = rand_r(&seed) % MOST_LEAVES;
		usleep(1000);
		entry->before_ns = now_ns();
		diary->begun++;
		step(entry);
		entry->after_ns = now_ns();
	}
	printf("%ld\n", total);
	return own_files_are_untouched() ? STATUS : 3;
}
