/*
 * The one total by name, of kernels, copies, calls or regions. Tallies borrow from their capture.
 * Memory grows with the number of names, not of rows.
 */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "capture/scan.h"
#include "model/periods.h"

/* Whether a row's times can be believed. No sum of fewer than 1,000 such spans overflows. */
static inline bool kt_span_is_sound(int64_t start_ns, int64_t end_ns)
{
	return start_ns != KT_NULL && end_ns >= start_ns &&
	       (uint64_t)(end_ns - start_ns) < UINT64_C(1) << 53;
}

/* All kernels, copies, calls or regions of one name. */
struct kt_tally {
	const char *name;	/* in full, demangled; a copy's kind */
	const char *short_name; /* no scopes or parameters; "name #2" where two would be alike */
	const char *label;	/* the same, cut to fit a line and still unique */
	const char *kind;	/* a call's domain, a region's kind, or `collective` */
	int64_t name_cell, kind_cell;
	int64_t count;			  /* every row */
	int64_t timed;			  /* rows with sound times, except counted ones */
	int64_t total_ns, min_ns, max_ns; /* over the timed rows; KT_NULL if there are none */
	int64_t longest_start_ns;
	int64_t counted, counted_ns; /* dispatches whose timing counter collection changed */
	int64_t bytes;		     /* copies */
};

#define KT_EMPTY_TALLY \
	.min_ns = INT64_MAX, .max_ns = KT_NULL, .longest_start_ns = KT_NULL, .bytes = KT_NULL

/* For a reader that groups rows by a key of its own. Start from KT_EMPTY_TALLY. */
static inline void kt_tally_add(struct kt_tally *tally, int64_t start_ns, int64_t end_ns,
				bool counted)
{
	int64_t ns = end_ns - start_ns;
	tally->count++;
	if (counted || !kt_span_is_sound(start_ns, end_ns)) {
		tally->counted += counted;
		tally->counted_ns += kt_span_is_sound(start_ns, end_ns) ? ns : 0;
		return;
	}
	tally->timed++;
	tally->total_ns += ns;
	if (ns < tally->min_ns)
		tally->min_ns = ns;
	if (ns > tally->max_ns) {
		tally->max_ns = ns;
		tally->longest_start_ns = start_ns;
	}
}

struct kt_tallies {		      /* zeroed is empty */
	KT_VEC(struct kt_tally) list; /* most time first */
	int64_t count, total_ns, counted, counted_ns;
	struct kt_map by_name;
	struct kt_pool texts;
};

void kt_tallies_free(struct kt_tallies *tallies);
/* The first tally with this name cell, or NULL. */
const struct kt_tally *kt_tallies_named(const struct kt_tallies *tallies, int64_t name_cell);
bool kt_tallies_have_kind(const struct kt_tallies *tallies, const char *kind);

/* Its time, counted dispatches included. For ranking only. */
static inline int64_t kt_tally_weight_ns(const struct kt_tally *tally)
{
	return (tally->timed ? tally->total_ns : 0) + tally->counted_ns;
}

static inline double kt_tally_mean_ns(const struct kt_tally *tally)
{
	return tally->timed ? (double)tally->total_ns / (double)tally->timed : NAN;
}

/* Whether it is of spans that the program marked. */
bool kt_tally_is_marker(const struct kt_tally *tally);

struct kt_tally_scope { /* the rows that touch a stretch of time; only their part in it counts */
	int64_t from_ns, to_ns;
	bool (*has_process)(const void *self, int64_t pid); /* NULL for all */
	const void *self;
};

/* Totals a whole table, or with a scope a part of it. */
KT_MUST_CHECK enum kt_status kt_tallies_read(struct kt_tallies *tallies,
					     const struct kt_capture *capture, enum kt_table table,
					     const struct kt_tally_scope *scope,
					     struct kt_error *err);

struct kt_tally_sum {	   /* of several captures' tallies, by their names; zeroed is empty */
	bool is_elsewhere; /* the next ones' cells and times are not the first capture's */
	struct kt_tallies tallies;
	struct kt_pool keys;
};

void kt_tally_sum_free(struct kt_tally_sum *sum);
KT_MUST_CHECK enum kt_status
kt_tally_sum_add(struct kt_tally_sum *sum, const struct kt_tallies *tallies, struct kt_error *err);
/* Even if it fails, *out has taken the tallies over. */
KT_MUST_CHECK enum kt_status kt_tally_sum_finish(struct kt_tally_sum *sum, enum kt_table table,
						 struct kt_tallies *out, struct kt_error *err);

/* For a reader that has the batches already. It belongs to one thread. */
struct kt_tallier { /* set the first three members, and zero the rest */
	const struct kt_capture *capture;
	enum kt_table table;
	struct kt_tallies *tallies;
	const struct kt_tally_scope *scope;
	const struct kt_periods *periods; /* if set, rows weigh only their recorded time */
	bool only_unplaced;
	KT_VEC(struct kt_tally_memo {
		uint32_t kind; /* the cell + 2; 1 for KT_NULL; 0 if the memo is empty */
		uint32_t index;
	}) by_name; /* by name cell + 1: where its latest row went */
	struct kt_pool keys;
};

void kt_tallier_free(struct kt_tallier *tallier);
/* The batch needs kt_tally_columns. */
KT_MUST_CHECK enum kt_status kt_tallier_add(struct kt_tallier *tallier,
					    const struct kt_batch *batch, struct kt_error *err);
/* Sorts, sums and names the tallies. It can first add the rows that have no start, which reading in
 * time order leaves out. */
KT_MUST_CHECK enum kt_status kt_tallier_finish(struct kt_tallier *tallier, bool add_unplaced,
					       struct kt_error *err);

/* How a table is tallied: the numbers of its columns, or -1 for what it lacks. */
struct kt_tally_source {
	int name, kind, start_ns, end_ns, pid, counted, bytes;
};
extern const struct kt_tally_source kt_tally_sources[KT_TABLE_COUNT];

uint64_t kt_tally_columns(enum kt_table table);

static inline int64_t kt_tally_cell(const struct kt_batch *batch, int column, size_t row)
{
	return column < 0 ? KT_NULL : batch->columns[column][row].integer;
}
