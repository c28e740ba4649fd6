#include <string.h>

#include "capture/codec/rows.h"
#include "capture/codec/state.h"

static bool varies(const struct kt_stored_column *column)
{
	return column && column->form > KT_FORM_CONSTANT;
}

/* Gives each column the form NULL, CONSTANT or PLAIN. Returns how many are PLAIN. */
static enum kt_status find_constants(struct kt_codec *codec, const struct kt_codec_block *block,
				     size_t *varying, struct kt_error *err)
{
	/* Each cell meets the one a row later, several rows at a time for longer vector loops. */
	size_t width = block->column_count, span = width * (256 / width + 1);
	size_t total = (block->rows - 1) * width;
	codec->sorted.count = 0;
	KT_TRY(kt_vec_resize(&codec->sorted, span, err));
	int64_t *restrict changes = codec->sorted.items;
	const int64_t *cells = &block->cells->integer;
	for (size_t first = 0; first < total; first += span)
		for (size_t i = 0, count = KT_MIN(span, total - first); i < count; i++)
			changes[i] |= cells[first + i] ^ cells[first + i + width];
	for (size_t i = span; i-- > width;)
		changes[i - width] |= changes[i];

	*varying = 0;
	for (size_t i = 0; i < width; i++) {
		int64_t null = kt_null_of(block->columns[i].type);
		codec->stored.items[i] = (struct kt_stored_column){
			.form = changes[i]	   ? KT_FORM_PLAIN
				: cells[i] == null ? KT_FORM_NULL
						   : KT_FORM_CONSTANT,
			.value = changes[i] ? null : cells[i],
		};
		*varying += changes[i] != 0;
	}
	return KT_OK;
}

/* Copies out the columns that vary, the peers last and in order. */
static enum kt_status transpose(struct kt_codec *codec, const struct kt_codec_block *block,
				size_t varying, struct kt_error *err)
{
	size_t width = block->column_count, rows = block->rows, peers = 0, others = 0;
	for (size_t i = 0; i < width; i++)
		if (kt_is_peer(&block->columns[i], &codec->stored.items[i]))
			codec->stored.items[i].peer = peers++;
	KT_TRY(kt_vec_reserve(&codec->cells, varying * codec->stride, err));
	KT_TRY(kt_vec_reserve(&codec->shapes, peers * codec->stride, err));
	for (size_t i = 0; i < width; i++) {
		struct kt_stored_column *column = &codec->stored.items[i];
		if (!varies(column))
			continue;
		size_t place = kt_is_peer(&block->columns[i], column)
				       ? varying - peers + column->peer
				       : others++;
		column->cells = codec->cells.items + place * codec->stride;
	}

	enum { TILE_ROWS = 64 };
	for (size_t first = 0; first < rows; first += TILE_ROWS) {
		size_t end = KT_MIN(first + TILE_ROWS, rows);
		for (size_t i = 0; i < width; i++) {
			int64_t *restrict to = codec->stored.items[i].cells;
			const union kt_cell *from = block->cells + i;
			for (size_t row = first; to && row < end; row++)
				to[row] = from[row * width].integer;
		}
	}
	return KT_OK;
}

/* Whether the rows are spans that were written as they ended, children before their parents. */
static bool is_nested(const struct kt_codec *codec)
{
	if (!varies(codec->depth) || !varies(codec->start) || !varies(codec->end))
		return false;
	const int64_t *depths = codec->depth->cells, *starts = codec->start->cells;
	size_t rises = 0, parents = 0;
	for (size_t row = 1; row < codec->rows && rises < 256; row++) {
		bool rise = depths[row] + 1 == depths[row - 1];
		rises += rise;
		parents += rise && starts[row] <= starts[row - 1];
	}
	return parents * 4 > rises * 3;
}

static enum kt_status group_rows(struct kt_codec *codec, const struct kt_codec_block *block,
				 struct kt_error *err)
{
	codec->has_nesting = is_nested(codec);
	if (codec->has_nesting) {
		KT_TRY(kt_vec_reserve(&codec->first_children, codec->rows, err));
		kt_nesting_find(codec->depth->cells, codec->rows, codec->first_children.items);
	}
	const int64_t *keys[KT_MOST_COLUMNS];
	size_t key_count = 0;
	for (size_t i = 0; i < block->column_count && key_count < KT_COUNT(keys); i++) {
		struct kt_stored_column *column = &codec->stored.items[i];
		if (!varies(column) || block->columns[i].type == KT_TYPE_REAL ||
		    (block->columns[i].role != KT_ROLE_KEY && column != codec->depth))
			continue;
		column->form = column == codec->depth ? KT_FORM_KEY_STEP : KT_FORM_KEY;
		if (column->form == KT_FORM_KEY_STEP)
			kt_deltas_take(column->cells, codec->rows);
		keys[key_count++] = column->cells;
	}
	struct kt_groups *groups = &codec->groups;
	KT_TRY(kt_groups_find(groups, keys, key_count, codec->rows, err));
	KT_TRY(kt_groups_sort(groups, err));

	KT_TRY(kt_vec_reserve(&codec->order, codec->rows, err));
	uint16_t *order = codec->order.items;
	const uint16_t *places = groups->count > 1 ? groups->places.items : NULL;
	for (size_t row = 0, rows = codec->rows; row < rows; row++)
		order[places ? places[row] : row] = (uint16_t)row;
	return KT_OK;
}

static void put_key(struct kt_codec *codec, const struct kt_stored_column *column)
{
	codec->small.size = 0;
	int64_t previous = 0;
	for (size_t group = 0; group < codec->groups.count; group++) {
		int64_t cell = column->cells[codec->groups.first_rows.items[group]];
		kt_buffer_varint(&codec->small, kt_zigzag(cell - previous));
		previous = cell;
	}
	kt_blob_put(codec->compressor, &codec->bodies, &codec->small, KT_BLOB_PATTERNS);
}

/* How much a cell, less the previous row's of `bases`, differs from the last of its group. */
static uint64_t estimate(const struct kt_codec *codec, const int64_t *cells, const int64_t *bases)
{
	uint64_t cost = 0;
	for (size_t at = 1; at < codec->rows; at += codec->rows / 256 | 1) {
		size_t row = codec->order.items[at], last = codec->order.items[at - 1];
		if (row && last)
			cost += kt_residual_cost(cells[row] - cells[last] -
						 (bases ? bases[row - 1] - bases[last - 1] : 0));
	}
	return cost;
}

/* `ends` is NULL unless the column is the start of a pair. */
static enum kt_form choose_form(const struct kt_codec *codec, const int64_t *cells,
				const int64_t *ends)
{
	uint64_t plain = estimate(codec, cells, NULL), delta = estimate(codec, cells, cells);
	if (ends && estimate(codec, cells, ends) <= KT_MIN(plain, delta))
		return KT_FORM_GAP;
	return delta < plain ? KT_FORM_DELTA : KT_FORM_PLAIN;
}

/* Sorts a column by group, into the scratch array. */
static int64_t *sort_cells(struct kt_codec *codec, const int64_t *cells)
{
	int64_t *sorted = codec->sorted.items;
	const uint16_t *places = codec->groups.places.items;
	if (codec->groups.count == 1)
		return memcpy(sorted, cells, codec->rows * sizeof *cells);
	for (size_t row = 0, rows = codec->rows; row < rows; row++)
		sorted[places[row]] = cells[row];
	return sorted;
}

/* Writes the body of a column that has had its steps in row order. */
static enum kt_status put_numbers(struct kt_codec *codec, const struct kt_codec_block *block,
				  struct kt_stored_column *column, const struct kt_buffer *nulls,
				  bool holds_nulls, struct kt_error *err)
{
	const struct kt_codec_column *about = &block->columns[column - codec->stored.items];
	struct kt_buffer *out = &codec->bodies;
	kt_blob_put(codec->compressor, out, nulls, KT_BLOB_PATTERNS);
	if (kt_has_first(column->form)) { /* it would be an outlier, and spoil a common factor */
		column->first = column->cells[0];
		column->cells[0] = column->cells[codec->order.items[codec->rows - 1]];
		for (size_t at = 0; at + 1 < codec->rows; at++)
			if (!codec->order.items[at]) {
				column->cells[0] = column->cells[codec->order.items[at + 1]];
				break;
			}
	}
	bool is_time = !holds_nulls && (column == codec->start || column == codec->end);
	int64_t tick =
		is_time && !block->provisional ? kt_ticks_find(column->cells, codec->rows) : 0;
	kt_buffer_varint(out, (uint64_t)tick);
	if (tick) {
		kt_ticks_take(column->cells, codec->rows, tick, &codec->small, &codec->escapes);
		kt_blob_put(codec->compressor, out, &codec->small, KT_BLOB_SYMBOLS);
		kt_blob_put(codec->compressor, out, &codec->escapes, KT_BLOB_SYMBOLS);
	}

	int64_t *sorted = sort_cells(codec, column->cells);
	struct kt_numbers_layout layout = { codec->groups.segment_ends.items,
					    codec->groups.segment_ends.count, codec->rows,
					    about->type == KT_TYPE_REAL };
	for (size_t i = 0, first = 0; holds_nulls && i < layout.segment_count;
	     first = layout.segment_ends[i++])
		kt_nulls_fill(sorted + first, layout.segment_ends[i] - first, column->value);
	struct kt_peers peers = { column->cells, NULL, codec->stride,
				  KT_MIN(column->peer, KT_MOST_PEERS_BACK) };
	if (kt_is_peer(about, column)) {
		peers.shapes = codec->shapes.items + column->peer * codec->stride;
		layout.peers = &peers;
	}
	/* A REAL column's numbers take the place of its cells, where later peers find them. */
	KT_TRY(kt_numbers_pack(&codec->numbers, codec->compressor, &layout, block->provisional,
			       (const double *)sorted, layout.real ? column->cells : sorted, out,
			       err));
	return KT_OK;
}

static enum kt_status put_single(struct kt_codec *codec, const struct kt_codec_block *block,
				 size_t index, struct kt_error *err)
{
	struct kt_stored_column *column = &codec->stored.items[index];
	enum kt_role role = block->columns[index].role;
	bool has_nulls = kt_nulls_find(column->cells, codec->rows, column->value, &codec->masks[0]);
	if (block->columns[index].type == KT_TYPE_REAL || (has_nulls && role == KT_ROLE_VALUE))
		return put_numbers(codec, block, column, &codec->masks[0], has_nulls, err);

	if (has_nulls)
		kt_nulls_fill(column->cells, codec->rows, column->value);
	column->form = codec->has_nesting && role == KT_ROLE_SERIAL
			       ? KT_FORM_NESTED
			       : choose_form(codec, column->cells, NULL);
	if (column->form == KT_FORM_NESTED)
		kt_nested_ids_take(column->cells, codec->first_children.items, codec->rows);
	else if (column->form == KT_FORM_DELTA)
		kt_deltas_take(column->cells, codec->rows);
	return put_numbers(codec, block, column, &codec->masks[0], false, err);
}

/* Takes the steps of a start and an end together, and leaves their masks in `masks`. */
static void prepare_pair(struct kt_codec *codec, struct kt_buffer masks[2])
{
	int64_t *starts = codec->start->cells, *ends = codec->end->cells;
	size_t rows = codec->rows;
	if (kt_nulls_find(starts, rows, KT_NULL, &masks[0]))
		kt_nulls_fill(starts, rows, KT_NULL);
	if (kt_nulls_find(ends, rows, KT_NULL, &masks[1]))
		for (size_t row = 0; row < rows; row++)
			ends[row] = ends[row] == KT_NULL ? starts[row] : ends[row];

	codec->end->form = KT_FORM_DURATION;
	codec->start->form = codec->has_nesting ? KT_FORM_NESTED : choose_form(codec, starts, ends);
	if (codec->start->form == KT_FORM_NESTED) {
		kt_nested_spans_take(starts, ends, codec->first_children.items, rows);
	} else if (codec->start->form == KT_FORM_GAP) {
		kt_gaps_take(starts, ends, rows);
	} else {
		for (size_t row = 0; row < rows; row++)
			ends[row] -= starts[row];
		if (codec->start->form == KT_FORM_DELTA)
			kt_deltas_take(starts, rows);
	}
}

static enum kt_status put_bodies(struct kt_codec *codec, const struct kt_codec_block *block,
				 struct kt_error *err)
{
	bool paired = varies(codec->start) && varies(codec->end);
	if (paired)
		prepare_pair(codec, &codec->masks[1]);
	codec->bodies.size = 0;
	for (size_t i = 0; i < block->column_count; i++) {
		struct kt_stored_column *column = &codec->stored.items[i];
		size_t before = codec->bodies.size;
		if (paired && (column == codec->start || column == codec->end))
			KT_TRY(put_numbers(codec, block, column,
					   &codec->masks[column == codec->start ? 1 : 2], false,
					   err));
		else if (column->form == KT_FORM_PLAIN)
			KT_TRY(put_single(codec, block, i, err));
		else if (varies(column))
			put_key(codec, column);
		column->body_bytes = codec->bodies.size - before;
	}
	return kt_buffer_status(&codec->bodies, err);
}

enum kt_status kt_codec_encode(struct kt_codec *codec, const struct kt_codec_block *block,
			       struct kt_buffer *out, struct kt_error *err)
{
	if (!codec->compressor && !(codec->compressor = ZSTD_createCCtx()))
		return kt_fail_memory(err);
	size_t varying;
	codec->rows = block->rows;
	codec->stride = kt_stride_for(block->rows);
	KT_TRY(kt_vec_resize(&codec->stored, block->column_count, err));
	KT_TRY(find_constants(codec, block, &varying, err));
	KT_TRY(kt_vec_reserve(&codec->sorted, block->rows, err));
	KT_TRY(transpose(codec, block, varying, err));
	kt_codec_find_roles(codec, block->columns);
	KT_TRY(group_rows(codec, block, err));
	KT_TRY(put_bodies(codec, block, err));

	kt_directory_write(codec, block->columns, out);
	kt_groups_write(&codec->groups, codec->compressor, out);
	kt_buffer_add(out, codec->bodies.data, codec->bodies.size);
	return kt_buffer_status(out, err);
}
