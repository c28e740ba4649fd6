/*
 * Merges kernels, copies and calls into one stream in order of their start, and tallies them on the
 * way. A call comes before work that starts at the same moment.
 *
 * Threads: a large capture is read by a second thread, a few blocks ahead of the caller. It owns
 *          the summary's tallies of those three tables until kt_events_next has returned no events.
 */
#pragma once

#include "analyze/summary.h"

enum kt_activity { KT_COMPUTE, KT_COPY, KT_COLLECTIVE, KT_ACTIVITY_COUNT, KT_HOST_CALL };
enum kt_host_memory { KT_MEMORY_NONE, KT_MEMORY_UNKNOWN, KT_MEMORY_PAGEABLE, KT_MEMORY_PINNED };

struct kt_event {
	int64_t start_ns, end_ns, pid, correlation_id;
	union {
		int64_t device;
		int64_t tid; /* of a call */
	};
	union {
		int64_t name;  /* a cell */
		int64_t bytes; /* of a copy */
	};
	uint8_t activity;
	uint8_t role;	     /* of a call */
	uint8_t host_memory; /* of a copy between the host and a device */
	bool to_host, counted;
};

struct kt_events;

KT_MUST_CHECK enum kt_status kt_events_open(struct kt_summary *summary, struct kt_events **out,
					    struct kt_error *err);
void kt_events_close(struct kt_events *events);

/* The next events, which last until the next call. At the end, none, and the tallies are finished.
 */
KT_MUST_CHECK enum kt_status kt_events_next(struct kt_events *events, const struct kt_event **first,
					    size_t *count, struct kt_error *err);
