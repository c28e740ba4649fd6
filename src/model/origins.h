/* The join of a kernel to its row of `origins`, and kernels' totals by origin. */
#pragma once

#include "base/pool.h"
#include "model/lookup.h"

enum { KT_ORIGINS_AT_HAND = 32 };

struct kt_origins { /* set the capture, and zero the rest */
	const struct kt_capture *capture;
	const double *near;		   /* optional: see kt_lookup_find_near */
	struct kt_lookup *places, *lookup; /* of the ids alone, and of whole rows */
	/* Rows are most often wanted in their order, which needs no lookup. */
	struct kt_scan *scan;
	struct kt_batch batch;
	size_t next_row, finds_due; /* before the next seek */
	size_t first_row, end_row;  /* of those that have been copied out of the columns */
	struct kt_origin rows[KT_ORIGINS_AT_HAND];
};

void kt_origins_free(struct kt_origins *origins);
/* The row, which holds until the next call and lacks its two ids; NULL if there is none. */
KT_MUST_CHECK enum kt_status kt_origins_find(struct kt_origins *origins, int64_t pid,
					     int64_t dispatch_id, const struct kt_origin **out,
					     struct kt_error *err);

struct kt_origin_key { /* cells, but for the line */
	int64_t kernel, operator, fused, module, phase, shapes, dtypes, file, line, function, code;
};

struct kt_origin_sum {
	int64_t count, calls; /* kernels, and the operators' calls that launched them */
	int64_t counted;      /* kernels whose times counter collection changed */
	int64_t total_ns;
	double flops, bytes;
	double timed_flops; /* of the calls that have times */
};

static inline void kt_origin_sum_add(struct kt_origin_sum *sum, const struct kt_origin_sum *more)
{
	sum->count += more->count;
	sum->calls += more->calls;
	sum->counted += more->counted;
	sum->total_ns += more->total_ns;
	sum->flops += more->flops;
	sum->bytes += more->bytes;
	sum->timed_flops += more->timed_flops;
}

/* Shapes may never repeat, as in decoding. So past a limit, new ones are summed without them. */
struct kt_origin_sums { /* zeroed is empty */
	struct kt_pool keys;
	KT_VEC(struct kt_origin_sum) list; /* by key */
	KT_VEC(uint32_t) successors;	   /* by key: the one that came after it last time */
	uint32_t latest;
};

void kt_origin_sums_free(struct kt_origin_sums *sums);
/* `origin` is NULL, and `ns` KT_NULL, if not known. */
KT_MUST_CHECK enum kt_status kt_origin_sums_add(struct kt_origin_sums *sums,
						const struct kt_origin *origin, int64_t kernel,
						int64_t ns, bool counted, struct kt_error *err);

static inline const struct kt_origin_key *kt_origin_sums_key(const struct kt_origin_sums *sums,
							     size_t number)
{
	return (const void *)sums->keys.list.items[number].data;
}
