/* The faults that an OpenCL device of any kind can show; see findings.h. */
#include "../opencl.h"
#include "findings.h"

enum { ITEMS = 1024, BLOCK = 64 };

static const char source[] = "kernel void iterate(global float *data, int rounds) {\n"
			     "	float value = data[get_global_id(0)];\n"
			     "	for (int i = 0; i < rounds; i++)\n"
			     "		value = value * 0.5f + 1;\n"
			     "	data[get_global_id(0)] = value;\n"
			     "}\n";

static struct cl_setup setup;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem data;
static float host_data[4 << 20];

static cl_mem make_buffer(size_t bytes)
{
	return CL_MAKE(clCreateBuffer, setup.context, CL_MEM_COPY_HOST_PTR, bytes, host_data);
}

static void prepare(void)
{
	setup = cl_setup(source);
	queue = CL_MAKE(clCreateCommandQueue, setup.context, setup.device, 0);
	kernel = CL_MAKE(clCreateKernel, setup.program, "iterate");
	data = make_buffer(ITEMS * sizeof(float));
}

static void finish(void)
{
	CL_CHECK(clFinish(queue));
}

static void launch(cl_mem buffer, cl_int rounds, size_t items, size_t block)
{
	CL_CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
	CL_CHECK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
	CL_CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &block, 0, NULL, NULL));
}

static void launch_bound(bool fixed)
{
	int rounds_at_once = fixed ? 100 : 1;
	launch(data, 1, ITEMS, BLOCK); /* the first launch may compile the kernel */
	finish();
	example_start();
	for (int round = 0; round < 2000; round += rounds_at_once) {
		usleep(30); /* a framework's own work for each launch */
		launch(data, rounds_at_once, ITEMS, BLOCK);
	}
}

static void needless_sync(bool fixed)
{
	example_start();
	for (int i = 0; i < 80; i++) {
		launch(data, 1, ITEMS, BLOCK);
		if (!fixed)
			finish();
	}
}

static void tiny_copies(bool fixed)
{
	size_t at_once = fixed ? ITEMS : 4;
	example_start();
	for (int round = 0; round < 4; round++) {
		for (size_t item = 0; item < ITEMS; item += at_once)
			CL_CHECK(clEnqueueWriteBuffer(queue, data, CL_TRUE, item * sizeof(float),
						      at_once * sizeof(float), host_data + item, 0,
						      NULL, NULL));
		launch(data, 1, ITEMS, BLOCK);
	}
}

static void allocation_in_loop(bool fixed)
{
	cl_mem kept = fixed ? make_buffer(sizeof host_data) : NULL;
	example_start();
	for (int i = 0; i < 16; i++) {
		cl_mem scratch = fixed ? kept : make_buffer(sizeof host_data);
		launch(scratch, 100, ITEMS, BLOCK);
		finish();
		if (!fixed)
			CL_CHECK(clReleaseMemObject(scratch));
	}
}

static void small_grid(bool fixed)
{
	example_start();
	for (int i = 0; i < 8; i++)
		launch(data, 2000, ITEMS, fixed ? BLOCK : ITEMS);
}

int main(int argc, char **argv)
{
	static const struct example examples[] = {
		{ "launch_bound", launch_bound },
		{ "needless_sync", needless_sync },
		{ "tiny_copies", tiny_copies },
		{ "allocation_in_loop", allocation_in_loop },
		{ "small_grid", small_grid },
		{ "lock_contention", lock_contention },
		{ NULL, NULL },
	};
	return example_main(argc, argv, examples, prepare, finish);
}
