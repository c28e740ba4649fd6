/*
 * CUPTI as a user meets it whom the driver denies the counters. Every other function is found in
 * the real library, which this one links.
 */
#include <cupti_pmsampling.h>
#include <cupti_range_profiler.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *pParams)
{
	(void)pParams;
	return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}

EXPORT CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *pParams)
{
	(void)pParams;
	return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}
