/* One step of a program, as its device spent it. */
#pragma once

#include "analyze/idle_causes.h"

struct kt_step {
	int64_t number; /* from 1 */
	struct kt_place place;
	int64_t duration_ns, dispatches, busy_ns;
	int64_t observed_in_operators; /* of its launches: see model/observed.h */
	bool is_observed;	       /* most of them were */
	int64_t doubt_ns;	       /* the most that observing may have added to it */
	int64_t kernel_ns; /* the part of busy_ns in which a kernel ran; copies have the rest */
	int64_t idle_ns[KT_CAUSE_COUNT];
	const char *difference; /* from the typical step, in words; NULL for that one */
};

typedef KT_VEC(struct kt_step) kt_step_list;
