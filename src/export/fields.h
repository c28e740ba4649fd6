/* Numbers and JSON strings as text, fast enough for millions of rows. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

void kt_field_int(struct kt_buffer *out, int64_t value);
/* The fewest digits that read back the same. */
void kt_field_real(struct kt_buffer *out, double value);
/* The same, with infinity as a number that overflows, since JSON has no word for it. */
void kt_field_json_real(struct kt_buffer *out, double value);
#define kt_field_literal(out, text) kt_buffer_add(out, "" text, sizeof(text) - 1)

/* Quotes each text once, and remembers it by its address. A zeroed one is ready. */
struct kt_json_texts {
	struct yajl_gen_t *generator;
	struct kt_map places; /* address -> offset in `quoted` */
	struct kt_buffer quoted;
};

void kt_json_texts_free(struct kt_json_texts *texts);
/* NULL gives null. A failure shows in `out`. */
void kt_field_json(struct kt_buffer *out, struct kt_json_texts *texts, const char *text);
