/*
 * diarist DIARY SEED STEPS: an OpenCL program that notes what it does in a mapped file, which
 * outlives any kill and owes nothing to kerntap. diary.py reads it.
 *
 * Each step calls `leaf` a random number of times, and runs one of two kernels on a random number
 * of fresh pages, which take a fault each.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../../examples/opencl.h"

enum { MOST_PAGES = 48, PAGE_BYTES = 4096, MOST_LEAVES = 600, STATUS = 7 };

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

int main(int argc, char **argv)
{
	struct diary *diary = MAP_FAILED;
	int fd = argc == 4 ? open(argv[1], O_RDWR) : -1;
	if (fd >= 0)
		diary = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE,
			     MAP_SHARED, fd, 0);
	if (diary == MAP_FAILED)
		return 2;
	close(fd);
	diary->pid = getpid();
	prepare();

	unsigned seed = (unsigned)strtoul(argv[2], NULL, 10);
	for (long steps = strtol(argv[3], NULL, 10); diary->done < steps; diary->done++) {
		struct entry *entry = &diary->entries[diary->done];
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
	return STATUS;
}
