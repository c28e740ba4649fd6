/* The ROCm back end's own records. */
#pragma once

#include "wire/records.h"

enum { KT_WIRE_ROCM_PROPERTY = KT_WIRE_ROCM_BASE, KT_WIRE_ROCM_END };

/* A row of `device_properties`. Every process sends them; the first one's count. */
struct kt_wire_property {
	struct kt_wire_head head; /* value: its name */
	uint32_t value;		  /* text */
	uint32_t device;
};
