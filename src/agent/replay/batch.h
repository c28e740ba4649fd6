/* The commands that are replayed together, from their snapshot to their row of `replays`. */
#pragma once

#include "agent/replay/snapshot.h"
#include "wire/replay.h"

struct kt_batch_command {
	void *kept;
	uint8_t lane;
	bool after_all; /* every earlier command, of any lane, must be complete first */
	bool is_dispatch;
};

struct kt_replay_batch { /* set the first three, and zero the rest */
	enum kt_replay_kind kind;
	bool whole;
	const char *name; /* borrowed; if NULL, it becomes that of the first dispatch */

	bool open;	  /* it holds a snapshot */
	char reason[320]; /* empty until it is declined or has diverged */
	int64_t seen;	  /* dispatches, those after it was declined too */
	bool joins_queues;
	bool reading; /* a copy to the host may be under way */

	const struct kt_replay_ops *ops;
	void *device;
	const struct kt_pmc_plan *plan;
	struct kt_snapshot snapshot;
	KT_VEC(struct kt_batch_command) commands;
	KT_VEC(struct kt_dispatch) dispatches;
	KT_VEC(const void *) queues; /* by lane */
	const void *last_queue;
	size_t kept_bytes;
	int64_t device_number; /* in the capture */
	int64_t first_dispatch_id, wanted, passes, snapshot_ns;
};

/* Takes a dispatch or a write that is about to be made, and opens the batch if it is the first.
 * After a failure the batch is as it was, except that it may have opened. */
KT_MUST_CHECK enum kt_status kt_batch_add(struct kt_replay_batch *batch,
					  const struct kt_replay_call *call, struct kt_error *err);
/* Takes the last command back, since the program's call failed. */
void kt_batch_retract(struct kt_replay_batch *batch);

/* Declines it if memory that it cannot save has changed, before the host can undo that change. */
void kt_batch_check(struct kt_replay_batch *batch);

/* Releases all that it holds. The first reason stays. */
KT_PRINTF(2) void kt_batch_decline(struct kt_replay_batch *batch, const char *format, ...);
/* Replays it if it is open, and writes its row. */
void kt_batch_finish(struct kt_replay_batch *batch);

/* passes.c: runs a sealed batch for every pass and writes its counters. It sets `reason` if a pass
 * diverged, and leaves restoring memory to its caller. */
KT_MUST_CHECK enum kt_status kt_batch_run_passes(struct kt_replay_batch *batch,
						 struct kt_error *err);
