/* Numbers as people read them, and users' text made safe for where it is going. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/buffer.h"

/* Returned by value, so that `printf("%s", kt_text_duration(ns).text)` needs no buffer. */
struct kt_label {
	char text[32];
};

struct kt_label kt_text_duration(double ns);  /* "241 us", "2.31 s" */
struct kt_label kt_text_bytes(double bytes);  /* "1.90 MB", in powers of 1000 */
struct kt_label kt_text_count(int64_t count); /* "38,400" */
struct kt_label kt_text_real(double value);   /* the fewest digits that read back the same */

bool kt_text_is_utf8(const char *text, size_t size);
/* Appends `text` with U+FFFD in place of each NUL and each byte that is not UTF-8. */
void kt_text_add_utf8(struct kt_buffer *out, const char *text, size_t size);
/* The same, to a stream. */
void kt_text_write_utf8(FILE *stream, const char *text, size_t size);

/*
 * Writes for a terminal: control characters are spelled out, as \x1b. Text wider than
 * `most_columns` (0: no limit) ends in "...". Returns the columns used; with a NULL stream it only
 * measures.
 */
size_t kt_text_print(FILE *stream, const char *text, size_t most_columns);

/* Appends a quoted CSV field, with an apostrophe before text that a spreadsheet would run. */
void kt_text_add_csv(struct kt_buffer *out, const char *text);
/* Whether `text` has such an apostrophe, which a reader removes to get the original back. */
bool kt_text_is_guarded(const char *text);
