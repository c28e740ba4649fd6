#include "analyze/over_time/over_time.h"

#include "analyze/pass.h"
#include "model/each.h"

enum { MOST_POINTS = 4096, LEAST_ROWS = 3, LEAST_STEPS = 10 };

struct state {
	const struct kt_steps *steps;
	struct kt_scaling scaling;
	bool continuous;
	struct kt_map rows; /* by pid */
	int64_t pid;	    /* the one with the most */
};

void kt_over_time_free(struct kt_over_time *over_time)
{
	kt_vec_free(&over_time->points);
	kt_vec_free(&over_time->changes);
	kt_vec_free(&over_time->scaled.kernels);
	kt_vec_free(&over_time->with_dropped.kernels);
}

static bool is_sound(const struct kt_step_time *row)
{
	return row->start_ns >= 0 && row->end_ns < INT64_C(1) << 62 &&
	       kt_span_is_sound(row->start_ns, row->end_ns) && row->steps > 0 &&
	       row->steps <= INT32_MAX && row->median_ns > 0 &&
	       row->median_ns <= row->end_ns - row->start_ns && row->launches >= 0 &&
	       row->launches < INT64_C(1) << 40;
}

static enum kt_status open_state(void *self, struct kt_sweep *sweep, bool *watching,
				 struct kt_error *err)
{
	struct state *state = self;
	const struct kt_run *run = sweep->run;
	state->steps = sweep->steps;
	*watching = state->continuous = kt_capture_meta(run->capture, "continuous");
	uint64_t most = 0;
	KT_EACH_ROW (struct kt_step_time, row, run->capture, KT_WHOLE_TABLE(step_times), err) {
		if (!is_sound(row))
			continue;
		uint64_t count = kt_map_get(&state->rows, (uint64_t)row->pid, 0) + 1;
		KT_TRY(kt_map_put(&state->rows, (uint64_t)row->pid, count, err));
		if (count > most)
			most = count, state->pid = row->pid;
		if (state->continuous && row->end_ns > run->program.start_ns)
			KT_TRY(kt_scaling_add_row(&state->scaling, row, err));
	}
	kt_scaling_close_rows(&state->scaling, &run->program);
	return KT_OK;
}

static enum kt_status add_work(void *self, const struct kt_work *work, struct kt_error *err)
{
	struct state *state = self;
	return work->event->activity == KT_COPY
		       ? KT_OK
		       : kt_scaling_add_kernel(&state->scaling, work->event, err);
}

static int by_step_time(const void *left, const void *right)
{
	const struct kt_time_point *a = left, *b = right;
	return KT_ORDER(a->step_ns, b->step_ns);
}

/* The middle one of the group stands for it. */
static enum kt_status close_group(kt_time_points *group, kt_time_points *points,
				  struct kt_error *err)
{
	if (!group->count)
		return KT_OK;
	int64_t start_ns = group->items->start_ns, end_ns = group->items[group->count - 1].end_ns;
	kt_vec_sort(group, by_step_time);
	struct kt_time_point point = group->items[group->count / 2];
	point.start_ns = start_ns;
	point.end_ns = end_ns;
	group->count = 0;
	return kt_vec_push(points, point, err);
}

/* The kind of step that took the most time, among the process's. */
static enum kt_status find_main_kind(const struct kt_capture *capture, int64_t pid, int64_t *kind,
				     struct kt_error *err)
{
	KT_AUTO(kt_map_free) struct kt_map times = { 0 };
	uint64_t most_ns = 0;
	KT_EACH_ROW (struct kt_step_time, row, capture, KT_WHOLE_TABLE(step_times), err) {
		if (row->pid != pid || !is_sound(row))
			continue;
		uint64_t ns = kt_map_get(&times, (uint64_t)row->kind, 0) +
			      (uint64_t)(row->end_ns - row->start_ns);
		KT_TRY(kt_map_put(&times, (uint64_t)row->kind, ns, err));
		if (ns > most_ns)
			most_ns = ns, *kind = row->kind;
	}
	return KT_OK;
}

static enum kt_status read_rows(const struct state *state, const struct kt_run *run,
				struct kt_over_time *out, struct kt_error *err)
{
	size_t grouped = *kt_map_find(&state->rows, (uint64_t)out->pid) / MOST_POINTS + 1;
	int64_t slowdown = kt_capture_find_text(run->capture, "slowdown"),
		outlier = kt_capture_find_text(run->capture, "outlier"), window_end_ns = KT_NULL;
	int64_t kind = KT_NULL;
	KT_TRY(find_main_kind(run->capture, out->pid, &kind, err));
	KT_AUTO(kt_vec_free) kt_time_points group = { 0 };
	KT_EACH_ROW (struct kt_step_time, row, run->capture, KT_WHOLE_TABLE(step_times), err) {
		if (row->pid != out->pid || row->kind != kind || !is_sound(row))
			continue;
		out->steps += row->steps;
		bool is_kept = row->end_ns > run->program.start_ns;
		if (row->traced != KT_NULL && is_kept)
			out->traced_steps += row->steps;
		if (row->traced != KT_NULL && state->continuous) {
			bool begins = is_kept && row->start_ns != window_end_ns;
			window_end_ns = row->end_ns;
			out->windows += begins;
			out->slowdown_windows += begins && row->traced == slowdown;
			out->outlier_windows += begins && row->traced == outlier;
			continue;
		}
		/* A mean has the outliers in it, so waits are taken as a share. */
		double share = (double)row->wait_ns / (double)(row->end_ns - row->start_ns);
		struct kt_time_point point = { row->start_ns, row->end_ns, row->median_ns,
					       share * (double)row->median_ns,
					       (double)row->launches / (double)row->steps };
		KT_TRY(kt_vec_push(&group, point, err));
		if (group.count == grouped || !is_kept)
			KT_TRY(close_group(&group, &out->points, err));
	}
	return close_group(&group, &out->points, err);
}

static double steps_in(const struct kt_time_point *point)
{
	return (double)(point->end_ns - point->start_ns) / (double)point->step_ns;
}

static enum kt_status find_usual_step(struct kt_over_time *out, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_time_points sorted = { 0 };
	double left = 0;
	for (size_t i = 0; i < out->points.count; i++) {
		left += steps_in(&out->points.items[i]) / 2;
		KT_TRY(kt_vec_push(&sorted, out->points.items[i], err));
	}
	kt_vec_sort(&sorted, by_step_time);
	for (size_t i = 0; i < sorted.count && left > 0; i++) {
		left -= steps_in(&sorted.items[i]);
		out->step_ns = sorted.items[i].step_ns;
	}
	return KT_OK;
}

static enum kt_status take_steps(const struct kt_steps *steps, struct kt_over_time *out,
				 struct kt_error *err)
{
	for (size_t i = 0; i < steps->measured.count; i++) {
		const struct kt_step *step = &steps->measured.items[i];
		struct kt_time_point point = { step->place.start_ns, step->place.end_ns,
					       steps->stand_ins.items[i].duration_ns, NAN,
					       (double)step->dispatches };
		KT_TRY(kt_vec_push(&out->points, point, err));
	}
	return KT_OK;
}

/* A point of `step_times` next to a change may hold steps of both sides, so it is `blurred`. */
static struct kt_change_side side_of(const struct kt_over_time *out, const struct kt_steps *steps,
				     const struct kt_time_level *level, bool blurred)
{
	const struct kt_time_point *points = out->points.items;
	struct kt_change_side side = { points + level->first, level->end - level->first };
	const struct kt_time_point *last = &points[level->end - 1];
	side.from_ns = !level->first ? 0 : blurred ? side.points->end_ns : side.points->start_ns;
	side.to_ns = level->end == out->points.count ? INT64_MAX
		     : blurred			     ? last->start_ns
						     : last->end_ns;
	KT_EACH_ITEM (const struct kt_step, step, &steps->measured)
		if (step->place.pid == out->pid && step->place.start_ns >= side.from_ns &&
		    step->place.end_ns <= side.to_ns && !side.step_count++)
			side.steps = step;
	return side;
}

static double size_of(const struct kt_time_level *level)
{
	return fabs(log((double)level->step_ns / (double)level[-1].step_ns));
}

static enum kt_status find_changes(const struct kt_steps *steps, struct kt_run *run,
				   struct kt_over_time *out, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_time_levels levels = { 0 };
	KT_TRY(kt_time_levels_find(&out->points, out->steps ? LEAST_ROWS : LEAST_STEPS, &levels,
				   err));
	for (size_t i = 1; i < levels.count; i++) {
		const struct kt_time_level *level = &levels.items[i];
		struct kt_step_change change = { out->points.items[level->first].start_ns,
						 level[-1].step_ns,
						 level->step_ns,
						 level->gradual,
						 NAN,
						 NAN };
		size_t larger = 0;
		for (size_t other = 1; other < levels.count; other++)
			larger += size_of(&levels.items[other]) > size_of(level);
		const struct kt_change_side sides[] = { side_of(out, steps, level - 1, out->steps),
							side_of(out, steps, level, out->steps) };
		if (larger < KT_EXPLAINED_CHANGES && !run->options.without_profiles)
			KT_TRY(kt_change_explain(&change, run, out->pid, sides, err));
		KT_TRY(kt_vec_push(&out->changes, change, err));
	}
	return KT_OK;
}

static enum kt_status finish(void *self, struct kt_run *run, void *result, struct kt_error *err)
{
	const struct state *state = self;
	const struct kt_steps *steps = state->steps;
	const struct kt_program *program = &run->program;
	struct kt_over_time *out = result;
	int64_t began_ns = kt_capture_meta_int(run->capture, "run_start_ns");
	bool is_dropped = began_ns >= 0 && began_ns < program->start_ns && !program->scope;
	out->start_ns = is_dropped ? began_ns : program->start_ns;
	out->dropped_ns = is_dropped ? program->start_ns - began_ns : 0;
	out->continuous = state->continuous;
	out->step_ns = KT_NULL;
	out->pid = steps->count ? steps->steady.pid : KT_NULL;
	if (state->rows.count && !kt_map_find(&state->rows, (uint64_t)out->pid))
		out->pid = state->pid;
	/* Where every step was traced and is still there, the device's own times are finer. */
	if (state->rows.count && (state->continuous || is_dropped || !steps->count)) {
		KT_TRY(read_rows(state, run, out, err));
		KT_TRY(find_usual_step(out, err));
	} else if (!state->continuous) {
		KT_TRY(take_steps(steps, out, err));
	}
	KT_TRY(find_changes(steps, run, out, err));
	KT_TRY(kt_scaling_finish(&state->scaling, run, &out->scaled, err));
	return is_dropped ? kt_dropped_read(run, out, err) : KT_OK;
}

static void close_state(void *self)
{
	struct state *state = self;
	kt_scaling_free(&state->scaling);
	kt_map_free(&state->rows);
}

const struct kt_pass kt_pass_over_time = { sizeof(struct state), open_state, add_work, finish,
					   close_state };
