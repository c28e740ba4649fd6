#include "analyze/series.h"

#include "base/map.h"
#include "capture/scan.h"

void kt_series_free(struct kt_series *series)
{
	kt_vec_free(&series->ns);
}

struct reading {
	struct kt_series *series;
	const struct kt_tallies *tallies;
	const struct kt_tally_source *source;
	const struct kt_place *steps; /* NULL to go by row */
	struct kt_map index_by_key;
	KT_VEC(int64_t) seen; /* rows of each name */
	struct kt_scan *scan;
};

static void reading_free(struct reading *reading)
{
	kt_map_free(&reading->index_by_key);
	kt_vec_free(&reading->seen);
	kt_scan_close(reading->scan);
}

static uint64_t key_of(int64_t name, int64_t kind)
{
	return (uint64_t)(uint32_t)KT_MAX(name, -1) << 32 | (uint32_t)KT_MAX(kind, -1);
}

/* The first step that ends after `ns`, or the count. */
static size_t step_after(const struct reading *reading, int64_t ns)
{
	size_t low = 0;
	for (size_t high = reading->series->points; low < high;) {
		size_t middle = (low + high) / 2;
		if (reading->steps[middle].end_ns <= ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Whether some step shares time with [from_ns, to_ns]. */
static bool in_steps(const struct reading *reading, int64_t from_ns, int64_t to_ns, size_t *step)
{
	*step = step_after(reading, from_ns);
	return *step < reading->series->points && reading->steps[*step].start_ns <= to_ns;
}

static void add_by_row(struct reading *reading, size_t index, double ns)
{
	int64_t rows = reading->tallies->list.items[index].timed,
		row = reading->seen.items[index]++;
	int64_t points = KT_MIN(rows, KT_SERIES_POINTS);
	if (row >= rows)
		return;
	int64_t point = row * points / rows;
	int64_t size =
		((point + 1) * rows + points - 1) / points - (point * rows + points - 1) / points;
	kt_series_of(reading->series, index)[point] += ns / (double)size;
}

static void add_batch(struct reading *reading, const struct kt_batch *batch)
{
	const struct kt_tally_source *source = reading->source;
	for (size_t row = 0; row < batch->rows; row++) {
		int64_t start_ns = kt_tally_cell(batch, source->start_ns, row);
		int64_t end_ns = kt_tally_cell(batch, source->end_ns, row);
		size_t step = 0;
		if (!kt_span_is_sound(start_ns, end_ns) ||
		    kt_tally_cell(batch, source->counted, row) == 1 ||
		    (reading->steps && !in_steps(reading, start_ns, start_ns, &step)))
			continue;
		const uint64_t *index = kt_map_find(
			&reading->index_by_key, key_of(kt_tally_cell(batch, source->name, row),
						       kt_tally_cell(batch, source->kind, row)));
		if (index && reading->steps)
			kt_series_of(reading->series, *index)[step] += (double)(end_ns - start_ns);
		else if (index)
			add_by_row(reading, *index, (double)(end_ns - start_ns));
	}
}

static enum kt_status read_series(struct reading *reading, const struct kt_capture *capture,
				  size_t points, struct kt_error *err)
{
	struct kt_series *series = reading->series;
	series->names = KT_MIN(reading->tallies->list.count, KT_SERIES_NAMES);
	series->points = points;
	KT_TRY(kt_vec_resize(&series->ns, series->names * points, err));
	KT_TRY(kt_vec_resize(&reading->seen, series->names, err));
	for (size_t i = 0; i < series->names; i++) {
		const struct kt_tally *tally = &reading->tallies->list.items[i];
		KT_TRY(kt_map_put(&reading->index_by_key,
				  key_of(tally->name_cell, tally->kind_cell), i, err));
	}
	size_t count, step;
	const struct kt_chunk *chunks = kt_capture_chunks(capture, reading->source->table, &count);
	KT_TRY(kt_scan_open(capture, reading->source->table, kt_tally_columns(reading->source),
			    &reading->scan, err));
	for (size_t i = 0; i < count; i++) {
		if (reading->steps && !in_steps(reading, chunks[i].min_ns, chunks[i].max_ns, &step))
			continue;
		struct kt_batch batch;
		KT_TRY(kt_scan_chunk(reading->scan, i, &batch, err));
		add_batch(reading, &batch);
	}
	return KT_OK;
}

enum kt_status kt_series_by_step(struct kt_series *series, const struct kt_summary *summary,
				 const struct kt_tallies *tallies,
				 const struct kt_tally_source *source, const struct kt_place *steps,
				 size_t step_count, struct kt_error *err)
{
	KT_AUTO(reading_free) struct reading reading = { series, tallies, source, steps };
	return read_series(&reading, summary->capture, step_count, err);
}

enum kt_status kt_series_by_row(struct kt_series *series, const struct kt_summary *summary,
				const struct kt_tallies *tallies,
				const struct kt_tally_source *source, struct kt_error *err)
{
	KT_AUTO(reading_free) struct reading reading = { series, tallies, source };
	return read_series(&reading, summary->capture, KT_SERIES_POINTS, err);
}
