/* The synthetic dispatch program for OpenCL. It asks for no events and no profiling. */
#include "../opencl.h"
#include "dispatch.h"

static cl_command_queue queues[DISPATCH_MOST_QUEUES];
static cl_mem
	totals[DISPATCH_MOST_QUEUES]; /* OpenCL lets only one queue write a buffer at a time */
static cl_kernel kernels[DISPATCH_MOST_QUEUES][DISPATCH_MOST_KERNELS];

static void dispatch_prepare(const struct dispatch_options *options)
{
	static char source[DISPATCH_MOST_KERNELS * 128];
	for (long i = 0, used = 0; i < options->kernels; i++)
		used += snprintf(
			source + used, sizeof source - (size_t)used,
			"kernel void tick_%ld(global int *total) { if (!get_global_id(0)) ++*total; }\n",
			i);
	struct cl_setup setup = cl_setup(source);
	for (long queue = 0; queue < options->queues; queue++) {
		cl_int zero = 0;
		queues[queue] = CL_MAKE(clCreateCommandQueue, setup.context, setup.device, 0);
		totals[queue] = CL_MAKE(clCreateBuffer, setup.context, CL_MEM_COPY_HOST_PTR,
					sizeof zero, &zero);
		for (long i = 0; i < options->kernels; i++) {
			char name[32];
			snprintf(name, sizeof name, "tick_%ld", i);
			kernels[queue][i] = CL_MAKE(clCreateKernel, setup.program, name);
			CL_CHECK(clSetKernelArg(kernels[queue][i], 0, sizeof(cl_mem),
						&totals[queue]));
		}
	}
}

static void dispatch_launch(long kernel, long queue)
{
	size_t items = (size_t)dispatch_options.items, block = items % 32 ? 1 : 32;
	CL_CHECK(clEnqueueNDRangeKernel(queues[queue], kernels[queue][kernel], 1, NULL, &items,
					&block, 0, NULL, NULL));
}

static void dispatch_wait(long queue)
{
	CL_CHECK(clFinish(queues[queue]));
}

static long dispatch_total(void)
{
	long sum = 0;
	for (long queue = 0; queue < dispatch_options.queues; queue++) {
		cl_int total;
		CL_CHECK(clEnqueueReadBuffer(queues[queue], totals[queue], CL_TRUE, 0, sizeof total,
					     &total, 0, NULL, NULL));
		sum += total;
	}
	return sum;
}

int main(int argc, char **argv)
{
	return dispatch_main(argc, argv);
}
