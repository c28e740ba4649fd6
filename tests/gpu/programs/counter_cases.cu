/* Kernels whose counters follow from arithmetic; argv[1] names the scenario. */
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <string.h>

#include "../../../examples/cuda_check.h"

enum { ITEMS = 1 << 27, BLOCK = 256, STEPS = 4096 };

/* Reads 8 and writes 4 bytes an item, far more in all than the caches hold. */
__global__ void add(const float4 *a, const float4 *b, float4 *sum)
{
	size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
	sum[i] = make_float4(a[i].x + b[i].x, a[i].y + b[i].y, a[i].z + b[i].z, a[i].w + b[i].w);
}

/* 4 * STEPS fused multiply-adds a thread. */
__global__ void crunch(float *out, float factor)
{
	float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
#pragma unroll 64
	for (int i = 0; i < STEPS; i++) {
		a = fmaf(a, factor, b);
		b = fmaf(b, factor, c);
		c = fmaf(c, factor, d);
		d = fmaf(d, factor, factor);
	}
	out[blockIdx.x * blockDim.x + threadIdx.x] = a;
}

__global__ void tiny(unsigned *total)
{
	if (blockIdx.x == 0 && threadIdx.x == 0)
		atomicAdd(total, 1);
}

static void known(unsigned *total, int repeats)
{
	float4 *data;
	CUDA_CHECK(cudaMalloc(&data, 3 * sizeof(float) * ITEMS));
	CUDA_CHECK(cudaMemset(data, 1, 3 * sizeof(float) * ITEMS));
	for (int i = 0; i < repeats; i++) {
		add<<<ITEMS / 4 / BLOCK, BLOCK>>>(data, data + ITEMS / 4, data + ITEMS / 2);
		nvtxRangePushA("arithmetic");
		crunch<<<4096, BLOCK>>>((float *)data, 0.5F);
		nvtxRangePop();
		tiny<<<i + 1, 32>>>(total);
	}
}

static void graphs(unsigned *total)
{
	cudaStream_t stream;
	cudaGraph_t graph;
	cudaGraphExec_t runnable;
	CUDA_CHECK(cudaStreamCreate(&stream));
	tiny<<<1, 32, 0, stream>>>(total);
	CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int i = 0; i < 3; i++)
		tiny<<<7, 32, 0, stream>>>(total);
	CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
	CUDA_CHECK(cudaGraphInstantiate(&runnable, graph));
	for (int i = 0; i < 2; i++) {
		CUDA_CHECK(cudaGraphLaunch(runnable, stream));
		tiny<<<2, 32, 0, stream>>>(total);
	}
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	unsigned *total, ran;
	CUDA_CHECK(cudaMalloc(&total, sizeof *total));
	CUDA_CHECK(cudaMemset(total, 0, sizeof *total));
	if (strcmp(name, "known") == 0) {
		known(total, argc > 2 ? atoi(argv[2]) : 3);
	} else if (strcmp(name, "graphs") == 0) {
		graphs(total);
	} else if (strcmp(name, "killed") == 0) {
		for (int i = 0; i < 1100; i++)
			tiny<<<1, 32>>>(total);
		raise(SIGKILL);
	} else {
		return 2;
	}
	CUDA_CHECK(cudaMemcpy(&ran, total, sizeof ran, cudaMemcpyDeviceToHost));
	printf("%u\n", ran);
	return 0;
}
