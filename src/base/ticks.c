#include "base/ticks.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"

#ifdef __x86_64__

/* The best of a few tries, since any one may be interrupted. */
static void set_anchor(struct kt_ticks *ticks)
{
	int64_t best = INT64_MAX;
	for (int i = 0; i < 5; i++) {
		int64_t before = (int64_t)__builtin_ia32_rdtsc(), now_ns = kt_now_ns();
		int64_t spread = (int64_t)__builtin_ia32_rdtsc() - before;
		if (spread < best) {
			best = spread;
			ticks->anchor_ticks = before + spread / 2;
			ticks->anchor_ns = now_ns;
		}
	}
}

void kt_ticks_start(struct kt_ticks *ticks)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer source = { 0 };
	*ticks = (struct kt_ticks){ .scale = INT64_C(1) << 32 };
	ticks->counted =
		kt_file_read("/sys/devices/system/clocksource/clocksource0/current_clocksource",
			     &source, NULL) == KT_OK &&
		source.size && strcmp((const char *)source.data, "tsc\n") == 0;
	if (ticks->counted)
		set_anchor(ticks);
}

void kt_ticks_compare(struct kt_ticks *ticks)
{
	if (!ticks->counted)
		return;
	struct kt_ticks before = *ticks;
	set_anchor(ticks);
	if (ticks->anchor_ticks > before.anchor_ticks)
		ticks->scale = (int64_t)(((__int128)(ticks->anchor_ns - before.anchor_ns) << 32) /
					 (ticks->anchor_ticks - before.anchor_ticks));
}

#else

void kt_ticks_start(struct kt_ticks *ticks)
{
	*ticks = (struct kt_ticks){ .scale = INT64_C(1) << 32 };
}

void kt_ticks_compare(struct kt_ticks *ticks)
{
	(void)ticks;
}

#endif
