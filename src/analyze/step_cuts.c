/* The pass that follows the plan's device, and tells the stepper where each step begins. */
#include "analyze/pass.h"
#include "analyze/steps.h"

enum { MOST_CALLS_BACK = 64, FIRST_DISPATCHES = 4 };

struct cutter {
	struct kt_stepper stepper;
	const struct kt_launches *launches;
	bool backlog;		 /* the work so far was queued before the trace began */
	int64_t dispatches;	 /* of the plan's device and process */
	struct kt_cover kernels; /* of that device */
	uint64_t history;
	size_t next_bound;
	int64_t started_id; /* of the latest launch whose work has started */

	int64_t latest_id, latest_name;
	int64_t turn_start, rare; /* the dispatch that began the step; its rare kernels */
	int latest_kind;
	bool first;
	int64_t turn_rare;
	int64_t next_look; /* the next dispatch that may matter without being an anchor */
	struct kt_device_totals turn_end; /* when it had had a usual turn's dispatches */
	struct kt_step_row inner;	  /* the open turn of the level below, if it has a name */
};

static enum kt_status open_cutter(void *self, struct kt_sweep *sweep, bool *watching,
				  struct kt_error *err)
{
	struct cutter *cutter = self;
	struct kt_step_plan *plan = &cutter->stepper.plan;
	KT_TRY(kt_step_plan_make(plan, sweep->run, err));
	cutter->stepper.pauses = kt_periods_gaps(&sweep->run->periods, plan->pid);
	cutter->stepper.trims = kt_capture_meta(sweep->run->capture, "scope_by");
	cutter->stepper.listing = sweep->run->options.list_steps;
	cutter->launches = &sweep->launches;
	sweep->stepper = &cutter->stepper;
	cutter->backlog = plan->launched;
	cutter->latest_id = KT_NULL;
	*watching = plan->kinds[0] || plan->turns.step.period || cutter->stepper.listing;
	return KT_OK;
}

static void close_cutter(void *self)
{
	kt_stepper_free(&((struct cutter *)self)->stepper);
}

/* For a time that is not before the latest kernel's start. */
static int64_t kernel_ns_at(const struct cutter *cutter, int64_t time_ns)
{
	const struct kt_cover *kernels = &cutter->kernels;
	return kernels->ns -
	       (kernels->ns && kernels->until_ns > time_ns ? kernels->until_ns - time_ns : 0);
}

/* The device's totals at a time near the work. A gap is shared between the steps that it touches.
 */
static void read_totals(const struct cutter *cutter, const struct kt_work *work, int64_t time_ns,
			struct kt_device_totals *out)
{
	const struct kt_device_time *device = work->device;
	const struct kt_place *gap = &work->gap.place;
	int64_t work_ns =
		KT_MAX(device->end_ns, gap->end_ns); /* from when it adds to the busy time */
	out->time_ns = time_ns;
	out->dispatches = cutter->dispatches;
	out->observed = device->observed;
	out->observed_in_operators = device->observed_in_operators;
	out->busy_ns = device->busy_ns + (time_ns < device->end_ns ? time_ns - device->end_ns
					  : time_ns > work_ns	   ? time_ns - work_ns
								   : 0);
	out->kernel_ns = kernel_ns_at(cutter, time_ns);
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
		out->idle_ns[cause] = device->idle[cause].total_ns;
	for (unsigned causes = work->verdict.causes; causes && time_ns > gap->start_ns;
	     causes &= causes - 1) {
		int64_t ns = work->verdict.ns[__builtin_ctz(causes)];
		out->idle_ns[__builtin_ctz(causes)] +=
			time_ns >= gap->end_ns
				? ns
				: (int64_t)((__int128)ns * (time_ns - gap->start_ns) /
					    (gap->end_ns - gap->start_ns));
	}
}

/* Whether the work is a copy that starts before the kernel that was launched ahead of it. */
static bool overtakes(const struct cutter *cutter, const struct kt_work *work)
{
	const struct kt_launch *call = work->gap.launch;
	if (!call || call->role != KT_CALL_COPY)
		return false;
	for (int back = 0; call && back < MOST_CALLS_BACK; back++) {
		if (call->role == KT_CALL_LAUNCH || call->role == KT_CALL_GRAPH_LAUNCH)
			return call->correlation_id > cutter->started_id;
		call = kt_launches_recall(cutter->launches, call->previous);
	}
	return false;
}

/*
 * Begins each step whose marker precedes the work's launch. A step begins when its marker has and
 * the earlier steps' work is done, so a host that runs ahead does not make steps look short.
 */
__attribute__((noinline)) static enum kt_status
pass_markers(struct cutter *cutter, const struct kt_work *work, struct kt_error *err)
{
	const struct kt_step_plan *plan = &cutter->stepper.plan;
	int64_t launched_ns =
		work->gap.launch ? work->gap.launch->start_ns : work->gap.place.end_ns;
	for (; cutter->next_bound < plan->bounds.count; cutter->next_bound++) {
		const struct kt_step_bound *bound = &plan->bounds.items[cutter->next_bound];
		if (bound->time_ns > launched_ns || overtakes(cutter, work))
			break;
		/* A copy that is still running may be a later step's. */
		int64_t done_ns = KT_MIN(work->device->end_ns, work->gap.place.end_ns);
		if (cutter->kernels.ns)
			done_ns = KT_MAX(done_ns, cutter->kernels.until_ns);
		struct kt_device_totals at;
		read_totals(cutter, work, KT_MAX(bound->time_ns, done_ns), &at);
		KT_TRY(kt_stepper_cut(&cutter->stepper, &at,
				      cutter->next_bound ? bound[-1].kind : KT_NO_STEP, err));
		cutter->stepper.opens_outer = bound->opens_outer;
	}
	return KT_OK;
}

/* The first step's first work may wait behind work from before the trace, which has no record. */
static enum kt_status skip_unseen_backlog(struct cutter *cutter, const struct kt_work *work,
					  struct kt_error *err)
{
	int64_t start_ns = work->event->start_ns;
	if (cutter->next_bound != 1 || cutter->dispatches >= FIRST_DISPATCHES ||
	    !work->gap.launch ||
	    KT_MAX(work->gap.launch->end_ns, work->device->end_ns) + KT_MS > start_ns)
		return KT_OK;
	struct kt_device_totals at;
	read_totals(cutter, work, start_ns, &at);
	return kt_stepper_cut(&cutter->stepper, &at, KT_NO_STEP, err);
}

static bool follows_wait(const struct cutter *cutter, const struct kt_work *work)
{
	return kt_launch_follows_wait(cutter->launches, work->gap.launch, cutter->latest_id);
}

static bool is_anchor(const struct cutter *cutter, const struct kt_anchor *anchor,
		      const struct kt_work *work)
{
	return work->event->name == anchor->name &&
	       (cutter->history & anchor->mask) == anchor->history &&
	       (!anchor->after_wait || follows_wait(cutter, work));
}

/* Steps of another kind that follow the main kind begin a turn of the level above. */
static enum kt_status end_turn(struct cutter *cutter, const struct kt_device_totals *at,
			       struct kt_error *err)
{
	/* The first step may run all sorts of things once, and is still a step. */
	int kind = cutter->stepper.open && !cutter->first &&
		   kt_turn_is_other(&cutter->stepper.plan.turns,
				    at->dispatches - cutter->turn_start, cutter->rare);
	cutter->stepper.opens_outer = kind && !cutter->latest_kind;
	cutter->latest_kind = kind;
	cutter->first = !cutter->stepper.open && !cutter->stepper.plan.turns.opens_other;
	cutter->turn_start = at->dispatches;
	cutter->rare = 0;
	return kt_stepper_cut(&cutter->stepper, at, kind, err);
}

/* Other work begins where the program waited after a whole turn, and then did not begin the next.
 */
__attribute__((noinline)) static enum kt_status
follow_sequence(struct cutter *cutter, const struct kt_work *work, struct kt_error *err)
{
	const struct kt_turns *turns = &cutter->stepper.plan.turns;
	int64_t done = cutter->dispatches - cutter->turn_start;
	if (is_anchor(cutter, &turns->step, work) || cutter->dispatches == turns->opening ||
	    (done == turns->step.period && cutter->stepper.open && !cutter->first && turns->even &&
	     turns->step.after_wait && !cutter->rare && cutter->latest_name == turns->last_name &&
	     follows_wait(cutter, work))) {
		struct kt_device_totals at;
		read_totals(cutter, work, work->event->start_ns, &at);
		KT_TRY(end_turn(cutter, &at, err));
		done = 0;
	}

	if (done + 1 == turns->step.period) {
		int64_t end_ns = KT_MAX(work->event->end_ns,
					cutter->kernels.ns ? cutter->kernels.until_ns : INT64_MIN);
		read_totals(cutter, work, end_ns, &cutter->turn_end);
		cutter->turn_end.kernel_ns = kernel_ns_at(cutter, work->event->start_ns) + end_ns -
					     work->event->start_ns;
		cutter->turn_end.dispatches++;
		cutter->turn_rare = cutter->rare;
	}
	int64_t whole = cutter->turn_start + turns->step.period;
	cutter->next_look = cutter->dispatches < whole - 1 ? whole - 1 : whole;
	if (turns->opening > cutter->dispatches &&
	    (turns->opening < cutter->next_look || whole <= cutter->dispatches))
		cutter->next_look = turns->opening;
	return KT_OK;
}

/* A turn of the level below runs from its anchor to the end of a usual turn's last kernel. */
__attribute__((noinline)) static enum kt_status
follow_inner(struct cutter *cutter, const struct kt_work *work, struct kt_error *err)
{
	const struct kt_anchor *anchor = &cutter->stepper.plan.turns.inner;
	const struct kt_event *kernel = work->event;
	struct kt_step_row *row = &cutter->inner;
	if (is_anchor(cutter, anchor, work))
		*row = (struct kt_step_row){ row->number,
					     "inner",
					     kernel->start_ns,
					     kernel->end_ns,
					     -kernel_ns_at(cutter, kernel->start_ns),
					     .level = KT_LEVEL_INNER };
	row->end_ns = KT_MAX(row->end_ns, kernel->end_ns);
	if (!row->name || ++row->dispatches != anchor->period)
		return KT_OK;
	row->number++;
	row->kernel_ns += kernel_ns_at(cutter, kernel->start_ns) + row->end_ns - kernel->start_ns;
	return kt_vec_push(&cutter->stepper.rows, *row, err);
}

static enum kt_status add_own_work(struct cutter *cutter, const struct kt_work *work,
				   struct kt_error *err)
{
	const struct kt_step_plan *plan = &cutter->stepper.plan;
	if (cutter->backlog && !work->gap.launch)
		return KT_OK;
	if (plan->kinds[0]) {
		KT_TRY(pass_markers(cutter, work, err));
		KT_TRY(skip_unseen_backlog(cutter, work, err));
		if (work->gap.launch && work->gap.launch->role != KT_CALL_COPY)
			cutter->started_id =
				KT_MAX(cutter->started_id, work->event->correlation_id);
	}
	if (work->event->activity == KT_COPY)
		return KT_OK;
	cutter->backlog = false;
	if (plan->tuning.count && !plan->kinds[0] &&
	    kt_autotuning_covers(&plan->tuning, work->gap.launch ? work->gap.launch->start_ns
								 : work->event->start_ns))
		return KT_OK;
	int64_t name = work->event->name;
	if (!plan->kinds[0] && plan->turns.step.period) {
		if (name == plan->turns.step.name || cutter->dispatches == cutter->next_look)
			KT_TRY(follow_sequence(cutter, work, err));
		cutter->rare += plan->turns.rare.items[KT_MAX(name, -1) + 1];
		cutter->latest_name = name;
	}
	if (cutter->stepper.listing && plan->turns.inner.period)
		KT_TRY(follow_inner(cutter, work, err));
	cutter->history = kt_step_history(cutter->history, name);
	if (work->gap.launch)
		cutter->latest_id = KT_MAX(cutter->latest_id, work->event->correlation_id);
	cutter->dispatches++;
	return KT_OK;
}

static enum kt_status add_work(void *self, const struct kt_work *work, struct kt_error *err)
{
	struct cutter *cutter = self;
	const struct kt_event *event = work->event;
	if (event->device != cutter->stepper.plan.device || !work->placed)
		return KT_OK;
	if (event->pid == cutter->stepper.plan.pid)
		KT_TRY(add_own_work(cutter, work, err));
	if (event->activity != KT_COPY)
		kt_cover_add(&cutter->kernels, event->start_ns, event->end_ns);
	return KT_OK;
}

static enum kt_status finish(void *self, struct kt_run *run, void *result, struct kt_error *err)
{
	struct cutter *cutter = self;
	const struct kt_step_plan *plan = &cutter->stepper.plan;
	const struct kt_device_time none = { .start_ns = KT_NULL, .end_ns = KT_NULL };
	struct kt_work last = { .device = &none, .gap.place.end_ns = INT64_MAX };
	for (size_t i = 0; i < run->devices.count; i++)
		if (run->devices.items[i].device == plan->device)
			last.device = &run->devices.items[i];
	/* Such steps would show the counters' cost, not the program's. */
	if (last.device->disturbed || (plan->device == KT_NULL && run->kernels.counted))
		return KT_OK;
	/* Markers are written sooner than kernels, so the last ones before a cut only seem empty.
	 */
	if (!run->health.finished && plan->device != KT_NULL)
		cutter->stepper.plan.bounds.count =
			KT_MIN(plan->bounds.count, cutter->next_bound + 1);
	KT_TRY(pass_markers(cutter, &last, err));
	/* The last turn counts only if it is whole, and is not what the program did at its end. */
	cutter->rare = cutter->turn_rare;
	cutter->stepper.last_is_short =
		cutter->turn_end.dispatches > cutter->turn_start &&
		!kt_turn_is_other(&plan->turns, plan->turns.step.period, cutter->rare);
	if (cutter->stepper.last_is_short)
		KT_TRY(end_turn(cutter, &cutter->turn_end, err));
	return kt_stepper_finish(&cutter->stepper, run, result, err);
}

const struct kt_pass kt_pass_steps = { sizeof(struct cutter), open_cutter, add_work, finish,
				       close_cutter };
