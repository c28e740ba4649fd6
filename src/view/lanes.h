/*
 * The rows of every table that has a place in time, in one shape: an event on a lane.
 * capture/overview.h says what a lane is. A reader belongs to one thread.
 */
#pragma once

#include "base/json.h"
#include "base/pool.h"
#include "capture/overview.h"
#include "capture/scan.h"

enum { KT_MOST_LANES = 10000 };
#define KT_NO_LANE UINT32_MAX /* the row has no time, or its lane is past the limit */

struct kt_lane {
	int64_t table;
	int64_t key[KT_LANE_KEYS];
};

/* A page names a lane as "table_key_key_key", with nothing for KT_NULL. */
void kt_lane_write(struct kt_json *json, const char *member, const struct kt_lane *lane);
/* Moves *text past the name. */
bool kt_lane_parse(const char **text, struct kt_lane *lane);

struct kt_lane_event {
	int64_t start_ns, end_ns; /* the end is never before the start */
	union {
		int64_t correlation_id;
		double value; /* of a metric */
	};
	uint32_t lane; /* its number in the reader */
	uint32_t name; /* see names.h */
};

typedef KT_VEC(struct kt_lane_event) kt_lane_events;

struct kt_lane_reader { /* set the capture, and zero the rest */
	const struct kt_capture *capture;
	struct kt_pool lanes;
	bool too_many_lanes;
	struct kt_scan *scans[KT_TABLE_COUNT];
	struct kt_batch batch; /* of the last chunk read */
};

void kt_lane_reader_free(struct kt_lane_reader *reader);
/* Numbers a lane, counting from 0 in the order first seen. */
KT_MUST_CHECK enum kt_status kt_lane_reader_add_lane(struct kt_lane_reader *reader,
						     const struct kt_lane *lane, uint32_t *number,
						     struct kt_error *err);
/* Replaces `events` with one event per row of the chunk. */
KT_MUST_CHECK enum kt_status kt_lane_reader_read(struct kt_lane_reader *reader, enum kt_table table,
						 size_t chunk, kt_lane_events *events,
						 struct kt_error *err);

static inline const struct kt_lane *kt_lane_reader_lane(const struct kt_lane_reader *reader,
							uint32_t number)
{
	return (const void *)reader->lanes.list.items[number].data;
}

/* Writes a cell as a member named after its column, unless it is NULL. */
void kt_cell_write(struct kt_json *json, const struct kt_capture *capture,
		   const struct kt_column_schema *column, union kt_cell cell);
