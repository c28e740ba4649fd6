/* Each column is its differences from row to row, as varints, compressed with zstd. */
#include "capture/codec.h"

#include <zstd.h>

#include "base/scope.h"
#include "base/vec.h"
#include "capture/format.h"

struct kt_codec {
	struct kt_buffer plain;
	KT_VEC(struct kt_codec_column) columns;
	KT_VEC(struct kt_cursor) frames;
	KT_VEC(union kt_cell) cells;
	size_t rows;
};

struct kt_codec *kt_codec_create(void)
{
	return calloc(1, sizeof(struct kt_codec));
}

void kt_codec_destroy(struct kt_codec *codec)
{
	if (!codec)
		return;
	kt_buffer_free(&codec->plain);
	kt_vec_free(&codec->columns);
	kt_vec_free(&codec->frames);
	kt_vec_free(&codec->cells);
	free(codec);
}

enum kt_status kt_codec_encode(struct kt_codec *codec, const struct kt_codec_block *block,
			       struct kt_buffer *out, struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer frame = { 0 };
	kt_buffer_varint(out, block->column_count);
	for (size_t i = 0; i < block->column_count; i++) {
		codec->plain.size = 0;
		for (uint64_t row = 0, previous = 0; row < block->rows; row++) {
			uint64_t value =
				(uint64_t)block->cells[row * block->column_count + i].integer;
			kt_buffer_varint(&codec->plain, kt_zigzag((int64_t)(value - previous)));
			previous = value;
		}
		size_t bound = ZSTD_compressBound(codec->plain.size);
		uint8_t *room = kt_buffer_room(&frame, bound);
		if (!room || codec->plain.failed)
			return kt_fail_memory(err);
		size_t bytes = ZSTD_compress(room, bound, codec->plain.data, codec->plain.size, 1);
		if (ZSTD_isError(bytes))
			return kt_fail_memory(err);
		const struct kt_codec_column *column = &block->columns[i];
		kt_buffer_varint(out, (uint64_t)column->id.name);
		kt_buffer_varint(out, (uint64_t)column->id.instance - (uint64_t)KT_NULL);
		kt_buffer_varint(out, column->type * 2U + column->is_slot);
		kt_buffer_varint(out, bytes);
		kt_buffer_add(out, room, bytes);
	}
	return kt_buffer_status(out, err);
}

enum kt_status kt_codec_begin(struct kt_codec *codec, struct kt_cursor payload, size_t rows,
			      const struct kt_codec_column **columns, size_t *column_count,
			      struct kt_error *err)
{
	uint64_t count = kt_cursor_varint(&payload);
	if (count > KT_CHUNK_CELLS / rows)
		return kt_fail(err, KT_CORRUPT, "too many columns");
	KT_TRY(kt_vec_resize(&codec->columns, count, err));
	KT_TRY(kt_vec_resize(&codec->frames, count, err));
	KT_TRY(kt_vec_reserve(&codec->cells, count * rows, err));
	for (size_t i = 0; i < count; i++) {
		struct kt_codec_column *column = &codec->columns.items[i];
		column->id.name = (int64_t)kt_cursor_varint(&payload);
		column->id.instance = (int64_t)(kt_cursor_varint(&payload) + (uint64_t)KT_NULL);
		uint64_t flags = kt_cursor_varint(&payload), bytes = kt_cursor_varint(&payload);
		column->is_slot = flags & 1;
		column->type = (enum kt_type)(flags / 2);
		codec->frames.items[i] =
			(struct kt_cursor){ kt_cursor_take(&payload, bytes), bytes, false };
	}
	if (payload.failed)
		return kt_fail(err, KT_CORRUPT, "the list of columns is damaged");
	codec->rows = rows;
	*columns = codec->columns.items;
	*column_count = count;
	return KT_OK;
}

enum kt_status kt_codec_decode(struct kt_codec *codec, size_t column, const union kt_cell **cells,
			       struct kt_error *err)
{
	codec->plain.size = 0;
	uint8_t *room = kt_buffer_room(&codec->plain, codec->rows * 10);
	if (!room)
		return kt_fail_memory(err);
	const struct kt_cursor *frame = &codec->frames.items[column];
	size_t bytes = ZSTD_decompress(room, codec->rows * 10, frame->at, frame->left);
	struct kt_cursor plain = { room, bytes, ZSTD_isError(bytes) };
	union kt_cell *out = codec->cells.items + column * codec->rows;
	for (uint64_t row = 0, value = 0; row < codec->rows; row++) {
		value += (uint64_t)kt_unzigzag(kt_cursor_varint(&plain));
		out[row].integer = (int64_t)value;
	}
	*cells = out;
	return plain.failed ? kt_fail(err, KT_CORRUPT, "a column is damaged") : KT_OK;
}
