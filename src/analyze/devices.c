#include "analyze/devices.h"

#include <string.h>

struct kt_lane {
	struct kt_cover alone[KT_ACTIVITY_COUNT];
	struct kt_cover compute_or_copy, compute_or_collective; /* from the first collective on */
	int64_t longest_ns[KT_CAUSE_COUNT];
	int64_t usual_thread;
	struct kt_own_cost cost;
	bool has_collectives, last_collective, last_counted, compiles_late;
};

static enum kt_status add_device(struct kt_device_clock *clock, int64_t number,
				 const struct kt_device *properties, struct kt_error *err)
{
	struct kt_device_time device = { number,
					 kt_capture_text(clock->launches->capture,
							 properties->name),
					 *properties,
					 .pid = KT_NULL,
					 .start_ns = KT_NULL,
					 .end_ns = KT_NULL };
	KT_TRY(kt_map_put(&clock->lane_by_device, (uint64_t)number, clock->lanes.count, err));
	KT_TRY(kt_vec_push(clock->devices, device, err));
	struct kt_lane lane = { .usual_thread = -1,
				.cost = kt_own_cost_of(clock->launches->capture, properties) };
	const char *kind = kt_capture_text(clock->launches->capture, properties->kind);
	lane.compiles_late = kind && strcmp(kind, "cpu") == 0;
	return kt_vec_push(&clock->lanes, lane, err);
}

enum kt_status kt_device_clock_open(struct kt_device_clock *clock, struct kt_error *err)
{
	const struct kt_capture *capture = clock->launches->capture;
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_device) rows = { 0 };
	KT_TRY(kt_scan_load(capture, KT_TABLE_devices, &rows, err));
	for (size_t i = 0; i < rows.count; i++)
		KT_TRY(add_device(clock, rows.items[i].device, &rows.items[i], err));
	if (kt_is_own_recording(capture))
		KT_TRY(kt_observed_read(&clock->observed, capture, err));
	return kt_vec_resize(&clock->launched, kt_capture_text_count(capture), err);
}

void kt_device_clock_close(struct kt_device_clock *clock)
{
	kt_vec_free(&clock->lanes);
	kt_map_free(&clock->lane_by_device);
	kt_observed_free(&clock->observed);
	kt_vec_free(&clock->launched);
	kt_vec_free(&clock->work.verdict.stretches);
}

static bool is_first_launch(struct kt_device_clock *clock, const struct kt_event *work)
{
	if (work->activity == KT_COPY || work->name == KT_NULL)
		return false;
	uint64_t *lanes = &clock->launched.items[work->name],
		 bit = UINT64_C(1) << clock->work.device_index % 64;
	bool first = !(*lanes & bit);
	*lanes |= bit;
	return first;
}

/* A time too far from the device's first to be of the same run is as bad as a negative span. */
static bool is_placeable(const struct kt_device_time *device, const struct kt_event *work)
{
	return kt_span_is_sound(work->start_ns, work->end_ns) &&
	       (device->start_ns == KT_NULL || kt_span_is_sound(device->start_ns, work->end_ns));
}

static void book_idle(struct kt_device_time *device, struct kt_lane *lane, enum kt_cause cause,
		      int64_t ns, const struct kt_place *place)
{
	device->idle_ns += ns;
	device->idle[cause].total_ns += ns;
	if (ns > lane->longest_ns[cause]) {
		lane->longest_ns[cause] = ns;
		device->idle[cause].longest = *place;
	}
}

/*
 * Books a gap up to the end of the last pause in it, and leaves the rest. What the device waited
 * for before a pause is not known, since the work that came next was not recorded.
 */
static bool skip_pauses(const struct kt_periods *periods, struct kt_device_time *device,
			struct kt_lane *lane, struct kt_place *gap)
{
	struct kt_gaps pauses = kt_periods_gaps(periods, gap->pid);
	int64_t paused_ns = kt_gaps_cover_ns(pauses, gap->start_ns, gap->end_ns);
	if (!paused_ns)
		return false;
	size_t last =
		KT_PARTITION_POINT(i, pauses.count - 1, pauses.items[i + 1].start_ns < gap->end_ns);
	struct kt_place before = *gap;
	before.end_ns = gap->start_ns = KT_MIN(pauses.items[last].end_ns, gap->end_ns);
	device->unrecorded_ns += paused_ns;
	book_idle(device, lane, KT_CAUSE_UNKNOWN, before.end_ns - before.start_ns - paused_ns,
		  &before);
	return true;
}

static enum kt_status switch_device(struct kt_device_clock *clock, int64_t number,
				    struct kt_error *err)
{
	struct kt_work *work = &clock->work;
	const uint64_t *known = kt_map_find(&clock->lane_by_device, (uint64_t)number);
	work->device_index = known ? *known : clock->lanes.count;
	if (!known)
		KT_TRY(add_device(clock, number, &kt_device_null, err));
	work->device = clock->device = &clock->devices->items[work->device_index];
	clock->lane = &clock->lanes.items[work->device_index];
	work->gap.place.device = number;
	work->gap.cost = &clock->lane->cost;
	work->gap.compiles_late = clock->lane->compiles_late;
	return KT_OK;
}

enum kt_status kt_device_clock_place(struct kt_device_clock *clock, const struct kt_event *event,
				     struct kt_error *err)
{
	struct kt_work *work = &clock->work;
	struct kt_idle_gap *gap = &work->gap;
	if (!clock->device || gap->place.device != event->device)
		KT_TRY(switch_device(clock, event->device, err));
	struct kt_device_time *device = clock->device;
	struct kt_lane *lane = clock->lane;
	work->event = event;
	work->placed = is_placeable(device, event);
	gap->place.start_ns = device->end_ns;
	gap->place.end_ns = event->start_ns;
	gap->place.pid = event->pid;
	gap->place.tid = KT_NULL;
	gap->correlation_id = event->correlation_id;
	gap->launch = NULL;
	gap->usual_thread = lane->usual_thread;
	gap->beside_collective = (event->activity == KT_COLLECTIVE) | lane->last_collective;
	gap->beside_counted = event->counted | lane->last_counted;
	gap->first_launch = work->placed && is_first_launch(clock, event);
	struct kt_verdict *verdict = &work->verdict;
	verdict->causes = verdict->stretches.count = verdict->freed = 0;
	work->observation = KT_UNOBSERVED;
	if (!work->placed)
		return KT_OK;
	KT_TRY(kt_launches_find(clock->launches, event, &work->gap.launch, err));
	if (clock->observed.runs.count && event->activity != KT_COPY && gap->launch &&
	    gap->launch->role == KT_CALL_LAUNCH)
		work->observation =
			kt_observed_how(&clock->observed, event->pid, event->dispatch_id);
	if (device->start_ns == KT_NULL || event->start_ns <= device->end_ns)
		return KT_OK;
	bool paused = clock->periods->gaps.count &&
		      skip_pauses(clock->periods, device, lane, &work->gap.place);
	if (work->gap.place.start_ns < event->start_ns)
		KT_TRY(kt_idle_gap_explain(clock->launches, &work->gap, verdict, err));
	if (work->observation == KT_OBSERVED_IN_OPERATOR)
		kt_verdict_excuse_launch(verdict, lane->cost.observing_ns);
	if (paused && verdict->causes >> KT_CAUSE_QUEUED & 1) { /* behind work from the pause */
		device->unrecorded_ns += verdict->ns[KT_CAUSE_QUEUED];
		verdict->ns[KT_CAUSE_QUEUED] = 0;
	}
	return KT_OK;
}

/* Until a device has had a collective, other sums stand for these two. */
static void start_overlaps(struct kt_lane *lane, const struct kt_device_time *device)
{
	if (lane->has_collectives)
		return;
	lane->compute_or_copy = (struct kt_cover){ device->busy_ns, device->end_ns };
	lane->compute_or_collective = lane->alone[KT_COMPUTE];
}

static void book_overlaps(struct kt_lane *lane, const struct kt_device_time *device,
			  const struct kt_event *event)
{
	start_overlaps(lane, device);
	lane->has_collectives = true;
	lane->last_collective = event->activity == KT_COLLECTIVE;
	if (event->activity != KT_COLLECTIVE)
		kt_cover_add(&lane->compute_or_copy, event->start_ns, event->end_ns);
	if (event->activity != KT_COPY)
		kt_cover_add(&lane->compute_or_collective, event->start_ns, event->end_ns);
}

void kt_device_clock_book(struct kt_device_clock *clock)
{
	const struct kt_work *work = &clock->work;
	const struct kt_event *event = work->event;
	struct kt_device_time *device = clock->device;
	struct kt_lane *lane = clock->lane;
	if (event->pid != device->pid)
		device->pid = device->dispatches || device->copies ? KT_NULL : event->pid;
	++*(event->activity == KT_COPY ? &device->copies : &device->dispatches);
	device->counted += event->counted;
	device->observed += work->observation != KT_UNOBSERVED;
	device->observed_in_operators += work->observation == KT_OBSERVED_IN_OPERATOR;
	if (!work->placed)
		return;
	for (unsigned causes = work->verdict.causes; causes; causes &= causes - 1)
		book_idle(device, lane, __builtin_ctz(causes),
			  work->verdict.ns[__builtin_ctz(causes)], &work->gap.place);
	int64_t start_ns = event->start_ns, end_ns = event->end_ns;
	if (lane->has_collectives || event->activity == KT_COLLECTIVE)
		book_overlaps(lane, device, event);
	if (device->start_ns == KT_NULL)
		device->start_ns = start_ns;
	device->busy_ns += KT_MAX(end_ns - KT_MAX(start_ns, device->end_ns), 0);
	device->end_ns = KT_MAX(device->end_ns, end_ns);
	device->kernel_ns += event->activity == KT_COMPUTE ? end_ns - start_ns : 0;
	kt_cover_add(&lane->alone[event->activity], start_ns, end_ns);
	lane->usual_thread = work->gap.launch ? work->gap.launch->thread : lane->usual_thread;
	lane->last_counted = event->counted;
}

void kt_device_clock_finish(struct kt_device_clock *clock, bool stretched)
{
	for (size_t i = 0; i < clock->lanes.count; i++) {
		struct kt_lane *lane = &clock->lanes.items[i];
		struct kt_device_time *device = &clock->devices->items[i];
		start_overlaps(lane, device);
		device->compute_ns = lane->alone[KT_COMPUTE].ns;
		device->copy_ns = lane->alone[KT_COPY].ns;
		device->collective_ns = lane->alone[KT_COLLECTIVE].ns;
		device->copy_overlap_ns =
			device->compute_ns + device->copy_ns - lane->compute_or_copy.ns;
		device->collective_overlap_ns =
			device->compute_ns + device->collective_ns - lane->compute_or_collective.ns;
		device->disturbed =
			device->counted || (stretched && (device->dispatches || device->copies));
	}
}
