/* Names what the host was doing while it kept a device waiting. */
#pragma once

#include "analyze/host_names.h"
#include "analyze/run.h"

struct kt_host_work { /* a part of KT_CAUSE_HOST, over all devices */
	const char *name;
	const char *kind; /* the region's kind, `call`, `sample` or `python` */
	enum kt_host_activity activity;
	bool awaits_workers;
	int64_t total_ns;
	struct kt_place longest;
	int64_t start_up_ns; /* the part before the steady steps, on their device */
	/* The part in the steady steps, on their device; what lies close together is one occasion.
	 */
	int64_t steady_ns, steady_occasions, steady_until_ns;
	struct kt_place steady_longest;
	int64_t interval_ns; /* between two readings, if it is from Python's stacks; else 0 */
};

typedef KT_VEC(struct kt_host_work) kt_host_work_list; /* most time first */
