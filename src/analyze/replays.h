/* The rows of `replays`, summed by kind, status and reason. */
#pragma once

#include "base/vec.h"
#include "capture/reader.h"

struct kt_replay_total { /* its texts are the capture's, and may be NULL */
	const char *kind, *status, *reason;
	int64_t count, dispatches, most_passes;
};

typedef KT_VEC(struct kt_replay_total) kt_replay_totals;

/* What was replayed comes first, and then the reasons that concern the most dispatches. */
KT_MUST_CHECK enum kt_status kt_replay_totals_read(const struct kt_capture *capture,
						   kt_replay_totals *totals, struct kt_error *err);
