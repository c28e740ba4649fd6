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

#include "agent/core/failure.h"

extern cl_icd_dispatch kt_cl;
extern bool kt_cl_syncs_launches;

/* A function's place in such a table. */
#define KT_CL_SLOT(name) (offsetof(cl_icd_dispatch, name) / sizeof(void *))

/*
 * Every OpenCL function takes at most 14 arguments, all integers or pointers, and returns one or
 * nothing. On 64-bit Linux each fills one register or stack slot, so one signature serves for all.
 */
_Static_assert(sizeof(void *) == 8, "the wrappers assume a 64-bit calling convention");
#define KT_CL_WORDS(type)                                                                       \
	type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, \
		type l, type m, type n
typedef intptr_t kt_cl_function(KT_CL_WORDS(intptr_t));

struct kt_cl_call {
	int64_t correlation_id, start_ns;
	int64_t end_ns; /* a hook sets this before work of its own that the call should not include
			 */
};

/* The call that this thread is in, or NULL if it is not being recorded. */
struct kt_cl_call *kt_cl_current_call(void);

/* Each puts its hooks into the table. */
void kt_cl_hook_queues(cl_icd_dispatch *hooks);
void kt_cl_hook_commands(cl_icd_dispatch *hooks);
void kt_cl_hook_memory(cl_icd_dispatch *hooks);
void kt_cl_hook_inside(cl_icd_dispatch *hooks);

/* Some drivers allocate a buffer only when a command first uses it, and refuse that command. */
void kt_cl_note_shortage(const char *function, cl_command_queue queue);

/* waits.c. It is told of each call that returns: its place in the table, and its arguments. */
void kt_cl_waits_start(void);
void kt_cl_waits_note(size_t slot, const struct kt_cl_call *call, const intptr_t *words,
		      intptr_t result);

/* errors.c. A text lasts until the thread's next call; the second is NULL for a success. */
const char *kt_cl_error_name(cl_int code);
const char *kt_cl_error_of(const char *name, size_t slot, const intptr_t *words, intptr_t result);

/* A sub-device counts as the device that it is part of. */
cl_device_id kt_cl_whole_device(cl_device_id device);
/* The device's number in the capture, or KT_WIRE_NULL. */
int64_t kt_cl_device_number(cl_device_id device);
