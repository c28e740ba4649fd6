/* The SDK's clock against ours, and a cheaper way to read ours: a dispatch needs three readings. */
#pragma once

#include <stdatomic.h>

#include "agent/rocm/sdk.h"
#include "base/clock.h"
#include "base/ticks.h"
#include "wire/records.h"

struct kt_rocm_rate {
	struct kt_ticks ticks;
	uint64_t good_for_ticks;
};

extern struct kt_rocm_clock {
	_Atomic int64_t offset_ns; /* the SDK's clock less ours */
	/* NULL unless the processor's counter has kept a steady rate against the clock. */
	_Atomic(const struct kt_rocm_rate *) rate;
} kt_rocm_clock;

/* Compares the clocks. One thread calls it, at the start and then ten times a second. */
void kt_rocm_clock_match(void);

static inline int64_t kt_rocm_now_ns(void)
{
#ifdef __x86_64__
	const struct kt_rocm_rate *rate =
		atomic_load_explicit(&kt_rocm_clock.rate, memory_order_acquire);
	if (rate) {
		int64_t reading = (int64_t)__builtin_ia32_rdtsc();
		if ((uint64_t)(reading - rate->ticks.anchor_ticks) < rate->good_for_ticks)
			return kt_ticks_ns(&rate->ticks, reading);
	}
#endif
	return kt_now_ns();
}

static inline int64_t kt_rocm_time(rocprofiler_timestamp_t timestamp)
{
	int64_t offset_ns = atomic_load_explicit(&kt_rocm_clock.offset_ns, memory_order_relaxed);
	return timestamp ? (int64_t)timestamp - offset_ns : KT_WIRE_NULL;
}
