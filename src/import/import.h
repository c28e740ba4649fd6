/*
 * Reads other profilers' files into a capture. An input is a file, a pipe, "-" or a folder; its
 * format is recognised by content. A capture is an input too, which is how several merge.
 *
 * Whatever is left out is counted in `losses` and told to the listener, which may be NULL.
 */
#pragma once

#include "base/listener.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "import/placing.h"

/* Reads captures, each as its placing says. The caller finishes the writer. */
KT_MUST_CHECK enum kt_status kt_import_placed(const char *const *paths,
					      const struct kt_placing *placings, size_t count,
					      struct kt_writer *writer,
					      const struct kt_listener *listener,
					      struct kt_error *err);

struct kt_plan;

/* Reads the inputs of a plan that was made from these paths. */
KT_MUST_CHECK enum kt_status kt_import_plan(struct kt_plan *plan, const char *const *paths,
					    size_t count, struct kt_writer *writer,
					    const struct kt_listener *listener,
					    struct kt_error *err);
/* Sets `source` in `meta`. */
KT_MUST_CHECK enum kt_status kt_import_name_source(struct kt_writer *writer,
						   const char *const *paths, size_t count,
						   struct kt_error *err);

/* Sees a row as the old capture has it, and may change its numbers. */
typedef enum kt_status kt_row_chooser(void *self, enum kt_table table, void *row, bool *kept,
				      struct kt_error *err);
struct kt_capture;
/* Copies the chosen rows of a capture, table by table, and changes no id. */
KT_MUST_CHECK enum kt_status kt_import_rows(const struct kt_capture *capture,
					    kt_row_chooser *choose, void *self,
					    struct kt_writer *writer, struct kt_error *err);
