/* Names what the host was doing while it kept a device waiting. */
#pragma once

#include "analyze/summary.h"

enum { KT_MOST_HOST_STRETCHES = 1 << 14 };

struct kt_host_stretch {
	struct kt_place place;
	size_t device_index;
	int64_t call_name; /* of the runtime call that it lay in; KT_NULL between calls */
};

struct kt_host_stretches { /* reserve KT_MOST_HOST_STRETCHES of them */
	KT_VEC(struct kt_host_stretch) list;
	int64_t least_ns;
};

/* When the list is full, its shorter half is forgotten; that time stays without a name. */
void kt_host_stretches_add(struct kt_host_stretches *stretches,
			   const struct kt_host_stretch *stretch);

/* Fills `host_work`, and moves what proves to be communication to that cause. */
KT_MUST_CHECK enum kt_status kt_host_work_name(struct kt_summary *summary,
					       struct kt_host_stretches *stretches,
					       struct kt_error *err);
