/* `export --partition`: OUT/TABLE/run=RUN/rank=RANK/part-ID.parquet, as Hive lays tables out. */
#pragma once

#include "export/export.h"

/* Reads one file at a time. `run` may be NULL. The job's capture is not used. */
KT_MUST_CHECK enum kt_status kt_export_partitions(const char *const *paths, size_t count,
						  const char *run, const struct kt_export *job,
						  struct kt_error *err);
