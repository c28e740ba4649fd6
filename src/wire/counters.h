/* The records and requests of counters. */
#pragma once

#include "wire/records.h"

enum {
	KT_WIRE_COUNTERS = KT_WIRE_COUNTERS_BASE,
	KT_REQUEST_KERNEL_WANTED, /* a kernel's name; the answer's value is 1 if the filters pass it
				   */
	KT_WIRE_COUNTERS_KINDS = 2,
};

struct kt_wire_value {
	uint32_t name;	  /* text */
	int32_t instance; /* -1 if it is the sum already; a counter's instances are adjacent */
	double value;	  /* NaN if it was not measured */
};

struct kt_wire_counters {
	struct kt_wire_head head; /* value: the kernel's name, mangled or not */
	int64_t dispatch_id, device;
	int64_t launch; /* of this kernel in this process, from 1 */
	int64_t global[3], block[3];
	struct kt_wire_value values[];
};
