/*
 * The OpenCL back end: a layer of the ICD loader (OPENCL_LAYERS).
 *
 * A call passes through up to three tables: the outer one times it (layer.c), the hooks act on it,
 * and kt_cl is the next layer or the driver.
 */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>

#include "agent/thread.h"

extern cl_icd_dispatch kt_cl;

struct kt_cl_call {
	int64_t correlation_id, start_ns;
	int64_t end_ns; /* a hook sets this before work of its own that the call should not include
			 */
};

/* The call that this thread is in, or NULL if it is not being recorded. */
struct kt_cl_call *kt_cl_current_call(void);

/* Each puts its hooks into the table. */
void kt_cl_hook_devices(cl_icd_dispatch *hooks);
void kt_cl_hook_queues(cl_icd_dispatch *hooks);
void kt_cl_hook_commands(cl_icd_dispatch *hooks);
void kt_cl_hook_memory(cl_icd_dispatch *hooks);

/* The device's number in the capture, or KT_WIRE_NULL. */
int64_t kt_cl_device_number(cl_device_id device);
