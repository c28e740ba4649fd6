/*
 * A device's memory as it was before the program's own run, and after it.
 *
 * Memory is handled in blocks. All are saved before the run, but only those that it changed are
 * saved after it, and only those that differ are ever written. Blocks are compared byte for byte.
 */
#pragma once

#include "agent/replay/replay.h"

struct kt_snapshot { /* set the first two, and zero the rest */
	const struct kt_replay_ops *ops;
	void *device;

	uint64_t saved_bytes, device_bytes, host_bytes;
	KT_VEC(struct kt_snapshot_block) blocks;
	KT_VEC(struct kt_snapshot_slab) slabs;
	KT_VEC(struct kt_replay_pair) pairs;
	KT_VEC(bool) differs;
};

void kt_snapshot_free(struct kt_snapshot *snapshot);

/* Saves more memory, before the run touches it. After a failure it covers what it did before. */
KT_MUST_CHECK enum kt_status kt_snapshot_cover(struct kt_snapshot *snapshot,
					       const kt_replay_regions *regions,
					       struct kt_error *err);
/* Saves what the run changed. Up to here nothing of the program's has been written. */
KT_MUST_CHECK enum kt_status kt_snapshot_seal(struct kt_snapshot *snapshot, struct kt_error *err);

/* Puts memory back as it was before the run. */
KT_MUST_CHECK enum kt_status kt_snapshot_rewind(struct kt_snapshot *snapshot, struct kt_error *err);
/* After a pass: how many bytes lie in blocks that are not as the program's own run left them. */
KT_MUST_CHECK enum kt_status kt_snapshot_verify(struct kt_snapshot *snapshot, uint64_t *stray_bytes,
						struct kt_error *err);
/* Puts memory back as the program's own run left it, however the last pass ended. */
KT_MUST_CHECK enum kt_status kt_snapshot_restore(struct kt_snapshot *snapshot,
						 struct kt_error *err);
