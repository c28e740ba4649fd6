/* The pass over the devices' work and the host's calls, in order of time. */
#pragma once

#include "analyze/summary.h"

/* Fills the devices' times, and the tallies of kernels, copies and calls. */
KT_MUST_CHECK enum kt_status kt_sweep(struct kt_summary *summary, struct kt_error *err);
