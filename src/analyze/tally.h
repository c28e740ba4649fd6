/* Adds rows up by name. A tallier belongs to one thread. */
#pragma once

#include "analyze/summary.h"
#include "capture/scan.h"

struct kt_tallier { /* set the first two members, and zero the rest */
	const struct kt_capture *capture;
	struct kt_tallies *tallies;
	KT_VEC(uint32_t) by_name; /* name cell + 1 -> the name's latest tally + 1 */
	struct kt_pool keys;
};

void kt_tallier_free(struct kt_tallier *tallier);
KT_MUST_CHECK enum kt_status kt_tallier_look_up(struct kt_tallier *tallier, int64_t name,
						int64_t kind, uint32_t *index,
						struct kt_error *err);

/* The place in the list of the tally for these two cells, which is added if it is new. */
static inline enum kt_status kt_tallier_find(struct kt_tallier *tallier, int64_t name, int64_t kind,
					     uint32_t *index, struct kt_error *err)
{
	if (name != KT_NULL && tallier->by_name.count) {
		*index = tallier->by_name.items[name + 1] - 1;
		if (*index != UINT32_MAX && tallier->tallies->list.items[*index].kind_cell == kind)
			return KT_OK;
	}
	return kt_tallier_look_up(tallier, name, kind, index, err);
}

/* Whether a row's times can be believed. No sum of fewer than 1,000 such spans overflows. */
static inline bool kt_span_is_sound(int64_t start_ns, int64_t end_ns)
{
	return start_ns != KT_NULL && end_ns >= start_ns &&
	       (uint64_t)(end_ns - start_ns) < UINT64_C(1) << 53;
}

static inline void kt_tally_add(struct kt_tally *tally, int64_t start_ns, int64_t end_ns,
				bool counted)
{
	tally->count++;
	tally->counted += counted;
	if (!kt_span_is_sound(start_ns, end_ns))
		return;
	int64_t ns = end_ns - start_ns;
	if (counted) {
		tally->counted_ns += ns;
		return;
	}
	tally->timed++;
	tally->total_ns += ns;
	tally->min_ns = KT_MIN(tally->min_ns, ns);
	if (ns > tally->max_ns) {
		tally->max_ns = ns;
		tally->longest_start_ns = start_ns;
	}
}

/* Its time, counted dispatches included. For ranking only. */
static inline int64_t kt_tally_weight_ns(const struct kt_tally *tally)
{
	return (tally->timed ? tally->total_ns : 0) + tally->counted_ns;
}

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

KT_MUST_CHECK enum kt_status kt_tallier_add(struct kt_tallier *tallier, const struct kt_tally_source *source,
			      const struct kt_batch *batch, size_t row, struct kt_error *err);
/* Adds a whole table, or only the rows that have no start, which ordered reading leaves out. */
KT_MUST_CHECK enum kt_status kt_tallier_scan(struct kt_tallier *tallier,
					     const struct kt_tally_source *source,
					     bool only_unplaced, struct kt_error *err);
