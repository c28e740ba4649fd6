/* Opens files as one run. If they are the captures of a job's ranks, it compares and aligns them.
 */
#pragma once

#include "analyze/ranks/ranks.h"
#include "base/listener.h"

enum kt_job_extent {
	KT_JOB_WHOLE,
	KT_JOB_BOUNDED, /* as many ranks as a summary can take: stragglers and failed ones first */
	KT_JOB_COMPARABLE, /* the same, but their number does not depend on how much they did */
};

/*
 * As kt_open_any. For a job, the capture has every rank's row in `ranks`, and the events of
 * its files on one clock.
 */
KT_MUST_CHECK enum kt_status kt_open_job(const char *const *paths, size_t count,
					 enum kt_job_extent extent, kt_capture_opener *open_capture,
					 const struct kt_listener *listener,
					 struct kt_capture **out, struct kt_error *err);

struct kt_file_list {
	struct kt_pool seen;
	KT_VEC(const char *) paths;
};

/* Adds each path once, and for a folder with captures in it, those. */
KT_MUST_CHECK enum kt_status kt_file_list_add(struct kt_file_list *list, const char *const *paths,
					      size_t count, struct kt_error *err);
void kt_file_list_free(struct kt_file_list *list);
