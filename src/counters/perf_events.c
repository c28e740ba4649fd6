#include "counters/perf_events.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define CACHE(cache, operation, result)                                       \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache |                     \
				    PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
				    PERF_COUNT_HW_CACHE_RESULT_##result << 16

const struct kt_perf_event kt_perf_events[] = {
	{ "task-clock", NULL, "ns", "time that the device's threads ran", SOFTWARE(TASK_CLOCK) },
	{ "cpu-clock", NULL, "ns", "the same, by each CPU's timer", SOFTWARE(CPU_CLOCK) },
	{ "page-faults", "faults", "faults", "page faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, "faults", "page faults that needed no disk",
	  SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, "faults", "page faults that read from disk",
	  SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "alignment-faults", NULL, "faults", "unaligned accesses that the kernel mended",
	  SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, "faults", "instructions that the kernel emulated",
	  SOFTWARE(EMULATION_FAULTS) },
	{ "context-switches", "cs", "switches", "times that a thread left its CPU",
	  SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", "migrations", "times that a thread moved to another CPU",
	  SOFTWARE(CPU_MIGRATIONS) },
	{ "cycles", "cpu-cycles", "cycles", "core cycles", HARDWARE(CPU_CYCLES) },
	{ "ref-cycles", NULL, "cycles", "cycles at the nominal frequency",
	  HARDWARE(REF_CPU_CYCLES) },
	{ "bus-cycles", NULL, "cycles", "bus cycles", HARDWARE(BUS_CYCLES) },
	{ "instructions", NULL, "instructions", "instructions retired", HARDWARE(INSTRUCTIONS) },
	{ "branches", "branch-instructions", "instructions", "branches retired",
	  HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, "instructions", "mispredicted branches", HARDWARE(BRANCH_MISSES) },
	{ "cache-references", NULL, "accesses", "accesses to the last-level cache",
	  HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, "accesses", "misses in the last-level cache",
	  HARDWARE(CACHE_MISSES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", "cycles",
	  "cycles in which nothing was issued", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", "cycles",
	  "cycles in which nothing retired", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "L1-dcache-loads", NULL, "accesses", "loads from the first-level data cache",
	  CACHE(L1D, READ, ACCESS) },
	{ "L1-dcache-load-misses", NULL, "accesses", "loads that missed it",
	  CACHE(L1D, READ, MISS) },
	{ "L1-dcache-stores", NULL, "accesses", "stores to the first-level data cache",
	  CACHE(L1D, WRITE, ACCESS) },
	{ "L1-icache-load-misses", NULL, "accesses", "misses in the first-level instruction cache",
	  CACHE(L1I, READ, MISS) },
	{ "LLC-loads", NULL, "accesses", "loads from the last-level cache",
	  CACHE(LL, READ, ACCESS) },
	{ "LLC-load-misses", NULL, "accesses", "loads that missed it", CACHE(LL, READ, MISS) },
	{ "LLC-stores", NULL, "accesses", "stores to the last-level cache",
	  CACHE(LL, WRITE, ACCESS) },
	{ "LLC-store-misses", NULL, "accesses", "stores that missed it", CACHE(LL, WRITE, MISS) },
	{ "dTLB-loads", NULL, "accesses", "address translations for loads",
	  CACHE(DTLB, READ, ACCESS) },
	{ "dTLB-load-misses", NULL, "accesses", "loads that missed the data TLB",
	  CACHE(DTLB, READ, MISS) },
	{ "iTLB-load-misses", NULL, "accesses", "misses in the instruction TLB",
	  CACHE(ITLB, READ, MISS) },
	{ 0 },
};

const struct kt_perf_event *kt_perf_event_find(const char *name, struct kt_perf_event *raw)
{
	for (const struct kt_perf_event *event = kt_perf_events; event->name; event++)
		if (strcasecmp(name, event->name) == 0 ||
		    (event->alias && strcasecmp(name, event->alias) == 0))
			return event;
	size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	if (digits < 2 || digits > 16 || name[1 + digits])
		return NULL;
	*raw = (struct kt_perf_event){ name,	      NULL,
				       "events",      "a raw event of this CPU",
				       PERF_TYPE_RAW, strtoull(name + 1, NULL, 16) };
	return raw;
}
