/*
 * Opens a capture, whole or not. Opening checks every chunk, so kt_capture_health says at once what
 * the file holds; scan.h and ordered.h read the rows.
 *
 * Threads: an open capture never changes, so any number of threads may read it. To follow a file
 *          that is still being written, open it again.
 */
#pragma once

#include "base/buffer.h"
#include "base/listener.h"
#include "base/scope.h"
#include "capture/schema.h"

struct kt_capture;

/* Whether the first bytes of a file are those of a capture. */
bool kt_capture_recognise(const void *head, size_t size);

KT_MUST_CHECK enum kt_status kt_capture_open(const char *path, struct kt_capture **out,
					     struct kt_error *err);
/* For summaries: where regions have very many names, they read as folding.h says. */
KT_MUST_CHECK enum kt_status kt_capture_open_folded(const char *path, struct kt_capture **out,
						    struct kt_error *err);
typedef enum kt_status kt_capture_opener(const char *path, struct kt_capture **out,
					 struct kt_error *err);
void kt_capture_close(struct kt_capture *capture);
KT_DEFINE_DROP(kt_capture_drop, struct kt_capture, kt_capture_close)

struct kt_capture_health {
	uint32_t version;
	uint64_t file_bytes;
	bool finished;		 /* its writer closed it */
	bool recording;		 /* not finished, and its writer is still at work */
	uint64_t cut_bytes;	 /* at the end, in no whole chunk */
	uint64_t damaged_places; /* chunks or stretches that fail their checksum, or are missing */
	uint64_t segments;
	uint64_t dropped_segments; /* before the first that it holds */
	uint64_t unknown_chunks;   /* of tables that a later release added */
};

const char *kt_capture_path(const struct kt_capture *capture);
/* Whether its file is gone, as is that of what was imported only to be read. */
bool kt_capture_is_temporary(const struct kt_capture *capture);
const struct kt_capture_health *kt_capture_health(const struct kt_capture *capture);
/* Warns if the capture is cut, damaged, without its start, or still being written. */
void kt_capture_warn(const struct kt_capture *capture, const struct kt_listener *listener);

/* The text of a cell, valid UTF-8; NULL for KT_NULL. Cells of a scan are below the count, but
 * for those of `stack` columns: see stacks.h. */
const char *kt_capture_text(const struct kt_capture *capture, int64_t cell);
size_t kt_capture_text_count(const struct kt_capture *capture);
/* The cell that holds a text. If there is none, a negative number that equals no cell. */
int64_t kt_capture_find_text(const struct kt_capture *capture, const char *text);

/* A value of `meta`; NULL or KT_NULL if there is none. */
const char *kt_capture_meta(const struct kt_capture *capture, const char *name);
int64_t kt_capture_meta_int(const struct kt_capture *capture, const char *name);

struct kt_chunk {
	uint64_t first_row; /* within the table as it reads */
	uint32_t rows;
	uint32_t segment;	/* counted from the first in the file */
	int64_t min_ns, max_ns; /* over its starts and ends; min > max if it has no times */
	uint64_t offset;	/* of the payload */
	uint32_t payload_bytes, payload_check;
};

/* What a scan gives for the number of a string in that chunk. */
int64_t kt_capture_cell(const struct kt_capture *capture, const struct kt_chunk *chunk,
			int64_t stored);

/* A table's readable chunks, in the order they were written. */
const struct kt_chunk *kt_capture_chunks(const struct kt_capture *capture, enum kt_table table,
					 size_t *count);
uint64_t kt_capture_rows(const struct kt_capture *capture, enum kt_table table);
/* Widens [*min_ns, *max_ns] to hold a table's times. Start from INT64_MAX and INT64_MIN. */
void kt_capture_time_range(const struct kt_capture *capture, enum kt_table table, int64_t *min_ns,
			   int64_t *max_ns);

/* Replaces the buffer's contents with a chunk's payload. */
KT_MUST_CHECK enum kt_status kt_capture_payload(const struct kt_capture *capture,
						const struct kt_chunk *chunk, struct kt_buffer *out,
						struct kt_error *err);
