/*
 * One NVIDIA GPU's performance monitors, read into rows of `metrics`.
 *
 * Threads: `open` belongs to the collector's thread, and the rest to one thread at a time.
 */
#pragma once

#include "collect/periods.h"
#include "collect/session.h"
#include "vendor/cupti_counters.h"

enum {
	KT_PM_MOST_METRICS = 12,
	KT_PM_MOST_WAITING = 1400, /* samples, by when they should be decoded */
};

struct kt_pm_sampler {			 /* zeroed is closed */
	CUpti_PmSampling_Object *object; /* NULL while it does not hold the hardware */
	struct kt_history history;	 /* set both before decoding: the session's, */
	int64_t looked_ns;		 /* as it was at this time */
	KT_VEC(struct kt_metric) decoded;
	bool has_more; /* decoding stopped before the last sample */
	int64_t lost;  /* samples that came faster than they could be decoded */

	int ordinal;
	int64_t interval_ns, interval_cycles; /* no cycles if the chip has a timer */
	CUpti_Profiler_Host_Object *host;
	struct kt_buffer config;
	struct kt_buffer empty_image; /* to decode into */
	struct kt_buffer full_image;  /* to evaluate */
	size_t full_count;	      /* of samples */
	size_t count;
	const char *counters[KT_PM_MOST_METRICS];
	struct kt_metric rows[KT_PM_MOST_METRICS];
	int64_t started_ns, offset_ns; /* the offset is KT_NULL until the first sample */
	int64_t behind_until_ns;       /* another loss before then halves the rate */
	int64_t last_end_ns;	       /* of the latest sample, on CUPTI's clock */
};

KT_MUST_CHECK enum kt_status kt_pm_sampler_open(struct kt_pm_sampler *sampler,
						struct kt_session *session, int ordinal,
						int64_t interval_ns, struct kt_error *err);
void kt_pm_sampler_close(struct kt_pm_sampler *sampler);

/* Takes the hardware, and samples. */
KT_MUST_CHECK enum kt_status kt_pm_sampler_start(struct kt_pm_sampler *sampler,
						 struct kt_error *err);
/*
 * Adds an image's rows to `decoded`. At high rates they are those of the call before, and
 * `interval_ns` is doubled if the host cannot keep up.
 */
KT_MUST_CHECK enum kt_status kt_pm_sampler_decode(struct kt_pm_sampler *sampler,
						  struct kt_error *err);
/* Decodes what is left, and gives the hardware up. */
KT_MUST_CHECK enum kt_status kt_pm_sampler_stop(struct kt_pm_sampler *sampler,
						struct kt_error *err);
