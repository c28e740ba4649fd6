/* What recording adds to a program's time, by back end. docs/performance.md has the measurements.
 */
#pragma once

#include "base/clock.h"
#include "capture/reader.h"
#include "model/call_kinds.h"

struct kt_own_cost { /* zeroed where it is not known, as in another profiler's trace */
	/* A launch's or a copy's call pays what it takes beyond a bare one, up to this share of it.
	 */
	int call_percent;
	int64_t bare_call_ns;
	int64_t most_call_ns; /* a call that is longer was held up, which tracing does not add to */
	int64_t graph_launch_ns;  /* a graph's launch without tracing, which sets up every node */
	int64_t gap_ns;		  /* between two kernels of a queue */
	int64_t before_launch_ns; /* outside its call: the hooks on calls that are not recorded */
	int64_t observing_ns;	  /* the same, where a framework's launch has its origin observed */
};

bool kt_is_own_recording(const struct kt_capture *capture);
struct kt_own_cost kt_own_cost_of(const struct kt_capture *capture, const struct kt_device *device);

/* The part of a call of that length that is kerntap's. */
static inline int64_t kt_own_cost_in_call(const struct kt_own_cost *cost, enum kt_call_role role,
					  int64_t ns)
{
	if (role == KT_CALL_GRAPH_LAUNCH && cost->graph_launch_ns)
		return KT_MAX(ns - cost->graph_launch_ns, 0);
	if (role != KT_CALL_LAUNCH && role != KT_CALL_COPY)
		return 0;
	ns = KT_MIN(ns, cost->most_call_ns);
	return KT_CLAMP(ns - cost->bare_call_ns, 0, ns * cost->call_percent / 100);
}
