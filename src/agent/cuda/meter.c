/*
 * CUPTI's range profiler, with a range for each kernel. Starting and stopping it costs as much as a
 * hundred kernels, which is why dispatches are counted in batches.
 */
#include <stdio.h>
#include <string.h>

#include "agent/cuda/counters.h"
#include "base/scope.h"
#include "vendor/cupti_counters.h"

enum { MOST_BATCH = 1024 };

static const char *const time_names[] = { "gpu__time_start.sum", "gpu__time_duration.sum" };

struct setup {			    /* of one pass */
	KT_VEC(const char *) names; /* its own, and then those of times */
	bool has_times;
	CUpti_Profiler_Host_Object *host;
	struct kt_buffer config;
};

struct meter {
	bool running;
	CUcontext context;
	const struct kt_pmc_plan *plan;
	CUpti_RangeProfiler_Object *profiler;
	const char *chip;
	uint32_t ordinal;
	struct kt_buffer data;
	size_t pass, ranges;
	size_t pushed, empty; /* ranges made by hand in this round; those whose launch failed */
	bool whole, wants_times;
	struct setup setups[];
};

/* Asked for a range around each kernel, CUPTI 12.8 made none. One that is made by hand also holds
 * the latency of the launch. */
static bool has_auto_ranges(void)
{
	return kt_cupti.version >= 130000;
}

static bool brackets_launches(const struct meter *meter)
{
	return !meter->whole && !has_auto_ranges();
}

void *kt_cuda_meter_create(CUcontext context, const struct kt_pmc_plan *plan)
{
	struct meter *meter = calloc(1, sizeof *meter + plan->passes.count * sizeof *meter->setups);
	if (meter) {
		meter->context = context;
		kt_cupti.cuptiGetDeviceId(context, &meter->ordinal);
		meter->plan = plan;
		meter->ranges = MOST_BATCH;
	}
	return meter;
}

static void disable(struct meter *meter)
{
	kt_cuda_kinds_note_meter(&meter->running, false);
	KT_CUPTI_PARAMS(RangeProfiler_Disable, end,
			.pRangeProfilerObject = KT_TAKE(meter->profiler));
	if (end.pRangeProfilerObject)
		kt_cupti_counters.cuptiRangeProfilerDisable(&end);
}

void kt_cuda_meter_expect(void *self, size_t dispatches, bool whole)
{
	struct meter *meter = self;
	size_t ranges = 1;
	while (!whole && ranges < KT_MIN(dispatches, MOST_BATCH))
		ranges *= 4;
	if (ranges > meter->ranges || !meter->profiler) { /* which keeps its first size */
		disable(meter);
		meter->ranges = ranges;
	}
	meter->whole = whole;
}

void kt_cuda_meter_set_whole(void *self, bool whole)
{
	struct meter *meter = self;
	if (meter->whole != whole)
		disable(meter);
	meter->whole = whole;
}

bool kt_cuda_meter_is_whole(const void *self)
{
	return ((const struct meter *)self)->whole;
}

void kt_cuda_meter_add_times(void *self)
{
	((struct meter *)self)->wants_times = has_auto_ranges();
}

bool kt_cuda_meter_has_times(const void *self)
{
	const struct meter *meter = self;
	return meter->setups[meter->pass].has_times;
}

void kt_cuda_meter_destroy(void *self)
{
	struct meter *meter = self;
	disable(meter);
	for (size_t i = 0; i < meter->plan->passes.count; i++) {
		kt_cupti_host_close(&meter->setups[i].host);
		kt_buffer_free(&meter->setups[i].config);
		kt_vec_free(&meter->setups[i].names);
	}
	kt_buffer_free(&meter->data);
	free(meter);
}

static enum kt_status enable(struct meter *meter, struct kt_error *err)
{
	KT_TRY(kt_cupti_counters_load(err));
	KT_TRY(kt_cupti_chip_of((int)meter->ordinal, &meter->chip, err));
	KT_TRY(kt_cupti_check_device((int)meter->ordinal, CUPTI_PROFILER_RANGE_PROFILING, err));
	KT_CUPTI_PARAMS(RangeProfiler_Enable, start, .ctx = meter->context);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerEnable, &start, err));
	meter->profiler = start.pRangeProfilerObject;
	return KT_OK;
}

static enum kt_status list_names(struct setup *setup, const struct kt_pass *pass,
				 struct kt_error *err)
{
	setup->names.count = 0;
	for (size_t i = 0; i < pass->names.count; i++)
		KT_TRY(kt_vec_push(&setup->names, pass->names.items[i], err));
	for (size_t i = 0; setup->has_times && i < KT_COUNT(time_names); i++) {
		bool asked = false;
		for (size_t j = 0; j < pass->names.count; j++)
			asked |= strcmp(pass->names.items[j], time_names[i]) == 0;
		if (!asked)
			KT_TRY(kt_vec_push(&setup->names, time_names[i], err));
	}
	return KT_OK;
}

/* Counters that patch the kernel cannot be read together with its times. */
static enum kt_status set_up(struct meter *meter, bool with_times, struct kt_error *err)
{
	struct setup *setup = &meter->setups[meter->pass];
	setup->has_times = with_times;
	KT_TRY(list_names(setup, &meter->plan->passes.items[meter->pass], err));
	KT_AUTO(kt_cupti_host_close) CUpti_Profiler_Host_Object *host = NULL;
	KT_TRY(kt_cupti_host_open(meter->chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, &host, err));
	KT_TRY(kt_cupti_host_configure(host, setup->names.items, setup->names.count, &setup->config,
				       err));
	size_t rounds = 1;
	if (with_times)
		KT_TRY(kt_cupti_passes_of(&setup->config, &rounds, err));
	if (rounds == 1)
		setup->host = KT_TAKE(host);
	return KT_OK;
}

static enum kt_status configure(struct meter *meter, struct kt_error *err)
{
	struct setup *setup = &meter->setups[meter->pass];
	if (!setup->host &&
	    (!meter->wants_times || set_up(meter, true, NULL) != KT_OK || !setup->host))
		KT_TRY(set_up(meter, false, err));
	KT_CUPTI_PARAMS(RangeProfiler_GetCounterDataSize, size,
			.pRangeProfilerObject = meter->profiler, .pMetricNames = setup->names.items,
			.numMetrics = setup->names.count, .maxNumOfRanges = meter->ranges,
			.maxNumRangeTreeNodes = (uint32_t)meter->ranges);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerGetCounterDataSize, &size, err));
	meter->data.size = 0;
	if (!kt_buffer_room(&meter->data, size.counterDataSize))
		return kt_fail_memory(err);
	meter->data.size = size.counterDataSize;
	KT_CUPTI_PARAMS(RangeProfiler_CounterDataImage_Initialize, clear,
			.pRangeProfilerObject = meter->profiler,
			.counterDataSize = meter->data.size, .pCounterData = meter->data.data);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerCounterDataImageInitialize, &clear, err));

	KT_CUPTI_PARAMS(
		RangeProfiler_SetConfig, config, .pRangeProfilerObject = meter->profiler,
		.configSize = setup->config.size, .pConfig = setup->config.data,
		.counterDataImageSize = meter->data.size, .pCounterDataImage = meter->data.data,
		.range = meter->whole || !has_auto_ranges() ? CUPTI_UserRange : CUPTI_AutoRange,
		.replayMode = CUPTI_UserReplay, .maxRangesPerPass = meter->ranges,
		.numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
	return KT_CUPTI_CALL(cuptiRangeProfilerSetConfig, &config, err);
}

/* Ranges of one name would be merged. */
static enum kt_status push_range(struct meter *meter, struct kt_error *err)
{
	char name[24];
	snprintf(name, sizeof name, "%zu", meter->pushed++);
	KT_CUPTI_PARAMS(RangeProfiler_PushRange, push, .pRangeProfilerObject = meter->profiler,
			.pRangeName = name);
	return KT_CUPTI_CALL(cuptiRangeProfilerPushRange, &push, err);
}

static enum kt_status pop_range(const struct meter *meter, struct kt_error *err)
{
	KT_CUPTI_PARAMS(RangeProfiler_PopRange, pop, .pRangeProfilerObject = meter->profiler);
	return KT_CUPTI_CALL(cuptiRangeProfilerPopRange, &pop, err);
}

/* A failure in these two shows in the number of ranges, as the batch ends. */
static void before_launch(void *self)
{
	struct meter *meter = self;
	if (brackets_launches(meter))
		push_range(meter, NULL);
}

static bool after_launch(void *self, bool launched)
{
	struct meter *meter = self;
	if (!brackets_launches(meter))
		return true;
	pop_range(meter, NULL);
	meter->empty += !launched;
	return launched;
}

static enum kt_status start_pass(struct meter *meter, size_t pass, size_t round,
				 struct kt_error *err)
{
	/* A profiler keeps measuring its first set of counters, whatever it is given later. */
	if (pass != meter->pass)
		disable(meter);
	if (!meter->profiler)
		KT_TRY(enable(meter, err));
	meter->pass = pass;
	kt_cuda_kinds_note_meter(&meter->running, true);
	if (!round)
		KT_TRY(configure(meter, err));
	KT_CUPTI_PARAMS(RangeProfiler_Start, start, .pRangeProfilerObject = meter->profiler);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerStart, &start, err));
	meter->pushed = meter->empty = 0;
	return meter->whole ? push_range(meter, err) : KT_OK;
}

static enum kt_status begin(void *self, size_t pass, size_t round, struct kt_error *err)
{
	enum kt_status status = start_pass(self, pass, round, err);
	if (status != KT_OK)
		disable(self); /* or kernels would go on running one at a time */
	return kt_cupti_name_sharing((int)((struct meter *)self)->ordinal, status, err);
}

static enum kt_status stop_and_decode(struct meter *meter, size_t dispatches, bool *again,
				      struct kt_error *err)
{
	if (meter->whole)
		KT_TRY(pop_range(meter, err));
	KT_CUPTI_PARAMS(RangeProfiler_Stop, stop, .pRangeProfilerObject = meter->profiler);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerStop, &stop, err));
	if ((*again = !stop.isAllPassSubmitted))
		return KT_OK;
	KT_CUPTI_PARAMS(RangeProfiler_DecodeData, decode, .pRangeProfilerObject = meter->profiler);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerDecodeData, &decode, err));
	KT_CUPTI_PARAMS(RangeProfiler_GetCounterDataInfo, info,
			.pCounterDataImage = meter->data.data,
			.counterDataImageSize = meter->data.size);
	KT_TRY(KT_CUPTI_CALL(cuptiRangeProfilerGetCounterDataInfo, &info, err));
	/* Ranges are tied to dispatches only by their order. */
	if (info.numTotalRanges != dispatches + meter->empty || decode.numOfRangeDropped)
		return kt_fail(err, KT_DRIVER, "CUPTI measured %zu kernels where %zu were launched",
			       info.numTotalRanges + decode.numOfRangeDropped, dispatches);
	return KT_OK;
}

static enum kt_status end(void *self, size_t dispatches, bool *again, struct kt_error *err)
{
	enum kt_status status = stop_and_decode(self, dispatches, again, err);
	kt_cuda_kinds_note_meter(&((struct meter *)self)->running, false);
	if (status != KT_OK)
		disable(self); /* the next batch starts afresh */
	return status;
}

static enum kt_status read_values(void *self, size_t dispatch, double *values, struct kt_error *err)
{
	struct meter *meter = self;
	const struct kt_pass *pass = &meter->plan->passes.items[meter->pass];
	return kt_cupti_host_evaluate(meter->setups[meter->pass].host, &meter->data, dispatch,
				      pass->names.items, pass->names.count, values, err);
}

bool kt_cuda_meter_read_times(void *self, size_t dispatch, int64_t *start_ns, int64_t *duration_ns)
{
	struct meter *meter = self;
	const struct setup *setup = &meter->setups[meter->pass];
	double ns[KT_COUNT(time_names)];
	if (!setup->has_times ||
	    kt_cupti_host_evaluate(setup->host, &meter->data, dispatch, time_names, KT_COUNT(ns),
				   ns, NULL) != KT_OK ||
	    !(ns[0] >= 0 && ns[0] < 0x1p62 && ns[1] >= 0 && ns[1] < 0x1p53))
		return false;
	*start_ns = (int64_t)ns[0];
	*duration_ns = (int64_t)ns[1];
	return true;
}

static void resize(void *self, size_t dispatches)
{
	struct meter *meter = self;
	size_t ranges = meter->whole ? 1 : dispatches;
	if (ranges != meter->ranges)
		disable(meter);
	meter->ranges = ranges;
}

const struct kt_meter_ops kt_cuda_meter_ops = {
	.most_batch = MOST_BATCH,
	.begin = begin,
	.end = end,
	.read = read_values,
	.resize = resize,
	.before_launch = before_launch,
	.after_launch = after_launch,
};
