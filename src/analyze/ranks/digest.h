/*
 * What is kept of one rank to compare it with the others. A digest has a fixed size and no
 * pointers, so a job of any length takes the same memory, and digests can travel between machines.
 */
#pragma once

#include <limits.h>

#include "base/map.h"
#include "base/vec.h"
#include "capture/reader.h"

enum kt_channel { KT_CHANNEL_NCCL, KT_CHANNEL_MPI, KT_CHANNEL_GLOO, KT_CHANNEL_COUNT };

enum { KT_BUCKETS = 256, KT_MOST_RANKS = 1 << 20 };

struct kt_bucket { /* consecutive collectives */
	int64_t total_ns;
	int64_t end_ns; /* of the last */
	uint64_t names; /* the sum of their hashes */
};

/* Those that no rank leaves before all have entered. The first also holds the ranks' start-up, so
 * it only marks where the comparison begins. */
struct kt_collectives {
	int64_t first_end_ns; /* KT_NULL if there was none */
	int64_t count;	      /* after the first */
	int64_t shift;	      /* a bucket holds 1 << shift of them */
	struct kt_bucket buckets[KT_BUCKETS];
};

enum kt_rank_fate { KT_FATE_WHOLE, KT_FATE_CRASHED, KT_FATE_CUT, KT_FATE_UNREADABLE };

struct kt_digest {	/* texts are cut to fit, and empty if not known */
	int64_t format; /* guards against another release's */
	int64_t rank;	/* KT_NULL if the file has none */
	int64_t fate;	/* an enum kt_rank_fate; `trouble` says more */
	int64_t world_size, pid, start_ns, end_ns, wall_offset_ns;
	int64_t dispatches, busy_ns, communication_ns;
	struct kt_collectives channels[KT_CHANNEL_COUNT];
	char path[PATH_MAX], host[256], job[128], trouble[384];
};

typedef KT_VEC(struct kt_digest) kt_digests;

/* The ranks of a capture's processes. */
struct kt_rank_map {
	KT_VEC(struct kt_process) processes; /* a launcher's rank is taken away */
	KT_VEC(int64_t) ranks;		     /* distinct */
	struct kt_map places;		     /* pid -> a place in `ranks` */
};

KT_MUST_CHECK enum kt_status
kt_rank_map_read(struct kt_rank_map *map, const struct kt_capture *capture, struct kt_error *err);
void kt_rank_map_free(struct kt_rank_map *map);

/* A place in `ranks`, or -1. All that a capture of one rank holds is that rank's. */
static inline ptrdiff_t kt_rank_map_find(const struct kt_rank_map *map, int64_t pid)
{
	if (map->ranks.count == 1)
		return 0;
	const uint64_t *place = kt_map_find(&map->places, (uint64_t)pid);
	return place ? (ptrdiff_t)*place : -1;
}

/* Adds one for each rank of the map. */
KT_MUST_CHECK enum kt_status kt_digests_add(kt_digests *digests, const struct kt_capture *capture,
					    const struct kt_rank_map *map, struct kt_error *err);
/* Adds at least one: a file that cannot be read, or has no rank, is no failure. */
KT_MUST_CHECK enum kt_status kt_digests_add_file(kt_digests *digests, const char *path,
						 struct kt_error *err);
/* Adds digests that came from elsewhere, after checking them. */
KT_MUST_CHECK enum kt_status kt_digests_add_bytes(kt_digests *digests, const void *data,
						  size_t bytes, struct kt_error *err);

/* Bucket `index`, had the buckets held 1 << shift. Returns how many collectives it has. */
int64_t kt_collectives_bucket(const struct kt_collectives *collectives, int64_t shift, size_t index,
			      struct kt_bucket *out);
