/* What the public handle holds. */
#pragma once

#include <kerntap/capture.h>
#include <pthread.h>
#include <stdatomic.h>

#include "analyze/summary.h"

struct kerntap_capture {
	_Atomic size_t references;
	struct kt_capture *capture;
	char *title;
	struct kt_pool warnings;
	bool warning_lost;

	pthread_mutex_t lock; /* held while the rest is made, which then never changes */
	struct kt_summary summary;
	KT_VEC(struct kerntap_finding) findings;
	char *json;
};
