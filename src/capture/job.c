#include "capture/job.h"

#include <signal.h>

#include "base/scope.h"

static void find_time_range(const struct kt_codec_block *block, struct kt_chunk_header *header)
{
	int start = -1, end = -1;
	for (size_t i = 0; i < block->column_count; i++) {
		if (block->columns[i].role == KT_ROLE_START)
			start = (int)i;
		else if (block->columns[i].role == KT_ROLE_END)
			end = (int)i;
	}
	/* Less 1, KT_NULL wraps round to the greatest number, so it is never the least. */
	int64_t below_min = INT64_MAX - 1, max_ns = INT64_MIN;
	for (size_t row = 0; start >= 0 && row < block->rows; row++) {
		const union kt_cell *cells = block->cells + row * block->column_count;
		int64_t start_ns = cells[start].integer,
			end_ns = cells[end < 0 ? start : end].integer;
		int64_t below = KT_MIN(start_ns - 1, end_ns - 1), later = KT_MAX(start_ns, end_ns);
		below_min = KT_MIN(below_min, below);
		max_ns = KT_MAX(max_ns, later);
	}
	header->min_ns = below_min + 1;
	header->max_ns = max_ns;
}

static enum kt_status encode(struct kt_job *job, struct kt_error *err)
{
	const struct kt_codec_block *block = &job->block;
	job->payload.size = job->runs.count = 0;
	if (!job->codec && !(job->codec = kt_codec_create()))
		return kt_fail_memory(err);
	find_time_range(block, &job->header);
	KT_TRY(kt_codec_encode(job->codec, block, &job->payload, err));
	if (!job->is_full || !kt_lane_columns(job->table))
		return KT_OK;
	struct kt_overview_source source = { job->table, block->rows, block->column_count };
	for (size_t i = 0; i < block->column_count; i++)
		source.columns[i] = block->cells + i;
	return kt_overview_for_chunk(&source, job->payload.size, &job->runs, err);
}

static void *run(void *self)
{
	struct kt_job *job = self;
	job->status = encode(job, &job->error);
	return NULL;
}

void kt_job_start(struct kt_job *job, bool in_background)
{
	if (in_background) {
		sigset_t all, before;
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before);
		job->has_thread = pthread_create(&job->thread, NULL, run, job) == 0;
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	if (!job->has_thread)
		run(job);
}

static void join(struct kt_job *job)
{
	if (job->has_thread)
		pthread_join(job->thread, NULL);
	job->has_thread = false;
}

enum kt_status kt_job_wait(struct kt_job *job, struct kt_error *err)
{
	join(job);
	if (job->status != KT_OK && err)
		*err = job->error;
	return job->status;
}

void kt_job_free(struct kt_job *job)
{
	join(job);
	kt_codec_destroy(job->codec);
	kt_buffer_free(&job->payload);
	kt_vec_free(&job->runs);
}
