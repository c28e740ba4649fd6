/* replay-runs MIB RUNS LENGTH: with that much memory allocated, times runs of a tiny kernel,
 * waiting after each run. One more run comes first, untimed, in which a profiler starts up. */
#include <chrono>

#include "../../examples/cuda_check.h"

__global__ void tick(unsigned *total)
{
	atomicAdd(total, 1);
}

static void run(unsigned *total, long length)
{
	for (long i = 0; i < length; i++)
		tick<<<1, 1>>>(total);
	CUDA_CHECK(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fputs("Usage: replay-runs MIB RUNS LENGTH\n", stderr);
		return 2;
	}
	long runs = atol(argv[2]), length = atol(argv[3]);
	unsigned *total, ran;
	CUDA_CHECK(cudaMalloc(&total, (size_t)atol(argv[1]) << 20));
	CUDA_CHECK(cudaMemset(total, 0, sizeof *total));
	run(total, 1);
	auto began = std::chrono::steady_clock::now();
	for (long i = 0; i < runs; i++)
		run(total, length);
	std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
	CUDA_CHECK(cudaMemcpy(&ran, total, sizeof ran, cudaMemcpyDeviceToHost));
	printf("%f\n", took.count());
	return ran != 1 + runs * length;
}
