#include "analyze/sweep.h"

#include "analyze/blame.h"
#include "analyze/stepper.h"
#include "analyze/tally.h"
#include "capture/ordered.h"

enum activity { COMPUTE, COPY, COLLECTIVE, ACTIVITY_COUNT };

struct work { /* a kernel or a copy */
	int64_t start_ns, end_ns, pid, correlation_id;
	enum activity activity;
	int symptom; /* that a copy shows, or -1 */
	bool to_host;
};

struct lane { /* what the sweep remembers of a device */
	int64_t at_ns, until_ns[ACTIVITY_COUNT];
	int64_t ns[1 << ACTIVITY_COUNT]; /* by the set of activities that were under way */
	int64_t longest_ns[KT_CAUSE_COUNT];
	int64_t usual_thread;
	struct work last;
};

struct stream { /* a table in order of time */
	const struct kt_tally_source *source;
	struct kt_ordered *ordered;
	struct kt_batch batch;
	size_t row;
	uint64_t rows_read;
	struct kt_tallier tallier;
	KT_VEC(uint8_t) roles; /* by tally: an activity for kernels, a role for calls */
};

struct sweep {
	struct kt_summary *summary;
	struct stream kernels, copies, calls;
	KT_VEC(struct lane) lanes; /* like the evidence, in the order of the summary's devices */
	kt_evidence_list *evidence;
	struct kt_map lane_by_device;
	size_t lane; /* the current one */
	struct kt_blame blame;
	int64_t to_device, to_host; /* cells */

	struct kt_stepper stepper;
	size_t next_bound;
	uint64_t history;
	int64_t turn_dispatches;     /* since the step began */
	struct kt_odometer turn_end; /* when it had had a usual turn's dispatches */
};

static void stream_close(struct stream *stream)
{
	kt_ordered_close(stream->ordered);
	kt_tallier_free(&stream->tallier);
	kt_vec_free(&stream->roles);
}

static void sweep_close(struct sweep *sweep)
{
	stream_close(&sweep->kernels);
	stream_close(&sweep->copies);
	stream_close(&sweep->calls);
	kt_vec_free(&sweep->lanes);
	kt_map_free(&sweep->lane_by_device);
	kt_blame_close(&sweep->blame);
	kt_stepper_free(&sweep->stepper);
}

static enum kt_status stream_refill(struct stream *stream, struct kt_error *err)
{
	stream->rows_read += stream->batch.rows;
	stream->row = 0;
	return kt_ordered_next(stream->ordered, &stream->batch, err);
}

static enum kt_status stream_advance(struct stream *stream, struct kt_error *err)
{
	return ++stream->row < stream->batch.rows ? KT_OK : stream_refill(stream, err);
}

static enum kt_status stream_open(struct stream *stream, const struct kt_capture *capture,
				  const struct kt_tally_source *source, uint64_t more_columns,
				  struct kt_tallies *tallies, struct kt_error *err)
{
	stream->source = source;
	stream->tallier = (struct kt_tallier){ capture, tallies };
	KT_TRY(kt_ordered_open(capture, source->table, kt_tally_columns(source) | more_columns,
			       &stream->ordered, err));
	return stream_refill(stream, err);
}

static enum kt_status stream_finish(struct stream *stream, struct kt_summary *summary,
				    struct kt_error *err)
{
	if (stream->rows_read < kt_capture_rows(summary->capture, stream->source->table))
		KT_TRY(kt_tallier_scan(&stream->tallier, stream->source, true, err));
	return kt_tallies_finish(stream->tallier.tallies, summary, err);
}

static enum kt_status add_lane(struct sweep *sweep, struct kt_error *err)
{
	size_t index = sweep->lanes.count;
	struct lane lane = { .until_ns = { INT64_MIN, INT64_MIN, INT64_MIN }, .usual_thread = -1 };
	KT_TRY(kt_vec_push(&sweep->lanes, lane, err));
	KT_TRY(kt_vec_resize(sweep->evidence, index + 1, err));
	return kt_map_put(&sweep->lane_by_device, (uint64_t)sweep->summary->devices.items[index].device,
			  index, err);
}

static enum kt_status switch_lane(struct sweep *sweep, int64_t device, struct kt_error *err)
{
	const uint64_t *known = kt_map_find(&sweep->lane_by_device, (uint64_t)device);
	sweep->lane = known ? *known : sweep->lanes.count;
	if (known)
		return KT_OK;
	struct kt_device_time fresh = { .device = device, .properties = kt_device_null,
					.start_ns = KT_NULL, .end_ns = KT_NULL };
	KT_TRY(kt_vec_push(&sweep->summary->devices, fresh, err));
	return add_lane(sweep, err);
}

static enum kt_status choose_lane(struct sweep *sweep, int64_t device, struct kt_error *err)
{
	if (sweep->lanes.count && sweep->summary->devices.items[sweep->lane].device == device)
		return KT_OK;
	return switch_lane(sweep, device, err);
}

/* Adds up who was at work on the device until `to_ns`. */
static void advance_lane(struct lane *lane, int64_t to_ns)
{
	while (lane->at_ns < to_ns) {
		unsigned active = 0;
		int64_t next_ns = to_ns;
		for (int activity = 0; activity < ACTIVITY_COUNT; activity++) {
			if (lane->until_ns[activity] <= lane->at_ns)
				continue;
			active |= 1U << activity;
			next_ns = KT_MIN(next_ns, lane->until_ns[activity]);
		}
		lane->ns[active] += next_ns - lane->at_ns;
		lane->at_ns = next_ns;
	}
}

static void finish_lane(struct lane *lane, struct kt_device_time *device)
{
	if (device->start_ns == KT_NULL)
		return;
	advance_lane(lane, device->end_ns);
	device->busy_ns = device->end_ns - device->start_ns - device->idle_ns;
	for (unsigned active = 1; active < KT_COUNT(lane->ns); active++) {
		int64_t ns = lane->ns[active], beside_ns = active >> COMPUTE & 1 ? ns : 0;
		device->compute_ns += beside_ns;
		if (active >> COPY & 1) {
			device->copy_ns += ns;
			device->copy_overlap_ns += beside_ns;
		}
		if (active >> COLLECTIVE & 1) {
			device->collective_ns += ns;
			device->collective_overlap_ns += beside_ns;
		}
	}
}

/* The symptom that this part of a gap shows, or -1. */
static int symptom_of(enum kt_cause cause, const struct kt_gap *gap, const struct work *last,
		      const struct work *next)
{
	switch (cause) {
	case KT_CAUSE_LAUNCH:
		return gap->launch && gap->launch->role == KT_CALL_LAUNCH ? KT_LATE_LAUNCHES : -1;
	case KT_CAUSE_SYNC:
		return KT_DRAINS;
	case KT_CAUSE_ALLOCATION:
		return KT_ALLOCATIONS;
	case KT_CAUSE_COPY:
		return next->symptom >= 0 ? next->symptom : last->symptom;
	default:
		return -1;
	}
}

static void book_gap(struct sweep *sweep, const struct kt_gap *gap, const struct kt_verdict *verdict,
		     const struct work *next)
{
	struct kt_device_time *device = &sweep->summary->devices.items[sweep->lane];
	struct kt_evidence *evidence = &sweep->evidence->items[sweep->lane];
	struct lane *lane = &sweep->lanes.items[sweep->lane];
	device->idle_ns += gap->place.end_ns - gap->place.start_ns;
	evidence->gaps_with_frees += verdict->freed;
	for (unsigned causes = verdict->causes; causes; causes &= causes - 1) {
		enum kt_cause cause = __builtin_ctz(causes);
		int64_t ns = verdict->ns[cause];
		device->idle[cause].total_ns += ns;
		if (ns > lane->longest_ns[cause]) {
			lane->longest_ns[cause] = ns;
			device->idle[cause].longest = gap->place;
		}
		int symptom = ns ? symptom_of(cause, gap, &lane->last, next) : -1;
		if (symptom < 0)
			continue;
		kt_symptom_add(&evidence->symptoms[symptom], &gap->place, ns);
		evidence->symptoms[symptom].count += cause != KT_CAUSE_COPY;
		evidence->drains_after_reading += symptom == KT_DRAINS && lane->last.to_host;
	}
}

/* The device's totals at a time no earlier than the start of its latest work. */
static void read_odometer(const struct kt_device_time *device, int64_t time_ns, struct kt_odometer *out)
{
	out->time_ns = time_ns;
	out->dispatches = device->dispatches;
	out->busy_ns = device->start_ns == KT_NULL
			       ? 0
			       : KT_MIN(time_ns, device->end_ns) - device->start_ns - device->idle_ns;
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
		out->idle_ns[cause] = device->idle[cause].total_ns;
}

/*
 * Begins each step whose marker precedes `launched_ns`. A step begins when its marker has and the
 * earlier steps' work is done, so a host that runs ahead does not make steps look short. The gap,
 * if there is one, is not yet booked, and is shared between the steps that it touches.
 */
static enum kt_status pass_markers(struct sweep *sweep, const struct kt_device_time *device,
				   int64_t launched_ns, const struct kt_gap *gap,
				   const struct kt_verdict *verdict, struct kt_error *err)
{
	const struct kt_step_plan *plan = &sweep->stepper.plan;
	for (; sweep->next_bound < plan->bounds_ns.count &&
	       plan->bounds_ns.items[sweep->next_bound] <= launched_ns;
	     sweep->next_bound++) {
		struct kt_odometer at;
		read_odometer(device, KT_MAX(plan->bounds_ns.items[sweep->next_bound], device->end_ns), &at);
		for (unsigned causes = verdict->causes; causes; causes &= causes - 1)
			at.idle_ns[__builtin_ctz(causes)] +=
				(int64_t)((__int128)verdict->ns[__builtin_ctz(causes)] *
					  (at.time_ns - gap->place.start_ns) /
					  (gap->place.end_ns - gap->place.start_ns));
		KT_TRY(kt_stepper_cut(&sweep->stepper, &at, err));
	}
	return KT_OK;
}

/* Explains the gap before the work, if there is one, and then makes the device busy with it. */
static enum kt_status add_work(struct sweep *sweep, const struct work *work, struct kt_error *err)
{
	struct kt_device_time *device = &sweep->summary->devices.items[sweep->lane];
	struct lane *lane = &sweep->lanes.items[sweep->lane];
	const struct kt_step_plan *plan = &sweep->stepper.plan;
	struct kt_gap gap = {
		.place = { device->end_ns, work->start_ns, device->device, work->pid, KT_NULL },
		.device_index = sweep->lane,
		.correlation_id = work->correlation_id,
		.launch = kt_blame_launch(&sweep->blame, work->pid, work->correlation_id),
		.usual_thread = lane->usual_thread,
		.beside_collective = work->activity == COLLECTIVE || lane->last.activity == COLLECTIVE,
	};
	struct kt_verdict verdict;
	verdict.causes = 0;
	if (device->start_ns != KT_NULL && work->start_ns > device->end_ns)
		kt_blame_gap(&sweep->blame, &gap, &verdict);
	if (plan->marker && device->device == plan->device && work->pid == plan->pid)
		KT_TRY(pass_markers(sweep, device, gap.launch ? gap.launch->start_ns : work->start_ns,
				    &gap, &verdict, err));
	if (verdict.causes)
		book_gap(sweep, &gap, &verdict, work);

	if (device->start_ns == KT_NULL)
		lane->at_ns = device->start_ns = work->start_ns;
	advance_lane(lane, work->start_ns);
	lane->until_ns[work->activity] = KT_MAX(lane->until_ns[work->activity], work->end_ns);
	device->end_ns = KT_MAX(device->end_ns, work->end_ns);
	lane->usual_thread = gap.launch ? gap.launch->thread : lane->usual_thread;
	lane->last = *work;
	return KT_OK;
}

/* A time that cannot belong to the same run as the device's first is as unsound as a negative span. */
static bool is_placeable(const struct kt_device_time *device, const struct work *work)
{
	return kt_span_is_sound(work->start_ns, work->end_ns) &&
	       (device->start_ns == KT_NULL || kt_span_is_sound(device->start_ns, work->end_ns));
}

static enum kt_status follow_sequence(struct sweep *sweep, const struct kt_device_time *device,
				      int64_t name, int64_t start_ns, struct kt_error *err)
{
	const struct kt_step_plan *plan = &sweep->stepper.plan;
	if (name == plan->anchor_name && (sweep->history & plan->mask) == plan->anchor) {
		struct kt_odometer at;
		read_odometer(device, start_ns, &at);
		KT_TRY(kt_stepper_cut(&sweep->stepper, &at, err));
		sweep->turn_dispatches = 0;
	}
	sweep->history = kt_step_history(sweep->history, name);
	if (++sweep->turn_dispatches == plan->period) {
		read_odometer(device, device->end_ns, &sweep->turn_end);
		sweep->turn_end.dispatches++;
	}
	return KT_OK;
}

static enum kt_status add_kernel(struct sweep *sweep, struct kt_error *err)
{
	struct stream *stream = &sweep->kernels;
	const struct kt_kernel_columns *kernels = &stream->batch.kernels;
	size_t row = stream->row;
	uint32_t index;
	KT_TRY(kt_tallier_find(&stream->tallier, kernels->name[row], KT_NULL, &index, err));
	struct kt_tally *tally = &sweep->summary->kernels.list.items[index];
	if (index == stream->roles.count) {
		bool collective = kt_role_is_communication(tally->name);
		tally->kind = collective ? "collective" : NULL;
		KT_TRY(kt_vec_push(&stream->roles, collective ? COLLECTIVE : COMPUTE, err));
	}
	struct work work = { kernels->start_ns[row], kernels->end_ns[row], kernels->pid[row],
			     kernels->correlation_id[row], stream->roles.items[index], -1 };
	bool counted = kernels->counted[row] == 1;
	kt_tally_add(tally, work.start_ns, work.end_ns, counted);

	KT_TRY(choose_lane(sweep, kernels->device[row], err));
	struct kt_device_time *device = &sweep->summary->devices.items[sweep->lane];
	if (is_placeable(device, &work)) {
		const struct kt_step_plan *plan = &sweep->stepper.plan;
		KT_TRY(add_work(sweep, &work, err));
		if (plan->period && device->device == plan->device && work.pid == plan->pid)
			KT_TRY(follow_sequence(sweep, device, kernels->name[row], work.start_ns, err));
		if (work.activity == COMPUTE)
			sweep->evidence->items[sweep->lane].kernel_ns += work.end_ns - work.start_ns;
	}
	device->dispatches++;
	device->counted += counted;
	return stream_advance(stream, err);
}

/* Notes a sound copy between the host and the device. */
static void examine_transfer(struct sweep *sweep, struct work *work, size_t row)
{
	const struct kt_copy_columns *copies = &sweep->copies.batch.copies;
	struct kt_evidence *evidence = &sweep->evidence->items[sweep->lane];
	int64_t bytes = copies->bytes[row], ns = work->end_ns - work->start_ns;
	if (bytes > KT_TINY_COPY_BYTES && copies->pageable[row] != 1) {
		if (copies->pageable[row] == 0 && bytes >= 1 << 20) {
			evidence->pinned_bytes += bytes;
			evidence->pinned_ns += ns;
		}
		return;
	}
	work->symptom = bytes > KT_TINY_COPY_BYTES ? KT_PAGEABLE_COPIES : KT_TINY_COPIES;
	struct kt_symptom *symptom = &evidence->symptoms[work->symptom];
	struct kt_place place = { work->start_ns, work->end_ns, copies->device[row], work->pid, copies->tid[row] };
	kt_symptom_add(symptom, &place, ns);
	symptom->count++;
	symptom->bytes += bytes;
}

static enum kt_status add_copy(struct sweep *sweep, struct kt_error *err)
{
	struct stream *stream = &sweep->copies;
	const struct kt_copy_columns *copies = &stream->batch.copies;
	size_t row = stream->row;
	KT_TRY(kt_tallier_add(&stream->tallier, stream->source, &stream->batch, row, err));
	KT_TRY(choose_lane(sweep, copies->device[row], err));
	struct kt_device_time *device = &sweep->summary->devices.items[sweep->lane];
	struct work work = { copies->start_ns[row], copies->end_ns[row], copies->pid[row],
			     copies->correlation_id[row], COPY, -1, copies->kind[row] == sweep->to_host };
	device->copies++;
	if (is_placeable(device, &work)) {
		if (copies->bytes[row] >= 0 && (work.to_host || copies->kind[row] == sweep->to_device))
			examine_transfer(sweep, &work, row);
		KT_TRY(add_work(sweep, &work, err));
	}
	return stream_advance(stream, err);
}

/* Takes in the calls that start by `until_ns`. */
static enum kt_status add_calls(struct sweep *sweep, int64_t until_ns, struct kt_error *err)
{
	struct stream *stream = &sweep->calls;
	const struct kt_call_columns *calls = &stream->batch.calls;
	while (stream->batch.rows && calls->start_ns[stream->row] <= until_ns) {
		size_t row = stream->row;
		uint32_t index;
		KT_TRY(kt_tallier_find(&stream->tallier, calls->name[row], calls->domain[row], &index, err));
		struct kt_tally *tally = &sweep->summary->calls.list.items[index];
		if (index == stream->roles.count)
			KT_TRY(kt_vec_push(&stream->roles, kt_role_of_call(tally->name), err));
		struct kt_recent_call call = { calls->start_ns[row], calls->end_ns[row],
					       calls->correlation_id[row], .name = calls->name[row],
					       .role = stream->roles.items[index] };
		kt_tally_add(tally, call.start_ns, call.end_ns, false);
		if (kt_span_is_sound(call.start_ns, call.end_ns))
			KT_TRY(kt_blame_add_call(&sweep->blame, calls->pid[row], calls->tid[row], call, err));
		KT_TRY(stream_advance(stream, err));
	}
	return KT_OK;
}

static enum kt_status merge(struct sweep *sweep, struct kt_error *err)
{
	const struct stream *kernels = &sweep->kernels, *copies = &sweep->copies;
	while (kernels->batch.rows || copies->batch.rows) {
		int64_t kernel_ns = kernels->batch.rows ? kernels->batch.kernels.start_ns[kernels->row] : INT64_MAX;
		int64_t copy_ns = copies->batch.rows ? copies->batch.copies.start_ns[copies->row] : INT64_MAX;
		KT_TRY(add_calls(sweep, KT_MIN(kernel_ns, copy_ns), err));
		KT_TRY(kernels->batch.rows && kernel_ns <= copy_ns ? add_kernel(sweep, err)
								   : add_copy(sweep, err));
	}
	return add_calls(sweep, INT64_MAX, err);
}

static enum kt_status finish_steps(struct sweep *sweep, struct kt_error *err)
{
	const struct kt_step_plan *plan = &sweep->stepper.plan;
	const uint64_t *lane = kt_map_find(&sweep->lane_by_device, (uint64_t)plan->device);
	const struct kt_device_time none = { .start_ns = KT_NULL, .end_ns = KT_NULL };
	const struct kt_device_time *device = lane ? &sweep->summary->devices.items[*lane] : &none;
	if (device->counted) /* its steps show the counters' cost, not the program's */
		return KT_OK;
	KT_TRY(pass_markers(sweep, device, INT64_MAX, &(struct kt_gap){ 0 }, &(struct kt_verdict){ 0 }, err));
	if (plan->period && sweep->turn_dispatches >= plan->period) /* else the last is not whole */
		KT_TRY(kt_stepper_cut(&sweep->stepper, &sweep->turn_end, err));
	return kt_stepper_finish(&sweep->stepper, sweep->summary, err);
}

static enum kt_status sweep_open(struct sweep *sweep, struct kt_error *err)
{
	struct kt_summary *summary = sweep->summary;
	const struct kt_capture *capture = summary->capture;
	sweep->to_device = kt_capture_find_text(capture, "host_to_device");
	sweep->to_host = kt_capture_find_text(capture, "device_to_host");
	while (sweep->lanes.count < summary->devices.count)
		KT_TRY(add_lane(sweep, err));
	KT_TRY(kt_blame_open(&sweep->blame, err));
	KT_TRY(kt_step_plan_make(&sweep->stepper.plan, summary, err));
	KT_TRY(stream_open(&sweep->kernels, capture, &kt_tally_kernels,
			   KT_BIT(kernel, pid) | KT_BIT(kernel, device) | KT_BIT(kernel, correlation_id),
			   &summary->kernels, err));
	KT_TRY(stream_open(&sweep->copies, capture, &kt_tally_copies,
			   KT_BIT(copy, pid) | KT_BIT(copy, device) | KT_BIT(copy, correlation_id) |
				   KT_BIT(copy, tid) | KT_BIT(copy, pageable),
			   &summary->copies, err));
	return stream_open(&sweep->calls, capture, &kt_tally_calls,
			   KT_BIT(call, pid) | KT_BIT(call, tid) | KT_BIT(call, correlation_id),
			   &summary->calls, err);
}

enum kt_status kt_sweep(struct kt_summary *summary, kt_evidence_list *evidence, struct kt_error *err)
{
	KT_AUTO(sweep_close) struct sweep sweep = { .summary = summary, .evidence = evidence };
	KT_TRY(sweep_open(&sweep, err));
	KT_TRY(merge(&sweep, err));
	for (size_t i = 0; i < sweep.lanes.count; i++) {
		finish_lane(&sweep.lanes.items[i], &summary->devices.items[i]);
		for (int symptom = 0; symptom < KT_SYMPTOM_COUNT; symptom++)
			kt_symptom_close(&evidence->items[i].symptoms[symptom]);
	}
	KT_TRY(stream_finish(&sweep.kernels, summary, err));
	KT_TRY(stream_finish(&sweep.copies, summary, err));
	KT_TRY(stream_finish(&sweep.calls, summary, err));
	KT_TRY(finish_steps(&sweep, err));
	return kt_host_work_name(summary, &sweep.blame.stretches, err);
}
