/* The pass that follows each device's memory. It watches the work only to learn where steps are. */
#include "analyze/pass.h"
#include "analyze/failure/aftermath.h"
#include "analyze/memory/owners.h"
#include "base/clock.h"
#include "model/each.h"
#include "model/memory_usage.h"
#include "model/rocprof_names.h"

#define POOL_READ_EVERY_NS (100 * KT_MS) /* at least, while it changes */

/* A program that dies of a refusal may still launch and allocate a little as it unwinds. */
enum { MOST_AFTER = 8 };
enum { MOST_LAYERS = 128 };

struct refusal { /* the last of a process */
	struct kt_allocation_failure row;
	int64_t later_work;  /* launched after it */
	int64_t held_bytes;  /* KT_NULL until the stream has come to it */
	int64_t later_rises; /* of its memory in use */
	bool granted;	     /* one of those was as large as the request */
};

struct follower { /* of one device */
	struct kt_memory_usage latest;
	size_t parts_begun;
	int64_t floors[KT_GROWTH_PARTS];  /* the least in use within each part */
	int64_t outside[KT_GROWTH_PARTS]; /* at its start */
	int64_t later_floor; /* after the steps, while the program still launched work */
};

struct watcher {
	const struct kt_steps *steps;
	struct kt_steps tensor_steps; /* which stand in where there are no kernels */
	struct kt_step_marks marks;
	KT_VEC(struct refusal) refusals;
	KT_VEC(struct follower) followers;
	int64_t refusal_count;
};

static enum kt_status add_refusal(struct watcher *watcher, const struct kt_allocation_failure *row,
				  struct kt_error *err)
{
	watcher->refusal_count++;
	struct refusal added = { *row, .held_bytes = KT_NULL };
	for (size_t i = 0; i < watcher->refusals.count; i++)
		if (watcher->refusals.items[i].row.pid == row->pid) {
			watcher->refusals.items[i] = added;
			return KT_OK;
		}
	return kt_vec_push(&watcher->refusals, added, err);
}

static enum kt_status open_watcher(void *self, struct kt_sweep *sweep, bool *watching,
				   struct kt_error *err)
{
	struct watcher *watcher = self;
	const struct kt_capture *capture = sweep->run->capture;
	watcher->steps = sweep->steps;
	watcher->marks.stepper = sweep->stepper;
	watcher->marks.ran_out = kt_capture_rows(capture, KT_TABLE_allocation_failures);
	struct kt_cursor_options options = { KT_TABLE_allocation_failures, .order = KT_ORDER_TIME };
	KT_EACH_ROW (struct kt_allocation_failure, row, capture, options, err)
		KT_TRY(add_refusal(watcher, row, err));
	*watching = watcher->refusals.count ||
		    (kt_capture_has_memory(capture) && !sweep->stepper->plan.kinds[0]);
	return KT_OK;
}

static void close_watcher(void *self)
{
	struct watcher *watcher = self;
	kt_step_marks_free(&watcher->marks);
	kt_vec_free(&watcher->refusals);
	kt_vec_free(&watcher->followers);
}

static enum kt_status add_work(void *self, const struct kt_work *work, struct kt_error *err)
{
	struct watcher *watcher = self;
	for (size_t i = 0; work->gap.launch && i < watcher->refusals.count; i++) {
		struct refusal *refusal = &watcher->refusals.items[i];
		refusal->later_work += refusal->row.pid == work->event->pid &&
				       refusal->row.time_ns < work->gap.launch->start_ns;
	}
	return watcher->marks.stepper->plan.kinds[0]
		       ? KT_OK
		       : kt_step_marks_add(&watcher->marks, work, err);
}

/* A part with no change in it keeps the level from before. */
static void begin_parts(struct follower *follower, const struct kt_step_marks *marks,
			int64_t now_ns)
{
	for (; follower->parts_begun < marks->part_count &&
	       marks->parts[follower->parts_begun].time_ns <= now_ns;
	     follower->parts_begun++) {
		follower->floors[follower->parts_begun] = follower->latest.used_bytes;
		follower->outside[follower->parts_begun] = follower->latest.outside_bytes;
	}
}

static void follow_floor(struct follower *follower, const struct kt_step_marks *marks,
			 int64_t now_ns, int64_t used_bytes, bool is_pool)
{
	if (!follower->parts_begun)
		return;
	int64_t *floor = &follower->floors[follower->parts_begun - 1];
	/* Before a pool's first reading it was not empty, but unread. */
	for (size_t part = 0;
	     !follower->latest.reserved_bytes && is_pool && part < follower->parts_begun; part++)
		follower->floors[part] = follower->floors[part] ?: used_bytes;
	if (now_ns < marks->parts[marks->part_count].time_ns)
		*floor = KT_MIN(*floor, used_bytes);
	else if (marks->seen && now_ns < marks->launch_ns)
		follower->later_floor = KT_MIN(follower->later_floor, used_bytes);
}

static void follow_refusals(struct watcher *watcher, const struct kt_memory_usage *before,
			    const struct kt_memory_usage *usage,
			    const struct kt_memory_change *change)
{
	int64_t rise = usage->used_bytes - before->used_bytes;
	KT_EACH_ITEM (struct refusal, refusal, &watcher->refusals) {
		if (refusal->row.device != usage->device)
			continue;
		if (change->time_ns <= refusal->row.time_ns) {
			refusal->held_bytes = usage->reserved_bytes + usage->outside_bytes;
		} else if (rise > 0 && change->pid == refusal->row.pid) {
			refusal->later_rises++;
			refusal->granted |= refusal->row.bytes > 0 && rise >= refusal->row.bytes;
		}
	}
}

struct peak_cells {
	int64_t phase, own_frame;
	int64_t held_bytes; /* by the program, when the driver's count was divided up */
};

static void follow_peaks(struct kt_device_memory *device, const struct kt_memory_usage *usage,
			 const struct kt_memory_change *change, struct peak_cells *cells)
{
	device->peak_reserved_bytes = KT_MAX(device->peak_reserved_bytes, usage->reserved_bytes);
	if (usage->used_bytes > device->peak_bytes) {
		device->peak_bytes = usage->used_bytes;
		device->peak_ns = change->time_ns;
		device->peak_pid = change->pid;
		device->outside_bytes = usage->outside_bytes;
		cells->phase = change->phase;
		cells->own_frame = change->own_frame;
	}
	if (!change->by_driver || !usage->device_bytes)
		return;
	device->device_bytes = KT_MAX(device->device_bytes, usage->device_bytes);
	/* An early reading may find the context half made, and a late one half gone. */
	int64_t held = usage->reserved_bytes + usage->outside_bytes;
	if (!held || held < cells->held_bytes ||
	    (usage->process_bytes ?: usage->device_bytes) <= held)
		return;
	cells->held_bytes = held;
	device->context_bytes = (usage->process_bytes ?: usage->device_bytes) - held;
	device->others_bytes = usage->process_bytes
				       ? KT_MAX(usage->device_bytes - usage->process_bytes, 0)
				       : KT_NULL;
}

static enum kt_status follow_devices(struct watcher *watcher, struct kt_run *run,
				     struct kt_memory *memory, struct kt_error *err)
{
	KT_AUTO(kt_memory_stream_close) struct kt_memory_stream stream = { 0 };
	KT_AUTO(kt_vec_free) KT_VEC(struct peak_cells) cells = { 0 };
	KT_TRY(kt_memory_stream_open(&stream, run->capture, err));
	for (const struct kt_memory_change *change;;) {
		KT_TRY(kt_memory_stream_next(&stream, &change, err));
		if (!change)
			break;
		while (memory->devices.count <= change->index) {
			struct kt_device_memory device = { .device_bytes = KT_NULL,
							   .context_bytes = KT_NULL,
							   .others_bytes = KT_NULL };
			struct follower follower = { .later_floor = INT64_MAX };
			KT_TRY(kt_vec_push(&watcher->followers, follower, err));
			KT_TRY(kt_vec_push(&cells, ((struct peak_cells){ KT_NULL, KT_NULL }), err));
			KT_TRY(kt_vec_push(&memory->devices, device, err));
		}
		const struct kt_memory_usage *usage = &stream.devices.items[change->index];
		struct follower *follower = &watcher->followers.items[change->index];
		begin_parts(follower, &watcher->marks, change->time_ns);
		follow_floor(follower, &watcher->marks, change->time_ns, usage->used_bytes,
			     usage->pool);
		follow_refusals(watcher, &follower->latest, usage, change);
		follow_peaks(&memory->devices.items[change->index], usage, change,
			     &cells.items[change->index]);
		follower->latest = *usage;
	}
	for (size_t i = 0; i < cells.count; i++) {
		struct kt_device_memory *device = &memory->devices.items[i];
		device->device = stream.devices.items[i].device;
		device->pool = stream.devices.items[i].pool;
		device->peak_phase = kt_capture_text(run->capture, cells.items[i].phase);
		KT_TRY(kt_memory_line(run, cells.items[i].own_frame, &device->peak_line, err));
	}
	return KT_OK;
}

/* A part that falls between two readings of a pool shows no rise. */
static bool is_read_too_seldom(const struct kt_step_marks *marks, const int64_t *levels)
{
	size_t count = marks->part_count;
	double all_ns = (double)marks->parts[count].time_ns - (double)marks->parts[0].time_ns;
	return levels[count - 1] > levels[0] && all_ns / (double)count < 2.0 * POOL_READ_EVERY_NS;
}

static void measure_growth(struct kt_device_memory *device, struct follower *follower,
			   const struct watcher *watcher, bool paused)
{
	const struct kt_steps *steps = watcher->steps;
	struct kt_step_marks counted = watcher->marks, *marks = &counted;
	/* A release that falls in a pause is not seen. A pool's readings need no history. */
	if (!marks->part_count || (paused && !device->pool))
		return;
	begin_parts(follower, marks, INT64_MAX);
	size_t last = marks->part_count - 1;
	double step_ns = ((double)steps->steady.end_ns - (double)steps->steady.start_ns) /
			 (double)(steps->count - steps->warm_up_count);
	if (paused) /* steps went on unrecorded, as between a continuous recording's windows */
		kt_step_marks_count_by_time(
			marks, step_ns = (double)KT_MAX(steps->typical.duration_ns, 1));
	const int64_t *levels = follower->floors;
	int64_t growth = kt_step_marks_growth(marks, levels),
		outside = paused ? 0 : kt_step_marks_growth(marks, follower->outside);
	/* The layers of one pass can look like steps, but the work after them gives it back. */
	if (follower->later_floor < levels[0] / 2 + levels[last] / 2)
		growth = 0;
	else if (!growth && !outside && device->pool && is_read_too_seldom(marks, levels))
		return;
	if ((device->grows_outside = outside > growth))
		levels = follower->outside;
	device->growth_per_step_bytes = growth = KT_MAX(growth, outside);
	device->first_step = paused ? KT_NULL : marks->parts[0].steps_before + 1;
	device->last_step = paused ? KT_NULL : marks->parts[last].steps_before + 1;
	device->first_bytes = levels[0];
	device->last_bytes = levels[last];
	if (!growth || device->capacity_bytes <= 0)
		return;
	int64_t taken = device->peak_bytes +
			KT_MAX(device->outside_bytes, follower->outside[last]) +
			KT_MAX(device->context_bytes, 0) + KT_MAX(device->others_bytes, 0);
	double left = (double)KT_MAX(device->capacity_bytes - taken, 0) / (double)growth;
	device->steps_left = (int64_t)left;
	device->time_left_ns = (int64_t)KT_CLAMP(left * step_ns, 0, 0x1p62);
}

/* A trace often ends with a forward pass, before any work gives its layers' activations back. */
static bool may_be_layers(const struct watcher *watcher, const struct kt_run *run)
{
	const struct kt_step_plan *plan = &watcher->marks.stepper->plan;
	return run->program.source && !plan->kinds[0] && !plan->turns.certain &&
	       watcher->steps->count <= MOST_LAYERS;
}

static int64_t capacity_of(const struct kt_run *run, int64_t device)
{
	for (size_t i = 0; device != KT_NULL && i < run->devices.count; i++)
		if (run->devices.items[i].device == device)
			return kt_sane_bytes(run->devices.items[i].properties.memory_bytes)
				       ?: KT_NULL;
	return KT_NULL;
}

static int by_number(const void *left, const void *right)
{
	const struct kt_device_memory *a = left, *b = right;
	return KT_ORDER((uint64_t)a->device, (uint64_t)b->device);
}

static void describe_devices(struct watcher *watcher, const struct kt_run *run,
			     struct kt_memory *memory)
{
	size_t kept = 0;
	for (size_t i = 0; i < memory->devices.count; i++) {
		struct kt_device_memory *device = &memory->devices.items[i];
		if (!device->peak_bytes) /* only others used it */
			continue;
		struct kt_gaps gaps = kt_periods_gaps(&run->periods, device->peak_pid);
		bool paused = watcher->steps->count &&
			      kt_gaps_cover_ns(gaps, watcher->steps->steady.start_ns,
					       watcher->steps->steady.end_ns);
		device->partial = !device->pool && (gaps.count || kt_run_lacks_start(run) ||
						    run->health.dropped_segments);
		if (device->partial) /* it would hold what was not seen */
			device->context_bytes = KT_NULL;
		device->capacity_bytes = capacity_of(run, device->device);
		device->when =
			kt_step_marks_find(&watcher->marks, device->peak_ns, &device->peak_step);
		/* JAX's pool is read only now and then. */
		bool is_rough = kt_text_equals(device->pool, "JAX") &&
				watcher->steps->typical.duration_ns < 500 * KT_MS;
		if (device->when != KT_PEAK_BEFORE && (paused || is_rough)) {
			device->when = KT_PEAK_UNKNOWN;
			device->peak_step = KT_NULL;
		}
		device->growth_per_step_bytes = device->steps_left = device->time_left_ns = KT_NULL;
		if (!may_be_layers(watcher, run))
			measure_growth(device, &watcher->followers.items[i], watcher, paused);
		memory->devices.items[kept++] = *device;
	}
	memory->devices.count = kept;
	kt_vec_sort(&memory->devices, by_number);
}

/* A child's status is often not known, and then the program's stands for it. */
static enum kt_status ended_badly(const struct kt_run *run, int64_t pid, bool *badly,
				  int64_t *end_ns, struct kt_error *err)
{
	*badly = run->program.exit_status > 0 || run->program.signal > 0;
	*end_ns = run->program.end_ns;
	KT_EACH_ROW (struct kt_process, process, run->capture, KT_WHOLE_TABLE(processes), err) {
		if (process->pid != pid)
			continue;
		*end_ns = process->end_ns;
		if (process->exit_status != KT_NULL || process->signal > 0)
			*badly = process->exit_status > 0 || process->signal > 0;
	}
	/* An imported trace does not say how its program ended, but it ends there too. */
	*badly |= run->program.source && !run->program.ending;
	return KT_OK;
}

static bool worked_on(const struct refusal *refusal)
{
	bool is_pool = refusal->row.used_bytes != KT_NULL;
	return refusal->later_work > MOST_AFTER || refusal->later_rises > MOST_AFTER ||
	       refusal->granted || (!is_pool && refusal->later_rises && refusal->later_work);
}

static enum kt_status is_fatal(const struct kt_run *run, const struct refusal *refusal, bool *fatal,
			       struct kt_error *err)
{
	int64_t end_ns;
	KT_TRY(ended_badly(run, refusal->row.pid, fatal, &end_ns, err));
	if (!*fatal)
		return KT_OK;
	enum kt_aftermath aftermath;
	KT_TRY(kt_aftermath_of(run->capture, refusal->row.pid, refusal->row.time_ns, end_ns,
			       &aftermath, err));
	*fatal = aftermath == KT_RAISED_NO_MEMORY ||
		 (aftermath == KT_ENDED_SOON && !worked_on(refusal));
	return KT_OK;
}

static enum kt_status judge_refusals(const struct watcher *watcher, const struct kt_run *run,
				     struct kt_memory *memory, struct kt_error *err)
{
	const struct refusal *chosen = NULL;
	KT_EACH_ITEM (const struct refusal, refusal, &watcher->refusals) {
		bool fatal;
		KT_TRY(is_fatal(run, refusal, &fatal, err));
		if (!chosen || fatal > memory->fatal ||
		    (fatal == memory->fatal &&
		     fatal == (refusal->row.time_ns < chosen->row.time_ns))) {
			chosen = refusal;
			memory->fatal = fatal;
		}
	}
	if (chosen) {
		memory->refusal = chosen->row;
		memory->held_bytes = chosen->held_bytes;
		memory->refusals = memory->fatal ? 0 : watcher->refusal_count;
	}
	for (size_t i = 0; memory->fatal && i < memory->devices.count; i++) {
		struct kt_device_memory *device = &memory->devices.items[i];
		if (device->device == memory->refusal.device && device->steps_left > 0 &&
		    memory->refusal.bytes <= device->growth_per_step_bytes + device->peak_bytes)
			device->steps_left = device->time_left_ns = 0;
	}
	return KT_OK;
}

static enum kt_status finish(void *self, struct kt_run *run, void *result, struct kt_error *err)
{
	struct watcher *watcher = self;
	struct kt_memory *memory = result;
	if (!watcher->steps->count && !run->kernels.count &&
	    kt_capture_rows(run->capture, KT_TABLE_tensors)) {
		watcher->steps = &watcher->tensor_steps;
		KT_TRY(kt_step_marks_read_tensors(&watcher->marks, run->capture,
						  &watcher->tensor_steps, err));
	}
	if (kt_capture_has_memory(run->capture)) {
		KT_TRY(kt_step_marks_finish(&watcher->marks, watcher->steps, err));
		KT_TRY(follow_devices(watcher, run, memory, err));
		describe_devices(watcher, run, memory);
	}
	KT_TRY(judge_refusals(watcher, run, memory, err));
	return kt_capture_rows(run->capture, KT_TABLE_tensors) && !run->options.without_profiles
		       ? kt_memory_read_owners(memory, run, &watcher->marks, err)
		       : KT_OK;
}

const struct kt_pass kt_pass_memory = { sizeof(struct watcher), open_watcher, add_work, finish,
					close_watcher };
