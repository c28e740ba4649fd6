/* Rows that must wait, in an unnamed temporary file. A zeroed spool is empty. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct kt_spool {
	FILE *stream;
	size_t bytes;
};

void kt_spool_free(struct kt_spool *spool);
KT_MUST_CHECK enum kt_status kt_spool_add(struct kt_spool *spool, const void *data, size_t bytes,
					  struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_spool_read(struct kt_spool *spool, size_t offset, void *data,
					   size_t bytes, struct kt_error *err);
