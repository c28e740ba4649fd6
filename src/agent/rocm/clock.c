#include "agent/rocm/clock.h"

#include "base/scope.h"

/* Smaller changes are the measurement's own noise, and would make neighbouring kernels overlap. */
#define OFFSET_TOLERANCE_NS (5 * KT_US)
#define RATE_TOLERANCE_NS 500
#define SHORTEST_COMPARISON_NS (20 * KT_MS)
#define RATE_LIFE_NS (200 * KT_MS)

struct kt_rocm_clock kt_rocm_clock;

/* The SDK's clock counts time spent suspended, and ours does not. */
static void match_offset(bool first)
{
	int64_t narrowest_ns = INT64_MAX, offset_ns = 0;
	for (int i = 0; i < 8; i++) {
		rocprofiler_timestamp_t theirs = 0;
		int64_t before_ns = kt_now_ns();
		kt_rocm.rocprofiler_get_timestamp(&theirs);
		int64_t width_ns = kt_now_ns() - before_ns;
		if (width_ns < narrowest_ns) {
			narrowest_ns = width_ns;
			offset_ns = (int64_t)theirs - (before_ns + width_ns / 2);
		}
	}
	if (first ||
	    llabs(offset_ns - kt_rocm_clock.offset_ns) > OFFSET_TOLERANCE_NS + narrowest_ns)
		kt_rocm_clock.offset_ns = offset_ns;
}

/* A rate is used only after the one before it has foretold the clock. A slot is written again
 * seconds after the last reader took it. */
static void match_rate(struct kt_ticks *ticks)
{
	static struct kt_rocm_rate rates[256];
	static size_t used;
	struct kt_ticks before = *ticks;
	if (!ticks->counted || kt_now_ns() - before.anchor_ns < SHORTEST_COMPARISON_NS)
		return;
	kt_ticks_compare(ticks);
	if (ticks->scale <= 0 || llabs(kt_ticks_ns(&before, ticks->anchor_ticks) -
				       ticks->anchor_ns) > RATE_TOLERANCE_NS) {
		kt_rocm_clock.rate = NULL;
		return;
	}
	struct kt_rocm_rate *rate = &rates[used++ % KT_COUNT(rates)];
	*rate = (struct kt_rocm_rate){ *ticks, (uint64_t)((RATE_LIFE_NS << 32) / ticks->scale) };
	kt_rocm_clock.rate = rate;
}

void kt_rocm_clock_match(void)
{
	static struct kt_ticks ticks;
	static bool begun;
	match_offset(!begun);
	if (begun)
		match_rate(&ticks);
	else
		kt_ticks_start(&ticks);
	begun = true;
}
