/*
 * Compares the ranks of a job: time per rank, the hosts' clocks, and the straggler. The result is
 * the table `ranks` of the schema, and docs/ranks.md defines its figures.
 */
#pragma once

#include "analyze/ranks/collectives.h"
#include "analyze/ranks/digest.h"

#include "base/pool.h"
#include "model/totals.h"

enum { KT_JOB_TOTALS = 3 }; /* of kernels, copies and calls */

struct kt_ranks {		     /* zeroed is empty */
	KT_VEC(struct kt_rank) rows; /* by rank; files that are no part of the job come last */
	struct kt_pool texts;	     /* the rows' text cells are its numbers */
	struct kt_matched matched;   /* where it has ranks, it stands in for the digests' buckets */
	/* See unmerged.h. The summary still points into the totals that it replaces. */
	struct kt_tallies merged_totals[KT_JOB_TOTALS];
};

void kt_ranks_free(struct kt_ranks *ranks);

static inline const char *kt_ranks_text(const struct kt_ranks *ranks, int64_t cell)
{
	return cell == KT_NULL ? NULL : ranks->texts.list.items[cell].data;
}

/* NULL and "" give KT_NULL. */
KT_MUST_CHECK enum kt_status kt_ranks_cell(struct kt_ranks *ranks, const char *text, int64_t *cell,
					   struct kt_error *err);
bool kt_rank_is(const struct kt_ranks *ranks, const struct kt_rank *row, const char *state);
/* Whether the row has figures: it is neither missing nor from elsewhere. */
static inline bool kt_rank_is_measured(const struct kt_rank *row)
{
	return row->dispatches != KT_NULL;
}

/* Whether it has figures, but its events are not in the capture. */
static inline bool kt_rank_is_left_out(const struct kt_rank *row)
{
	return kt_rank_is_measured(row) && row->merged == 0;
}
