/*
 * CUPTI decodes the waiting samples into an image, and drops those for which that has no room. An
 * image takes time to clear, so it is large only at high rates. One core cannot both decode and
 * evaluate at those, so one image is evaluated and cleared while the next is decoded.
 */
#ifdef KT_HAVE_CUDA
#include "collect/probes/pm_sampler.h"

#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/task.h"
#include "vendor/cuda_driver.h"

#define SHARE(name) name ".avg.pct_of_peak_sustained_elapsed"
#define FAST_INTERVAL_NS (200 * KT_US)
/* Losses that lie closer than this mean that the host is too slow. */
#define STALLS_APART_NS (2 * KT_SECOND)

enum {
	HARDWARE_BUFFER_BYTES = 64 << 20,
	IMAGE_SAMPLES = 1024,
};

/* In order of worth: a chip gets those that it has and can read together. */
static const struct metric {
	const char *counter, *name;
} metrics[] = {
	{ SHARE("gr__cycles_active"), "active" },
	{ SHARE("sm__cycles_active"), "sm_active" },
	{ SHARE("sm__inst_executed_realtime"), "sm_issue" },
	{ SHARE("sm__pipe_tensor_cycles_active_realtime"), "tensor_active" },
	{ SHARE("dram__bytes_read"), "memory_read" },
	{ SHARE("dram__bytes_write"), "memory_write" },
	{ SHARE("sm__warps_active_realtime"), "warps_resident" },
	{ SHARE("lts__t_sectors"), "l2_traffic" },
	{ SHARE("pcie__read_bytes"), "pcie_read" },
	{ SHARE("pcie__write_bytes"), "pcie_write" },
};
_Static_assert(KT_COUNT(metrics) <= KT_PM_MOST_METRICS, "the sampler has room for them all");

static void disable(struct kt_pm_sampler *sampler)
{
	KT_CUPTI_PARAMS(PmSampling_Disable, end, .pPmSamplingObject = KT_TAKE(sampler->object));
	if (end.pPmSamplingObject)
		kt_cupti_counters.cuptiPmSamplingDisable(&end);
}

void kt_pm_sampler_close(struct kt_pm_sampler *sampler)
{
	disable(sampler);
	kt_vec_free(&sampler->decoded);
	kt_cupti_host_close(&sampler->host);
	kt_buffer_free(&sampler->config);
	kt_buffer_free(&sampler->empty_image);
	kt_buffer_free(&sampler->full_image);
	*sampler = (struct kt_pm_sampler){ 0 };
}

static enum kt_status configure(struct kt_pm_sampler *sampler, const char *chip, size_t *passes,
				struct kt_error *err)
{
	kt_cupti_host_close(&sampler->host);
	KT_TRY(kt_cupti_host_open(chip, CUPTI_PROFILER_TYPE_PM_SAMPLING, &sampler->host, err));
	KT_TRY(kt_cupti_host_configure(sampler->host, sampler->counters, sampler->count,
				       &sampler->config, err));
	return kt_cupti_passes_of(&sampler->config, passes, err);
}

static enum kt_status choose_metrics(struct kt_pm_sampler *sampler, struct kt_session *session,
				     const char *chip, int64_t device, struct kt_error *err)
{
	struct kt_metric row = kt_metric_null;
	row.device = device;
	char source[32];
	snprintf(source, sizeof source, "gpu%d.pm", (int)row.device);
	KT_TRY(kt_writer_text(session->writer, source, &row.source, err));
	KT_TRY(kt_writer_text(session->writer, "%", &row.unit, err));

	size_t passes;
	for (size_t i = 0; i < KT_COUNT(metrics); i++) {
		KT_TRY(kt_writer_text(session->writer, metrics[i].name, &row.name, err));
		sampler->rows[sampler->count] = row;
		sampler->counters[sampler->count++] = metrics[i].counter;
		sampler->count -= configure(sampler, chip, &passes, NULL) != KT_OK || passes > 1;
	}
	return configure(sampler, chip, &passes, err);
}

enum kt_status kt_pm_sampler_open(struct kt_pm_sampler *sampler, struct kt_session *session,
				  int ordinal, int64_t interval_ns, struct kt_error *err)
{
	const char *chip;
	KT_TRY(kt_cupti_chip_of(ordinal, &chip, err));
	KT_TRY(kt_cupti_check_device(ordinal, CUPTI_PROFILER_PM_SAMPLING, err));
	struct kt_wire_device facts = kt_wire_device_unknown;
	int64_t device = KT_NULL;
	if (kt_cuda_describe(ordinal, &facts))
		KT_TRY(kt_session_reserve_device(session, &facts, &device, err));
	sampler->ordinal = ordinal;
	sampler->interval_ns = interval_ns;
	/* These chips have no timer for it, only a clock whose rate varies with the core's. */
	if ((strcasecmp(chip, "GA100") == 0 || strncasecmp(chip, "TU", 2) == 0) &&
	    facts.clock_khz > 0)
		sampler->interval_cycles = interval_ns * facts.clock_khz / KT_MS;
	return choose_metrics(sampler, session, chip, device, err);
}

static enum kt_status clear_image(const struct kt_pm_sampler *sampler, struct kt_buffer *image,
				  size_t bytes, struct kt_error *err)
{
	image->size = 0;
	if (!kt_buffer_room(image, bytes))
		return kt_fail_memory(err);
	image->size = bytes;
	KT_CUPTI_PARAMS(PmSampling_CounterDataImage_Initialize, clear,
			.pPmSamplingObject = sampler->object, .counterDataSize = bytes,
			.pCounterData = image->data);
	return KT_CUPTI_CALL(cuptiPmSamplingCounterDataImageInitialize, &clear, err);
}

static bool is_fast(const struct kt_pm_sampler *sampler)
{
	return sampler->interval_ns < FAST_INTERVAL_NS;
}

static enum kt_status begin(struct kt_pm_sampler *sampler, struct kt_error *err)
{
	KT_CUPTI_PARAMS(PmSampling_Enable, enable, .deviceIndex = (size_t)sampler->ordinal);
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingEnable, &enable, err));
	sampler->object = enable.pPmSamplingObject;
	KT_CUPTI_PARAMS(PmSampling_SetConfig, config, .pPmSamplingObject = sampler->object,
			.configSize = sampler->config.size, .pConfig = sampler->config.data,
			.hardwareBufferSize = HARDWARE_BUFFER_BYTES,
			.samplingInterval =
				(uint64_t)(sampler->interval_cycles ?: sampler->interval_ns),
			.triggerMode = sampler->interval_cycles
					       ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
					       : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingSetConfig, &config, err));
	KT_CUPTI_PARAMS(PmSampling_GetCounterDataSize, size, .pPmSamplingObject = sampler->object,
			.pMetricNames = sampler->counters, .numMetrics = sampler->count,
			.maxSamples = IMAGE_SAMPLES * (is_fast(sampler) ? 2 : 1));
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingGetCounterDataSize, &size, err));
	KT_TRY(clear_image(sampler, &sampler->empty_image, size.counterDataSize, err));
	KT_TRY(clear_image(sampler, &sampler->full_image, size.counterDataSize, err));
	sampler->full_count = 0;

	KT_CUPTI_PARAMS(PmSampling_Start, start, .pPmSamplingObject = sampler->object);
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingStart, &start, err));
	sampler->started_ns = kt_now_ns();
	sampler->offset_ns = KT_NULL;
	return KT_OK;
}

enum kt_status kt_pm_sampler_start(struct kt_pm_sampler *sampler, struct kt_error *err)
{
	enum kt_status status = begin(sampler, err);
	if (status != KT_OK)
		disable(sampler);
	return status;
}

/* CUPTI stamps samples with the wall clock. Should one ever not, the first is taken to end one
 * interval after the start. */
static int64_t find_offset(const struct kt_pm_sampler *sampler, int64_t first_end_ns)
{
	int64_t expected_ns = sampler->started_ns + sampler->interval_ns - first_end_ns;
	int64_t wall_ns = kt_now_ns() - kt_clock_ns(CLOCK_REALTIME);
	return llabs(expected_ns - wall_ns) < KT_SECOND ? wall_ns : expected_ns;
}

static enum kt_status evaluate(struct kt_pm_sampler *sampler, size_t index, struct kt_error *err)
{
	KT_CUPTI_PARAMS(PmSampling_CounterData_GetSampleInfo, sample,
			.pPmSamplingObject = sampler->object,
			.pCounterDataImage = sampler->full_image.data,
			.counterDataImageSize = sampler->full_image.size, .sampleIndex = index);
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingCounterDataGetSampleInfo, &sample, err));
	int64_t start_ns = (int64_t)sample.startTimestamp, end_ns = (int64_t)sample.endTimestamp,
		missed = (start_ns - sampler->last_end_ns) / sampler->interval_ns;
	sampler->last_end_ns = end_ns;
	if (sampler->offset_ns == KT_NULL) { /* the first sample has no true beginning */
		sampler->offset_ns = find_offset(sampler, end_ns);
		return KT_OK;
	}
	int64_t time_ns = end_ns + sampler->offset_ns;
	if (time_ns < sampler->looked_ns &&
	    !kt_history_overlaps(&sampler->history, time_ns, time_ns))
		return KT_OK;
	sampler->lost += KT_MAX(missed, 0);
	double values[KT_PM_MOST_METRICS];
	KT_TRY(kt_cupti_host_evaluate(sampler->host, &sampler->full_image, index, sampler->counters,
				      sampler->count, values, err));
	for (size_t i = 0; i < sampler->count; i++) {
		struct kt_metric row = sampler->rows[i];
		row.time_ns = time_ns;
		row.interval_ns = end_ns - start_ns;
		row.value =
			round(values[i] * 100) / 100; /* further digits would only fill the file */
		KT_TRY(kt_vec_push(&sampler->decoded, row, err));
	}
	return KT_OK;
}

static enum kt_status evaluate_image(void *self, struct kt_error *err)
{
	struct kt_pm_sampler *sampler = self;
	size_t count = sampler->full_count;
	sampler->full_count = 0;
	for (size_t i = 0; i < count; i++)
		KT_TRY(evaluate(sampler, i, err));
	return count ? clear_image(sampler, &sampler->full_image, sampler->full_image.size, err)
		     : KT_OK;
}

static enum kt_status decode_image(struct kt_pm_sampler *sampler, size_t *count, bool *overflowed,
				   struct kt_error *err)
{
	const struct kt_buffer *image = &sampler->empty_image;
	KT_CUPTI_PARAMS(PmSampling_DecodeData, data, .pPmSamplingObject = sampler->object,
			.pCounterDataImage = image->data, .counterDataImageSize = image->size);
	enum kt_status status = KT_CUPTI_CALL(cuptiPmSamplingDecodeData, &data, err);
	sampler->has_more = false;
	if ((*overflowed = data.overflow || status == KT_NOMEM))
		return KT_OK;
	KT_TRY(status);
	KT_CUPTI_PARAMS(PmSampling_GetCounterDataInfo, info, .pCounterDataImage = image->data,
			.counterDataImageSize = image->size);
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingGetCounterDataInfo, &info, err));
	*count = info.numCompletedSamples;
	sampler->has_more =
		data.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
	return KT_OK;
}

static enum kt_status take_next_image(struct kt_pm_sampler *sampler, bool *overflowed,
				      struct kt_error *err)
{
	struct kt_task evaluation = { 0 };
	size_t count = 0;
	kt_task_start(&evaluation, evaluate_image, sampler, sampler->full_count);
	enum kt_status status = decode_image(sampler, &count, overflowed, err);
	KT_TRY(kt_task_wait(&evaluation, err));
	KT_TRY(status);
	if (*overflowed)
		return KT_OK;
	struct kt_buffer cleared = sampler->full_image;
	sampler->full_image = sampler->empty_image;
	sampler->empty_image = cleared;
	sampler->full_count = count;
	if (!count) /* an unfinished sample may have marked it */
		return clear_image(sampler, &sampler->full_image, cleared.size, err);
	return is_fast(sampler) ? KT_OK : evaluate_image(sampler, err);
}

enum recovery { STOPPED, AT_SAME_RATE, AT_HALF_RATE };

/* The hardware stays stopped after an overflow. All that waited in it is gone. */
static enum kt_status recover(struct kt_pm_sampler *sampler, enum recovery how,
			      struct kt_error *err)
{
	int64_t interval_ns = sampler->interval_ns,
		from_ns = sampler->offset_ns == KT_NULL ? sampler->started_ns
							: sampler->last_end_ns + sampler->offset_ns;
	disable(sampler);
	if (how == AT_HALF_RATE) {
		sampler->interval_ns *= 2;
		sampler->interval_cycles *= 2;
	}
	enum kt_status status = how == STOPPED ? KT_OK : begin(sampler, err);
	sampler->lost += KT_MAX((kt_now_ns() - from_ns) / interval_ns, 1);
	return status;
}

static enum kt_status decode_and_keep_up(struct kt_pm_sampler *sampler, struct kt_error *err)
{
	bool overflowed = false;
	int64_t lost_before = sampler->lost;
	KT_TRY(take_next_image(sampler, &overflowed, err));
	if (!overflowed && sampler->lost == lost_before)
		return KT_OK;
	bool slows = is_fast(sampler) && kt_now_ns() < sampler->behind_until_ns;
	if (overflowed || slows) {
		KT_TRY(evaluate_image(sampler, err));
		KT_TRY(recover(sampler, slows ? AT_HALF_RATE : AT_SAME_RATE, err));
	}
	sampler->behind_until_ns = slows ? 0 : kt_now_ns() + STALLS_APART_NS;
	return KT_OK;
}

enum kt_status kt_pm_sampler_decode(struct kt_pm_sampler *sampler, struct kt_error *err)
{
	enum kt_status status = decode_and_keep_up(sampler, err);
	if (status != KT_OK)
		disable(sampler);
	return status;
}

static enum kt_status read_the_rest(struct kt_pm_sampler *sampler, struct kt_error *err)
{
	KT_CUPTI_PARAMS(PmSampling_Stop, stop, .pPmSamplingObject = sampler->object);
	KT_TRY(KT_CUPTI_CALL(cuptiPmSamplingStop, &stop, err));
	bool overflowed = false;
	do
		KT_TRY(take_next_image(sampler, &overflowed, err));
	while (sampler->has_more);
	return overflowed ? recover(sampler, STOPPED, err) : evaluate_image(sampler, err);
}

enum kt_status kt_pm_sampler_stop(struct kt_pm_sampler *sampler, struct kt_error *err)
{
	enum kt_status status = read_the_rest(sampler, err);
	disable(sampler);
	return status;
}
#endif
