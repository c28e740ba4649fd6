/* Places each kernel and copy on its device, and divides the device's time into busy and idle. */
#pragma once

#include "analyze/idle_causes.h"
#include "model/observed.h"
#include "model/periods.h"

struct kt_idle {
	int64_t total_ns;
	struct kt_place longest; /* the gap that holds the most of it */
};

struct kt_device_time {
	int64_t device;
	const char *name;
	struct kt_device properties;
	int64_t dispatches, copies, counted;
	int64_t observed, observed_in_operators; /* launches: see model/observed.h */
	bool disturbed;	   /* counting, replay or --sync-launches stretched its gaps */
	int64_t pid, rank; /* whose all its work is, or KT_NULL; only a job's devices have a rank */
	int64_t start_ns, end_ns;	     /* its first and last work; KT_NULL if it had none */
	int64_t busy_ns, idle_ns;	     /* with the next, these sum to end_ns - start_ns */
	int64_t unrecorded_ns;		     /* between its work, while tracing was off */
	struct kt_idle idle[KT_CAUSE_COUNT]; /* these sum to idle_ns */
	int64_t compute_ns, copy_ns, collective_ns;	/* when at least one such ran */
	int64_t copy_overlap_ns, collective_overlap_ns; /* the part of those beside compute */
	int64_t kernel_ns; /* its compute kernels summed, so overlaps count twice */
};

typedef KT_VEC(struct kt_device_time) kt_device_times;

struct kt_work { /* a kernel or a copy, with what led up to it */
	const struct kt_event *event;
	const struct kt_device_time *device; /* as it was before this work and its gap */
	size_t device_index;
	bool placed; /* if not, its times cannot be believed, and it has no launch and no gap */
	enum kt_observation observation; /* of its own launch, so not in a graph */
	struct kt_idle_gap gap;		 /* it has the launch even if the device was not idle */
	struct kt_verdict verdict;
};

struct kt_device_clock { /* set the first members, and zero the rest */
	kt_device_times *devices;
	struct kt_launches *launches;
	const struct kt_periods *periods;

	struct kt_work work;	       /* the latest */
	struct kt_device_time *device; /* that work's, as is the lane */
	struct kt_lane *lane;
	KT_VEC(struct kt_lane) lanes; /* one for each of the devices */
	struct kt_map lane_by_device;
	struct kt_observed observed;
	KT_VEC(uint64_t) launched; /* by name cell: a bit for each lane, modulo 64, that ran it */
};

/* Adds the capture's devices. Those that have no row there are added when their work comes. */
KT_MUST_CHECK enum kt_status kt_device_clock_open(struct kt_device_clock *clock,
						  struct kt_error *err);
void kt_device_clock_close(struct kt_device_clock *clock);
/* Makes the event the clock's `work`. Events come in order of their start. */
KT_MUST_CHECK enum kt_status kt_device_clock_place(struct kt_device_clock *clock,
						   const struct kt_event *event,
						   struct kt_error *err);
/* Adds that work and its gap to the device's time. */
void kt_device_clock_book(struct kt_device_clock *clock);
/* Replay and --sync-launches stretch the gaps. They name no device, so that goes for all that had
 * work. */
void kt_device_clock_finish(struct kt_device_clock *clock, bool stretched);

/* A union of spans. They come in order of their start, so it needs only the latest end. */
struct kt_cover { /* zeroed is empty */
	int64_t ns, until_ns;
};

static inline void kt_cover_add(struct kt_cover *cover, int64_t start_ns, int64_t end_ns)
{
	start_ns = cover->ns ? KT_MAX(start_ns, cover->until_ns) : start_ns;
	if (end_ns > start_ns)
		*cover = (struct kt_cover){ cover->ns + end_ns - start_ns, end_ns };
}
