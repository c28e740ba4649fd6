#include "model/origins.h"

#include <string.h>

enum {
	MOST_SHAPED_KEYS = 1 << 17,
	FINDS_BETWEEN_SEEKS = 1 << 14, /* a seek decodes a chunk */
	NEAR_ROWS = 8,
};

#define IDS (KT_BIT(origin, pid) | KT_BIT(origin, dispatch_id))

void kt_origins_free(struct kt_origins *origins)
{
	kt_lookup_close(origins->places);
	kt_lookup_close(origins->lookup);
	kt_scan_close(origins->scan);
	*origins = (struct kt_origins){ origins->capture };
}

/* Column by column, since they all fall into the same few sets of the processor's cache. */
static void copy_rows(struct kt_origins *origins, size_t first)
{
	size_t count = KT_MIN(origins->batch.rows - first, KT_ORIGINS_AT_HAND);
	for (size_t column = 0; column < sizeof *origins->rows / sizeof(union kt_cell); column++)
		for (size_t i = 0; i < count; i++)
			((union kt_cell *)&origins->rows[i])[column] =
				origins->batch.columns[column][first + i];
	for (size_t i = 0; i < count; i++)
		origins->rows[i].pid = origins->rows[i].dispatch_id = KT_NULL;
	origins->first_row = first;
	origins->end_row = first + count;
}

static const struct kt_origin *take_row(struct kt_origins *origins, size_t row, int64_t pid,
					int64_t dispatch_id)
{
	const struct kt_batch *batch = &origins->batch;
	if (row >= batch->rows || batch->origins.dispatch_id[row] != dispatch_id ||
	    batch->origins.pid[row] != pid)
		return NULL;
	if (row < origins->first_row || row >= origins->end_row)
		copy_rows(origins, row - row % KT_ORIGINS_AT_HAND);
	origins->next_row = row + 1;
	return &origins->rows[row - origins->first_row];
}

static enum kt_status find_in(struct kt_origins *origins, struct kt_lookup **lookup,
			      uint64_t columns, int64_t pid, int64_t dispatch_id,
			      struct kt_found *found, struct kt_error *err)
{
	if (!*lookup)
		KT_TRY(kt_lookup_open(origins->capture, KT_TABLE_origins,
				      KT_COLUMN(origin, dispatch_id), true, columns, lookup, err));
	return kt_lookup_find_near(*lookup, origins->near, pid, dispatch_id, 1, found, err);
}

static enum kt_status look_up(struct kt_origins *origins, int64_t pid, int64_t dispatch_id,
			      const struct kt_origin **out, struct kt_error *err)
{
	struct kt_found found;
	KT_TRY(find_in(origins, &origins->places, 0, pid, dispatch_id, &found, err));
	if (!found.count || (*out = take_row(origins, found.places->row, pid, dispatch_id)))
		return KT_OK;
	if (origins->finds_due) {
		KT_TRY(find_in(origins, &origins->lookup, ~IDS, pid, dispatch_id, &found, err));
		*out = found.count ? found.rows : NULL;
		return KT_OK;
	}
	origins->finds_due = FINDS_BETWEEN_SEEKS;
	origins->end_row = 0;
	KT_TRY(kt_scan_chunk(origins->scan, found.places->chunk, &origins->batch, err));
	*out = take_row(origins, found.places->row, pid, dispatch_id);
	return KT_OK;
}

enum kt_status kt_origins_find(struct kt_origins *origins, int64_t pid, int64_t dispatch_id,
			       const struct kt_origin **out, struct kt_error *err)
{
	*out = NULL;
	if (dispatch_id == KT_NULL ||
	    (!origins->scan && !kt_capture_rows(origins->capture, KT_TABLE_origins)))
		return KT_OK;
	if (!origins->scan)
		KT_TRY(kt_scan_open(origins->capture, KT_TABLE_origins, KT_ALL_COLUMNS,
				    &origins->scan, err));
	if (origins->next_row == origins->batch.rows) {
		origins->end_row = 0;
		KT_TRY(kt_scan_next(origins->scan, &origins->batch, err));
		origins->next_row = !origins->batch.rows; /* after the last chunk, until a seek */
	}
	origins->finds_due -= origins->finds_due > 0;
	for (size_t row = origins->next_row, end = row + NEAR_ROWS; row < end; row++)
		if ((*out = take_row(origins, row, pid, dispatch_id)))
			return KT_OK;
	return look_up(origins, pid, dispatch_id, out, err);
}

void kt_origin_sums_free(struct kt_origin_sums *sums)
{
	kt_pool_free(&sums->keys);
	kt_vec_free(&sums->list);
	kt_vec_free(&sums->successors);
}

/* Steps repeat, so the key is most often the one that came next the time before. */
static enum kt_status move_to(struct kt_origin_sums *sums, struct kt_origin_key *key,
			      struct kt_error *err)
{
	uint32_t next = sums->list.count ? sums->successors.items[sums->latest] : 0;
	if (!sums->list.count || memcmp(kt_origin_sums_key(sums, next), key, sizeof *key) != 0) {
		if (sums->list.count >= MOST_SHAPED_KEYS &&
		    !kt_pool_find(&sums->keys, key, sizeof *key, &next))
			key->shapes = KT_NULL;
		KT_TRY(kt_pool_add(&sums->keys, key, sizeof *key, &next, err));
		KT_TRY(kt_vec_resize(&sums->list, sums->keys.list.count, err));
		KT_TRY(kt_vec_resize(&sums->successors, sums->list.count, err));
		sums->successors.items[sums->latest] = next;
	}
	sums->latest = next;
	return KT_OK;
}

enum kt_status kt_origin_sums_add(struct kt_origin_sums *sums, const struct kt_origin *origin,
				  int64_t kernel, int64_t ns, bool counted, struct kt_error *err)
{
	origin = origin ?: &kt_origin_null;
	struct kt_origin_key key = { kernel,	       origin->operator, origin->fused,
				     origin->module,   origin->phase,
				     origin->shapes,   origin->dtypes,
				     origin->file,     origin->line,
				     origin->function, origin->code };
	KT_TRY(move_to(sums, &key, err));
	double flops = (double)KT_MAX(origin->flops, 0);
	kt_origin_sum_add(&sums->list.items[sums->latest],
			  &(struct kt_origin_sum){ 1, origin->part <= 0, counted, KT_MAX(ns, 0),
						   flops, (double)KT_MAX(origin->bytes, 0),
						   ns == KT_NULL ? 0 : flops });
	return KT_OK;
}
