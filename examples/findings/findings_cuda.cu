/* Every fault that a program can cause, in CUDA; see findings.h. */
#include "../cuda_check.h"
#include "findings.h"

enum { BLOCK = 256, ITEMS = 1 << 18, BYTES = 256 << 20, HUGE_SHARED_BYTES = 48 << 10 };

/* Bound by arithmetic. */
__global__ void iterate(float *data, int items, int rounds)
{
	for (int item = blockIdx.x * blockDim.x + threadIdx.x; item < items;
	     item += gridDim.x * blockDim.x) {
		float value = data[item];
		for (int i = 0; i < rounds; i++)
			value = value * 0.5f + 1;
		data[item] = value;
	}
}

/* Bound by memory: one element a thread. */
template <typename element> __global__ void move(const element *from, element *to)
{
	size_t item = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
	to[item] = from[item];
}

static cudaStream_t stream;
static char *from, *to;

static void prepare(void)
{
	CUDA_CHECK(cudaStreamCreate(&stream));
	CUDA_CHECK(cudaMalloc(&from, BYTES));
	CUDA_CHECK(cudaMalloc(&to, BYTES));
	/* Loads the kernels now, so that their first launch is like the others. */
	cudaFuncAttributes attributes;
	CUDA_CHECK(cudaFuncGetAttributes(&attributes, iterate));
	CUDA_CHECK(cudaFuncGetAttributes(&attributes, move<char>));
	CUDA_CHECK(cudaFuncGetAttributes(&attributes, move<uint4>));
}

static void finish(void)
{
	CUDA_CHECK(cudaGetLastError());
	CUDA_CHECK(cudaStreamSynchronize(stream));
}

static void launch(void *data, int rounds, int items = ITEMS)
{
	iterate<<<items / BLOCK, BLOCK, 0, stream>>>((float *)data, items, rounds);
}

static void launch_many_tiny(void)
{
	for (int i = 0; i < 500; i++)
		launch(to, 1, BLOCK);
}

static void launch_bound(bool fixed)
{
	cudaGraph_t graph;
	cudaGraphExec_t ready = NULL;
	if (fixed) {
		CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
		launch_many_tiny();
		CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
		CUDA_CHECK(cudaGraphInstantiateWithFlags(&ready, graph, 0));
		CUDA_CHECK(cudaGraphUpload(ready, stream));
	}
	example_start();
	for (int step = 0; step < 40; step++) {
		if (fixed)
			CUDA_CHECK(cudaGraphLaunch(ready, stream));
		else
			launch_many_tiny();
	}
}

static void needless_sync(bool fixed)
{
	example_start();
	for (int i = 0; i < 2000; i++) {
		launch(to, 2000);
		if (!fixed)
			finish();
	}
}

static void pageable_copies(bool fixed)
{
	const size_t bytes = 32 << 20;
	void *input = NULL;
	if (fixed)
		CUDA_CHECK(cudaMallocHost(&input, bytes));
	else if (!(input = malloc(bytes)))
		exit(1);
	memset(input, 1, bytes);
	example_start();
	for (int i = 0; i < 30; i++) {
		CUDA_CHECK(cudaMemcpyAsync(to, input, bytes, cudaMemcpyHostToDevice, stream));
		launch(to, 10000);
	}
}

static void tiny_copies(bool fixed)
{
	const size_t bytes = 128 << 10, at_once = fixed ? bytes : 256;
	char *input;
	CUDA_CHECK(cudaMallocHost(&input, bytes));
	memset(input, 1, bytes);
	example_start();
	for (int step = 0; step < 20; step++) {
		for (size_t at = 0; at < bytes; at += at_once)
			CUDA_CHECK(cudaMemcpyAsync(to + at, input + at, at_once,
						   cudaMemcpyHostToDevice, stream));
		launch(to, 10000);
	}
}

static void allocation_in_loop(bool fixed)
{
	example_start();
	for (int i = 0; i < 100; i++) {
		void *scratch = to;
		if (!fixed)
			CUDA_CHECK(cudaMalloc(&scratch, 64 << 20));
		launch(scratch, 10000);
		if (!fixed)
			CUDA_CHECK(cudaFree(scratch));
	}
}

/* Shared memory that it never uses leaves room for only four small blocks on a multiprocessor. */
static void low_occupancy(bool fixed)
{
	const int block = fixed ? BLOCK : 32;
	example_start();
	for (int i = 0; i < 40; i++)
		move<<<BYTES / sizeof(uint4) / block, block, fixed ? 0 : HUGE_SHARED_BYTES,
		       stream>>>((const uint4 *)from, (uint4 *)to);
}

static void small_grid(bool fixed)
{
	example_start();
	for (int i = 0; i < 20; i++)
		iterate<<<fixed ? ITEMS / BLOCK : 8, BLOCK, 0, stream>>>((float *)to, ITEMS, 10000);
}

static void memory_bound(bool fixed)
{
	example_start();
	for (int i = 0; i < 10; i++) {
		if (fixed)
			move<<<BYTES / sizeof(uint4) / BLOCK, BLOCK, 0, stream>>>(
				(const uint4 *)from, (uint4 *)to);
		else
			move<<<BYTES / BLOCK, BLOCK, 0, stream>>>((const char *)from, to);
	}
}

int main(int argc, char **argv)
{
	static const struct example examples[] = {
		{ "launch_bound", launch_bound },
		{ "needless_sync", needless_sync },
		{ "pageable_copies", pageable_copies },
		{ "tiny_copies", tiny_copies },
		{ "allocation_in_loop", allocation_in_loop },
		{ "low_occupancy", low_occupancy },
		{ "small_grid", small_grid },
		{ "memory_bound", memory_bound },
		{ "lock_contention", lock_contention },
		{ NULL, NULL },
	};
	return example_main(argc, argv, examples, prepare, finish);
}
