/* Of a large job only some ranks' events are merged. This reads the others' files for their totals.
 */
#pragma once

#include "analyze/sweep.h"

/*
 * Makes the summary's kernels, copies and calls those of every rank. Its findings, steps
 * and devices stay those of the merged ones.
 */
KT_MUST_CHECK enum kt_status kt_unmerged_ranks_add(struct kt_summary *summary,
						   struct kt_error *err);
