/* The kernel's generic events, under perf's names. They count OpenCL kernels on a CPU device. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct kt_perf_event {
	const char *name, *alias, *unit, *description;
	uint32_t type;
	uint64_t config;
};

extern const struct kt_perf_event kt_perf_events[]; /* ends in a NULL name */

/* Also knows perf's raw form, "r01c4", for which it fills *raw. NULL for any other name. */
const struct kt_perf_event *kt_perf_event_find(const char *name, struct kt_perf_event *raw);
