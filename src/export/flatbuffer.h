/*
 * Builds a FlatBuffer from the front: an object first, then those it refers to, each linked into
 * the slot that waits for it. Positions count from the start of the buffer, whose first four bytes
 * are the slot of the root. A failure shows in the buffer.
 */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "base/scope.h"

enum { KT_FLAT_ROOT = 0 };
#define KT_FLAT_ABSENT INT64_MIN
#define KT_FLAT_LINK 0 /* the value of a field that is linked later */

static inline void kt_flat_zeros(struct kt_buffer *out, size_t bytes)
{
	uint8_t *room = kt_buffer_room(out, bytes);
	if (room) {
		memset(room, 0, bytes);
		out->size += bytes;
	}
}

/* Pads until `ahead` more bytes would end on a multiple of 8. */
static inline void kt_flat_align(struct kt_buffer *out, size_t ahead)
{
	kt_flat_zeros(out, -(out->size + ahead) % 8);
}

static inline void kt_flat_start(struct kt_buffer *out)
{
	out->size = 0;
	kt_flat_zeros(out, sizeof(uint32_t));
}

/* Points a slot at the end of the buffer. */
static inline void kt_flat_link(struct kt_buffer *out, size_t slot)
{
	uint32_t distance = (uint32_t)(out->size - slot);
	if (!out->failed)
		memcpy(out->data + slot, &distance, sizeof distance);
}

/* Every field takes 8 bytes, of which a narrower one uses the first. Returns the first's position.
 */
static inline size_t kt_flat_table(struct kt_buffer *out, size_t slot, const int64_t *fields,
				   size_t count)
{
	kt_flat_align(out, 0);
	size_t vtable = out->size;
	uint16_t sizes[] = { (uint16_t)(4 + 2 * count), (uint16_t)(4 + 8 * count) };
	kt_buffer_add(out, sizes, sizeof sizes);
	for (size_t i = 0; i < count; i++) {
		uint16_t offset = fields[i] == KT_FLAT_ABSENT ? 0 : (uint16_t)(4 + 8 * i);
		kt_buffer_add(out, &offset, sizeof offset);
	}
	kt_flat_align(out, sizeof(int32_t));
	kt_flat_link(out, slot);
	int32_t back = (int32_t)(out->size - vtable);
	kt_buffer_add(out, &back, sizeof back);
	size_t first = out->size;
	kt_buffer_add(out, fields, count * sizeof *fields);
	return first;
}

#define KT_FLAT_TABLE(out, slot, ...)                              \
	kt_flat_table(out, slot, (const int64_t[]){ __VA_ARGS__ }, \
		      KT_COUNT(((const int64_t[]){ __VA_ARGS__ })))
#define KT_FLAT_FIELD(first, number) ((first) + 8 * (size_t)(number))

/* With no `items`, they are zero, to be linked. Returns the first's position. */
static inline size_t kt_flat_vector(struct kt_buffer *out, size_t slot, const void *items,
				    size_t count, size_t item_bytes)
{
	uint32_t length = (uint32_t)count;
	kt_flat_align(out, sizeof length);
	kt_flat_link(out, slot);
	kt_buffer_add(out, &length, sizeof length);
	size_t first = out->size;
	if (items)
		kt_buffer_add(out, items, count * item_bytes);
	else
		kt_flat_zeros(out, count * item_bytes);
	return first;
}

static inline void kt_flat_text(struct kt_buffer *out, size_t slot, const char *text)
{
	kt_flat_vector(out, slot, text, strlen(text), 1);
	kt_buffer_byte(out, 0);
}
