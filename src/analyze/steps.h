/*
 * Cuts a device's time into steps as the sweep goes by, and says which are typical and which slow.
 *
 * It keeps the first steps, the slowest and an even sample, so its memory is flat. Percentiles are
 * exact up to KT_SAMPLED_STEPS steps, and come from the sample beyond; counts are always exact.
 */
#pragma once

#include "analyze/start_up.h"
#include "analyze/step.h"
#include "analyze/step_plan.h"
#include "analyze/step_profile.h"

enum {
	KT_SAMPLED_STEPS = 4096,
	KT_FIRST_STEPS = 256,
	KT_SLOWEST_STEPS = 5,
	KT_DURATION_BINS = 64 * 64,
};

struct kt_step_kind { /* steps of another kind than the main one, such as prefills */
	const char *name;
	int64_t count, total_ns;
	struct kt_step typical;
};

enum kt_step_level { KT_LEVEL_INNER = -1, KT_LEVEL_STEP, KT_LEVEL_OUTER };

struct kt_step_row {	/* of the table `steps` */
	int64_t number; /* from 1, among those of its level and name */
	const char *name;
	int64_t start_ns, end_ns, kernel_ns, dispatches;
	int8_t level;
	bool warm_up, main;
};

typedef KT_VEC(struct kt_step_row) kt_step_rows;

struct kt_steps {	    /* of the main kind, but for `others` and `rows` */
	int64_t count;	    /* 0 if none were found, and then only `rows` may be set */
	const char *source; /* `markers` or `kernels` */
	const char *name;   /* the marker, or the kernel that begins each step */
	int64_t warm_up_count, warm_up_ns, steady_ns;
	int64_t unmeasured_ns;	 /* of the last step, if it is too short for lack of a next one */
	struct kt_place steady;	 /* the steps after the warm-up */
	struct kt_step typical;	 /* the median of those */
	int64_t low_ns, high_ns; /* their 10th and 90th percentile */
	int64_t slow_count, stood_in_count;
	int64_t mean_ns;
	bool uneven;		/* so the typical step's figures may be far from the means */
	kt_step_list slowest;	/* a few, slowest first */
	kt_step_list measured;	/* all that the stepper kept of the steady ones, in order */
	kt_step_list stand_ins; /* for each of those: see step_stand_ins.h */
	KT_VEC(struct kt_place) sample;	 /* up to 256 steady steps, evenly spread, in order */
	KT_VEC(struct kt_place) stretch; /* neighbouring steady steps, few enough to read again */
	struct kt_step sum; /* of the steady steps, or of a sample; its number is how many */
	struct kt_step_profile
		profile; /* of the stretch; its markers are there without steps too */
	struct kt_start_up start_up;
	KT_VEC(struct kt_step_kind) others;
	kt_step_rows rows; /* by start, outer levels first; only with the option list_steps */
};

void kt_steps_free(struct kt_steps *steps);

struct kt_device_totals { /* a device's totals up to one moment */
	int64_t time_ns, dispatches, busy_ns, kernel_ns;
	int64_t observed, observed_in_operators;
	int64_t idle_ns[KT_CAUSE_COUNT];
};

struct kt_stepper { /* zeroed, then its plan made */
	struct kt_step_plan plan;
	struct kt_gaps pauses; /* a step that one of them cuts is no step */
	size_t next_pause;
	bool trims; /* the pauses lie between a scope's markers, and are cut off a step instead */
	bool listing, last_is_short;
	bool open; /* a step has begun, at `start` */
	bool opens_outer;
	struct kt_device_totals start, first_start; /* of the open step, and of the first */
	struct kt_other_steps {
		int64_t count, total_ns;
		kt_step_list first;
	} others[KT_MOST_STEP_KINDS];
	kt_step_rows rows;
	int64_t outer_count;
	size_t outer_row;
	int64_t count, end_ns, total_ns;
	kt_step_list first, sample, slowest; /* the last of those after the first */
	unsigned stride_bits;
	int64_t least_slowest_ns;
	KT_VEC(int64_t) bins, sure_bins; /* of durations, and of those without their doubt */
};

void kt_stepper_free(struct kt_stepper *stepper);
/* Ends the open step, if there is one, as one of that kind, and begins the next. */
KT_MUST_CHECK enum kt_status kt_stepper_cut(struct kt_stepper *stepper,
					    const struct kt_device_totals *at, int kind,
					    struct kt_error *err);
/* The run's kernels must be tallied. */
KT_MUST_CHECK enum kt_status kt_stepper_finish(struct kt_stepper *stepper, struct kt_run *run,
					       struct kt_steps *steps, struct kt_error *err);
