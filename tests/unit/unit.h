/* cmocka with the headers it needs first, and what the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/error.h"

static struct kt_error unit_error __attribute__((unused));

/* assert_ok(kt_capture_open(path, &capture, &unit_error)); */
#define assert_ok(call)                                                \
	do {                                                           \
		if ((call) != KT_OK) {                                 \
			fail_msg("%s: %s", #call, unit_error.what);    \
			abort(); /* not reached; tells analysers so */ \
		}                                                      \
	} while (0)

/* SplitMix64, so that a seed gives the same case everywhere. */
static inline uint64_t unit_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15U;
	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
	value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
	return value ^ (value >> 31);
}

static inline int64_t unit_between(uint64_t *state, int64_t low, int64_t high)
{
	return low + (int64_t)(unit_random(state) % (uint64_t)(high - low + 1));
}
