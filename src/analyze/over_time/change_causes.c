/* What changed with the step time: from traced steps if both sides have some, else from the host.
 */
#include <string.h>

#include "analyze/over_time/over_time.h"
#include "analyze/series.h"
#include "model/each.h"

#define MOST_STACKS_NS (120 * KT_SECOND) /* of each side */

enum { MOST_STEPS = 31, MOST_POINTS = 255, LEAST_PART_PERCENT = 15, DEVIATIONS = 3 };

static double median(double *values, size_t count)
{
	kt_series_sort(values, count);
	return values[count / 2];
}

/* No part explains more than the whole, and of two that explain it all the first stays first. */
static int64_t size_of(const struct kt_step_change *change, const struct kt_change_part *part)
{
	return KT_MIN((part->after_ns - part->before_ns) *
			      KT_ORDER(change->after_ns, change->before_ns),
		      llabs(change->after_ns - change->before_ns));
}

/* Keeps it if it went the same way as the step, and is among the largest. */
static bool offer(struct kt_step_change *change, struct kt_change_part part)
{
	int64_t size_ns = size_of(change, &part);
	if (size_ns <= llabs(change->after_ns - change->before_ns) / 100 * LEAST_PART_PERCENT)
		return false;
	size_t place = change->part_count;
	change->part_count += place < KT_CHANGE_PARTS;
	for (; place && size_of(change, &change->parts[place - 1]) < size_ns; place--)
		if (place < KT_CHANGE_PARTS)
			change->parts[place] = change->parts[place - 1];
	if (place < KT_CHANGE_PARTS)
		change->parts[place] = part;
	return true;
}

static int64_t usual_in_steps(const struct kt_change_side *side, size_t offset)
{
	double values[MOST_STEPS];
	for (size_t i = 0; i < side->step_count; i++)
		values[i] = (double)*(const int64_t *)((const char *)&side->steps[i] + offset);
	return (int64_t)median(values, side->step_count);
}

static double usual_in_points(const struct kt_change_side *side, size_t offset)
{
	double values[MOST_POINTS];
	size_t count = KT_MIN(side->point_count, MOST_POINTS);
	for (size_t i = 0; i < count; i++)
		values[i] = *(
			const double *)((const char *)&side->points[i * side->point_count / count] +
					offset);
	return median(values, count);
}

struct traced_span {
	struct kt_place place;
	double steps;
};

typedef KT_VEC(struct traced_span) traced_spans;

static enum kt_status add_kernels(struct kt_step_change *change, const struct kt_run *run,
				  const struct traced_span *spans, size_t before, size_t count,
				  struct kt_change_part *rest, struct kt_error *err)
{
	struct kt_place places[2 * MOST_STEPS];
	for (size_t i = 0; i < count; i++)
		places[i] = spans[i].place;
	KT_AUTO(kt_series_free) struct kt_series series = { 0 };
	KT_TRY(kt_series_by_step(&series, run, &run->kernels, KT_TABLE_kernels, spans->place.pid,
				 places, count, 1, err));
	for (size_t i = 0; i < series.names; i++) {
		const struct kt_tally *tally = &run->kernels.list.items[i];
		double *ns = kt_series_of(&series, i);
		for (size_t span = 0; span < count; span++)
			ns[span] /= spans[span].steps;
		struct kt_change_part part = { "kernel", tally->name, tally->label,
					       (int64_t)fmin(median(ns, before), 0x1p53),
					       (int64_t)fmin(median(ns + before, count - before),
							     0x1p53) };
		if (!offer(change, part))
			continue;
		rest->words = "other GPU work";
		rest->before_ns = KT_MAX(rest->before_ns - part.before_ns, 0);
		rest->after_ns = KT_MAX(rest->after_ns - part.after_ns, 0);
	}
	return KT_OK;
}

static enum kt_status compare_traced(struct kt_step_change *change, struct kt_run *run,
				     const struct kt_change_side sides[2], struct kt_error *err)
{
#define BOTH(member)                                                 \
	usual_in_steps(&sides[0], offsetof(struct kt_step, member)), \
		usual_in_steps(&sides[1], offsetof(struct kt_step, member))
	/* Windows that do not show the change cannot say what it is made of. */
	struct kt_change_part whole = { NULL, NULL, NULL, BOTH(duration_ns) };
	change->traced = size_of(change, &whole) > llabs(change->after_ns - change->before_ns) / 3;
	if (!change->traced)
		return KT_OK;
	int64_t dispatches[] = { BOTH(dispatches) };
	change->launches_before = (double)dispatches[0];
	change->launches_after = (double)dispatches[1];
	struct kt_change_part rest = { "other_work", NULL, "GPU work", BOTH(busy_ns) };
	struct traced_span spans[2 * MOST_STEPS];
	size_t count = 0;
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; i < sides[side].step_count; i++)
			spans[count++] = (struct traced_span){ sides[side].steps[i].place, 1 };
	KT_TRY(add_kernels(change, run, spans, sides[0].step_count, count, &rest, err));
	offer(change, rest);
	bool is_of_untraced = kt_capture_meta(run->capture, "continuous");
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++) {
		if (cause == KT_CAUSE_PROFILER && is_of_untraced)
			continue;
		struct kt_change_part part = { "idle", kt_cause_names[cause].key, NULL,
					       BOTH(idle_ns[cause]) };
		KT_TRY(kt_pool_printf(&run->texts, &part.words, err, "waiting for %s",
				      kt_cause_names[cause].words));
		offer(change, part);
	}
	return KT_OK;
#undef BOTH
}

/* Each reaches to the next, since a device may be behind its host. */
static enum kt_status read_windows(const struct kt_capture *capture, int64_t pid,
				   traced_spans *windows, struct kt_error *err)
{
	int64_t end_ns = KT_NULL;
	KT_EACH_ROW (struct kt_step_time, row, capture, KT_WHOLE_TABLE(step_times), err) {
		if (row->pid != pid || row->traced == KT_NULL || row->steps <= 0 ||
		    row->start_ns < end_ns || !kt_span_is_sound(row->start_ns, row->end_ns))
			continue;
		if (row->start_ns != end_ns) {
			if (windows->count)
				windows->items[windows->count - 1].place.end_ns = row->start_ns;
			struct traced_span next = { { row->start_ns, INT64_MAX, KT_NULL, pid,
						      KT_NULL } };
			KT_TRY(kt_vec_push(windows, next, err));
		}
		windows->items[windows->count - 1].steps += (double)row->steps;
		end_ns = row->end_ns;
	}
	return KT_OK;
}

/* New work can change how the kernels' sequence is cut into steps, but not how the host's was. */
static enum kt_status compare_windows(struct kt_step_change *change, const struct kt_run *run,
				      int64_t pid, const struct kt_change_side sides[2],
				      struct kt_error *err)
{
	KT_AUTO(kt_vec_free) traced_spans windows = { 0 };
	KT_TRY(read_windows(run->capture, pid, &windows, err));
	struct traced_span chosen[2 * MOST_STEPS];
	size_t counts[2], count = 0;
	for (int side = 0; side < 2; side++) {
		size_t first = KT_PARTITION_POINT(
			i, windows.count, windows.items[i].place.start_ns < sides[side].from_ns);
		size_t end = KT_PARTITION_POINT(
			i, windows.count, windows.items[i].place.start_ns < sides[side].to_ns);
		if (end <= first)
			return KT_OK;
		counts[side] = KT_MIN(end - first, MOST_STEPS);
		memcpy(chosen + count, windows.items + (side ? first : end - counts[side]),
		       counts[side] * sizeof *chosen);
		count += counts[side];
	}
	struct kt_change_part rest = { 0 };
	KT_TRY(add_kernels(change, run, chosen, counts[0], count, &rest, err));
	int64_t explained_ns = 0;
	for (size_t i = 0; i < change->part_count; i++)
		explained_ns += size_of(change, &change->parts[i]);
	change->traced = explained_ns > llabs(change->after_ns - change->before_ns) / 3;
	change->part_count *= change->traced;
	return KT_OK;
}

static void compare_untraced(struct kt_step_change *change, const struct kt_change_side sides[2])
{
	double before = usual_in_points(&sides[0], offsetof(struct kt_time_point, wait_ns));
	double after = usual_in_points(&sides[1], offsetof(struct kt_time_point, wait_ns));
	if (!(before > 0 && after > 0)) /* a host that never waits is held up in its launches */
		return;
	struct kt_change_part waiting = { "waiting", NULL, "the host's waits for the device",
					  (int64_t)fmin(before, (double)change->before_ns),
					  (int64_t)fmin(after, (double)change->after_ns) };
	offer(change, waiting);
	offer(change, (struct kt_change_part){ "host", NULL, "the rest of the host's time",
					       change->before_ns - waiting.before_ns,
					       change->after_ns - waiting.after_ns });
}

struct frame_time {
	int64_t frame;
	double ns[2], readings[2];
};

typedef KT_VEC(struct frame_time) frame_times;

static enum kt_status read_frames(const struct kt_capture *capture, int64_t pid,
				  const int64_t from_ns[2], const int64_t to_ns[2],
				  frame_times *frames, struct kt_error *err)
{
	KT_AUTO(kt_map_free) struct kt_map places = { 0 };
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(capture, KT_TABLE_python_stacks, ~KT_BIT(python_stack, stack), &scan,
			    err));
	kt_scan_narrow(scan, from_ns[0], to_ns[1]);
	KT_EACH_BATCH (batch, scan, err) {
		const struct kt_python_stack_columns *rows = &batch.python_stacks;
		for (size_t i = 0; i < batch.rows; i++) {
			bool is_own = rows->own_frame[i] != KT_NULL;
			/* A library's own threads mostly wait, and are no part of the step. */
			if (rows->pid[i] != pid || (!is_own && rows->tid[i] != pid) ||
			    !kt_span_is_sound(rows->start_ns[i], rows->end_ns[i]))
				continue;
			int64_t frame = is_own ? rows->own_frame[i] : rows->function[i];
			for (int side = 0; side < 2; side++) {
				int64_t start_ns = KT_MAX(rows->start_ns[i], from_ns[side]),
					end_ns = KT_MIN(rows->end_ns[i], to_ns[side]);
				if (end_ns <= start_ns)
					continue;
				struct frame_time *time =
					KT_ITEM_BY_ID(frames, &places, frame, err, { frame });
				time->ns[side] += (double)(end_ns - start_ns);
				time->readings[side] +=
					(double)KT_MAX(rows->readings[i], 0) *
					(double)(end_ns - start_ns) /
					(double)(rows->end_ns[i] - rows->start_ns[i]);
			}
		}
	}
	return KT_OK;
}

/* The frame whose share of the time grew by most of what was added, and by more than chance. */
static enum kt_status find_python_frame(struct kt_step_change *change, const struct kt_run *run,
					int64_t pid, const struct kt_change_side sides[2],
					struct kt_error *err)
{
	int64_t from_ns[2], to_ns[2];
	for (int side = 0; side < 2; side++) {
		from_ns[side] = sides[side].points->start_ns;
		to_ns[side] = sides[side].points[sides[side].point_count - 1].end_ns;
	}
	from_ns[0] = KT_MAX(KT_MAX(from_ns[0], to_ns[0] - MOST_STACKS_NS), run->program.start_ns);
	to_ns[1] = KT_MIN(to_ns[1], from_ns[1] + MOST_STACKS_NS);
	if (from_ns[0] >= to_ns[0])
		return KT_OK;
	KT_AUTO(kt_vec_free) frame_times frames = { 0 };
	KT_TRY(read_frames(run->capture, pid, from_ns, to_ns, &frames, err));
	double spans_ns[] = { (double)(to_ns[0] - from_ns[0]), (double)(to_ns[1] - from_ns[1]) };
	double added = 1 - (double)change->before_ns / (double)change->after_ns, best = 0;
	KT_EACH_ITEM (const struct frame_time, time, &frames) {
		double before = time->ns[0] / spans_ns[0], after = time->ns[1] / spans_ns[1];
		double both = fmin((time->ns[0] + time->ns[1]) / (spans_ns[0] + spans_ns[1]), 0.9);
		double reading_ns =
			(time->ns[0] + time->ns[1]) / (time->readings[0] + time->readings[1]);
		double chance =
			sqrt(both * (1 - both) * reading_ns * (1 / spans_ns[0] + 1 / spans_ns[1]));
		if (after - before > fmax(best, DEVIATIONS * chance) &&
		    after - before * (1 - added) > added / 2) {
			best = after - before;
			change->python_frame = kt_capture_text(run->capture, time->frame);
		}
	}
	return KT_OK;
}

enum kt_status kt_change_explain(struct kt_step_change *change, struct kt_run *run, int64_t pid,
				 const struct kt_change_side given[2], struct kt_error *err)
{
	struct kt_change_side sides[] = { given[0], given[1] };
	for (int side = 0; side < 2; side++)
		sides[side].step_count = KT_MIN(sides[side].step_count, MOST_STEPS);
	change->launches_before =
		usual_in_points(&sides[0], offsetof(struct kt_time_point, launches));
	change->launches_after =
		usual_in_points(&sides[1], offsetof(struct kt_time_point, launches));
	if (sides[0].step_count && sides[1].step_count) {
		sides[0].steps += given[0].step_count - sides[0].step_count;
		KT_TRY(compare_traced(change, run, sides, err));
	}
	if (!change->traced && kt_capture_meta(run->capture, "continuous"))
		KT_TRY(compare_windows(change, run, pid, sides, err));
	if (!change->traced)
		compare_untraced(change, sides);
	/* Where the device got slower, Python merely waits for it. */
	const char *kind = change->part_count ? change->parts->kind : "host";
	return change->after_ns > change->before_ns &&
			       (strcmp(kind, "idle") == 0 || strcmp(kind, "host") == 0)
		       ? find_python_frame(change, run, pid, sides, err)
		       : KT_OK;
}
