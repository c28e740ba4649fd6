/*
 * The run over time: when its step time changed and what changed with it, how much of it the
 * windows of --continuous stand for, and what --keep dropped.
 */
#pragma once

#include "analyze/over_time/levels.h"
#include "analyze/steps.h"

enum { KT_CHANGE_PARTS = 3, KT_EXPLAINED_CHANGES = 8 };

struct kt_change_part {
	const char *kind; /* `kernel`, `other_work`, `idle`, `waiting` or `host` */
	const char *name; /* a kernel's in full, or the key of a cause; otherwise NULL */
	const char *words;
	int64_t before_ns, after_ns; /* a step */
};

struct kt_step_change {
	int64_t time_ns;
	int64_t before_ns, after_ns; /* the usual step */
	bool gradual;
	double launches_before, launches_after; /* a step; dispatches where steps were traced */
	bool traced;				/* on both sides */
	struct kt_change_part parts[KT_CHANGE_PARTS]; /* largest first */
	size_t part_count;
	const char *python_frame; /* where Python came to spend the added time, if it did */
};

struct kt_name_estimate {
	const char *name, *label;
	int64_t count, total_ns;
};

struct kt_whole_run {				 /* beyond the rows that the capture holds */
	KT_VEC(struct kt_name_estimate) kernels; /* most time first */
	int64_t dispatches, kernels_ns;
};

struct kt_over_time {
	int64_t start_ns;		      /* of the run, its dropped part included */
	int64_t pid;			      /* whose steps these are */
	int64_t steps, traced_steps, step_ns; /* from `step_times`; the last is of untraced ones */
	kt_time_points points;
	KT_VEC(struct kt_step_change) changes; /* in order of time */

	bool continuous;
	int64_t windows, slowdown_windows, outlier_windows;
	struct kt_whole_run scaled; /* each window stands for the steps up to the next */

	int64_t dropped_ns, dropped_dispatches; /* the first is 0 if nothing was */
	struct kt_whole_run with_dropped;
};

void kt_over_time_free(struct kt_over_time *over_time);

/* change_causes.c. The traced steps are those of each side, the nearest last and first. */
struct kt_change_side {
	const struct kt_time_point *points;
	size_t point_count;
	const struct kt_step *steps;
	size_t step_count;
	int64_t from_ns, to_ns; /* what is surely of this side */
};

KT_MUST_CHECK enum kt_status kt_change_explain(struct kt_step_change *change, struct kt_run *run,
					       int64_t pid, const struct kt_change_side sides[2],
					       struct kt_error *err);

/* whole_run.c */
struct kt_window_weight {
	int64_t pid, start_ns, end_ns;
	int64_t traced, all; /* launches: its own, and those that it stands for */
};

struct kt_weighted_sum {
	int64_t name;
	double count, total_ns;
};

struct kt_scaling { /* zeroed is empty */
	KT_VEC(struct kt_window_weight) windows;
	struct kt_map open;    /* pid -> its latest window */
	struct kt_map waiting; /* pid -> launches before its first */
	double otherwise;      /* the weight of work in no window of steps */
	KT_VEC(struct kt_weighted_sum) sums;
	struct kt_map places; /* name -> its place among those */
};

void kt_scaling_free(struct kt_scaling *scaling);
/* Each process's rows come in order. */
KT_MUST_CHECK enum kt_status kt_scaling_add_row(struct kt_scaling *scaling,
						const struct kt_step_time *row,
						struct kt_error *err);
void kt_scaling_close_rows(struct kt_scaling *scaling, const struct kt_program *program);
KT_MUST_CHECK enum kt_status kt_scaling_add_kernel(struct kt_scaling *scaling,
						   const struct kt_event *kernel,
						   struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_scaling_finish(const struct kt_scaling *scaling,
					       const struct kt_run *run, struct kt_whole_run *out,
					       struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_dropped_read(const struct kt_run *run, struct kt_over_time *out,
					     struct kt_error *err);
