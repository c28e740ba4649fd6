#include "analyze/steps.h"

#include <string.h>

#include "analyze/series.h"
#include "analyze/step_stand_ins.h"
#include "base/text.h"

#define MOST_OBSERVING_NS (12 * KT_US) /* of a launch and its operators, on a slow host */

enum { STRETCH_DISPATCHES = 1 << 17 };

void kt_steps_free(struct kt_steps *steps)
{
	kt_vec_free(&steps->slowest);
	kt_vec_free(&steps->measured);
	kt_vec_free(&steps->stand_ins);
	kt_vec_free(&steps->sample);
	kt_vec_free(&steps->stretch);
	kt_vec_free(&steps->others);
	kt_step_profile_free(&steps->profile);
	kt_vec_free(&steps->rows);
}

void kt_stepper_free(struct kt_stepper *stepper)
{
	kt_step_plan_free(&stepper->plan);
	for (int kind = 0; kind < KT_MOST_STEP_KINDS; kind++)
		kt_vec_free(&stepper->others[kind].first);
	kt_vec_free(&stepper->rows);
	kt_vec_free(&stepper->first);
	kt_vec_free(&stepper->sample);
	kt_vec_free(&stepper->slowest);
	kt_vec_free(&stepper->bins);
	kt_vec_free(&stepper->sure_bins);
}

/* 64 bins to a doubling. */
static size_t bin_of(int64_t ns)
{
	int shift = 57 - __builtin_clzll((uint64_t)ns | 64);
	return (size_t)(shift * 64 + (ns >> shift));
}

static int slowest_first(const void *left, const void *right)
{
	const struct kt_step *a = left, *b = right;
	return KT_ORDER(b->duration_ns, a->duration_ns) ?: KT_ORDER(a->number, b->number);
}

static int64_t sure_ns(const struct kt_step *step)
{
	return step->duration_ns - step->doubt_ns;
}

static int surely_slowest_first(const void *left, const void *right)
{
	return KT_ORDER(sure_ns(right), sure_ns(left)) ?: slowest_first(left, right);
}

/* Observing slows the host a little at each launch, which shows only as these causes. */
static int64_t doubt_between(const struct kt_device_totals *start,
			     const struct kt_device_totals *end)
{
	int64_t waited_ns = end->idle_ns[KT_CAUSE_LAUNCH] - start->idle_ns[KT_CAUSE_LAUNCH] +
			    end->idle_ns[KT_CAUSE_PROFILER] - start->idle_ns[KT_CAUSE_PROFILER];
	return KT_CLAMP(KT_MIN((end->observed - start->observed) * MOST_OBSERVING_NS, waited_ns), 0,
			end->time_ns - start->time_ns);
}

static bool on_stride(const struct kt_stepper *stepper, int64_t number)
{
	/* Hashed, so that a program's own rhythm cannot fall in with the sample's. */
	return !stepper->stride_bits ||
	       !((uint64_t)number * 0x9e3779b97f4a7c15U >> (64 - stepper->stride_bits));
}

static void thin_sample(struct kt_stepper *stepper)
{
	stepper->stride_bits++;
	size_t kept = 0;
	for (size_t i = 0; i < stepper->sample.count; i++)
		if (on_stride(stepper, stepper->sample.items[i].number))
			stepper->sample.items[kept++] = stepper->sample.items[i];
	stepper->sample.count = kept;
}

static struct kt_step open_step(const struct kt_stepper *stepper,
				const struct kt_device_totals *end, int64_t number)
{
	const struct kt_device_totals *start = &stepper->start;
	struct kt_step step = {
		.number = number,
		.place = { start->time_ns, end->time_ns, stepper->plan.device, stepper->plan.pid,
			   KT_NULL },
		.duration_ns = end->time_ns - start->time_ns,
		.dispatches = end->dispatches - start->dispatches,
		.observed_in_operators = end->observed_in_operators - start->observed_in_operators,
		.is_observed =
			2 * (end->observed - start->observed) > end->dispatches - start->dispatches,
		.doubt_ns = doubt_between(start, end),
		.busy_ns = end->busy_ns - start->busy_ns,
		.kernel_ns = end->kernel_ns - start->kernel_ns,
	};
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
		step.idle_ns[cause] = end->idle_ns[cause] - start->idle_ns[cause];
	return step;
}

static enum kt_status keep_step(struct kt_stepper *stepper, const struct kt_device_totals *end,
				struct kt_error *err)
{
	struct kt_step step = open_step(stepper, end, stepper->count);
	if (stepper->sample.count == KT_SAMPLED_STEPS)
		thin_sample(stepper);
	if (on_stride(stepper, step.number))
		KT_TRY(kt_vec_push(&stepper->sample, step, err));
	if (step.number <= KT_FIRST_STEPS)
		return kt_vec_push(&stepper->first, step, err);
	if (sure_ns(&step) <= stepper->least_slowest_ns)
		return KT_OK;
	KT_TRY(kt_vec_push(&stepper->slowest, step, err));
	if (stepper->slowest.count == 4 * KT_SLOWEST_STEPS) {
		kt_vec_sort(&stepper->slowest, surely_slowest_first);
		stepper->slowest.count = KT_SLOWEST_STEPS;
		stepper->least_slowest_ns = sure_ns(&stepper->slowest.items[KT_SLOWEST_STEPS - 1]);
	}
	return KT_OK;
}

static enum kt_status add_main(struct kt_stepper *stepper, const struct kt_device_totals *end,
			       struct kt_error *err)
{
	if (!stepper->count++) {
		stepper->first_start = stepper->start;
		KT_TRY(kt_vec_resize(&stepper->bins, KT_DURATION_BINS, err));
		KT_TRY(kt_vec_resize(&stepper->sure_bins, KT_DURATION_BINS, err));
	}
	int64_t ns = end->time_ns - stepper->start.time_ns;
	stepper->bins.items[bin_of(ns)]++;
	stepper->sure_bins.items[bin_of(ns - doubt_between(&stepper->start, end))]++;
	stepper->end_ns = end->time_ns;
	stepper->total_ns += ns;
	return stepper->count <= KT_FIRST_STEPS || ns > stepper->least_slowest_ns ||
			       on_stride(stepper, stepper->count)
		       ? keep_step(stepper, end, err)
		       : KT_OK;
}

static enum kt_status add_other(struct kt_stepper *stepper, const struct kt_device_totals *end,
				int kind, struct kt_error *err)
{
	struct kt_other_steps *other = &stepper->others[kind];
	struct kt_step step = open_step(stepper, end, ++other->count);
	other->total_ns += step.duration_ns;
	return other->count <= KT_SAMPLED_STEPS ? kt_vec_push(&other->first, step, err) : KT_OK;
}

static const char *kind_name(const struct kt_stepper *stepper, int kind)
{
	return stepper->plan.kinds[kind] ?: kind ? "other" : "step";
}

/* Lists the step, and adds it to the row of the level above. */
static enum kt_status add_row(struct kt_stepper *stepper, const struct kt_device_totals *end,
			      int kind, struct kt_error *err)
{
	struct kt_step step =
		open_step(stepper, end, kind ? stepper->others[kind].count : stepper->count);
	struct kt_step_row row = { step.number,	      kind_name(stepper, kind), step.place.start_ns,
				   step.place.end_ns, step.kernel_ns,		step.dispatches,
				   .main = !kind };
	KT_TRY(kt_vec_push(&stepper->rows, row, err));
	if (stepper->opens_outer) {
		struct kt_step_row outer = { ++stepper->outer_count, stepper->plan.outer ?: "cycle",
					     row.start_ns, .level = KT_LEVEL_OUTER };
		stepper->outer_row = stepper->rows.count;
		KT_TRY(kt_vec_push(&stepper->rows, outer, err));
	}
	if (stepper->outer_count) {
		struct kt_step_row *outer = &stepper->rows.items[stepper->outer_row];
		outer->end_ns = row.end_ns;
		outer->kernel_ns += row.kernel_ns;
		outer->dispatches += row.dispatches;
	}
	return KT_OK;
}

/* Narrows the open step to its longest stretch without a pause. */
static void trim(struct kt_stepper *stepper, struct kt_device_totals *end)
{
	const struct kt_gaps *pauses = &stepper->pauses;
	int64_t from_ns = stepper->start.time_ns, to_ns = end->time_ns;
	while (stepper->next_pause < pauses->count &&
	       pauses->items[stepper->next_pause].end_ns <= from_ns)
		stepper->next_pause++;
	end->time_ns = from_ns;
	for (size_t i = stepper->next_pause; from_ns < to_ns; i++) {
		int64_t until_ns =
			i < pauses->count ? KT_MIN(pauses->items[i].start_ns, to_ns) : to_ns;
		if (until_ns - from_ns > end->time_ns - stepper->start.time_ns) {
			stepper->start.time_ns = from_ns;
			end->time_ns = until_ns;
		}
		from_ns = i < pauses->count ? pauses->items[i].end_ns : to_ns;
	}
}

static bool is_whole(const struct kt_stepper *stepper, const struct kt_device_totals *end)
{
	const struct kt_device_totals *start = &stepper->start;
	return !stepper->pauses.count ||
	       (end->busy_ns - start->busy_ns <= end->time_ns - start->time_ns &&
		!kt_gaps_cover_ns(stepper->pauses, start->time_ns, end->time_ns));
}

enum kt_status kt_stepper_cut(struct kt_stepper *stepper, const struct kt_device_totals *at,
			      int kind, struct kt_error *err)
{
	if (stepper->open && kind != KT_NO_STEP &&
	    kt_span_is_sound(stepper->start.time_ns, at->time_ns)) {
		struct kt_device_totals end = *at;
		if (stepper->trims)
			trim(stepper, &end);
		if (is_whole(stepper, &end)) {
			KT_TRY(kind ? add_other(stepper, &end, kind, err)
				    : add_main(stepper, &end, err));
			if (stepper->listing)
				KT_TRY(add_row(stepper, &end, kind, err));
		}
	}
	stepper->start = *at;
	stepper->open = true;
	return KT_OK;
}

/* The last turn of a sequence lacks what the host does before the next, so it looks too short. */
static bool is_measured(const struct kt_stepper *stepper, const struct kt_steps *steps,
			const struct kt_step *step)
{
	return step->number > steps->warm_up_count &&
	       (step->number < stepper->count || !stepper->last_is_short ||
		stepper->count - steps->warm_up_count < 3);
}

/*
 * The median by duration, unless its kernels took unusually long or short, as when one was
 * preempted. Then it is the step of nearly that duration whose kernels come closest to the usual.
 */
static struct kt_step find_typical(const struct kt_step *sorted, size_t count)
{
	enum { MOST_NEIGHBOURS = 15 };
	size_t middle = count / 2, reach = KT_MIN((count - 1) / 4, MOST_NEIGHBOURS / 2);
	int64_t busy_ns[MOST_NEIGHBOURS];
	for (size_t i = 0; i <= 2 * reach; i++)
		busy_ns[i] = sorted[middle - reach + i].busy_ns;
	int64_t usual_ns = kt_median_of(busy_ns, 2 * reach + 1);
	const struct kt_step *median = &sorted[middle], *best = median;
	if (llabs(median->busy_ns - usual_ns) <= usual_ns / 10)
		return *median;
	for (const struct kt_step *step = median - reach; step <= median + reach; step++)
		if (llabs(step->duration_ns - median->duration_ns) <= median->duration_ns / 30 &&
		    llabs(step->busy_ns - usual_ns) < llabs(best->busy_ns - usual_ns))
			best = step;
	return *best;
}

/* Sets the typical step and the percentiles from the steps after the warm-up, and returns the last
 * bin that is not slow: a fifth over the median, or three interquartile ranges if that is more. */
static enum kt_status measure_steady(const struct kt_stepper *stepper, struct kt_steps *steps,
				     size_t *usual_bin, struct kt_error *err)
{
	kt_step_list *measured = &steps->measured;
	measured->count = steps->stand_ins.count = steps->sample.count = 0;
	for (size_t i = 0; i < stepper->sample.count; i++)
		if (is_measured(stepper, steps, &stepper->sample.items[i]))
			KT_TRY(kt_vec_push(measured, stepper->sample.items[i], err));
	size_t wanted = KT_MIN(measured->count, KT_SERIES_POINTS);
	for (size_t i = 0; i < wanted; i++)
		KT_TRY(kt_vec_push(&steps->sample,
				   measured->items[i * measured->count / wanted].place, err));

	KT_TRY(kt_steps_find_stand_ins(measured, &steps->stand_ins, err));
	KT_AUTO(kt_vec_free) kt_step_list steady = { 0 };
	KT_EACH_ITEM (const struct kt_step, step, &steps->stand_ins)
		KT_TRY(kt_vec_push(&steady, *step, err));
	if (!steady.count)
		return kt_fail(err, KT_CORRUPT, "no step was sampled");
	kt_vec_sort(&steady, slowest_first);
	size_t last = steady.count - 1;
	steps->typical = find_typical(steady.items, steady.count);
	steps->high_ns = steady.items[steady.count / 10].duration_ns;
	steps->low_ns = steady.items[last - steady.count / 10].duration_ns;
	int64_t median_ns = steps->typical.duration_ns;
	int64_t spread_ns = steady.items[steady.count / 4 + (last > 0 && last < 3)].duration_ns -
			    steady.items[last - steady.count / 4].duration_ns;
	*usual_bin = bin_of(median_ns + KT_MAX(median_ns / 5, 3 * spread_ns));
	return KT_OK;
}

/* The warm-up is the slow steps at the very start, up to half of all. */
static void find_warm_up(struct kt_stepper *stepper, struct kt_steps *steps, size_t usual_bin)
{
	size_t count = 0, most = KT_MIN(stepper->first.count - 1, (size_t)stepper->count / 2);
	for (bool is_warm = false;
	     count < most && bin_of(stepper->first.items[count].duration_ns) > usual_bin; count++) {
		bool is_sure = bin_of(sure_ns(&stepper->first.items[count])) > usual_bin;
		/* After steps that only observing may have slowed, the program is warm. */
		if (is_sure && is_warm)
			break;
		is_warm = !is_sure && !steps->typical.is_observed;
		steps->warm_up_ns += stepper->first.items[count].duration_ns;
		stepper->bins.items[bin_of(stepper->first.items[count].duration_ns)]--;
		stepper->sure_bins.items[bin_of(sure_ns(&stepper->first.items[count]))]--;
	}
	steps->warm_up_count = (int64_t)count;
	steps->steady_ns = stepper->total_ns - steps->warm_up_ns;
	steps->steady = stepper->first.items[count].place;
	steps->steady.end_ns = stepper->end_ns;
}

/* A step's doubt excuses it, unless the typical step has as much. */
static enum kt_status find_slow(struct kt_stepper *stepper, struct kt_steps *steps,
				size_t usual_bin, struct kt_error *err)
{
	bool excuses = !steps->typical.is_observed;
	for (size_t bin = usual_bin + 1; bin < KT_DURATION_BINS; bin++)
		steps->slow_count +=
			(excuses ? stepper->sure_bins.items : stepper->bins.items)[bin];
	for (size_t i = (size_t)steps->warm_up_count; i < stepper->first.count; i++)
		KT_TRY(kt_vec_push(&stepper->slowest, stepper->first.items[i], err));
	kt_vec_sort(&stepper->slowest, slowest_first);
	KT_EACH_ITEM (const struct kt_step, step, &stepper->slowest)
		if (steps->slowest.count < KT_SLOWEST_STEPS &&
		    bin_of(excuses ? sure_ns(step) : step->duration_ns) > usual_bin)
			KT_TRY(kt_vec_push(&steps->slowest, *step, err));
	return KT_OK;
}

/* Adds a part of a step's excess if it is a tenth of the whole. */
static void add_part(struct kt_buffer *words, int64_t part_ns, int64_t excess_ns, const char *what,
		     const char *name)
{
	if (part_ns > 0 && part_ns >= excess_ns / 10)
		kt_buffer_printf(words, "%s%s more %s%s", words->size ? ", " : "",
				 kt_text_duration((double)part_ns).text, what, name);
}

/* `series` holds each kernel's time in this step, at `point`, and in the typical one. */
static enum kt_status describe(struct kt_run *run, const struct kt_step *typical,
			       struct kt_step *step, const struct kt_series *series, size_t point,
			       size_t typical_point, struct kt_error *err)
{
	int64_t excess_ns = step->duration_ns - typical->duration_ns, kernel_ns = 0;
	const char *kernel = "";
	for (size_t i = 0; i < series->names; i++) {
		const double *ns = kt_series_of(series, i);
		if (ns[point] - ns[typical_point] > (double)kernel_ns) {
			kernel_ns = (int64_t)KT_MIN(ns[point] - ns[typical_point], 0x1p62);
			kernel = run->kernels.list.items[i].label;
		}
	}
	KT_AUTO(kt_buffer_free) struct kt_buffer words = { 0 };
	int64_t busy_ns = step->busy_ns - typical->busy_ns, rest_ns = excess_ns - busy_ns;
	kernel_ns = KT_MIN(kernel_ns, busy_ns);
	add_part(&words, kernel_ns, excess_ns, "in ", kernel);
	add_part(&words, busy_ns - kernel_ns, excess_ns, words.size ? "in other " : "in ",
		 "GPU work");
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++) {
		int64_t ns = step->idle_ns[cause] - typical->idle_ns[cause];
		add_part(&words, ns, excess_ns, "waiting for ", kt_cause_names[cause].words);
		rest_ns -= ns;
	}
	add_part(&words, rest_ns, excess_ns, "on the host", "");
	if (step->dispatches != typical->dispatches)
		kt_buffer_printf(&words, "%s%s dispatches rather than %s", words.size ? ", " : "",
				 kt_text_count(step->dispatches).text,
				 kt_text_count(typical->dispatches).text);
	KT_TRY(kt_buffer_status(&words, err));
	return kt_pool_printf(&run->texts, &step->difference, err, "%s",
			      words.size ? (const char *)words.data : "slower all round");
}

static int earliest_first(const void *left, const void *right)
{
	const struct kt_place *a = left, *b = right;
	return KT_ORDER(a->start_ns, b->start_ns) ?: KT_ORDER(a->end_ns, b->end_ns);
}

static size_t point_of(const struct kt_place *places, const struct kt_step *step)
{
	size_t point = 0;
	while (earliest_first(&places[point], &step->place) != 0)
		point++;
	return point;
}

static enum kt_status describe_slowest(struct kt_run *run, struct kt_steps *steps,
				       struct kt_error *err)
{
	if (!steps->slowest.count)
		return KT_OK;
	struct kt_place places[KT_SLOWEST_STEPS + 1] = { steps->typical.place };
	for (size_t i = 0; i < steps->slowest.count; i++)
		places[i + 1] = steps->slowest.items[i].place;
	qsort(places, steps->slowest.count + 1, sizeof *places, earliest_first);
	KT_AUTO(kt_series_free) struct kt_series series = { 0 };
	KT_TRY(kt_series_by_step(&series, run, &run->kernels, KT_TABLE_kernels, places->pid, places,
				 steps->slowest.count + 1, 1, err));
	KT_EACH_ITEM (struct kt_step, step, &steps->slowest)
		KT_TRY(describe(run, &steps->typical, step, &series, point_of(places, step),
				point_of(places, &steps->typical), err));
	return KT_OK;
}

static void add_step(struct kt_step *sum, const struct kt_step *step)
{
	sum->number++;
	sum->duration_ns += step->duration_ns;
	sum->dispatches += step->dispatches;
	sum->busy_ns += step->busy_ns;
	sum->kernel_ns += step->kernel_ns;
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
		sum->idle_ns[cause] += step->idle_ns[cause];
}

static enum kt_status find_start_up(const struct kt_stepper *stepper, const struct kt_run *run,
				    struct kt_steps *steps, struct kt_error *err)
{
	const struct kt_device_totals *before = &stepper->first_start;
	struct kt_step sum = { .busy_ns = before->busy_ns,
			       .kernel_ns = before->kernel_ns,
			       .idle_ns[KT_CAUSE_FIRST_LAUNCH] =
				       before->idle_ns[KT_CAUSE_FIRST_LAUNCH] };
	for (int64_t i = 0; i < steps->warm_up_count; i++)
		add_step(&sum, &stepper->first.items[i]);
	steps->start_up.cause_ns[KT_START_LOADING] = sum.idle_ns[KT_CAUSE_FIRST_LAUNCH];
	steps->start_up.cause_ns[KT_START_COPYING] = sum.busy_ns - sum.kernel_ns;
	steps->start_up.cause_ns[KT_START_KERNELS] = sum.kernel_ns;
	return kt_start_up_read(&steps->start_up, run, &steps->steady, err);
}

/* The sampled steady steps around the typical one, as far as the budget goes. */
static enum kt_status find_stretch(const struct kt_stepper *stepper, struct kt_steps *steps,
				   struct kt_error *err)
{
	int64_t reach = STRETCH_DISPATCHES / KT_MAX(steps->typical.dispatches, 1) / 2;
	if (steps->count <= 2 * reach)
		reach = steps->count;
	KT_EACH_ITEM (const struct kt_step, step, &stepper->sample) {
		if (!is_measured(stepper, steps, step))
			continue;
		add_step(&steps->sum, step);
		if (llabs(step->number - steps->typical.number) <= reach)
			KT_TRY(kt_vec_push(&steps->stretch, step->place, err));
	}
	return KT_OK;
}

static enum kt_status sum_up_others(struct kt_stepper *stepper, struct kt_steps *steps,
				    struct kt_error *err)
{
	for (int kind = 1; kind < KT_MOST_STEP_KINDS; kind++) {
		struct kt_other_steps *other = &stepper->others[kind];
		if (!other->count)
			continue;
		kt_vec_sort(&other->first, slowest_first);
		struct kt_step_kind sum = { kind_name(stepper, kind), other->count, other->total_ns,
					    other->first.items[other->first.count / 2] };
		KT_TRY(kt_vec_push(&steps->others, sum, err));
	}
	return KT_OK;
}

static int outer_first(const void *left, const void *right)
{
	const struct kt_step_row *a = left, *b = right;
	return KT_ORDER(a->start_ns, b->start_ns) ?: KT_ORDER(b->level, a->level)
		       ?: KT_ORDER(a->number, b->number);
}

static void take_rows(struct kt_stepper *stepper, struct kt_steps *steps)
{
	steps->rows = stepper->rows;
	stepper->rows = (kt_step_rows){ 0 };
	kt_vec_sort(&steps->rows, outer_first);
	KT_EACH_ITEM (struct kt_step_row, row, &steps->rows)
		row->warm_up =
			row->main ? row->number <= steps->warm_up_count
				  : steps->warm_up_count && row->start_ns < steps->steady.start_ns;
}

enum kt_status kt_stepper_finish(struct kt_stepper *stepper, struct kt_run *run,
				 struct kt_steps *steps, struct kt_error *err)
{
	const char *marker = stepper->plan.kinds[0];
	if (stepper->count < (marker ? 1 : 2)) {
		take_rows(stepper, steps);
		return run->options.without_profiles
			       ? KT_OK
			       : kt_step_profile_read(&steps->profile, run, NULL, 0, err);
	}
	const struct kt_tally *anchor =
		kt_tallies_named(&run->kernels, stepper->plan.turns.step.name);
	steps->count = stepper->count;
	steps->source = marker ? "markers" : "kernels";
	steps->name = marker ?: anchor ? anchor->short_name : NULL;
	size_t usual_bin;
	KT_TRY(measure_steady(stepper, steps, &usual_bin, err));
	find_warm_up(stepper, steps, usual_bin);
	KT_TRY(measure_steady(stepper, steps, &usual_bin, err));
	for (size_t i = 0; i < steps->measured.count; i++)
		steps->stood_in_count +=
			steps->stand_ins.items[i].number != steps->measured.items[i].number;
	const struct kt_step *last = &stepper->sample.items[stepper->sample.count - 1];
	if (last->number == stepper->count && !is_measured(stepper, steps, last))
		steps->unmeasured_ns = last->duration_ns;
	KT_TRY(find_slow(stepper, steps, usual_bin, err));
	KT_TRY(find_stretch(stepper, steps, err));
	int64_t typical_ns = steps->typical.duration_ns;
	steps->mean_ns = steps->sum.duration_ns / KT_MAX(steps->sum.number, 1);
	steps->uneven = llabs(steps->mean_ns - typical_ns) > typical_ns / 20 ||
			steps->high_ns - steps->low_ns > typical_ns / 5;
	KT_TRY(sum_up_others(stepper, steps, err));
	take_rows(stepper, steps);
	if (!run->options.without_profiles) {
		KT_TRY(kt_step_profile_read(&steps->profile, run, steps->stretch.items,
					    steps->stretch.count, err));
		KT_TRY(find_start_up(stepper, run, steps, err));
	}
	return describe_slowest(run, steps, err);
}
