/* Adds rows up by name. A tallier belongs to one thread. */
#pragma once

#include "analyze/summary.h"
#include "capture/scan.h"

struct kt_tally_memo {
	uint32_t kind; /* the cell + 2; 1 for KT_NULL; 0 if the memo is empty */
	uint32_t index;
};

struct kt_tallier { /* set the first two members, and zero the rest */
	const struct kt_capture *capture;
	struct kt_tallies *tallies;
	KT_VEC(struct kt_tally_memo) by_name; /* by name cell + 1: where its latest row went */
	struct kt_pool keys;
};

void kt_tallier_free(struct kt_tallier *tallier);

/* Whether a row's times can be believed. No sum of fewer than 1,000 such spans overflows. */
static inline bool kt_span_is_sound(int64_t start_ns, int64_t end_ns)
{
	return start_ns != KT_NULL && end_ns >= start_ns &&
	       (uint64_t)(end_ns - start_ns) < UINT64_C(1) << 53;
}

/* Its time, counted dispatches included. For ranking only. */
static inline int64_t kt_tally_weight_ns(const struct kt_tally *tally)
{
	return (tally->timed ? tally->total_ns : 0) + tally->counted_ns;
}

/* Whether it is of spans that the program marked. */
bool kt_tally_is_marker(const struct kt_tally *tally);

/* Sorts, sums and names the tallies; the tallier's places no longer hold after it. */
KT_MUST_CHECK enum kt_status kt_tallies_finish(struct kt_tallies *tallies,
					       struct kt_summary *summary, struct kt_error *err);
/* The first tally with this name cell, or NULL. It searches, so keep it out of loops over rows. */
const struct kt_tally *kt_tallies_named(const struct kt_tallies *tallies, int64_t name_cell);

/* How a table is tallied: the numbers of its columns, or -1 for what it lacks. */
struct kt_tally_source {
	enum kt_table table;
	int name, kind, start_ns, end_ns, counted, bytes;
};
extern const struct kt_tally_source kt_tally_kernels, kt_tally_copies, kt_tally_calls,
	kt_tally_regions;

uint64_t kt_tally_columns(const struct kt_tally_source *source);

static inline int64_t kt_tally_cell(const struct kt_batch *batch, int column, size_t row)
{
	return column < 0 ? KT_NULL : batch->columns[column][row].integer;
}

/* Adds every row, and says in `indexes` where in the list the tally of each is. */
KT_MUST_CHECK enum kt_status kt_tallier_add(struct kt_tallier *tallier,
					    const struct kt_tally_source *source,
					    const struct kt_batch *batch, uint32_t *indexes,
					    struct kt_error *err);
/* Adds a whole table, or only the rows that have no start, which ordered reading leaves out. */
KT_MUST_CHECK enum kt_status kt_tallier_scan(struct kt_tallier *tallier,
					     const struct kt_tally_source *source,
					     bool only_unplaced, struct kt_error *err);
