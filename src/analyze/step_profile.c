#include "analyze/step_profile.h"

#include <string.h>

#include "analyze/pass.h"
#include "analyze/step_names.h"
#include "analyze/step_plan.h"

enum { MOST_UNSTEPPED_DISPATCHES = 1 << 20, CALLS_AT_HAND = 1 << 16 };
#define MOST_LEAD_NS (2 * KT_SECOND) /* of the host over the device */

extern const struct kt_pass kt_pass_launchers;

struct launched { /* a kernel */
	int64_t launch_ns, ns, pid, tid;
};

struct reading {
	struct kt_step_profile *profile;
	const struct kt_place *steps;
	size_t count, at;
	struct kt_sweep sweep;
	void *launchers;
	bool named, scoped, marked;
	int64_t marker, range, host_to_host; /* cells */
	KT_VEC(struct kt_event) markers;
	KT_VEC(struct launched) launched;
};

static void reading_free(struct reading *reading)
{
	if (reading->launchers)
		kt_pass_launchers.close(reading->launchers);
	free(reading->launchers);
	kt_launches_free(&reading->sweep.launches);
	kt_scopes_free(&reading->sweep.scopes);
	kt_vec_free(&reading->markers);
	kt_vec_free(&reading->launched);
}

void kt_step_profile_free(struct kt_step_profile *profile)
{
	kt_vec_free(&profile->kernels);
	kt_vec_free(&profile->copies);
	kt_vec_free(&profile->calls);
	kt_launcher_levels_free(&profile->launchers);
	kt_vec_free(&profile->markers);
}

static void add_to(kt_step_sums *sums, int64_t *all_ns, const struct kt_tallies *tallies,
		   const struct kt_event *event)
{
	const struct kt_tally *tally = kt_tallies_named(tallies, event->name);
	if (!tally)
		return;
	struct kt_step_sum *sum = &sums->items[tally - tallies->list.items];
	sum->count++;
	sum->total_ns += event->end_ns - event->start_ns;
	sum->bytes += event->table == KT_TABLE_copies ? KT_MAX(event->bytes, 0) : 0;
	*all_ns += event->end_ns - event->start_ns;
}

static enum kt_status add_kernel(struct reading *reading, const struct kt_event *kernel,
				 struct kt_error *err)
{
	struct kt_step_profile *profile = reading->profile;
	const struct kt_tallies *tallies = &reading->sweep.run->kernels;
	const struct kt_tally *tally = kt_tallies_named(tallies, kernel->name);
	/* A time that the run's totals refused has a false end. */
	if (!tally || (!kernel->counted && kernel->end_ns - kernel->start_ns > tally->max_ns))
		return KT_OK;
	struct kt_launches *launches = &reading->sweep.launches;
	struct kt_work work = { kernel, .placed = true };
	KT_TRY(kt_launches_find(launches, kernel, &work.gap.launch, err));
	if (reading->named)
		KT_TRY(kt_pass_launchers.add_work(reading->launchers, &work, err));
	if (kernel->counted)
		return KT_OK;
	add_to(&profile->kernels, &profile->kernels_ns, tallies, kernel);
	if (!reading->marked || !work.gap.launch)
		return KT_OK;
	struct launched launched = { work.gap.launch->start_ns, kernel->end_ns - kernel->start_ns,
				     kernel->pid,
				     launches->threads.items[work.gap.launch->thread].tid };
	return kt_vec_push(&reading->launched, launched, err);
}

static enum kt_status add_event(struct reading *reading, const struct kt_event *event,
				struct kt_error *err)
{
	struct kt_step_profile *profile = reading->profile;
	struct kt_sweep *sweep = &reading->sweep;
	const struct kt_place *step = &reading->steps[reading->at];
	bool inside = event->start_ns >= step->start_ns;
	if (profile->steps && event->pid != step->pid && step->pid != KT_NULL)
		return KT_OK;
	if (event->table == KT_TABLE_regions)
		return event->kind == reading->marker || event->kind == reading->range
			       ? kt_vec_push(&reading->markers, *event, err)
			       : kt_scopes_add(&sweep->scopes, event, err);
	if (event->table == KT_TABLE_calls) {
		uint32_t scope = 0;
		struct kt_event within = *event;
		if (profile->steps) /* as a call that fails or hangs outlasts them */
			within.end_ns = KT_CLAMP(reading->steps[reading->count - 1].end_ns,
						 event->start_ns, event->end_ns);
		if (inside)
			add_to(&profile->calls, &profile->calls_ns, &sweep->run->calls, &within);
		if (reading->scoped)
			KT_TRY(kt_scopes_find(&sweep->scopes, event, &scope, err));
		return reading->scoped || reading->marked
			       ? kt_launches_add(&sweep->launches, event, scope, err)
			       : KT_OK;
	}
	if (!inside || (profile->steps && event->device != step->device))
		return KT_OK;
	if (event->table == KT_TABLE_kernels)
		return add_kernel(reading, event, err);
	if (event->name != reading->host_to_host)
		add_to(&profile->copies, &profile->copies_ns, &sweep->run->copies, event);
	return KT_OK;
}

static enum kt_status add_events(struct reading *reading, struct kt_error *err)
{
	int64_t from_ns = reading->steps->start_ns,
		to_ns = reading->steps[reading->count - 1].end_ns;
	bool joined = reading->scoped || reading->marked;
	int64_t host_ns =
		from_ns - (joined && from_ns > INT64_MIN + MOST_LEAD_NS ? MOST_LEAD_NS : 0);
	const struct kt_event_table tables[] = {
		{ KT_TABLE_regions, .narrowed = true, .from_ns = host_ns, .to_ns = to_ns },
		{ KT_TABLE_calls, .narrowed = true, .from_ns = host_ns, .to_ns = to_ns },
		{ KT_TABLE_kernels, .narrowed = true, .from_ns = from_ns, .to_ns = to_ns },
		{ KT_TABLE_copies, .narrowed = true, .from_ns = from_ns, .to_ns = to_ns },
	};
	KT_EACH_EVENT (event, reading->sweep.run->capture, tables + !joined,
		       KT_COUNT(tables) - !joined, err) {
		if (event->start_ns >= to_ns)
			break;
		while (event->start_ns >= reading->steps[reading->at].end_ns)
			reading->at++;
		if (kt_span_is_sound(event->start_ns, event->end_ns))
			KT_TRY(add_event(reading, event, err));
	}
	return KT_OK;
}

static int by_launch(const void *left, const void *right)
{
	const struct launched *a = left, *b = right;
	return KT_ORDER(a->launch_ns, b->launch_ns);
}

static uint64_t thread_key(int64_t pid, int64_t tid)
{
	return (uint64_t)pid << 32 ^ (uint64_t)tid;
}

struct marking {
	struct kt_map threads; /* that launch kernels; 1 if they have the program's markers too */
	struct kt_pool stems;
	struct kt_map until_ns; /* by stem and thread: the end of the latest marker */
	struct kt_buffer stem;
};

static void marking_free(struct marking *marking)
{
	kt_map_free(&marking->threads);
	kt_pool_free(&marking->stems);
	kt_map_free(&marking->until_ns);
	kt_buffer_free(&marking->stem);
}

/* A thread with no markers of its own, such as autograd's, works for the one that has them. */
static enum kt_status add_marker(struct reading *reading, struct marking *marking,
				 const struct kt_event *marker, size_t first, struct kt_error *err)
{
	struct kt_run *run = reading->sweep.run;
	__auto_type markers = &reading->profile->markers;
	marking->stem.size = 0;
	kt_marker_stem(&marking->stem, kt_capture_text(run->capture, marker->name) ?: "(unnamed)");
	KT_TRY(kt_buffer_status(&marking->stem, err));
	uint32_t number;
	KT_TRY(kt_pool_add(&marking->stems, marking->stem.data, marking->stem.size, &number, err));
	KT_TRY(kt_vec_resize(markers, marking->stems.list.count, err));
	struct kt_marker_work *work = &markers->items[number];
	if (!work->name)
		KT_TRY(kt_pool_printf(&run->texts, &work->name, err, "%s", marking->stem.data));
	uint64_t key = thread_key(marker->pid, marker->tid) * 0x9e3779b97f4a7c15U + number;
	int64_t from_ns = (int64_t)kt_map_get(&marking->until_ns, key, INT64_MIN);
	if (marker->end_ns <= from_ns)
		return KT_OK;
	for (const struct launched *kernel = reading->launched.items + first;
	     kernel < reading->launched.items + reading->launched.count &&
	     kernel->launch_ns < marker->end_ns;
	     kernel++)
		if (kernel->pid == marker->pid && kernel->launch_ns >= from_ns &&
		    (kernel->tid == marker->tid ||
		     !*kt_map_find(&marking->threads, thread_key(kernel->pid, kernel->tid)))) {
			work->dispatches++;
			work->total_ns += kernel->ns;
		}
	return kt_map_put(&marking->until_ns, key, (uint64_t)marker->end_ns, err);
}

static int most_time_first(const void *left, const void *right)
{
	const struct kt_marker_work *a = left, *b = right;
	return KT_ORDER(b->total_ns, a->total_ns) ?: strcmp(a->name, b->name);
}

static enum kt_status add_markers(struct reading *reading, struct kt_error *err)
{
	const struct kt_capture *capture = reading->sweep.run->capture;
	KT_AUTO(marking_free) struct marking marking = { 0 };
	kt_vec_sort(&reading->launched, by_launch);
	const struct launched *launched = reading->launched.items;
	for (size_t i = 0; i < reading->launched.count; i++)
		KT_TRY(kt_map_put(&marking.threads, thread_key(launched[i].pid, launched[i].tid), 0,
				  err));
	KT_EACH_ITEM (const struct kt_event, marker, &reading->markers) {
		uint64_t *own = kt_map_find(&marking.threads, thread_key(marker->pid, marker->tid));
		if (own && !*own)
			*own = !kt_name_is_library_range(kt_capture_text(capture, marker->name)
								 ?: "");
	}
	for (size_t i = 0, first = 0; i < reading->markers.count; i++) {
		const struct kt_event *marker = &reading->markers.items[i];
		while (first < reading->launched.count &&
		       launched[first].launch_ns < marker->start_ns)
			first++;
		if (first < reading->launched.count && launched[first].launch_ns < marker->end_ns &&
		    kt_map_find(&marking.threads, thread_key(marker->pid, marker->tid)))
			KT_TRY(add_marker(reading, &marking, marker, first, err));
	}
	__auto_type markers = &reading->profile->markers;
	kt_vec_sort(markers, most_time_first);
	while (markers->count && !markers->items[markers->count - 1].total_ns)
		markers->count--;
	return KT_OK;
}

enum kt_status kt_step_profile_read(struct kt_step_profile *profile, struct kt_run *run,
				    const struct kt_place *steps, size_t count,
				    struct kt_error *err)
{
	static const struct kt_place always = { INT64_MIN, INT64_MAX };
	const struct kt_capture *capture = run->capture;
	KT_AUTO(reading_free)
	struct reading reading = {
		profile,
		count ? steps : &always,
		count ?: 1,
		.sweep = { run,
			   { capture, CALLS_AT_HAND },
			   { kt_capture_find_text(capture, "operator") } },
		.marked = kt_tallies_have_kind(&run->regions, "marker") ||
			  kt_tallies_have_kind(&run->regions, "range"),
		.marker = kt_capture_find_text(capture, "marker"),
		.range = kt_capture_find_text(capture, "range"),
		.host_to_host = kt_capture_find_text(capture, "host_to_host"),
	};
	profile->steps = (int64_t)count;
	if (!run->kernels.count ||
	    (!count && (!reading.marked || run->kernels.count > MOST_UNSTEPPED_DISPATCHES))) {
		profile->steps = 0;
		return KT_OK;
	}
	KT_TRY(kt_vec_resize(&profile->kernels, run->kernels.list.count, err));
	KT_TRY(kt_vec_resize(&profile->copies, run->copies.list.count, err));
	KT_TRY(kt_vec_resize(&profile->calls, run->calls.list.count, err));
	reading.launchers = KT_TRY_ALLOC(calloc(1, kt_pass_launchers.state_bytes), err);
	KT_TRY(kt_pass_launchers.open(reading.launchers, &reading.sweep, &reading.named, err));
	reading.named &= count > 0;
	reading.scoped = reading.named && kt_tallies_have_kind(&run->regions, "operator");
	profile->launchers.steps = profile->steps;
	KT_TRY(add_events(&reading, err));
	KT_TRY(kt_pass_launchers.finish(reading.launchers, run, &profile->launchers, err));
	return add_markers(&reading, err);
}
