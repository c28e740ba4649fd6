/* What the public handle holds. */
#pragma once

#include <kerntap/capture.h>
#include <pthread.h>
#include <stdatomic.h>

#include "analyze/summary.h"
#include "query/query.h"

struct kerntap_capture {
	_Atomic size_t references;
	struct kt_capture *capture;
	char *title;
	struct kt_pool warnings;
	bool warning_lost;
	int (*interrupt)(void *self);
	void *interrupt_self;

	pthread_mutex_t lock; /* held while the rest is made, which then never changes */
	struct kt_summary summary;
	KT_VEC(struct kerntap_finding) findings;
	char *json;
};

KT_MUST_CHECK enum kt_status kt_handle_query(const struct kerntap_capture *handle, const char *sql,
					     struct kt_query **out, struct kt_error *err);
