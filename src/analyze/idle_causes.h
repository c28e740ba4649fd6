/*
 * Says why a device was idle, from what the thread that launched its next work did meanwhile.
 *
 * The caller adds calls to the launches in order of their start, and asks about a gap once every
 * call that starts before the gap's end is in.
 */
#pragma once

#include "analyze/own_cost.h"
#include "model/launches.h"

/* Less than this between two calls, or in one, is the ordinary price of a launch in a framework. */
#define KT_HOST_WORK_NS (200 * KT_US)

struct kt_place { /* on the timeline */
	int64_t start_ns, end_ns;
	int64_t device, pid, tid;
};

#define KT_NOWHERE ((struct kt_place){ KT_NULL, KT_NULL, KT_NULL, KT_NULL, KT_NULL })

enum kt_cause {
	KT_CAUSE_LAUNCH,
	KT_CAUSE_COPY,
	KT_CAUSE_SYNC,
	KT_CAUSE_COMMUNICATION,
	KT_CAUSE_ALLOCATION,
	KT_CAUSE_HOST,
	KT_CAUSE_FIRST_LAUNCH, /* the driver loads or compiles a kernel */
	KT_CAUSE_COUNTING,
	KT_CAUSE_PROFILER, /* what recording adds to launches */
	KT_CAUSE_QUEUED,   /* the work was launched already, and had yet to start */
	KT_CAUSE_UNKNOWN,  /* nothing in the capture says */
	KT_CAUSE_COUNT
};

struct kt_cause_name {
	const char *key;   /* "launch" */
	const char *words; /* "launches", to follow "waiting for" */
};
extern const struct kt_cause_name kt_cause_names[KT_CAUSE_COUNT];

struct kt_host_stretch { /* a part of a gap that is KT_CAUSE_HOST */
	struct kt_place place;
	int64_t call_name; /* of the runtime call that it lay in; KT_NULL between calls */
};

struct kt_idle_gap {
	struct kt_place place;
	int64_t correlation_id;		/* of the work that ends it */
	const struct kt_launch *launch; /* of that work, if known */
	int64_t usual_thread;		/* the last that launched on the device, or -1 */
	const struct kt_own_cost *cost;
	bool beside_collective, beside_counted;
	bool first_launch;  /* of that kernel on the device */
	bool compiles_late; /* the device builds a kernel after its launch has returned, as PoCL
			       does */
};

struct kt_verdict {
	unsigned causes; /* a bit for each member of `ns` that is set; 0 if there is no gap */
	int64_t ns[KT_CAUSE_COUNT];
	bool freed; /* the host freed memory meanwhile */
	KT_VEC(struct kt_host_stretch) stretches;
};

/* Shares the whole gap out among causes, in an emptied verdict, and sets its place's tid. */
KT_MUST_CHECK enum kt_status kt_idle_gap_explain(const struct kt_launches *launches,
						 struct kt_idle_gap *gap,
						 struct kt_verdict *verdict, struct kt_error *err);
/* Moves up to that much of the wait for launches to the profiler. */
void kt_verdict_excuse_launch(struct kt_verdict *verdict, int64_t ns);
