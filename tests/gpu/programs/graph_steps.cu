/*
 * graph_steps HOW SECONDS: launches graphs, checks their sums, and prints how many steps it made.
 *
 * steady:  one graph and a wait      rare:    and now and then one of several others
 * ahead:   a wait each 50 steps      threads: another thread launches, and graphs are made anew
 * copies:  another thread copies
 */
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "../../../examples/cuda_check.h"

constexpr int NODES = 100, GRAPHS = 5;

__global__ void add(unsigned long long *sum)
{
	for (long long until = clock64() + 20000; clock64() < until;)
		;
	atomicAdd(sum, 1);
}

static cudaGraphExec_t capture(cudaStream_t stream, unsigned long long *sum)
{
	cudaGraph_t graph;
	cudaGraphExec_t made;
	CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	for (int node = 0; node < NODES; node++)
		add<<<1, 1, 0, stream>>>(sum);
	CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
	CUDA_CHECK(cudaGraphInstantiate(&made, graph));
	CUDA_CHECK(cudaGraphDestroy(graph));
	return made;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	std::string how = argv[1];
	cudaStream_t stream, other;
	unsigned long long *sums, wanted = 0, found;
	CUDA_CHECK(cudaMalloc(&sums, 2 * sizeof *sums));
	CUDA_CHECK(cudaMemset(sums, 0, 2 * sizeof *sums));
	CUDA_CHECK(cudaDeviceSynchronize());
	CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	CUDA_CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
	cudaGraphExec_t graphs[GRAPHS];
	for (cudaGraphExec_t &graph : graphs)
		graph = capture(stream, sums);

	std::atomic<bool> ended(false);
	std::thread beside([&] {
		while (how == "threads" && !ended) {
			add<<<1, 1, 0, other>>>(sums + 1);
			std::this_thread::sleep_for(std::chrono::microseconds(500));
		}
	});
	std::thread loader([&] {
		enum { BYTES = 16 << 20 };
		void *host, *device;
		CUDA_CHECK(cudaMallocHost(&host, BYTES));
		CUDA_CHECK(cudaMalloc(&device, BYTES));
		while (how == "copies" && !ended) {
			CUDA_CHECK(cudaMemcpyAsync(device, host, BYTES, cudaMemcpyDefault, other));
			std::this_thread::sleep_for(std::chrono::microseconds(500));
		}
	});
	using clock = std::chrono::steady_clock;
	long steps = 0;
	for (auto end = clock::now() + std::chrono::duration<double>(atof(argv[2]));
	     clock::now() < end; steps++) {
		if (how == "threads" && steps % 40 == 0) {
			CUDA_CHECK(cudaGraphExecDestroy(graphs[0]));
			graphs[0] = capture(stream, sums);
		}
		bool is_rare = how == "rare" && steps % 7 == 0;
		CUDA_CHECK(cudaGraphLaunch(graphs[is_rare ? 1 + steps % (GRAPHS - 1) : 0], stream));
		wanted += NODES;
		if (how != "ahead" || steps % 50 == 0)
			CUDA_CHECK(cudaStreamSynchronize(stream));
	}
	ended = true;
	beside.join();
	loader.join();
	CUDA_CHECK(cudaDeviceSynchronize());
	CUDA_CHECK(cudaMemcpy(&found, sums, sizeof found, cudaMemcpyDeviceToHost));
	printf("%ld\n", steps);
	return found != wanted;
}
