/* Heat spreads over a plate from its hot edge: Jacobi sweeps in OpenCL, with a check of progress.
 */
#include <kerntap/annotate.h>

#include "../opencl.h"

enum { SIDE = 512, STEPS = 60, SWEEPS_PER_STEP = 10 };

static const char source[] =
	"kernel void sweep(global const float *from, global float *to)\n"
	"{\n"
	"    int side = get_global_size(0), x = get_global_id(0), y = get_global_id(1);\n"
	"    int at = y * side + x;\n"
	"    bool edge = x == 0 || y == 0 || x == side - 1 || y == side - 1;\n"
	"    to[at] = edge ? from[at]\n"
	"                  : (from[at - 1] + from[at + 1] + from[at - side] + from[at + side]) / 4;\n"
	"}\n"
	"kernel void row_change(global const float *a, global const float *b, global float *change)\n"
	"{\n"
	"    int side = get_global_size(0), y = get_global_id(0);\n"
	"    float most = 0;\n"
	"    for (int at = y * side; at < (y + 1) * side; at++)\n"
	"        most = fmax(most, fabs(a[at] - b[at]));\n"
	"    change[y] = most;\n"
	"}\n";

static void launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
		   const cl_mem *buffers, cl_uint count)
{
	const size_t size[] = { SIDE, SIDE };
	for (cl_uint i = 0; i < count; i++)
		CL_CHECK(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
	CL_CHECK(
		clEnqueueNDRangeKernel(queue, kernel, dimensions, NULL, size, NULL, 0, NULL, NULL));
}

int main(void)
{
	static float plate[SIDE * SIDE], change[SIDE];
	for (int x = 0; x < SIDE; x++)
		plate[x] = 100;

	struct cl_setup setup = cl_setup(source);
	cl_command_queue queue = CL_MAKE(clCreateCommandQueue, setup.context, setup.device, 0);
	cl_kernel sweep = CL_MAKE(clCreateKernel, setup.program, "sweep");
	cl_kernel row_change = CL_MAKE(clCreateKernel, setup.program, "row_change");
	cl_mem a = CL_MAKE(clCreateBuffer, setup.context, 0, sizeof plate, NULL);
	cl_mem b = CL_MAKE(clCreateBuffer, setup.context, 0, sizeof plate, NULL);
	cl_mem changes = CL_MAKE(clCreateBuffer, setup.context, 0, sizeof change, NULL);
	CL_CHECK(clEnqueueWriteBuffer(queue, a, CL_FALSE, 0, sizeof plate, plate, 0, NULL, NULL));

	for (int step = 0; step < STEPS; step++) {
		kerntap_push("step");
		for (int i = 0; i < SWEEPS_PER_STEP; i++)
			launch(queue, sweep, 2, i % 2 ? (cl_mem[]){ b, a } : (cl_mem[]){ a, b }, 2);
		launch(queue, row_change, 1, (cl_mem[]){ a, b, changes }, 3);
		CL_CHECK(clEnqueueReadBuffer(queue, changes, CL_TRUE, 0, sizeof change, change, 0,
					     NULL, NULL));
		kerntap_pop();
	}

	float most = 0;
	for (int y = 0; y < SIDE; y++)
		most = change[y] > most ? change[y] : most;
	printf("After %d sweeps, no point changes by more than %.3f degrees.\n",
	       STEPS * SWEEPS_PER_STEP, most);
	return 0;
}
