/* The one clock: nanoseconds of CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>
#include <time.h>

#define KT_US INT64_C(1000)
#define KT_MS INT64_C(1000000)
#define KT_SECOND INT64_C(1000000000)

static inline int64_t kt_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * KT_SECOND + now.tv_nsec;
}

static inline int64_t kt_now_ns(void)
{
	return kt_clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec kt_timespec(int64_t ns)
{
	return (struct timespec){ ns / KT_SECOND, ns % KT_SECOND };
}
