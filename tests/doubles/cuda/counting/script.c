/* Carries out its arguments, in pairs of a command and a number, and prints the result. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../double.h"
#include "counting.h"

#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name

struct launch {
	CUfunction function;
	unsigned grid[3], block[3], shared_bytes;
	void *stream, *arguments, *extra;
};

static const char *name = "kernel";
static struct CUgraph_st graph;
static CUgraph runnable;

static CUresult run_launch(void *parameters)
{
	if (!((struct launch *)parameters)->grid[0])
		return CUDA_ERROR_INVALID_VALUE;
	double_run_kernel(name, ((struct launch *)parameters)->grid[0], 0);
	return CUDA_SUCCESS;
}

static CUresult succeed(void *parameters)
{
	return CUDA_SUCCESS;
}

static CUDA_KERNEL_NODE_PARAMS kernel_of(unsigned blocks)
{
	return (CUDA_KERNEL_NODE_PARAMS){ (CUfunction)name, blocks, 1, 1, 1, 1, 1 };
}

static void launch_graph(unsigned times)
{
	if (!runnable) {
		cuGraphClone(&runnable, &graph);
		double_call(CALL(cuGraphInstantiateWithFlags), NULL,
			    (void *[]){ (void *)&runnable, &graph, NULL }, succeed);
		memset(&graph, 0, sizeof graph); /* as if it were destroyed */
	}
	while (times--)
		double_call(CALL(cuGraphLaunch), NULL, (void *[]){ runnable, NULL },
			    double_run_graph);
}

static void update_first_node(CUpti_CallbackId id, unsigned blocks)
{
	runnable->nodes[0].kernel = kernel_of(blocks);
	double_call(id, NULL, (void *[]){ runnable, graph.nodes, &runnable->nodes[0].kernel },
		    succeed);
}

int main(int argc, char **argv)
{
	double_start();
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *command = argv[i];
		unsigned number = (unsigned)strtoul(argv[i + 1], NULL, 10);
		struct launch launch = { (CUfunction)name, { number, 1, 1 }, { 1, 1, 1 } };
		if (strcmp(command, "name") == 0)
			name = argv[i + 1];
		else if (strcmp(command, "launch") == 0)
			double_call(CALL(cuLaunchKernel), name, &launch, run_launch);
		else if (strcmp(command, "node") == 0)
			graph.nodes[graph.count++].kernel = kernel_of(number);
		else if (strcmp(command, "node-of-type") == 0)
			graph.nodes[graph.count++].type = number;
		else if (strcmp(command, "graph") == 0)
			launch_graph(number);
		else if (strcmp(command, "update") == 0)
			update_first_node(CALL(cuGraphExecKernelNodeSetParams_v2), number);
		else if (strcmp(command, "update-otherwise") == 0)
			update_first_node(CALL(cuGraphNodeSetEnabled), number);
		else
			return 2;
	}
	printf("result %u\n", double_result());
	return 0;
}
