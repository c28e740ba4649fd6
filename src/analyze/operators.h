/*
 * Which of a framework's operators and modules launched each kernel: the innermost of each that was
 * open on the launching thread when the launch call began.
 */
#pragma once

#include "base/vec.h"
#include "capture/reader.h"

struct kt_launcher { /* an operator, or a module */
	const char *name;
	int64_t count, total_ns; /* of the kernels that it launched */
	const char *kernel;	 /* the one of them that took the most time, as stored */
	int64_t kernel_ns;
};

typedef KT_VEC(struct kt_launcher) kt_launchers; /* most time first */

struct kt_summary;
KT_MUST_CHECK enum kt_status kt_summary_add_operators(struct kt_summary *summary,
						      struct kt_error *err);
