/* Error checking that the CUDA examples and test programs share. */
#pragma once

#ifndef __HIP__
#include <cuda_runtime.h>
#endif
#include <stdio.h>
#include <stdlib.h>

static inline void cuda_check(cudaError_t result, const char *what)
{
	if (result != cudaSuccess) {
		fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(result));
		exit(1);
	}
}

#define CUDA_CHECK(call) cuda_check(call, #call)
