#include "analyze/series.h"

#include "base/map.h"
#include "capture/ordered.h"

enum { MOST_POSITIONS = 1 << 19 }; /* of all names; a name's further rows join its last */

void kt_series_free(struct kt_series *series)
{
	kt_vec_free(&series->ns);
}

struct position { /* a name's nth row in each step of a group */
	double ns[KT_SERIES_MOST_GROUP];
};

struct track {		   /* of one name */
	size_t step, rows; /* its rows so far: in that step, or by row in the run */
	KT_VEC(struct position) positions;
};

struct reading {
	struct kt_series *series;
	const struct kt_tallies *tallies;
	enum kt_table table;
	size_t group, positions;
	struct kt_map index_by_key;
	KT_VEC(struct track) tracks;
};

static void reading_free(struct reading *reading)
{
	kt_map_free(&reading->index_by_key);
	for (size_t i = 0; i < reading->tracks.count; i++)
		kt_vec_free(&reading->tracks.items[i].positions);
	kt_vec_free(&reading->tracks);
}

static uint64_t key_of(int64_t name, int64_t kind)
{
	return (uint64_t)(uint32_t)KT_MAX(name, -1) << 32 | (uint32_t)KT_MAX(kind, -1);
}

static enum kt_status reading_open(struct reading *reading, size_t points, struct kt_error *err)
{
	struct kt_series *series = reading->series;
	series->names = KT_MIN(reading->tallies->list.count, KT_SERIES_NAMES);
	series->points = points;
	KT_TRY(kt_vec_resize(&series->ns, series->names * points, err));
	KT_TRY(kt_vec_resize(&reading->tracks, series->names, err));
	for (size_t i = 0; i < series->names; i++) {
		const struct kt_tally *tally = &reading->tallies->list.items[i];
		KT_TRY(kt_map_put(&reading->index_by_key,
				  key_of(tally->name_cell, tally->kind_cell), i, err));
	}
	return KT_OK;
}

/* The index of the row's series, and its time; NULL if it is in none. */
static const uint64_t *read_row(const struct reading *reading, const struct kt_batch *batch,
				size_t row, double *ns)
{
	const struct kt_tally_source *source = &kt_tally_sources[reading->table];
	int64_t start_ns = kt_tally_cell(batch, source->start_ns, row);
	int64_t end_ns = kt_tally_cell(batch, source->end_ns, row);
	if (!kt_span_is_sound(start_ns, end_ns) || kt_tally_cell(batch, source->counted, row) == 1)
		return NULL;
	*ns = (double)(end_ns - start_ns);
	return kt_map_find(&reading->index_by_key, key_of(kt_tally_cell(batch, source->name, row),
							  kt_tally_cell(batch, source->kind, row)));
}

void kt_series_sort(double *values, size_t count)
{
	qsort(values, count, sizeof *values, kt_reals_ascending);
}

/* Makes a point of the group that the name was last seen in. */
static void close_group(struct reading *reading, size_t index)
{
	struct track *track = &reading->tracks.items[index];
	for (size_t i = 0; i < track->positions.count; i++) {
		double *ns = track->positions.items[i].ns;
		kt_series_sort(ns, reading->group);
		double low_ns = ns[(reading->group - 1) / 3];
		kt_series_of(reading->series, index)[track->step / reading->group] += low_ns;
		for (size_t step = 0; step < reading->group; step++) {
			reading->series->all_ns += ns[step];
			reading->series->held_up_ns += fmax(ns[step] - low_ns, 0);
		}
	}
	reading->positions -= track->positions.count;
	kt_vec_free(&track->positions);
}

static enum kt_status add_by_step(struct reading *reading, size_t index, size_t step, double ns,
				  struct kt_error *err)
{
	struct track *track = &reading->tracks.items[index];
	if (step / reading->group != track->step / reading->group)
		close_group(reading, index);
	track->rows = step == track->step ? track->rows + 1 : 1;
	track->step = step;
	if (track->rows > track->positions.count &&
	    (reading->positions < MOST_POSITIONS || !track->positions.count)) {
		KT_TRY(kt_vec_push(&track->positions, ((struct position){ 0 }), err));
		reading->positions++;
	}
	size_t position = KT_MIN(track->rows, track->positions.count) - 1;
	track->positions.items[position].ns[step % reading->group] += ns;
	return KT_OK;
}

static enum kt_status read_steps(struct reading *reading, const struct kt_capture *capture,
				 int64_t pid, const struct kt_place *steps, size_t last,
				 struct kt_error *err)
{
	KT_AUTO(kt_ordered_drop) struct kt_ordered *ordered = NULL;
	KT_TRY(kt_ordered_open(capture, reading->table, kt_tally_columns(reading->table), &ordered,
			       err));
	for (size_t step = 0;;) {
		struct kt_batch batch;
		kt_ordered_narrow(ordered, steps[step].start_ns, steps[last].end_ns);
		KT_TRY(kt_ordered_next(ordered, &batch, err));
		if (!batch.rows)
			return KT_OK;
		for (size_t row = 0; row < batch.rows; row++) {
			int64_t start_ns = kt_tally_cell(
				&batch, kt_tally_sources[reading->table].start_ns, row);
			while (start_ns >= steps[step].end_ns)
				if (++step > last)
					return KT_OK;
			double ns;
			bool is_other =
				pid != KT_NULL &&
				pid != kt_tally_cell(&batch, kt_tally_sources[reading->table].pid,
						     row);
			const uint64_t *index = is_other || start_ns < steps[step].start_ns
							? NULL
							: read_row(reading, &batch, row, &ns);
			if (index)
				KT_TRY(add_by_step(reading, *index, step, ns, err));
		}
	}
}

enum kt_status kt_series_by_step(struct kt_series *series, const struct kt_run *run,
				 const struct kt_tallies *tallies, enum kt_table table, int64_t pid,
				 const struct kt_place *steps, size_t step_count, size_t group,
				 struct kt_error *err)
{
	KT_AUTO(reading_free) struct reading reading = { series, tallies, table, group };
	KT_TRY(reading_open(&reading, step_count / group, err));
	KT_TRY(read_steps(&reading, run->capture, pid, steps, series->points * group - 1, err));
	for (size_t i = 0; i < series->names; i++)
		close_group(&reading, i);
	return KT_OK;
}

static void add_by_row(struct reading *reading, size_t index, double ns)
{
	int64_t rows = reading->tallies->list.items[index].timed,
		row = (int64_t)reading->tracks.items[index].rows++;
	int64_t points = KT_MIN(rows, KT_SERIES_POINTS);
	if (row >= rows)
		return;
	int64_t point = row * points / rows;
	int64_t size =
		((point + 1) * rows + points - 1) / points - (point * rows + points - 1) / points;
	kt_series_of(reading->series, index)[point] += ns / (double)size;
}

enum kt_status kt_series_by_row(struct kt_series *series, const struct kt_run *run,
				const struct kt_tallies *tallies, enum kt_table table,
				struct kt_error *err)
{
	KT_AUTO(reading_free) struct reading reading = { series, tallies, table };
	KT_TRY(reading_open(&reading, KT_SERIES_POINTS, err));
	KT_EACH_BATCH_OF (batch, run->capture, table, kt_tally_columns(table), err) {
		for (size_t row = 0; row < batch.rows; row++) {
			double ns;
			const uint64_t *index = read_row(&reading, &batch, row, &ns);
			if (index)
				add_by_row(&reading, *index, ns);
		}
	}
	return KT_OK;
}
