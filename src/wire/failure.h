/* What the collector learns of unfinished work, faults and crashes. */
#pragma once

#include "wire/records.h"

#define KT_SYNC_LAUNCHES_OPTION "sync_launches"
/* The agent's thread that lists the work while its usual one is held. */
#define KT_WATCH_THREAD "kerntap-watch"

enum kt_wire_failure_kind {
	/* When the page's `pending_asked` changes, each back end hands over all that is complete,
	 * and then lists what is not, in order of launch. */
	KT_WIRE_PENDING = KT_WIRE_FAILURE_BASE,
	KT_WIRE_PENDING_END,
	/* The thread waits for the answer, so that its stack can be read. After a crash, an answer
	   of 1 has it ask again, with no bytes. */
	KT_REQUEST_INCIDENT,
	KT_WIRE_FAILURE_END,
};

enum { KT_MOST_PENDING = 1 << 14 };

/* The low bits of `pending_asked`. Only CUDA's back end tells them apart. */
enum kt_pending_effort {
	KT_PENDING_ROUTINE, /* list what the runtime tells */
	KT_PENDING_LOOKS,   /* the process has stalled: also what it withholds */
	KT_PENDING_INSISTS, /* name the work, even if that costs its times */
};

static inline enum kt_pending_effort kt_pending_effort_of(uint32_t asked)
{
	return asked & 3;
}

static inline uint32_t kt_pending_next(uint32_t asked, enum kt_pending_effort effort)
{
	return (asked | 3) + 1 + effort;
}

enum kt_pending_standing {
	KT_PENDING_UNFINISHED,
	KT_PENDING_UNCOLLECTED, /* the runtime could not be asked, so it may have finished */
	KT_PENDING_WRITTEN,	/* it has its row, with no times, and its end will not be told */
};

struct kt_wire_pending {
	struct kt_wire_head head; /* value: the `pending_asked` that it answers */
	int64_t running, standing;
	union { /* with its own head. Its `seen_ns`, if any, is about when it was launched. */
		struct {
			struct kt_wire_head work_head;
			struct kt_wire_work work;
		};
		struct kt_wire_kernel kernel;
		struct kt_wire_copy copy;
	};
};

struct kt_wire_pending_end {
	struct kt_wire_head head; /* value: as in the list */
	int64_t made_ns;	  /* work that was seen to finish after this may be in the list */
};

struct kt_wire_incident { /* followed by the kernel's name, if there is one */
	int64_t tid;
	int64_t signal; /* 0 for a fault on the device */
	int64_t address, correlation_id;
	uint64_t registers[33]; /* where the signal came, as DWARF numbers them */
	char error[64];
};
