/* The launches whose origin was observed rather than carried, which slowed the program. */
#pragma once

#include "base/vec.h"
#include "capture/reader.h"

enum kt_observation { KT_UNOBSERVED, KT_OBSERVED_BARE, KT_OBSERVED_IN_OPERATOR };

struct kt_observed_run { /* of dispatches; one without a row of `origins` ends none */
	int64_t pid, first_id, last_id;
	enum kt_observation how;
};

struct kt_observed {			     /* zeroed has none */
	KT_VEC(struct kt_observed_run) runs; /* by process and id */
	struct kt_observed_run latest;	     /* the last that was found, or the gap between two */
};

/* It keeps the first million runs, which are those of a day. */
KT_MUST_CHECK enum kt_status kt_observed_read(struct kt_observed *observed,
					      const struct kt_capture *capture,
					      struct kt_error *err);
void kt_observed_free(struct kt_observed *observed);
void kt_observed_seek(struct kt_observed *observed, int64_t pid, int64_t dispatch_id);

/* The kernels of a graph count too, though they were observed only as it was made. */
static inline enum kt_observation kt_observed_how(struct kt_observed *observed, int64_t pid,
						  int64_t dispatch_id)
{
	const struct kt_observed_run *run = &observed->latest;
	if (observed->runs.count &&
	    (pid != run->pid || dispatch_id < run->first_id || dispatch_id > run->last_id))
		kt_observed_seek(observed, pid, dispatch_id);
	return run->how;
}
