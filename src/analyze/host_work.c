#include "analyze/host_work.h"

#include <string.h>

#include "analyze/pass.h"
#include "analyze/steps.h"
#include "base/map.h"
#include "model/call_kinds.h"
#include "model/each.h"
#include "model/rocprof_names.h"
#include "model/totals.h"
#include "symbols/demangle.h"

/* When the list is full, its shorter half stays without a name. */
enum { MOST_STRETCHES = 1 << 14 };
/* Stretches of other threads may lie between a moment and its own. */
enum { NEIGHBOURS = 8 };
/* Fewer readings of a Python line say nothing of the time that it takes in each step. */
enum { LEAST_READINGS = 3 };

struct stretch {
	struct kt_place place;
	size_t device_index;
	int64_t call_name;
	int64_t region_name, region_kind, region_ns; /* the best so far */
	bool same_thread;
	int64_t function, votes; /* the majority of its samples, if there is one (Boyer-Moore) */
	int64_t samples;
	bool in_python;		/* Python's stacks cover it */
	int64_t named_until_ns; /* by those; 0 until one has a reading in it */
};

struct search {
	KT_VEC(struct stretch) list; /* in the end, by their middles */
	int64_t least_ns;
	const struct kt_steps *steps;
	struct kt_pool names; /* numbered as the result is, until that is sorted */
};

static enum kt_status open_search(void *self, struct kt_sweep *sweep, KT_UNUSED bool *watching,
				  KT_UNUSED struct kt_error *err)
{
	((struct search *)self)->steps = sweep->steps;
	return KT_OK;
}

static void close_search(void *self)
{
	kt_vec_free(&((struct search *)self)->list);
	kt_pool_free(&((struct search *)self)->names);
}

static int64_t length_ns(const struct kt_place *place)
{
	return place->end_ns - place->start_ns;
}

static int64_t middle_ns(const struct kt_place *place)
{
	return place->start_ns + length_ns(place) / 2;
}

static int longest_first(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;
	return KT_ORDER(length_ns(&b->place), length_ns(&a->place));
}

static int by_middle(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;
	return KT_ORDER(middle_ns(&a->place), middle_ns(&b->place));
}

static enum kt_status add_work(void *self, const struct kt_work *work, struct kt_error *err)
{
	struct search *search = self;
	KT_EACH_ITEM (const struct kt_host_stretch, found, &work->verdict.stretches) {
		if (length_ns(&found->place) <= search->least_ns)
			continue;
		if (search->list.count == MOST_STRETCHES) {
			kt_vec_sort(&search->list, longest_first);
			search->list.count /= 2;
			search->least_ns = length_ns(&search->list.items[search->list.count].place);
		}
		struct stretch stretch = { found->place, work->device_index, found->call_name };
		KT_TRY(kt_vec_push(&search->list, stretch, err));
	}
	return KT_OK;
}

static size_t first_from(const struct search *search, int64_t ns)
{
	return KT_PARTITION_POINT(i, search->list.count,
				  middle_ns(&search->list.items[i].place) < ns);
}

/* A stretch goes to the shortest region that covers half of it, on its own thread if possible. */
static enum kt_status offer_region(void *self, const struct kt_region *region,
				   KT_UNUSED struct kt_error *err)
{
	const struct search *search = self;
	int64_t start_ns = region->start_ns, end_ns = region->end_ns;
	if (!kt_span_is_sound(start_ns, end_ns) || region->name == KT_NULL)
		return KT_OK;
	for (size_t i = first_from(search, start_ns); i < search->list.count; i++) {
		const struct kt_place *place = &search->list.items[i].place;
		if (middle_ns(place) > end_ns)
			break;
		int64_t covered_ns =
			KT_MIN(end_ns, place->end_ns) - KT_MAX(start_ns, place->start_ns);
		if (place->pid != region->pid || covered_ns < length_ns(place) / 2)
			continue;
		struct stretch *best = &search->list.items[i];
		bool same_thread = place->tid == region->tid;
		if (best->region_ns &&
		    (same_thread != best->same_thread ? !same_thread
						      : end_ns - start_ns >= best->region_ns))
			continue;
		best->region_name = region->name;
		best->region_kind = region->kind;
		best->region_ns = end_ns - start_ns;
		best->same_thread = same_thread;
	}
	return KT_OK;
}

static void offer_sample(const struct search *search, const struct kt_sample_columns *samples,
			 size_t row)
{
	int64_t ns = samples->time_ns[row];
	size_t near = first_from(search, ns), end = KT_MIN(near + NEIGHBOURS, search->list.count);
	for (size_t i = near - KT_MIN(near, NEIGHBOURS); i < end; i++) {
		const struct kt_place *place = &search->list.items[i].place;
		if (place->tid != samples->tid[row] || ns < place->start_ns || ns > place->end_ns)
			continue;
		struct stretch *stretch = &search->list.items[i];
		stretch->samples++;
		if (!stretch->votes)
			stretch->function = samples->function[row];
		stretch->votes += stretch->function == samples->function[row] ? 1 : -1;
	}
}

static enum kt_status ask_samples(const struct search *search, const struct kt_capture *capture,
				  struct kt_error *err)
{
	KT_EACH_BATCH_OF (batch, capture, KT_TABLE_samples,
			  KT_BIT(sample, time_ns) | KT_BIT(sample, tid) | KT_BIT(sample, function),
			  err)
		for (size_t row = 0; row < batch.rows; row++)
			if (batch.samples.function[row] != KT_NULL)
				offer_sample(search, &batch.samples, row);
	return KT_OK;
}

/* Samples are of CPU time, so they do not name a stretch that was mostly spent blocked. */
static void discount_samples(const struct search *search, const struct kt_capture *capture)
{
	int64_t interval_ns = kt_capture_meta_int(capture, "sample_interval_ns");
	for (size_t i = 0; interval_ns > 0 && i < search->list.count; i++) {
		struct stretch *stretch = &search->list.items[i];
		if (stretch->samples < length_ns(&stretch->place) / interval_ns / 3)
			stretch->votes = 0;
	}
}

/* A region far longer than a stretch says little. */
static bool has_close_region(const struct stretch *stretch)
{
	return stretch->same_thread && stretch->region_ns / 4 < length_ns(&stretch->place);
}

/* The most exact name of a stretch, or KT_NULL. */
static int64_t choose_name(const struct kt_capture *capture, const struct stretch *stretch,
			   const char **kind)
{
	*kind = "call";
	if (stretch->call_name != KT_NULL)
		return stretch->call_name;
	*kind = "sample";
	if (stretch->votes && !has_close_region(stretch))
		return stretch->function;
	if (!stretch->region_ns)
		return KT_NULL;
	*kind = kt_capture_text(capture, stretch->region_kind);
	return stretch->region_name;
}

static void note_longest(struct kt_place *longest, const struct kt_place *place)
{
	if (length_ns(place) > length_ns(longest))
		*longest = *place;
}

struct naming {
	struct search *search;
	struct kt_run *run;
	kt_host_work_list *named;
};

/* As in a step of another kind, or between two traced windows. */
static bool is_between_steps(const struct kt_steps *steps, int64_t ns)
{
	const struct kt_step *measured = steps->measured.items;
	size_t next =
		KT_PARTITION_POINT(i, steps->measured.count, measured[i].place.start_ns <= ns);
	return next && next < steps->measured.count && ns >= measured[next - 1].place.end_ns &&
	       measured[next].number == measured[next - 1].number + 1;
}

static void add_steady(struct kt_host_work *work, const struct kt_steps *steps,
		       const struct kt_place *place, int64_t ns)
{
	if (!steps->count || place->device != steps->steady.device ||
	    middle_ns(place) >= steps->steady.end_ns || is_between_steps(steps, middle_ns(place)))
		return;
	if (middle_ns(place) < steps->steady.start_ns) {
		work->start_up_ns += KT_MIN(ns, steps->steady.start_ns - place->start_ns);
		return;
	}
	work->steady_occasions += !work->steady_ns || place->start_ns - work->steady_until_ns >
							      steps->typical.busy_ns / 2;
	work->steady_ns += ns;
	work->steady_until_ns = place->end_ns;
	note_longest(&work->steady_longest, place);
}

/* `work` has a name that is only lent, and the time and place to add. */
static enum kt_status add_named(const struct naming *naming, struct kt_host_work work,
				struct kt_error *err)
{
	struct kt_host_work *known = KT_ITEM_BY_BYTES(
		naming->named, &naming->search->names, work.name, strlen(work.name), err,
		{ NULL, work.kind, work.activity, .longest = work.longest });
	if (!known->name)
		KT_TRY(kt_pool_printf(&naming->run->texts, &known->name, err, "%s", work.name));
	known->total_ns += work.total_ns;
	known->awaits_workers |= work.awaits_workers;
	known->interval_ns = KT_MAX(known->interval_ns, work.interval_ns);
	note_longest(&known->longest, &work.longest);
	add_steady(known, naming->search->steps, &work.longest, work.total_ns);
	return KT_OK;
}

static int64_t reading_ns(const struct kt_python_stack *row)
{
	return KT_MAX((row->end_ns - row->start_ns) / KT_MAX(row->readings, 1), 1);
}

/*
 * Only readings that fall in a stretch say anything of it. A short one gets the whole interval of
 * each, which is right on average. A long one is shared out exactly, so the first row with a
 * reading in it reaches back to its start.
 */
static int64_t share_ns(const struct kt_python_stack *row, const struct kt_place *stretch,
			const struct kt_place *overlap, int64_t named_until_ns)
{
	int64_t interval_ns = reading_ns(row);
	int64_t before = (overlap->start_ns - row->start_ns + interval_ns - 1) / interval_ns,
		until = KT_MIN((overlap->end_ns - row->start_ns + interval_ns - 1) / interval_ns,
			       KT_MAX(row->readings, 1));
	if (until <= before)
		return 0;
	if (length_ns(stretch) < 2 * interval_ns)
		return (until - before) * interval_ns;
	return overlap->end_ns -
	       (named_until_ns ?: KT_MAX(stretch->start_ns, row->start_ns - 2 * interval_ns));
}

/* A runtime's call, or a communication library's, says more than any line of Python. */
static bool stack_says_most(const struct kt_capture *capture, const struct stretch *stretch)
{
	const char *kind;
	int64_t name = choose_name(capture, stretch, &kind);
	return name == KT_NULL || (stretch->call_name == KT_NULL &&
				   !kt_name_is_communication(kt_capture_text(capture, name)));
}

/* Than a plain line of Python. The marker of a whole step says nothing of its parts. */
static bool has_better_name(const struct naming *naming, const struct stretch *stretch)
{
	if (stretch->votes || !has_close_region(stretch))
		return stretch->votes;
	const char *region = kt_capture_text(naming->run->capture, stretch->region_name) ?: "";
	return !kt_name_is_step(region) && strcmp(region, naming->search->steps->name ?: "") != 0;
}

static enum kt_status offer_python(const struct naming *naming, const struct kt_map *threads,
				   const struct kt_python_stack *row, struct kt_error *err)
{
	const struct search *search = naming->search;
	const struct kt_capture *capture = naming->run->capture;
	KT_AUTO(kt_buffer_free) struct kt_buffer name = { 0 };
	struct kt_host_work work = { .kind = "python", .interval_ns = reading_ns(row) };
	size_t near = first_from(search, row->start_ns), last = first_from(search, row->end_ns);
	for (size_t i = near - KT_MIN(near, NEIGHBOURS);
	     i < KT_MIN(last + NEIGHBOURS, search->list.count); i++) {
		struct stretch *stretch = &search->list.items[i];
		work.longest = stretch->place;
		work.longest.start_ns = KT_MAX(work.longest.start_ns, row->start_ns);
		work.longest.end_ns = KT_MIN(work.longest.end_ns, row->end_ns);
		/* A thread without Python, such as autograd's, works for the main one. */
		int64_t tid = kt_map_find(threads, (uint64_t)stretch->place.tid)
				      ? stretch->place.tid
				      : row->pid;
		if (work.longest.end_ns <= work.longest.start_ns ||
		    stretch->place.pid != row->pid || tid != row->tid ||
		    !stack_says_most(capture, stretch))
			continue;
		if (!name.size) {
			const char *stack = kt_capture_text(capture, row->stack) ?: "";
			work.activity = kt_python_stack_name(
				stack, kt_capture_text(capture, row->activity), &name);
			work.awaits_workers = kt_host_awaits_workers(stack);
		}
		KT_TRY(kt_buffer_status(&name, err));
		bool plain = !work.activity && !stretch->in_python;
		if (!name.size || (plain && has_better_name(naming, stretch)))
			continue;
		stretch->in_python = true;
		work.name = (const char *)name.data;
		work.total_ns =
			share_ns(row, &stretch->place, &work.longest, stretch->named_until_ns);
		if (work.total_ns <= 0)
			continue;
		stretch->named_until_ns = work.longest.end_ns;
		KT_TRY(add_named(naming, work, err));
	}
	return KT_OK;
}

static enum kt_status ask_python(const struct naming *naming, struct kt_error *err)
{
	const struct kt_capture *capture = naming->run->capture;
	struct kt_cursor_options options = { KT_TABLE_python_stacks, .order = KT_ORDER_TIME };
	KT_AUTO(kt_map_free) struct kt_map threads = { 0 };
	KT_EACH_ROW (struct kt_python_stack, row, capture, options, err)
		KT_TRY(kt_map_put(&threads, (uint64_t)row->tid, 0, err));
	KT_EACH_ROW (struct kt_python_stack, row, capture, options, err)
		if (kt_span_is_sound(row->start_ns, row->end_ns))
			KT_TRY(offer_python(naming, &threads, row, err));
	return KT_OK;
}

static enum kt_status name_stretch(const struct naming *naming, const struct stretch *stretch,
				   struct kt_error *err)
{
	struct kt_host_work work = { .total_ns = length_ns(&stretch->place),
				     .longest = stretch->place };
	const char *text = kt_capture_text(naming->run->capture,
					   choose_name(naming->run->capture, stretch, &work.kind));
	if (!text || stretch->in_python)
		return KT_OK;
	if (kt_name_is_communication(text)) {
		struct kt_idle *idle = naming->run->devices.items[stretch->device_index].idle;
		idle[KT_CAUSE_HOST].total_ns -= work.total_ns;
		idle[KT_CAUSE_COMMUNICATION].total_ns += work.total_ns;
		note_longest(&idle[KT_CAUSE_COMMUNICATION].longest, &stretch->place);
		return KT_OK;
	}
	bool code = work.kind &&
		    (strcmp(work.kind, "function") == 0 || strcmp(work.kind, "sample") == 0);
	KT_AUTOFREE char *brief = KT_TRY_ALLOC(code ? kt_short_name(text) : strdup(text), err);
	/* Each step's marker may have a number of its own. */
	KT_AUTO(kt_buffer_free) struct kt_buffer stem = { 0 };
	bool is_marker = kt_text_equals(work.kind, "marker") || kt_text_equals(work.kind, "range");
	if (is_marker)
		kt_marker_stem(&stem, text);
	KT_TRY(kt_buffer_status(&stem, err));
	work.name = is_marker ? (const char *)stem.data : brief;
	work.activity = kt_host_activity_of(text);
	work.awaits_workers = kt_host_awaits_workers(text);
	return add_named(naming, work, err);
}

static bool is_plain_line(const struct kt_host_work *work)
{
	return work->interval_ns && work->activity == KT_HOST_OTHER;
}

/* The lines' times are estimates from readings, and must fit in the wait that was measured. */
static void fit_lines(kt_host_work_list *named, const struct kt_steps *steps)
{
	int64_t steady = steps->count - steps->warm_up_count;
	if (!steps->count || steps->sum.number < KT_MAX(steady - 1, 1))
		return;
	double lines_ns = 0, left_ns = (double)steps->sum.idle_ns[KT_CAUSE_HOST] * (double)steady /
				       (double)steps->sum.number;
	for (size_t i = 0; i < named->count; i++)
		if (is_plain_line(&named->items[i]))
			lines_ns += (double)named->items[i].steady_ns;
		else
			left_ns -= (double)named->items[i].steady_ns;
	KT_EACH_ITEM (struct kt_host_work, work, named) {
		if (!is_plain_line(work) || !work->steady_ns)
			continue;
		if (work->steady_ns / LEAST_READINGS < work->interval_ns - work->interval_ns / 6)
			work->steady_ns = 0;
		else if (lines_ns > left_ns)
			work->steady_ns = (int64_t)((double)work->steady_ns * KT_MAX(left_ns, 0.0) /
						    lines_ns);
	}
}

static int most_time_first(const void *left, const void *right)
{
	const struct kt_host_work *a = left, *b = right;
	return KT_ORDER(b->total_ns, a->total_ns) ?: strcmp(a->name, b->name);
}

/* It also moves what proves to be communication to that cause. */
static enum kt_status finish(void *self, struct kt_run *run, void *result, struct kt_error *err)
{
	struct search *search = self;
	kt_host_work_list *named = result;
	if (!search->list.count)
		return KT_OK;
	kt_vec_sort(&search->list, by_middle);
	KT_TRY(kt_run_each_region(run, offer_region, search, err));
	KT_TRY(ask_samples(search, run->capture, err));
	discount_samples(search, run->capture);
	struct naming naming = { search, run, named };
	KT_TRY(ask_python(&naming, err));
	for (size_t i = 0; i < search->list.count; i++)
		KT_TRY(name_stretch(&naming, &search->list.items[i], err));
	fit_lines(named, search->steps);
	kt_vec_sort(named, most_time_first);
	return KT_OK;
}

const struct kt_pass kt_pass_host_work = { sizeof(struct search), open_search, add_work, finish,
					   close_search };
