/* A range writes what an earlier kernel allocated on the device's heap. Prints the count, 1. */
#include <kerntap/replay.h>

#include "../../../examples/cuda_check.h"

__device__ unsigned *count;
__device__ unsigned result;

__global__ void create()
{
	count = new unsigned(0);
}

__global__ void add_one()
{
	++*count;
}

__global__ void publish()
{
	result = *count;
}

int main()
{
	create<<<1, 1>>>();
	kerntap_replay_begin("heap");
	add_one<<<1, 1>>>();
	kerntap_replay_end();
	CUDA_CHECK(cudaDeviceSynchronize());
	publish<<<1, 1>>>();
	unsigned found;
	CUDA_CHECK(cudaMemcpyFromSymbol(&found, result, sizeof found));
	printf("%u\n", found);
	return 0;
}
