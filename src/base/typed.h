/* The one reader of short files that people type or paste: formulas, counters' names and jobs. */
#pragma once

#include "base/buffer.h"

enum { KT_MOST_TYPED_BYTES = 1 << 20 };

/*
 * Fills an empty buffer with the file as a C string whose lines end in '\n'. What editors and web
 * pages put in place of spaces, quotes and minus signs is ASCII again, except between plain quotes
 * or within a word, where it may be meant. The lines of a Markdown fence are empty.
 */
KT_MUST_CHECK enum kt_status kt_typed_read(const char *path, struct kt_buffer *out,
					   struct kt_error *err);
