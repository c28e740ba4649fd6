/* Set-up that the OpenCL examples and test programs share. Any failure ends the program. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static inline void cl_check(cl_int result, const char *what)
{
	if (result != CL_SUCCESS) {
		fprintf(stderr, "%s failed with OpenCL error %d\n", what, result);
		exit(1);
	}
}

#define CL_CHECK(call) cl_check(call, #call)
/* For a call whose last argument receives the result: CL_MAKE(clCreateKernel, program, "add"). */
#define CL_MAKE(function, ...)                                          \
	({                                                              \
		cl_int made_result;                                     \
		__auto_type made = function(__VA_ARGS__, &made_result); \
		cl_check(made_result, #function);                       \
		made;                                                   \
	})

struct cl_setup {
	cl_device_id device;
	cl_context context;
	cl_program program;
};

/* Builds the source for the first GPU, or for the first device of any kind if there is no GPU. */
static inline struct cl_setup cl_setup(const char *source)
{
	const cl_device_type kinds[] = { CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL };
	cl_platform_id platforms[16];
	cl_uint count = 0;
	struct cl_setup setup = { 0 };
	clGetPlatformIDs(16, platforms, &count);
	for (int kind = 0; kind < 2; kind++)
		for (cl_uint i = 0; i < count && i < 16 && !setup.device; i++)
			clGetDeviceIDs(platforms[i], kinds[kind], 1, &setup.device, NULL);
	if (!setup.device) {
		fputs("There is no OpenCL device. On Debian or Ubuntu: apt install pocl-opencl-icd\n",
		      stderr);
		exit(1);
	}
	setup.context = CL_MAKE(clCreateContext, NULL, 1, &setup.device, NULL, NULL);
	setup.program = CL_MAKE(clCreateProgramWithSource, setup.context, 1, &source, NULL);
	CL_CHECK(clBuildProgram(setup.program, 1, &setup.device, NULL, NULL, NULL));
	return setup;
}
