/*
 * Merges kernels, copies and calls into one stream in order of their start, and tallies them on the
 * way. A call comes before work that starts at the same moment.
 *
 * Threads: a large capture is read ahead by a second thread, and by the caller when it would
 *          otherwise wait. The tallies of those three tables are unfit to use until
 * kt_events_finish.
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

enum { KT_EVENT_TABLES = 3 }; /* calls, kernels, copies */

struct kt_event_cursor {
	const struct kt_event *next[KT_EVENT_TABLES], *end[KT_EVENT_TABLES];
	bool spent; /* the last event was the last of its batch */
};

KT_MUST_CHECK enum kt_status kt_events_open(struct kt_summary *summary, struct kt_events **out,
					    struct kt_event_cursor *cursor, struct kt_error *err);
void kt_events_close(struct kt_events *events);
KT_DEFINE_DROP(kt_events_drop, struct kt_events, kt_events_close)

KT_MUST_CHECK enum kt_status kt_events_refill(struct kt_events *events,
					      struct kt_event_cursor *cursor, struct kt_error *err);

/* The next event, which lasts until the next call; NULL at the end. */
static inline enum kt_status kt_events_next(struct kt_events *events,
					    struct kt_event_cursor *cursor,
					    const struct kt_event **event, struct kt_error *err)
{
	if (cursor->spent)
		KT_TRY(kt_events_refill(events, cursor, err));
	const struct kt_event **next = cursor->next, **end = cursor->end;
	/* A table that has ended points at a start that no other exceeds. */
	if (next[0] < end[0] && next[0]->start_ns <= KT_MIN(next[1]->start_ns, next[2]->start_ns)) {
		*event = next[0]++;
		cursor->spent = next[0] == end[0];
	} else if (next[1] < end[1] && next[1]->start_ns <= next[2]->start_ns) {
		*event = next[1]++;
		cursor->spent = next[1] == end[1];
	} else if (next[2] < end[2]) {
		*event = next[2]++;
		cursor->spent = next[2] == end[2];
	} else {
		*event = NULL;
	}
	return KT_OK;
}

/* Finishes the tallies, after the last event. */
KT_MUST_CHECK enum kt_status kt_events_finish(struct kt_events *events, struct kt_error *err);
