#include "capture/job.h"

#include <signal.h>
#include <string.h>

static enum kt_status summarise(void *self, const union kt_cell *const *columns, uint64_t constant,
				struct kt_error *err)
{
	struct kt_job *job = self;
	struct kt_overview_source source = { job->table, job->block.rows, .constant = constant };
	memcpy(source.columns, columns, sizeof source.columns);
	return kt_overview_summarise(&source, KT_MOST_STORED_RUNS, &job->runs, err);
}

static enum kt_status encode(struct kt_job *job, struct kt_error *err)
{
	job->payload.size = job->runs.count = 0;
	if (!job->codec && !(job->codec = kt_codec_create()))
		return kt_fail_memory(err);

	job->block.inspect = job->is_full && kt_lane_columns(job->table) ? summarise : NULL;
	job->block.self = job;
	KT_TRY(kt_codec_encode(job->codec, &job->block, &job->payload, err));
	kt_codec_time_range(job->codec, &job->header.min_ns, &job->header.max_ns);
	kt_overview_fit(&job->runs, job->payload.size);
	return KT_OK;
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
