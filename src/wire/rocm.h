/* The ROCm back end's own records. */
#pragma once

#include "wire/records.h"

enum { KT_WIRE_ROCM_PROPERTY = KT_WIRE_ROCM_BASE, KT_WIRE_ROCM_END };

/*
 * The agent's function that answers for the catalog of counters, in a process of its own and until
 * the socket closes. It sends a message whose value is an enum kt_status, and whose bytes are the
 * failure's text, or else a title and each counter's name and description, all ending in NULs. Each
 * request then is a list of such names, and the answer's value is 1 if they fit in one pass.
 */
#define KT_ROCM_CATALOG_SYMBOL "kerntap_rocm_catalog"
typedef void kt_rocm_catalog_server(int socket, const char *sdk);

/* A row of `device_properties`. Every process sends them; the first one's count. */
struct kt_wire_property {
	struct kt_wire_head head; /* value: its name */
	uint32_t value;		  /* text */
	uint32_t device;
};
