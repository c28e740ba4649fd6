/*
 * The performance monitors. A sample comes with each interval, and an image holds those that were
 * waiting, or as many as fit. With DOUBLE_OVERFLOW, the decoding of that number overflows.
 * Each sample takes DOUBLE_DECODE_US to decode.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "counting.h"

/* NOLINTBEGIN(misc-unused-parameters, readability-*) */
struct image {
	int64_t start_ns, count; /* on the wall clock */
};

static int64_t interval_ns, room, decoded_ns, stopped_ns;

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *given)
{
	static long decodings;
	struct image *image = (struct image *)given->pCounterDataImage;
	if (image->count)
		abort(); /* it was not cleared */
	given->overflow = ++decodings == strtol(getenv("DOUBLE_OVERFLOW") ?: "0", NULL, 10);
	int64_t waiting = ((stopped_ns ?: kt_clock_ns(CLOCK_REALTIME)) - decoded_ns) / interval_ns;
	*image = (struct image){ decoded_ns, given->overflow ? 0 : KT_MIN(waiting, room) };
	decoded_ns += waiting * interval_ns;
	usleep((useconds_t)(image->count * strtol(getenv("DOUBLE_DECODE_US") ?: "0", NULL, 10)));
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *given)
{
	const struct image *image = (const struct image *)given->pCounterDataImage;
	given->startTimestamp =
		(uint64_t)(image->start_ns + (int64_t)given->sampleIndex * interval_ns);
	given->endTimestamp = given->startTimestamp + (uint64_t)interval_ns;
	return CUPTI_SUCCESS;
}

/* clang-format off */
CUPTI(cuptiPmSamplingEnable, (CUpti_PmSampling_Enable_Params *given), given->pPmSamplingObject = (void *)&room)
CUPTI(cuptiPmSamplingDisable, (CUpti_PmSampling_Disable_Params *given))
CUPTI(cuptiPmSamplingSetConfig, (CUpti_PmSampling_SetConfig_Params *given), interval_ns = (int64_t)given->samplingInterval)
CUPTI(cuptiPmSamplingGetCounterDataSize, (CUpti_PmSampling_GetCounterDataSize_Params *given),
      room = given->maxSamples; given->counterDataSize = sizeof(struct image))
CUPTI(cuptiPmSamplingCounterDataImageInitialize, (CUpti_PmSampling_CounterDataImage_Initialize_Params *given),
      memset(given->pCounterData, 0, given->counterDataSize))
CUPTI(cuptiPmSamplingStart, (CUpti_PmSampling_Start_Params *given), decoded_ns = kt_clock_ns(CLOCK_REALTIME); stopped_ns = 0)
CUPTI(cuptiPmSamplingStop, (CUpti_PmSampling_Stop_Params *given), stopped_ns = kt_clock_ns(CLOCK_REALTIME))
CUPTI(cuptiPmSamplingGetCounterDataInfo, (CUpti_PmSampling_GetCounterDataInfo_Params *given),
      given->numCompletedSamples = (size_t)((const struct image *)given->pCounterDataImage)->count)
/* clang-format on */
/* NOLINTEND(misc-unused-parameters, readability-*) */
