/* The record of replay: a row of `replays`, from the agent's own replay or from a vendor's. */
#pragma once

#include "wire/records.h"

enum {
	KT_WIRE_REPLAY = KT_WIRE_REPLAY_BASE,
	/* With a device's number, an int64_t. The answer's value is null if nobody can tell. */
	KT_REQUEST_OTHER_PROCESSES,
	KT_WIRE_REPLAY_END
};

enum kt_replay_kind { KT_REPLAY_KERNEL, KT_REPLAY_RANGE, KT_REPLAY_KINDS };

enum kt_replay_status {
	KT_REPLAY_REPLAYED,
	KT_REPLAY_DECLINED,
	KT_REPLAY_DIVERGED,
	KT_REPLAY_STATUSES
};

/* The agent's options, which the collector sets only under --passes replay. */
#define KT_OPTION_REPLAY_RANGES "replay_ranges" /* 1: kerntap_replay_begin opens a range */
#define KT_OPTION_REPLAY_MARKER "replay_marker" /* so do markers that match this expression */
#define KT_OPTION_REPLAY_WHOLE "replay_whole"	/* 1: count each range as a whole */
#define KT_OPTION_REPLAY_ROOM "replay_room"	/* the most bytes of snapshots on a device */
#define KT_OPTION_REPLAY_SPILL "replay_spill"	/* and in host memory */

/* The collector numbers the rows. */
struct kt_wire_replay {
	struct kt_wire_head head; /* value: text, the range's name or the batch's first kernel */
	uint32_t reason;	  /* text */
	uint16_t kind, status;
	int64_t passes, dispatches;
	int64_t dispatch_id, snapshot_bytes, spilled_bytes, snapshot_ns; /* each may be null */
};
