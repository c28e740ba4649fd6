#include "analyze/ranks/unmerged.h"

#include <pthread.h>

#include "base/task.h"

enum { MOST_THREADS = 16 };

static const enum kt_table tables[KT_JOB_TOTALS] = { KT_TABLE_kernels, KT_TABLE_copies,
						     KT_TABLE_calls };

struct totalling {
	KT_VEC(const char *) paths;
	pthread_mutex_t lock; /* of the sums */
	struct kt_tally_sum sums[KT_JOB_TOTALS];
};

static void totalling_free(struct totalling *totalling)
{
	kt_vec_free(&totalling->paths);
	for (size_t i = 0; i < KT_JOB_TOTALS; i++)
		kt_tally_sum_free(&totalling->sums[i]);
}

static enum kt_status add_file(void *self, size_t index, KT_UNUSED size_t worker,
			       struct kt_error *err)
{
	struct totalling *totalling = self;
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_TRY(kt_capture_open(totalling->paths.items[index], &capture, err));
	for (size_t i = 0; i < KT_JOB_TOTALS; i++) {
		KT_AUTO(kt_tallies_free) struct kt_tallies own = { 0 };
		KT_TRY(kt_tallies_read(&own, capture, tables[i], NULL, err));
		pthread_mutex_lock(&totalling->lock);
		enum kt_status status = kt_tally_sum_add(&totalling->sums[i], &own, err);
		pthread_mutex_unlock(&totalling->lock);
		KT_TRY(status);
	}
	return KT_OK;
}

static enum kt_status list_files(const struct kt_ranks *ranks, struct totalling *totalling,
				 struct kt_error *err)
{
	KT_AUTO(kt_map_free) struct kt_map seen = { 0 };
	KT_EACH_ITEM (const struct kt_rank, row, &ranks->rows) {
		if (!kt_rank_is_left_out(row) || kt_map_find(&seen, (uint64_t)row->file))
			continue;
		KT_TRY(kt_map_put(&seen, (uint64_t)row->file, 0, err));
		KT_TRY(kt_vec_push(&totalling->paths, kt_ranks_text(ranks, row->file), err));
	}
	return KT_OK;
}

static enum kt_status reorder(kt_step_sums *sums, const struct kt_tallies *before,
			      const struct kt_tallies *after, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_step_sums old = *sums;
	*sums = (kt_step_sums){ 0 };
	KT_TRY(kt_vec_resize(sums, old.count ? after->list.count : 0, err));
	for (size_t i = 0; i < old.count; i++) {
		const struct kt_tally *tally =
			kt_tallies_named(after, before->list.items[i].name_cell);
		if (!tally)
			continue;
		struct kt_step_sum *sum = &sums->items[tally - after->list.items];
		sum->count += old.items[i].count;
		sum->total_ns += old.items[i].total_ns;
		sum->bytes += old.items[i].bytes;
	}
	return KT_OK;
}

enum kt_status kt_unmerged_ranks_add(struct kt_ranks *ranks, struct kt_run *run,
				     struct kt_step_profile *profile, struct kt_error *err)
{
	struct kt_tallies *totals[] = { &run->kernels, &run->copies, &run->calls };
	kt_step_sums *per_step[] = { &profile->kernels, &profile->copies, &profile->calls };
	KT_AUTO(totalling_free)
	struct totalling totalling = { .lock = PTHREAD_MUTEX_INITIALIZER };
	KT_TRY(list_files(ranks, &totalling, err));
	if (!totalling.paths.count)
		return KT_OK;
	for (size_t i = 0; i < KT_JOB_TOTALS; i++) {
		KT_TRY(kt_tally_sum_add(&totalling.sums[i], totals[i], err));
		totalling.sums[i].is_elsewhere = true;
	}
	KT_TRY(kt_task_for_each(totalling.paths.count, MOST_THREADS, add_file, &totalling, err));
	for (size_t i = 0; i < KT_JOB_TOTALS; i++) {
		struct kt_tallies *before = &ranks->merged_totals[i];
		*before = *totals[i];
		KT_TRY(kt_tally_sum_finish(&totalling.sums[i], tables[i], totals[i], err));
		KT_TRY(reorder(per_step[i], before, totals[i], err));
	}
	return KT_OK;
}
