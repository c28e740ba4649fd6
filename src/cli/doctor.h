/* How a part of kerntap adds its checks to `doctor`. Each is listed in doctor_checks.def. */
#pragma once

#include "base/error.h"

enum kt_verdict {
	KT_VERDICT_WORKS,
	KT_VERDICT_ABSENT, /* this machine or this build does not have it, which is no fault */
	KT_VERDICT_BROKEN,
	KT_VERDICT_UNTESTED,
};

/* Prints one finding. `remedy` may be NULL. */
KT_PRINTF(4)
void kt_doctor_say(enum kt_verdict verdict, const char *topic, const char *remedy,
		   const char *format, ...);

#define CHECK(name) void kt_doctor_check_##name(void);
#include "cli/doctor_checks.def"
#undef CHECK
