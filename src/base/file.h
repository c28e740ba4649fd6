/* Whole reads and writes, and outputs that appear whole or not at all. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Both return false with errno set; a file that ends early gives ENODATA. */
bool kt_write_all(int fd, const void *data, size_t bytes);
bool kt_read_all_at(int fd, void *data, size_t bytes, off_t offset);

/* Appends a small file, such as one in /proc, and leaves a NUL after the end. */
KT_MUST_CHECK enum kt_status kt_file_read(const char *path, struct kt_buffer *out,
					  struct kt_error *err);

/* Creates a file in $TMPDIR. The caller unlinks and frees *path, as kt_temporary_drop does. */
KT_MUST_CHECK enum kt_status kt_temporary_create(char **path, struct kt_error *err);
void kt_temporary_drop(char **path);

/* An unused hidden name in the folder of `path`, where a rename is atomic; NULL without memory. */
char *kt_path_hidden_beside(const char *path);

/*
 * A file written beside its destination and renamed over it when complete. A destination that is no
 * regular file (a pipe, /dev/stdout, or "-" for standard output) is written in place.
 *
 *	KT_AUTO(kt_output_discard) struct kt_output output = { 0 };
 *	KT_TRY(kt_output_open(&output, path, err));
 *	... write to output.stream, or hand output.temporary to a library ...
 *	return kt_output_commit(&output, err);
 */
struct kt_output {
	FILE *stream;
	char *path;	 /* the destination, with symbolic links followed */
	char *temporary; /* NULL when writing in place */
};

KT_MUST_CHECK enum kt_status kt_output_open(struct kt_output *output, const char *path,
					    struct kt_error *err);
/* Reports any earlier failure of the stream too. The stream stays open until the discard. */
KT_MUST_CHECK enum kt_status kt_output_commit(struct kt_output *output, struct kt_error *err);
/* Closes, and removes the file unless it was committed. */
void kt_output_discard(struct kt_output *output);
