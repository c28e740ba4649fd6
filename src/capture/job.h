/*
 * Encodes one chunk. A large one gets a thread, so that the writer's caller can go on adding rows.
 *
 * Threads: between kt_job_start and kt_job_wait, the job and its block's memory are the thread's.
 *          The thread touches nothing else, and takes no signals.
 */
#pragma once

#include <pthread.h>

#include "capture/codec.h"
#include "capture/format.h"
#include "capture/overview.h"

struct kt_job { /* zeroed is ready */
	enum kt_table table;
	struct kt_codec_block block;
	bool is_full;		       /* so it gets an overview */
	struct kt_chunk_header header; /* the job adds the time range */
	struct kt_buffer payload;
	kt_overview_runs runs;

	struct kt_codec *codec;
	pthread_t thread;
	bool has_thread;
	enum kt_status status;
	struct kt_error error;
};

void kt_job_start(struct kt_job *job, bool in_background);
KT_MUST_CHECK enum kt_status kt_job_wait(struct kt_job *job, struct kt_error *err);
/* Waits first. */
void kt_job_free(struct kt_job *job);
