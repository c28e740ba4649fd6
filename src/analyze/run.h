/* What every pass may build on: the facts of a run that need no analysis of their own. */
#pragma once

#include <regex.h>

#include "analyze/devices.h"
#include "analyze/replays.h"
#include "model/origins.h"

struct kt_program {
	const char *command, *source, *host;
	const char *scope;  /* the options that chose this part of the run; NULL if it is whole */
	const char *ending; /* "exit 0", "killed by SIGSEGV" */
	int64_t start_ns, end_ns, duration_ns;
	int64_t unrecorded_ns; /* the part of that in which tracing was off */
	int64_t exit_status, signal;
	int64_t processes;
	int64_t abrupt_processes; /* those that failed, were killed or called _exit */
};

/* Sets its three times. `work_end_ns`, unless KT_NULL, stands for the latest end of a kernel. */
void kt_program_read_duration(struct kt_program *program, const struct kt_capture *capture,
			      int64_t work_end_ns);

struct kt_loss_total { /* the rows of `losses` with one kind and reason */
	const char *kind, *reason;
	int64_t count;
	int64_t pid; /* KT_NULL unless all concern the same process */
	bool repair; /* changed rather than lost */
};

struct kt_run_options {
	bool totals_every_rank; /* see ranks/unmerged.h */
	const char *formulas;	/* more derived metrics (counters/formula.h) */
	bool without_profiles;	/* leaves out what only a report shows, such as call trees */
	const regex_t *step;	/* the regions that are steps, if the user says */
	bool list_steps;	/* keeps every step, so memory grows with their number */
};

struct kt_run {
	struct kt_run_options options;
	const struct kt_capture *capture;
	struct kt_capture_health health;
	const char *trouble; /* what is wrong with the file itself, in a sentence; or NULL */
	struct kt_program program;
	struct kt_periods periods;
	kt_replay_totals replays;
	KT_VEC(struct kt_loss_total) losses;
	struct kt_tallies regions;
	KT_VEC(struct kt_region) kept_regions;
	struct kt_origins origins; /* for one pass at a time */
	struct kt_pool texts;	   /* for whatever the passes put into words */

	/* These are whole only after the last event. */
	kt_device_times
		devices; /* those without work too; by number once every pass has finished */
	struct kt_tallies kernels, copies, calls;
};

KT_MUST_CHECK enum kt_status kt_run_open(struct kt_run *run, const struct kt_capture *capture,
					 struct kt_error *err);
void kt_run_free(struct kt_run *run);
/* For a run with false ends of kernels: its length must not rest on them. */
void kt_run_settle_duration(struct kt_run *run);
/* The capture is of a part of the run, or of a process that was attached to. */
bool kt_run_lacks_start(const struct kt_run *run);
bool kt_run_is_incomplete(const struct kt_run *run);
bool kt_run_has_lost(const struct kt_run *run, const char *kinds); /* a pattern */

typedef enum kt_status kt_region_visitor(void *self, const struct kt_region *region,
					 struct kt_error *err);
/*
 * Visits, in stored order, the markers, the waits for locks and each region that is long enough to
 * name host work. They lack a depth, an object and a correlation id, and only a wait has its id.
 */
KT_MUST_CHECK enum kt_status kt_run_each_region(const struct kt_run *run, kt_region_visitor *visit,
						void *self, struct kt_error *err);
