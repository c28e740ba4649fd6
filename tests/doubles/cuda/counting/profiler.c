/*
 * The range profiler. Every counter reads a kernel's number of blocks, and a half more if the
 * kernel was traced. A block takes a nanosecond, on a clock that is far from the host's.
 * With DOUBLE_CUDA_12 it is that release's, which makes no ranges itself.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "counting.h"

/* NOLINTBEGIN(misc-unused-parameters, readability-*) */
static struct range {
	double value, start_ns;
} ranges[2048]; /* as many as an image has samples, which read 0 */
static size_t count;
static bool running, by_hand, in_range, spoilt;

static void add_range(void)
{
	ranges[count++] = (struct range){ 0, (double)(kt_now_ns() + 1000 * KT_SECOND) };
}

void double_count(unsigned blocks, bool traced, bool in_graph)
{
	if (!running || (by_hand ? !in_range : !!getenv("DOUBLE_CUDA_12")))
		return;
	spoilt |= in_graph && !by_hand;
	if (!by_hand)
		add_range();
	ranges[count - 1].value += blocks + 0.5 * traced;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *given)
{
	running = false;
	given->isAllPassSubmitted = 1;
	return spoilt ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *given)
{
	const struct range *range = &ranges[given->rangeIndex];
	for (size_t i = 0; i < given->numMetrics; i++)
		given->pMetricValues[i] = strstr(given->ppMetricNames[i], "time_start")
						  ? range->start_ns
						  : range->value;
	return CUPTI_SUCCESS;
}

/* clang-format off */
CUPTI(cuptiRangeProfilerGetCounterDataSize, (CUpti_RangeProfiler_GetCounterDataSize_Params *given), given->counterDataSize = 1)
CUPTI(cuptiRangeProfilerCounterDataImageInitialize, (CUpti_RangeProfiler_CounterDataImage_Initialize_Params *given), count = 0)
CUPTI(cuptiRangeProfilerSetConfig, (CUpti_RangeProfiler_SetConfig_Params *given), by_hand = given->range == CUPTI_UserRange)
CUPTI(cuptiRangeProfilerStart, (CUpti_RangeProfiler_Start_Params *given), running = true; spoilt = false; puts("batch"))
CUPTI(cuptiRangeProfilerPushRange, (CUpti_RangeProfiler_PushRange_Params *given), in_range = true; add_range())
CUPTI(cuptiRangeProfilerPopRange, (CUpti_RangeProfiler_PopRange_Params *given), in_range = false)
CUPTI(cuptiGetVersion, (uint32_t *version), *version = getenv("DOUBLE_CUDA_12") ? 26 : CUPTI_API_VERSION)
CUPTI(cuptiRangeProfilerDecodeData, (CUpti_RangeProfiler_DecodeData_Params *given))
CUPTI(cuptiRangeProfilerGetCounterDataInfo, (CUpti_RangeProfiler_GetCounterDataInfo_Params *given), given->numTotalRanges = count)
/* clang-format on */
/* NOLINTEND(misc-unused-parameters, readability-*) */
