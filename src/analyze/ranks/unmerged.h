/* Reads the totals of a large job's ranks whose events were not merged. */
#pragma once

#include "analyze/ranks/ranks.h"
#include "analyze/step_profile.h"

/* Makes the run's kernels, copies and calls those of every rank, and the profile follow their
 * order. */
KT_MUST_CHECK enum kt_status kt_unmerged_ranks_add(struct kt_ranks *ranks, struct kt_run *run,
						   struct kt_step_profile *profile,
						   struct kt_error *err);
