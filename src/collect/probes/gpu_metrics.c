#include "collect/probes/gpu_metrics.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/task.h"
#include "collect/probe.h"

struct kt_gpu_metrics {
	int64_t interval_ns;
	bool on;
	KT_VEC(struct gpu) gpus;
};

void kt_gpu_metrics_switch(struct kt_gpu_metrics *metrics, bool on)
{
	metrics->on = on;
}

static enum kt_status give_up(struct kt_session *session, const struct kt_error *cause,
			      struct kt_error *err)
{
	char reason[sizeof cause->what + sizeof cause->hint + 64];
	snprintf(reason, sizeof reason, "the GPU's performance monitors are not sampled: %s; %s",
		 cause->what, cause->hint);
	kt_warn(session->listener, "%s", reason);
	return kt_writer_loss(session->writer, KT_NULL, "metrics", KT_NULL, reason, err);
}

#ifdef KT_HAVE_CUDA
#include "collect/probes/pm_sampler.h"
#include "vendor/cuda_driver.h"
#include "vendor/program.h"

#define TICK_NS (10 * KT_MS)
#define DECODE_EVERY_NS (100 * KT_MS)

struct gpu {
	/* CUPTI is slow, and may stall, so it never runs on the collector's thread. */
	struct kt_task task;
	struct kt_pm_sampler sampler; /* the task's */
	bool on;		      /* what the task is to bring about */
	bool holds_hardware;	      /* or may do so, until the task is over */
	int64_t interval_ns;	      /* the sampler's, as the user last heard */
	int64_t due_ns;
};

bool kt_gpu_metrics_holds_hardware(const struct kt_gpu_metrics *metrics)
{
	for (size_t i = 0; i < metrics->gpus.count; i++)
		if (metrics->gpus.items[i].holds_hardware)
			return true;
	return false;
}

static enum kt_status open_gpus(struct kt_gpu_metrics *self, struct kt_session *session,
				struct kt_error *err)
{
	int count;
	KT_TRY(kt_cuda_start(&count, err));
	kt_program_choose(session->command);
	KT_TRY(kt_cupti_counters_load(err));
	KT_TRY(kt_vec_resize(&self->gpus, (size_t)count, err));
	for (int i = 0; i < count; i++) {
		struct gpu *gpu = &self->gpus.items[i];
		enum kt_status status =
			kt_pm_sampler_open(&gpu->sampler, session, i, self->interval_ns, err);
		if (status == KT_OK && self->on)
			status = kt_pm_sampler_start(&gpu->sampler, err);
		if (status != KT_OK) {
			kt_pm_sampler_close(&gpu->sampler);
			return status;
		}
		gpu->on = gpu->holds_hardware = self->on;
		gpu->interval_ns = self->interval_ns;
		session->samples = true;
	}
	return KT_OK;
}

static enum kt_status start(void *self, struct kt_session *session, struct kt_error *err)
{
	struct kt_error cause = { 0 };
	return session->run || open_gpus(self, session, &cause) == KT_OK
		       ? KT_OK
		       : give_up(session, &cause, err);
}

static enum kt_status work(void *self, struct kt_error *err)
{
	struct gpu *gpu = self;
	if (!gpu->sampler.object)
		return gpu->on ? kt_pm_sampler_start(&gpu->sampler, err) : KT_OK;
	return (gpu->on ? kt_pm_sampler_decode : kt_pm_sampler_stop)(&gpu->sampler, err);
}

/* Samples wait in the device's buffer, so those of a pause are told apart by their times. */
static void start_task(struct gpu *gpu, const struct kt_session *session, bool on)
{
	gpu->sampler.history = session->history;
	gpu->sampler.looked_ns = kt_now_ns();
	gpu->on = on;
	gpu->holds_hardware |= on;
	kt_task_start(&gpu->task, work, gpu, true);
}

/* Waits for the task, and writes its rows. */
static enum kt_status end_task(struct gpu *gpu, struct kt_session *session, struct kt_error *err)
{
	struct kt_pm_sampler *sampler = &gpu->sampler;
	struct kt_error cause = { 0 };
	enum kt_status status = kt_task_wait(&gpu->task, &cause);
	gpu->task = (struct kt_task){ 0 };
	gpu->holds_hardware = sampler->object;
	KT_TRY(kt_periods_update(session, err));
	KT_EACH_ITEM (const struct kt_metric, row, &sampler->decoded)
		if (kt_history_overlaps(&session->history, row->time_ns, row->time_ns))
			KT_TRY(kt_writer_add(session->writer, KT_TABLE_metrics, row, err));
	KT_TRY(kt_writer_loss(
		session->writer, KT_NULL, "metrics", sampler->lost,
		"samples of the GPU came faster than the host could decode them; choose a lower rate with --gpu-metrics",
		err));
	if (sampler->interval_ns > gpu->interval_ns)
		kt_warn(session->listener,
			"this host cannot decode the GPU's samples so fast, so it now takes %lld a second",
			(long long)(KT_SECOND / sampler->interval_ns));
	gpu->interval_ns = sampler->interval_ns;
	sampler->decoded.count = 0;
	sampler->lost = 0;
	if (status == KT_OK)
		return KT_OK;
	kt_pm_sampler_close(sampler);
	return give_up(session, &cause, err);
}

static enum kt_status tick(void *data, struct kt_session *session, int64_t now_ns, int64_t *due_ns,
			   struct kt_error *err)
{
	struct kt_gpu_metrics *self = data;
	*due_ns = now_ns + TICK_NS;
	for (size_t i = 0; i < self->gpus.count && !session->run; i++) {
		struct gpu *gpu = &self->gpus.items[i];
		if (!kt_task_join_within(&gpu->task, 0))
			continue;
		if (gpu->task.work)
			KT_TRY(end_task(gpu, session, err));
		bool due = self->on != gpu->holds_hardware ||
			   (self->on && (now_ns >= gpu->due_ns || gpu->sampler.has_more));
		if (!due || !gpu->sampler.host)
			continue;
		gpu->due_ns = now_ns + KT_MIN(DECODE_EVERY_NS,
					      KT_PM_MOST_WAITING * gpu->sampler.interval_ns);
		start_task(gpu, session, self->on);
	}
	return KT_OK;
}

static enum kt_status finish(void *data, struct kt_session *session, struct kt_error *err)
{
	struct kt_gpu_metrics *self = data;
	for (size_t i = 0; i < self->gpus.count; i++) {
		KT_TRY(end_task(&self->gpus.items[i], session, err));
		if (!session->run)
			start_task(&self->gpus.items[i], session, false);
	}
	for (size_t i = 0; i < self->gpus.count; i++)
		KT_TRY(end_task(&self->gpus.items[i], session, err));
	return kt_session_write_devices(session, session->devices.count, err);
}

static void destroy(void *data)
{
	struct kt_gpu_metrics *self = data;
	for (size_t i = 0; i < self->gpus.count; i++) {
		kt_task_join(&self->gpus.items[i].task);
		kt_pm_sampler_close(&self->gpus.items[i].sampler);
	}
	kt_vec_free(&self->gpus);
	free(self);
}

static const struct kt_probe_ops ops = {
	.start = start, .tick = tick, .finish = finish, .destroy = destroy
};
#else
bool kt_gpu_metrics_holds_hardware(KT_UNUSED const struct kt_gpu_metrics *metrics)
{
	return false;
}

static enum kt_status start(KT_UNUSED void *self, struct kt_session *session, struct kt_error *err)
{
	return give_up(session,
		       &(struct kt_error){ .what = "this kerntap was built without CUDA",
					   .hint = "build it with the CUDA toolkit" },
		       err);
}

static const struct kt_probe_ops ops = { .start = start, .destroy = free };
#endif

enum kt_status kt_gpu_metrics_add(struct kt_session *session, int64_t interval_ns,
				  struct kt_gpu_metrics **out, struct kt_error *err)
{
	struct kt_gpu_metrics *self = KT_TRY_NEW(struct kt_gpu_metrics, err);
	*self = (struct kt_gpu_metrics){ interval_ns, true };
	if (out)
		*out = self;
	return kt_session_add_probe(session, &ops, self, err);
}
