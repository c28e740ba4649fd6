/*
 * Notices a run of rocprofv3 that comes again under another name, as `rocpd convert` leaves it.
 *
 * Databases are read first, then JSON, then tables. The first two leave landmarks: the time of each
 * row that is the earliest so far of its table and domain. However another format orders the same
 * rows, as recorded or by time, its first one is then a landmark.
 */
#pragma once

#include "import/importer.h"

/*
 * Takes each untranslated row of a database or JSON file, and the first of a table. If that row of
 * a table, or a process, is a landmark, it sets the input's `repeated` and fails, to end the
 * reading.
 */
KT_MUST_CHECK enum kt_status kt_repeats_watch(struct kt_importer *importer, enum kt_table table,
					      const void *row, struct kt_error *err);
