/*
 * Works out the depth of regions that a file lists in any order. They are sorted in batches, which
 * wait in a temporary file, and merged by start time. A zeroed one is empty.
 */
#pragma once

#include "base/vec.h"
#include "capture/writer.h"
#include "import/spool.h"

struct kt_nesting {
	KT_VEC(struct kt_region) batch;
	struct kt_spool spool; /* full batches */
};

void kt_nesting_free(struct kt_nesting *nesting);
KT_MUST_CHECK enum kt_status kt_nesting_add(struct kt_nesting *nesting,
					    const struct kt_region *region, struct kt_error *err);
/* Writes every region, in order of start. Those of kind `range` enclose nothing. */
KT_MUST_CHECK enum kt_status kt_nesting_write(struct kt_nesting *nesting, struct kt_writer *writer,
					      struct kt_error *err);
