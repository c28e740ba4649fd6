/* The synthetic dispatch program for CUDA. */
#include <utility>

#include "../cuda_check.h"
#include "dispatch.h"

template <int number> __global__ void tick(unsigned *total)
{
	if (blockIdx.x == 0 && threadIdx.x == 0)
		atomicAdd(total, 1);
}

static void (*kernels[DISPATCH_MOST_KERNELS])(unsigned *);
static cudaStream_t streams[DISPATCH_MOST_QUEUES];
static unsigned *total;

template <int... numbers> static void list_kernels(std::integer_sequence<int, numbers...>)
{
	((kernels[numbers] = tick<numbers>), ...);
}

static void dispatch_prepare(const struct dispatch_options *options)
{
	list_kernels(std::make_integer_sequence<int, DISPATCH_MOST_KERNELS>());
	CUDA_CHECK(cudaMalloc(&total, sizeof *total));
	CUDA_CHECK(cudaMemset(total, 0, sizeof *total));
	for (long i = 0; i < options->queues; i++)
		CUDA_CHECK(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
	cudaFuncAttributes attributes; /* asking loads the kernel, which then is not timed */
	for (long i = 0; i < options->kernels; i++)
		CUDA_CHECK(cudaFuncGetAttributes(&attributes, kernels[i]));
	CUDA_CHECK(cudaDeviceSynchronize());
}

static void dispatch_launch(long kernel, long queue)
{
	unsigned items = (unsigned)dispatch_options.items, block = items % 32 ? 1 : 32;
	kernels[kernel]<<<items / block, block, 0, streams[queue]>>>(total);
}

static void dispatch_wait(long queue)
{
	CUDA_CHECK(cudaStreamSynchronize(streams[queue]));
}

static long dispatch_total(void)
{
	unsigned ran;
	CUDA_CHECK(cudaMemcpy(&ran, total, sizeof ran, cudaMemcpyDeviceToHost));
	return ran;
}

int main(int argc, char **argv)
{
	return dispatch_main(argc, argv);
}
