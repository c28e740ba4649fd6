/*
 * Decides when a process is next traced, and for how many steps.
 *
 * Windows come on a schedule, and when steps get slower. The schedule is made of multiples of
 * powers of two of the step's number, so that ranks agree on it without a word between them. It
 * thins out as the run goes on, to a rate that keeps the capture small; or, where each window takes
 * a cycle of CUPTI, to two windows for each doubling of the run's length.
 */
#pragma once

#include "collect/session.h"

enum kt_window_reason {
	KT_WINDOW_SCHEDULE,
	KT_WINDOW_OUTLIER,
	KT_WINDOW_SLOWDOWN,
	KT_WINDOW_REASONS
};
enum { KT_RECENT_ROWS = 32, KT_RECENT_WINDOWS = 5 };

extern const char *const kt_window_reasons[KT_WINDOW_REASONS];

struct kt_step_position {	   /* of a process, as far as its records have been read */
	int64_t number;		   /* of its latest step */
	int64_t boundary;	   /* the process's own count there */
	int64_t step_ns, launches; /* of a usual step; 0 while none is known */
	bool shared; /* the number counts from the process's start, as on other ranks */
};

struct kt_windows {		      /* of one process; zeroed at first */
	int64_t began_ns;	      /* its first token */
	bool planned, open, due_soon; /* the last is for steps that no window has shown yet */
	enum kt_window_reason reason; /* of the planned or open one */
	enum kt_window_reason wanted; /* a reason for one at once, unless it is the schedule */
	int64_t counts[KT_WINDOW_REASONS];
	int64_t opened_ns, closed_ns, outlier_ns;
	int64_t earlier_cycles;		/* of CUPTI, in earlier attachments */
	int64_t waiting_ns;		/* when the plan was last seen to wait for the process */
	int64_t dispatches, steps;	/* of the last window */
	int64_t first_held_ns, held_ns; /* the process's total, at its first token and its latest */
	int64_t credit_ns;		/* when the budget for unscheduled ones is whole again */
	int64_t medians_ns[KT_RECENT_ROWS], row_count;	   /* of untraced rows, a ring */
	int64_t permilles[KT_RECENT_WINDOWS], ratio_count; /* traced over untraced, a ring */
};

/* The steps are of a new kind, which no earlier time can be compared with. */
void kt_windows_restart(struct kt_windows *windows);
/* The process has begun or ended one. */
void kt_windows_switch(struct kt_windows *windows, bool open, int64_t time_ns);
/* Takes in a row of `step_times`. Returns the earlier step time if this one is a slowdown, or 0. */
int64_t kt_windows_observe(struct kt_windows *windows, const struct kt_step_time *row);
/* Tells the process of its next window, if that has changed. */
KT_MUST_CHECK enum kt_status kt_windows_plan(struct kt_windows *windows, struct kt_session *session,
					     struct kt_peer *process, struct kt_step_position at,
					     struct kt_error *err);
