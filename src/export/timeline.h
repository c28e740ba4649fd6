/*
 * Lays a capture out on tracks, for the formats that show time: a track for each thread, queue and
 * counter, below its process or device.
 *
 * Spans on one track nest properly. One that would not goes to another lane of its thread or queue,
 * which is a track of its own, so that no time is ever altered. A track is announced before its
 * first use. The spans and ends of one track come in time order; different tracks interleave
 * freely.
 */
#pragma once

#include "export/export.h"

enum kt_track_kind {
	KT_TRACK_PROCESS, /* also the machine, and whatever has no process: its pid is KT_NULL */
	KT_TRACK_DEVICE,
	KT_TRACK_THREAD,
	KT_TRACK_QUEUE,
	KT_TRACK_COUNTER,
};

struct kt_track {
	uint32_t id;	 /* counts from 1 */
	uint32_t group;	 /* its process or device; 0 for a process */
	uint32_t parent; /* the group, or for a thread's further lane the thread's own track */
	enum kt_track_kind kind;
	int64_t pid;
	int64_t number;		 /* the tid, device or queue; may be KT_NULL */
	bool is_further_lane;	 /* of its thread or queue */
	const char *name, *unit; /* they last for the call; the unit may be NULL */
};

struct kt_span_arg {
	const char *name;
	const char *text; /* NULL for a number */
	int64_t number;
};

struct kt_span { /* its texts last, unchanged, until the export ends */
	uint32_t track;
	enum kt_table table;
	const void *row; /* the table's struct */
	const char *name, *category;
	int64_t start_ns, end_ns;
	bool is_instant; /* no `end` follows */
	const struct kt_span_arg *args;
	size_t arg_count;
	/* Arrows from a call to the work it launched, numbered from 1. */
	uint64_t first_flow_out, flows_out, flow_in;
};

struct kt_timeline_sink {
	enum kt_status (*track)(void *self, const struct kt_track *track, struct kt_error *err);
	/* Whatever it puts in *token comes back with the span's end. */
	enum kt_status (*begin)(void *self, const struct kt_span *span, uint32_t *token,
				struct kt_error *err);
	enum kt_status (*end)(void *self, uint32_t track, int64_t time_ns, uint32_t token,
			      struct kt_error *err); /* may be NULL */
	enum kt_status (*value)(void *self, uint32_t track, int64_t time_ns, double value,
				struct kt_error *err);
	void *self;
};

KT_MUST_CHECK enum kt_status kt_timeline_write(const struct kt_export *job,
					       const struct kt_timeline_sink *sink,
					       struct kt_error *err);

/* What a format with no negative times adds to each: 0, or it warns. */
int64_t kt_timeline_shift_ns(const struct kt_export *job);
