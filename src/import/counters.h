/*
 * Gathers counter values, which files list one at a time, into a row per dispatch, and sees that
 * each counted dispatch of a run has exactly one row in `kernels`. Zeroed is empty.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "capture/schema.h"
#include "import/spool.h"

/* For counters whose file names no process: NULL would join no counter to its kernel. */
#define KT_UNKNOWN_PID 0

struct kt_importer;

struct kt_counters {
	/* Set by readers. */
	bool wait_for_trace;	    /* the run's kernel trace follows, and has the better rows */
	bool repeats_are_instances; /* a counter that recurs in a dispatch is its next instance */
	bool in_passes;		    /* a dispatch may come again, with other counters */

	struct kt_kernel kernel; /* being gathered */
	bool is_open;
	KT_VEC(struct kt_slot) slots;
	KT_VEC(double) values;

	/* How the last dispatch's values were put in order; the next is usually the same. */
	KT_VEC(struct kt_slot) last_slots;
	KT_VEC(struct kt_slot) sorted_slots;
	KT_VEC(uint32_t) order;
	KT_VEC(double) sorted_values;
	uint32_t set;

	struct kt_map marks; /* 64 dispatches to an entry */
	struct kt_spool waiting;
};

void kt_counters_free(struct kt_counters *counters);

/* Names the dispatch that the next values belong to. Naming it again changes nothing. */
KT_MUST_CHECK enum kt_status kt_counters_dispatch(struct kt_importer *importer,
						  const struct kt_kernel *kernel,
						  struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_counters_value(struct kt_importer *importer, struct kt_slot slot,
					       double value, struct kt_error *err);
/* Adds several; the caller fills in *values. */
KT_MUST_CHECK enum kt_status kt_counters_values(struct kt_importer *importer,
						const struct kt_slot *slots, size_t count,
						double **values, struct kt_error *err);
/* Ends the dispatch. */
KT_MUST_CHECK enum kt_status kt_counters_flush(struct kt_importer *importer, struct kt_error *err);

/* Sets `counted` in a translated row of a trace, if the dispatch had counters. */
KT_MUST_CHECK enum kt_status kt_counters_mark(struct kt_counters *counters,
					      struct kt_kernel *kernel, struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_counters_end_run(struct kt_importer *importer,
						 struct kt_error *err);
