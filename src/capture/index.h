/* The chunks of a file that no later chunk has replaced. The writer and the reader both keep one.
 */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "base/vec.h"
#include "capture/format.h"

struct kt_index_entry {
	struct kt_chunk_header header;
	uint64_t offset; /* of the header */
	size_t previous; /* the series' previous entry, plus 1; 0 if none */
	bool replaced;
};

struct kt_index {			       /* zeroed is empty */
	KT_VEC(struct kt_index_entry) entries; /* in file order, replaced ones included */
	struct kt_map last;		       /* series -> its last entry, plus 1 */
	uint64_t replaced_bytes;
};

void kt_index_free(struct kt_index *index);
KT_MUST_CHECK enum kt_status kt_index_add(struct kt_index *index,
					  const struct kt_chunk_header *header, uint64_t offset,
					  struct kt_error *err);

uint32_t kt_chunk_header_check(const struct kt_chunk_header *header);

static inline uint64_t kt_chunk_bytes(const struct kt_chunk_header *header)
{
	return sizeof *header + header->payload_bytes;
}
