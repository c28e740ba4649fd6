#include "analyze/diff/diff.h"

#include "analyze/diff/counters.h"
#include "analyze/series.h"
#include "base/strings.h"

#define RELATED_PERCENT 25
/* A dispatch on a CPU may take this much more all through a run, by where its threads landed. */
#define CPU_DISPATCH_NOISE_NS 2000.0
/* The share of its time that a kernel may owe to caches and cores that other jobs use too. */
#define CPU_CROWDING 0.125

enum { ENOUGH_POINTS = 12, USUAL_WARM_UP_STEPS = 4 };

static const struct kt_estimate absent = { NAN, NAN };

/* Sorts them. */
static double median(double *values, size_t count)
{
	kt_series_sort(values, count);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double least_noise(size_t points)
{
	return points < 3 ? 0.1 : points < ENOUGH_POINTS ? 0.03 : 0.01;
}

/*
 * The median of points in order of time. Its noise is the largest of:
 *  - a floor, which is higher where a few points say little about the spread;
 *  - its 95% confidence interval, from order statistics;
 *  - the drift between the run's quarters, since neighbouring points are not independent.
 * Its distance from the fastest tenth may all be disturbance.
 */
static struct kt_estimate estimate(const double *points, size_t count)
{
	if (!count)
		return absent;
	double sorted[KT_SERIES_POINTS], least = INFINITY, most = 0;
	memcpy(sorted, points, count * sizeof *points);
	for (size_t quarter = 0; quarter < 4 && count >= ENOUGH_POINTS; quarter++) {
		size_t from = quarter * count / 4, to = (quarter + 1) * count / 4;
		double middle = median(sorted + from, to - from);
		least = fmin(least, middle);
		most = fmax(most, middle);
	}
	double value = median(sorted, count);
	size_t rank = (size_t)fmax(0, (double)count / 2 - sqrt((double)count));
	double noise = value * least_noise(count);
	noise = fmax(noise, (sorted[count - 1 - rank] - sorted[rank]) / 2);
	noise = fmax(noise, (most - least) / 2);
	return (struct kt_estimate){ value, noise, value - sorted[count / 10] };
}

/* One table of one run. */
struct side {
	const struct kt_summary *summary;
	const struct kt_tallies *tallies;
	struct kt_series by_step, by_row;
};

static void side_free(struct side *side)
{
	kt_series_free(&side->by_step);
	kt_series_free(&side->by_row);
}

/* `group` is 0 if the runs are not compared by step. */
static enum kt_status side_read(struct side *side, enum kt_table table, size_t group,
				struct kt_error *err)
{
	const struct kt_steps *steps = &side->summary->steps;
	if (group)
		KT_TRY(kt_series_by_step(&side->by_step, &side->summary->run, side->tallies, table,
					 KT_NULL, steps->sample.items, steps->sample.count, group,
					 err));
	return kt_series_by_row(&side->by_row, &side->summary->run, side->tallies, table, err);
}

/* Absent unless nearly every step has it. */
static struct kt_estimate per_step(const struct side *side, const struct kt_tally *tally)
{
	if (!tally || (size_t)(tally - side->tallies->list.items) >= side->by_step.names)
		return absent;
	const double *points =
		kt_series_of(&side->by_step, (size_t)(tally - side->tallies->list.items));
	size_t empty = 0;
	for (size_t i = 0; i < side->by_step.points; i++)
		empty += points[i] == 0;
	return empty > side->by_step.points / 10 ? absent : estimate(points, side->by_step.points);
}

static struct kt_estimate per_call(const struct side *side, const struct kt_tally *tally)
{
	if (!tally || !tally->timed)
		return absent;
	size_t index = (size_t)(tally - side->tallies->list.items);
	if (index >= side->by_row.names)
		return estimate(&(double){ (double)tally->total_ns / (double)tally->timed }, 1);
	return estimate(kt_series_of(&side->by_row, index),
			(size_t)KT_MIN(tally->timed, KT_SERIES_POINTS));
}

static bool runs_on_cpu(const struct kt_summary *summary)
{
	KT_EACH_ITEM (const struct kt_device_time, device, &summary->run.devices) {
		const char *kind = kt_capture_text(summary->run.capture, device->properties.kind);
		if (device->dispatches && kt_text_equals(kind, "cpu"))
			return true;
	}
	return false;
}

/*
 * Kernels on a CPU share it with other jobs, and how much they were held up shows how busy it was.
 * That may have slowed the estimate, by at most the share `most`.
 */
static struct kt_estimate allow_for_cpu(const struct side *kernels, struct kt_estimate estimate,
					double dispatches, double most)
{
	if (!runs_on_cpu(kernels->summary))
		return estimate;
	double busy = kernels->by_step.held_up_ns / fmax(kernels->by_step.all_ns, 1);
	estimate.noise = fmax(estimate.noise, dispatches * CPU_DISPATCH_NOISE_NS);
	estimate.disturbance = fmax(estimate.disturbance, estimate.value * fmin(busy, most));
	return estimate;
}

static double share_percent(const struct side *side, const struct kt_tally *tally)
{
	return tally && tally->total_ns > 0
		       ? 100 * (double)tally->total_ns / (double)side->tallies->total_ns
		       : 0;
}

static enum kt_status add_change(struct kt_diff *diff, enum kt_subject subject,
				 const struct side sides[2], const struct kt_tally *old,
				 const struct kt_tally *new, struct kt_error *err)
{
	const struct kt_tally *either = new ?: old;
	/* Dispatches that were only counted have no time to compare. */
	if (!either || (old && !old->timed) || (new && !new->timed))
		return KT_OK;
	struct kt_estimate before = per_step(&sides[0], old), after = per_step(&sides[1], new);
	struct kt_change change = {
		.subject = subject,
		.name = either->name,
		.label = either->label,
		.per_step = (!old || !isnan(before.value)) && (!new || !isnan(after.value)),
		.old_count = old ? old->timed : 0,
		.new_count = new ? new->timed : 0,
		.gpu_percent = subject == KT_SUBJECT_KERNEL ? fmax(share_percent(&sides[0], old),
								   share_percent(&sides[1], new))
							    : NAN,
	};
	if (!change.per_step) {
		before = per_call(&sides[0], old);
		after = per_call(&sides[1], new);
	}
	double times = (double)(change.per_step ? sides[1].summary->steps.count : either->timed);
	if (subject == KT_SUBJECT_KERNEL) {
		double dispatches = (double)either->timed / times;
		before = allow_for_cpu(&sides[0], before, dispatches, CPU_CROWDING);
		after = allow_for_cpu(&sides[1], after, dispatches, CPU_CROWDING);
	}
	kt_change_judge(&change, before, after);
	change.weight =
		old && new ? fabs(change.new - change.old) * times : (double)either->total_ns;
	return kt_vec_push(&diff->changes, change, err);
}

/* Numbers a tally by its name and kind. A call is the same whichever API layer reported it. */
static enum kt_status identify(struct kt_pool *names, const struct kt_tally *tally, bool by_kind,
			       uint32_t *number, struct kt_error *err)
{
	KT_AUTOFREE char *key = KT_TRY_PRINTF(
		err, "%s\n%s", by_kind && tally->kind ? tally->kind : "", tally->name);
	return kt_pool_add(names, key, strlen(key), number, err);
}

struct pair {
	const struct kt_tally *tallies[2];
};

/* Returns in `shared_percent` how much of either run the other has names for, or NaN. */
static enum kt_status compare_table(struct kt_diff *diff, enum kt_subject subject,
				    const struct side sides[2], double *shared_percent,
				    struct kt_error *err)
{
	KT_AUTO(kt_pool_free) struct kt_pool names = { 0 };
	KT_AUTO(kt_vec_free) KT_VEC(struct pair) pairs = { 0 };
	for (int run = 0; run < 2; run++) {
		for (size_t i = sides[run].tallies->list.count; i--;) { /* so the longest stays */
			const struct kt_tally *tally = &sides[run].tallies->list.items[i];
			uint32_t number;
			KT_TRY(identify(&names, tally, subject == KT_SUBJECT_REGION, &number, err));
			KT_TRY(kt_vec_resize(&pairs, names.list.count, err));
			pairs.items[number].tallies[run] = tally;
		}
	}
	double shared[2] = { 0 }, all[2] = { 0 };
	for (size_t i = 0; i < pairs.count; i++) {
		const struct kt_tally *const *pair = pairs.items[i].tallies;
		KT_TRY(add_change(diff, subject, sides, pair[0], pair[1], err));
		for (int run = 0; run < 2; run++) {
			double weight =
				pair[run]
					? (double)(kt_tally_weight_ns(pair[run]) + pair[run]->count)
					: 0;
			all[run] += weight;
			shared[run] += pair[!run] ? weight : 0;
		}
	}
	*shared_percent =
		pairs.count ? fmax(0, 100 * fmax(shared[0] / all[0], shared[1] / all[1])) : NAN;
	return KT_OK;
}

/* Steps that were found in different ways may be different things. */
static bool steps_correspond(const struct kt_steps *old, const struct kt_steps *new,
			     struct kt_likeness likeness)
{
	if (!old->count || !new->count)
		return false;
	if (likeness.same_length)
		return true;
	if (strcmp(old->source, new->source) == 0 && strcmp(old->name ?: "", new->name ?: "") == 0)
		return true;
	int64_t most = KT_MAX(old->typical.dispatches, new->typical.dispatches);
	return llabs(old->typical.dispatches - new->typical.dispatches) < most / 2 + (most > 0);
}

static bool same_command(const struct kt_program *old, const struct kt_program *new)
{
	return old->command && new->command &&strcmp(old->command, new->command) == 0;
}

static struct kt_estimate typical_step(const struct side *kernels)
{
	const struct kt_steps *steps = &kernels->summary->steps;
	double points[KT_SERIES_POINTS];
	for (size_t i = 0; i < steps->sample.count; i++)
		points[i] =
			(double)(steps->sample.items[i].end_ns - steps->sample.items[i].start_ns);
	struct kt_estimate step = estimate(points, steps->sample.count);
	step.value = (double)steps->typical.duration_ns;
	return allow_for_cpu(kernels, step, (double)steps->typical.dispatches, 1);
}

/*
 * The steps' total time over their number. The slowest is left out, since any run may be held up
 * once, and so is the warm-up, unless it is several steps longer than the other run's.
 */
static struct kt_estimate mean_step(const struct side *kernels, const struct kt_steps *other)
{
	const struct kt_steps *steps = &kernels->summary->steps;
	double count = (double)(steps->count - steps->warm_up_count - (steps->unmeasured_ns > 0)),
	       total_ns = (double)(steps->steady_ns - steps->unmeasured_ns);
	if (steps->slowest.count && count > 1) {
		total_ns -= (double)steps->slowest.items->duration_ns;
		count--;
	}
	if (steps->warm_up_count > 2 * other->warm_up_count + USUAL_WARM_UP_STEPS) {
		total_ns += (double)KT_MAX(steps->warm_up_ns - other->warm_up_ns, 0);
		count += (double)(steps->warm_up_count - other->warm_up_count);
	}
	struct kt_estimate mean = { total_ns / count,
				    total_ns / count * least_noise((size_t)count) };
	return allow_for_cpu(kernels, mean, (double)steps->typical.dispatches, 0.5);
}

/*
 * Only the baseline's spread and drift show how far the program strays by itself, since the new
 * run's may be the regression. Twice its standard error stands for each run.
 */
static struct kt_estimate baseline_mean_step(const struct side *kernels,
					     const struct kt_steps *other)
{
	const struct kt_steps *steps = &kernels->summary->steps;
	struct kt_estimate mean = mean_step(kernels, other);
	double squares = 0;
	for (size_t i = 0; i < steps->sample.count; i++) {
		int64_t ns = steps->sample.items[i].end_ns - steps->sample.items[i].start_ns;
		if (!steps->slowest.count || ns < steps->slowest.items->duration_ns)
			squares += pow((double)ns - mean.value, 2);
	}
	double variance = squares / (double)steps->sample.count;
	double error = sqrt(variance / (double)steps->count + variance / (double)other->count);
	mean.noise = fmax(mean.noise, 2 * fmax(error, typical_step(kernels).noise));
	return mean;
}

static void compare_steps(struct kt_change *step, const char *name, struct kt_estimate before,
			  struct kt_estimate after, const struct side *old, const struct side *new)
{
	*step = (struct kt_change){
		.subject = KT_SUBJECT_STEP,
		.name = name,
		.label = name,
		.per_step = true,
		.old_count = old->summary->steps.count,
		.new_count = new->summary->steps.count,
		.gpu_percent = NAN,
	};
	kt_change_judge(step, before, after);
	struct kt_estimate cpu = allow_for_cpu(new, (struct kt_estimate){ step->new },
					       (double)new->summary->steps.typical.dispatches, 0.5);
	step->excused_percent = 100 * fmax(cpu.noise, cpu.disturbance) / fmax(step->old, 1);
}

static int by_rank(const void *left, const void *right)
{
	const struct kt_change *a = left, *b = right;
	return KT_ORDER(a->outcome, b->outcome) ?: KT_ORDER(a->subject, b->subject)
		       ?: KT_ORDER(b->weight, a->weight) ?: strcmp(a->name, b->name)
		       ?: strcmp(a->counter ?: "", b->counter ?: "");
}

const struct kt_change *kt_diff_change(const struct kt_diff *diff, size_t index)
{
	if (index < diff->changes.count)
		return &diff->changes.items[index];
	index -= diff->changes.count;
	return !diff->has_step || index > 1 ? NULL : index ? &diff->mean_step : &diff->step;
}

static bool judge_regression(struct kt_change *change, double percent)
{
	change->regression = change->outcome == KT_OUTCOME_MORE &&
			     change->change_percent > percent &&
			     (change->subject == KT_SUBJECT_STEP ||
			      (change->subject == KT_SUBJECT_KERNEL && change->gpu_percent >= 1));
	return change->regression;
}

static void count_regressions(struct kt_diff *diff)
{
	for (size_t i = 0; i < diff->changes.count; i++)
		diff->regressions += judge_regression(&diff->changes.items[i], diff->limit_percent);
	bool typical = judge_regression(&diff->step, diff->limit_percent);
	bool mean = judge_regression(&diff->mean_step, diff->limit_percent);
	diff->regressions += diff->has_step && (typical || mean); /* slower by both is still one */
}

enum kt_status kt_diff_make(struct kt_diff *diff, const struct kt_summary *old,
			    const struct kt_summary *new, struct kt_error *err)
{
	const struct {
		enum kt_subject subject;
		enum kt_table table;
		const struct kt_tallies *old, *new;
	} tables[] = {
		/* the first that either run has says whether they are related */
		{ KT_SUBJECT_KERNEL, KT_TABLE_kernels, &old->run.kernels, &new->run.kernels },
		{ KT_SUBJECT_REGION, KT_TABLE_regions, &old->run.regions, &new->run.regions },
		{ KT_SUBJECT_CALL, KT_TABLE_calls, &old->run.calls, &new->run.calls },
		{ KT_SUBJECT_COPY, KT_TABLE_copies, &old->run.copies, &new->run.copies },
	};
	struct kt_likeness likeness = { 0 };
	if (old->steps.count && new->steps.count)
		KT_TRY(kt_parts_make(&diff->parts, &likeness, old, new, err));
	bool stepped = steps_correspond(&old->steps, &new->steps, likeness);
	size_t sampled = KT_MIN(old->steps.sample.count, new->steps.sample.count);
	size_t group = stepped ? KT_CLAMP(sampled / 8, 1, KT_SERIES_MOST_GROUP) : 0;
	diff->shared_percent = NAN;
	for (size_t i = 0; i < KT_COUNT(tables); i++) {
		KT_AUTO(side_free) struct side before = { old, tables[i].old };
		KT_AUTO(side_free) struct side after = { new, tables[i].new };
		KT_TRY(side_read(&before, tables[i].table, group, err));
		KT_TRY(side_read(&after, tables[i].table, group, err));
		double shared_percent;
		KT_TRY(compare_table(diff, tables[i].subject, (struct side[]){ before, after },
				     &shared_percent, err));
		if (isnan(diff->shared_percent))
			diff->shared_percent = shared_percent;
		if (stepped && tables[i].subject == KT_SUBJECT_KERNEL) {
			compare_steps(&diff->step, "typical step", typical_step(&before),
				      typical_step(&after), &before, &after);
			compare_steps(&diff->mean_step, "mean step",
				      baseline_mean_step(&before, &new->steps),
				      mean_step(&after, &old->steps), &before, &after);
		}
	}
	KT_TRY(kt_diff_add_counters(&diff->changes, old, new, err));
	diff->related = !(diff->shared_percent < RELATED_PERCENT) ||
			(stepped && (likeness.same_order ||
				     same_command(&old->run.program, &new->run.program)));
	diff->has_step = stepped && diff->related;
	if (!diff->has_step)
		kt_parts_free(&diff->parts);
	kt_vec_sort(&diff->changes, by_rank);
	count_regressions(diff);
	return KT_OK;
}

void kt_diff_free(struct kt_diff *diff)
{
	kt_parts_free(&diff->parts);
	kt_vec_free(&diff->changes);
}
