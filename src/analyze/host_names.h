/* What a Python stack, or the name of a region or a call, says that the host is doing. */
#pragma once

#include "base/buffer.h"

enum kt_host_activity {
	KT_HOST_OTHER,
	KT_HOST_LOADING, /* a framework's data loader */
	KT_HOST_COLLECTING_GARBAGE,
	KT_HOST_COMPILING,
};

enum kt_host_activity kt_host_activity_of(const char *name);
bool kt_host_awaits_workers(const char *name_or_stack); /* a loader's processes */

/*
 * Names a row of `python_stacks` by what the program called and the line that did, as in
 * "DataLoader.__next__ (train.py:31)". The activity may be NULL.
 */
enum kt_host_activity kt_python_stack_name(const char *stack, const char *activity,
					   struct kt_buffer *name);
