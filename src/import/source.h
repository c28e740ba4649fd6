/*
 * The bytes of a file or a pipe, decompressed if they are gzip or zstd. Nothing is read twice, so a
 * format is recognised by peeking. A byte-order mark at the start is dropped.
 *
 * Cut: a compressed stream that stops early gives the bytes it holds, and kt_source_is_cut.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/listener.h"
#include "base/scope.h"

enum {
	KT_MOST_LINE_BYTES = 16 << 20,
	/* Decompressed bytes per compressed byte, past the first 256 MiB. gzip cannot pass 1032. */
	KT_MOST_ZSTD_EXPANSION = 2000,
	KT_MOST_GZIP_EXPANSION = 500,
};

struct kt_source;

struct kt_bytes { /* borrowed until the source's next peek or line */
	const char *data;
	size_t size;
};

/* What ends the lines of a text that starts so: '\n', or '\r' if it has only those. */
char kt_bytes_terminator(struct kt_bytes head);
/* Takes the first line off `rest`, with its terminator. */
struct kt_bytes kt_bytes_take_line(struct kt_bytes *rest, char terminator);

/* "-" is standard input. The listener hears of progress, and must outlive the source. */
KT_MUST_CHECK enum kt_status kt_source_open(const char *path, const struct kt_listener *listener,
					    struct kt_source **out, struct kt_error *err);
void kt_source_close(struct kt_source *source);
KT_DEFINE_DROP(kt_source_drop, struct kt_source, kt_source_close)

const char *kt_source_path(const struct kt_source *source);
/* Whether opening the path again gives the same bytes: a regular file. */
bool kt_source_is_file(const struct kt_source *source);
bool kt_source_is_compressed(const struct kt_source *source);
bool kt_source_is_cut(const struct kt_source *source);

/* What comes next, without using it up: at least `least` bytes unless the end comes first. */
KT_MUST_CHECK enum kt_status kt_source_peek(struct kt_source *source, size_t least,
					    struct kt_bytes *out, struct kt_error *err);
/* Uses up bytes that the last peek gave. */
void kt_source_skip(struct kt_source *source, size_t bytes);

/* The next line with its `terminator`, which the last line may lack; no bytes at the end. */
KT_MUST_CHECK enum kt_status kt_source_line(struct kt_source *source, char terminator,
					    struct kt_bytes *out, struct kt_error *err);

/*
 * For readers that seek. If the source is no plain file, copies all of it to *temporary, which the
 * caller releases with kt_temporary_drop. *path is the file to open either way.
 */
KT_MUST_CHECK enum kt_status kt_source_as_file(struct kt_source *source, char **temporary,
					       const char **path, struct kt_error *err);
