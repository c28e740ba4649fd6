/* How the time of each name goes over a run, as a short series of points. */
#pragma once

#include "analyze/run.h"

enum {
	KT_SERIES_POINTS = 256,
	KT_SERIES_MOST_GROUP = 5,
	KT_SERIES_NAMES = 4096, /* only the tallies with the most time get a series */
};

struct kt_series { /* zeroed is empty; counted dispatches are left out */
	size_t names, points;
	KT_VEC(double) ns;
	double all_ns, held_up_ns; /* by step: the rows' time, and what grouping left out of it */
};

void kt_series_free(struct kt_series *series);
void kt_series_sort(double *values, size_t count); /* the least first */

/* The points of the tally at this place of its list. */
static inline double *kt_series_of(const struct kt_series *series, size_t index)
{
	return series->ns.items + index * series->points;
}

/*
 * A point is the time of the rows that start within a step, of that process or with KT_NULL of all.
 * The steps are in order.
 *
 * With a `group` over 1, a point stands for that many steps, and is the sum of a low time for each
 * name's first row in them, for its second, and so on. A row that was held up now and then thus
 * counts for nothing, even if every step has such a row.
 */
KT_MUST_CHECK enum kt_status kt_series_by_step(struct kt_series *series, const struct kt_run *run,
					       const struct kt_tallies *tallies,
					       enum kt_table table, int64_t pid,
					       const struct kt_place *steps, size_t step_count,
					       size_t group, struct kt_error *err);

/* A point is the mean of a run of a name's rows, or one row if it has fewer than the points. */
KT_MUST_CHECK enum kt_status kt_series_by_row(struct kt_series *series, const struct kt_run *run,
					      const struct kt_tallies *tallies, enum kt_table table,
					      struct kt_error *err);
