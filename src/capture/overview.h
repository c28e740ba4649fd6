/*
 * Summarises a chunk, so that a viewer can draw a long stretch of time without decoding it.
 *
 * A lane is the rows of one table that share three key columns: a queue, a thread at one depth, a
 * time series. A summary is a few rows of `overview`, each standing for a run of neighbours in one
 * lane. Every row with a start is counted in exactly one run, and a row that is longer than the
 * runs keeps one to itself. Summaries are derived data, so a chunk may lack one.
 */
#pragma once

#include "base/vec.h"
#include "capture/schema.h"

enum { KT_LANE_KEYS = 3 };

struct kt_lane_columns { /* column numbers */
	int key[KT_LANE_KEYS];
	int name, start;
	int end;		/* the start, for instants */
	int value, correlation; /* -1 if the table has none */
};

/* NULL for a table that is not drawn on a timeline. */
const struct kt_lane_columns *kt_lane_columns(enum kt_table table);

struct kt_overview_source {
	enum kt_table table;
	size_t rows;
	const union kt_cell *columns[KT_MOST_COLUMNS];
	uint64_t constant; /* a bit for each column that has one cell for all rows */
};

typedef KT_VEC(struct kt_overview) kt_overview_runs;

/*
 * Replaces `runs` with about `wanted` of them, plus one per lane where there are many lanes. Their
 * `source` and `chunk` are left for the caller.
 */
KT_MUST_CHECK enum kt_status kt_overview_summarise(const struct kt_overview_source *source,
						   size_t wanted, kt_overview_runs *runs,
						   struct kt_error *err);

/*
 * For a chunk being written: summarise it into KT_MOST_STORED_RUNS, and once its size is known cut
 * that down to about 1% of it. No runs are left if that cannot be done.
 */
enum { KT_MOST_STORED_RUNS = 256 };
void kt_overview_fit(kt_overview_runs *runs, size_t payload_bytes);
