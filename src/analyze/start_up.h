/* What a program did before its first steady step. */
#pragma once

#include "analyze/run.h"

enum kt_start_cause {
	KT_START_UNWATCHED, /* before the first call, and so before any stack is read */
	KT_START_IMPORTING,
	KT_START_COMPILING,
	KT_START_LOADING, /* kernels */
	KT_START_ALLOCATING,
	KT_START_COPYING,
	KT_START_KERNELS,
	KT_START_CAUSE_COUNT,
};

extern const struct kt_cause_name kt_start_cause_names[KT_START_CAUSE_COUNT];

struct kt_start_up {
	int64_t duration_ns;			/* KT_NULL if the program's start is not known */
	int64_t cause_ns[KT_START_CAUSE_COUNT]; /* they may overlap, and need not cover it */
};

/* Adds to the causes what the calls, markers and Python's stacks show of the time before `steady`.
 */
KT_MUST_CHECK enum kt_status kt_start_up_read(struct kt_start_up *start_up,
					      const struct kt_run *run,
					      const struct kt_place *steady, struct kt_error *err);
