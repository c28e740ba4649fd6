/* Thrift's compact protocol, as far as Parquet's metadata needs it. Field ids must ascend in steps
 * of at most 15; id 0 writes an element of a list. */
#pragma once

#include <string.h>

#include "base/buffer.h"

enum kt_thrift_type {
	KT_THRIFT_I32 = 5,
	KT_THRIFT_I64 = 6,
	KT_THRIFT_BINARY = 8,
	KT_THRIFT_LIST = 9,
	KT_THRIFT_STRUCT = 12,
};

struct kt_thrift { /* starts inside the outermost struct */
	struct kt_buffer *out;
	int last_ids[8], depth;
};

static inline void kt_thrift_field(struct kt_thrift *thrift, int id, enum kt_thrift_type type)
{
	if (!id)
		return;
	kt_buffer_byte(thrift->out, (uint8_t)((id - thrift->last_ids[thrift->depth]) << 4 | type));
	thrift->last_ids[thrift->depth] = id;
}

static inline void kt_thrift_i32(struct kt_thrift *thrift, int id, int32_t value)
{
	kt_thrift_field(thrift, id, KT_THRIFT_I32);
	kt_buffer_varint(thrift->out, kt_zigzag(value));
}

static inline void kt_thrift_i64(struct kt_thrift *thrift, int id, int64_t value)
{
	kt_thrift_field(thrift, id, KT_THRIFT_I64);
	kt_buffer_varint(thrift->out, kt_zigzag(value));
}

static inline void kt_thrift_binary(struct kt_thrift *thrift, int id, const void *data, size_t size)
{
	kt_thrift_field(thrift, id, KT_THRIFT_BINARY);
	kt_buffer_varint(thrift->out, size);
	kt_buffer_add(thrift->out, data, size);
}

static inline void kt_thrift_text(struct kt_thrift *thrift, int id, const char *text)
{
	kt_thrift_binary(thrift, id, text, strlen(text));
}

static inline void kt_thrift_list(struct kt_thrift *thrift, int id, enum kt_thrift_type type,
				  size_t count)
{
	kt_thrift_field(thrift, id, KT_THRIFT_LIST);
	kt_buffer_byte(thrift->out, (uint8_t)((count < 15 ? count : 15) << 4 | type));
	if (count >= 15)
		kt_buffer_varint(thrift->out, count);
}

static inline void kt_thrift_struct(struct kt_thrift *thrift, int id)
{
	kt_thrift_field(thrift, id, KT_THRIFT_STRUCT);
	thrift->last_ids[++thrift->depth] = 0;
}

static inline void kt_thrift_end(struct kt_thrift *thrift)
{
	kt_buffer_byte(thrift->out, 0);
	thrift->depth--;
}
