#include "analyze/idle_causes.h"

/* Work that starts this soon after its launch returned went straight through an empty queue. */
#define LAUNCH_LATENCY_NS (10 * KT_US)

const struct kt_cause_name kt_cause_names[KT_CAUSE_COUNT] = {
	[KT_CAUSE_LAUNCH] = { "launch", "launches" },
	[KT_CAUSE_COPY] = { "copy", "copies" },
	[KT_CAUSE_SYNC] = { "synchronisation", "synchronisation" },
	[KT_CAUSE_COMMUNICATION] = { "communication", "communication" },
	[KT_CAUSE_ALLOCATION] = { "allocation", "allocation" },
	[KT_CAUSE_HOST] = { "host", "host work" },
	[KT_CAUSE_FIRST_LAUNCH] = { "first_launch", "kernels to load" },
	[KT_CAUSE_COUNTING] = { "counting", "counter collection" },
	[KT_CAUSE_PROFILER] = { "profiler", "kerntap" },
	[KT_CAUSE_QUEUED] = { "queued", "queued work to start" },
	[KT_CAUSE_UNKNOWN] = { "unknown", "an unknown cause" },
};

static void charge(struct kt_verdict *verdict, enum kt_cause cause, int64_t ns)
{
	verdict->ns[cause] = (verdict->causes >> cause & 1 ? verdict->ns[cause] : 0) + ns;
	verdict->causes |= 1U << cause;
}

void kt_verdict_excuse_launch(struct kt_verdict *verdict, int64_t ns)
{
	if (!(verdict->causes >> KT_CAUSE_LAUNCH & 1))
		return;
	ns = KT_MIN(ns, verdict->ns[KT_CAUSE_LAUNCH]);
	charge(verdict, KT_CAUSE_LAUNCH, -ns);
	charge(verdict, KT_CAUSE_PROFILER, ns);
}

static enum kt_cause cause_of(enum kt_call_role role)
{
	switch (role) {
	case KT_CALL_COPY:
		return KT_CAUSE_COPY;
	case KT_CALL_SYNC:
		return KT_CAUSE_SYNC;
	case KT_CALL_ALLOCATE:
	case KT_CALL_FREE:
		return KT_CAUSE_ALLOCATION;
	case KT_CALL_COMMUNICATION:
		return KT_CAUSE_COMMUNICATION;
	default:
		return KT_CAUSE_LAUNCH;
	}
}

/*
 * A call that blocks pays for its own time. The earliest such call, which let the queue run dry,
 * also pays for refilling it: the launch, its latency and the short stretches between calls.
 */
struct walk {
	const struct kt_idle_gap *gap;
	struct kt_verdict *verdict;
	int64_t refill_ns;
	enum kt_cause culprit;
	int64_t culprit_ns; /* when that call began */
};

/* Time that is too short to be work of the host's own is part of the refill. */
static inline enum kt_status add_host_time(struct walk *walk, int64_t from_ns, int64_t to_ns,
					   int64_t call_name, struct kt_error *err)
{
	if (to_ns - from_ns < KT_HOST_WORK_NS) {
		walk->refill_ns += to_ns - from_ns;
		return KT_OK;
	}
	struct kt_host_stretch stretch = { walk->gap->place, call_name };
	stretch.place.start_ns = from_ns;
	stretch.place.end_ns = to_ns;
	charge(walk->verdict, KT_CAUSE_HOST, to_ns - from_ns);
	return kt_vec_push(&walk->verdict->stretches, stretch, err);
}

/* The part of a call that lies between these times. */
static enum kt_status add_call(struct walk *walk, const struct kt_launch *call, int64_t from_ns,
			       int64_t to_ns, struct kt_error *err)
{
	int64_t own_ns = KT_MIN(
		kt_own_cost_in_call(walk->gap->cost, call->role, call->end_ns - call->start_ns),
		to_ns - from_ns);
	if (own_ns)
		charge(walk->verdict, KT_CAUSE_PROFILER, own_ns);
	from_ns += own_ns;
	enum kt_cause cause = cause_of(call->role);
	if (cause == KT_CAUSE_LAUNCH)
		return add_host_time(walk, from_ns, to_ns, call->name, err);
	charge(walk->verdict, cause, to_ns - from_ns);
	walk->verdict->freed |= call->role == KT_CALL_FREE;
	/* An asynchronous copy before a synchronisation did not block. */
	bool blocked = walk->culprit != KT_CAUSE_LAUNCH && walk->culprit != KT_CAUSE_COPY;
	if (!blocked || (cause != KT_CAUSE_COPY && call->start_ns <= walk->culprit_ns)) {
		walk->culprit = cause;
		walk->culprit_ns = call->start_ns;
	}
	return KT_OK;
}

/* For a gap with more calls than the launches keep at hand: reads its start again, up to `to_ns`.
 */
static enum kt_status walk_capture(struct walk *walk, const struct kt_capture *capture,
				   int64_t to_ns, struct kt_error *err)
{
	const struct kt_place *gap = &walk->gap->place;
	struct kt_event_table table = { KT_TABLE_calls, .narrowed = true, .from_ns = gap->start_ns,
					.to_ns = to_ns };
	KT_AUTO(kt_events_close) struct kt_events events = { 0 };
	KT_TRY(kt_events_open(&events, capture, &table, 1, err));
	for (int64_t at_ns = gap->start_ns;;) {
		const struct kt_event *event;
		KT_TRY(kt_events_next(&events, &event, err));
		if (!event || event->start_ns >= to_ns)
			return add_host_time(walk, at_ns, to_ns, KT_NULL, err);
		if (event->pid != gap->pid || event->tid != gap->tid || event->end_ns <= at_ns ||
		    !kt_span_is_sound(event->start_ns, event->end_ns))
			continue;
		struct kt_launch call = { event->start_ns, event->end_ns, .name = event->name,
					  .role = event->role };
		int64_t start_ns = KT_MAX(call.start_ns, at_ns);
		KT_TRY(add_host_time(walk, at_ns, start_ns, KT_NULL, err));
		at_ns = KT_MIN(call.end_ns, to_ns);
		KT_TRY(add_call(walk, &call, start_ns, at_ns, err));
	}
}

/* Walks back from `call` through the gap. */
static enum kt_status walk_back(const struct kt_launches *launches, const struct kt_idle_gap *gap,
				const struct kt_launch *call, int64_t at_ns,
				struct kt_verdict *verdict, struct kt_error *err)
{
	int64_t from_ns = gap->place.start_ns;
	struct walk walk = { gap, verdict, gap->place.end_ns - at_ns, KT_CAUSE_LAUNCH };
	for (; call && at_ns > from_ns && call->end_ns > from_ns;
	     call = kt_launches_recall(launches, call->previous)) {
		int64_t end_ns = KT_MIN(call->end_ns, at_ns);
		KT_TRY(add_host_time(&walk, end_ns, at_ns, KT_NULL, err));
		at_ns = KT_CLAMP(call->start_ns, from_ns, end_ns);
		KT_TRY(add_call(&walk, call, at_ns, end_ns, err));
	}
	bool forgotten =
		!call && at_ns > from_ns && launches->count > launches->size &&
		kt_launches_recall(launches, launches->count - launches->size + 1)->start_ns >
			from_ns;
	KT_TRY(forgotten ? walk_capture(&walk, launches->capture, at_ns, err)
			 : add_host_time(&walk, from_ns, at_ns, KT_NULL, err));
	charge(verdict, walk.culprit, walk.refill_ns);
	return KT_OK;
}

/* The usual gap of a launch-bound program, which is too short to need the walk. */
static bool is_merely_late(const struct kt_launches *launches, const struct kt_launch *launch,
			   const struct kt_idle_gap *gap)
{
	if (launch->role != KT_CALL_LAUNCH || launch->end_ns <= gap->place.start_ns ||
	    gap->place.end_ns - gap->place.start_ns >= KT_HOST_WORK_NS)
		return false;
	const struct kt_launch *before = kt_launches_recall(launches, launch->previous);
	return !before || before->end_ns <= gap->place.start_ns;
}

/* Of a gap that ends in a launch made during it. Only a slow call shows that a kernel was loaded.
 */
static enum kt_status blame_launch(const struct kt_launches *launches,
				   const struct kt_idle_gap *gap, enum kt_cause queued,
				   struct kt_verdict *verdict, struct kt_error *err)
{
	const struct kt_launch *launch = gap->launch;
	struct kt_idle_gap rest = *gap;
	int64_t to_ns = gap->place.end_ns, returned_ns = KT_MIN(launch->end_ns, to_ns);
	int64_t called_ns = KT_CLAMP(launch->start_ns, gap->place.start_ns, returned_ns);
	if (gap->first_launch && returned_ns - called_ns >= KT_HOST_WORK_NS) {
		charge(verdict, KT_CAUSE_FIRST_LAUNCH, to_ns - called_ns);
		rest.place.end_ns = returned_ns = called_ns;
	} else if (to_ns - returned_ns >= KT_HOST_WORK_NS) { /* too long to be its latency */
		charge(verdict, queued, to_ns - returned_ns);
		rest.place.end_ns = returned_ns;
	}
	return walk_back(launches, &rest, launch, returned_ns, verdict, err);
}

/* The whole gap goes to one cause, but for what kerntap added. */
static enum kt_status blame(const struct kt_idle_gap *gap, enum kt_cause cause, int64_t own_ns,
			    struct kt_verdict *verdict)
{
	int64_t ns = gap->place.end_ns - gap->place.start_ns;
	if (own_ns)
		charge(verdict, KT_CAUSE_PROFILER, KT_MIN(own_ns, ns));
	charge(verdict, cause, KT_MAX(ns - own_ns, 0));
	return KT_OK;
}

enum kt_status kt_idle_gap_explain(const struct kt_launches *launches, struct kt_idle_gap *gap,
				   struct kt_verdict *verdict, struct kt_error *err)
{
	int64_t from_ns = gap->place.start_ns, to_ns = gap->place.end_ns;
	const struct kt_launch *launch = gap->launch;
	const struct kt_caller *thread = launch ? &launches->threads.items[launch->thread]
					 : gap->usual_thread < 0
						 ? NULL
						 : &launches->threads.items[gap->usual_thread];
	enum kt_cause queued = gap->beside_collective ? KT_CAUSE_COMMUNICATION : KT_CAUSE_QUEUED;
	if (!gap->beside_collective && gap->first_launch && to_ns - from_ns >= KT_HOST_WORK_NS)
		queued = gap->compiles_late ? KT_CAUSE_FIRST_LAUNCH : KT_CAUSE_UNKNOWN;
	if (gap->beside_counted)
		return blame(gap, KT_CAUSE_COUNTING, 0, verdict);
	if (!thread || thread->pid != gap->place.pid || gap->correlation_id == KT_NULL)
		return blame(gap, KT_CAUSE_UNKNOWN, 0, verdict);
	gap->place.tid = thread->tid;
	if (!launch) /* not recorded, or stamped after its work by a skewed clock */
		return gap->correlation_id < thread->correlation_id
			       ? blame(gap, queued, 0, verdict)
			       : walk_back(launches, gap,
					   kt_launches_recall(launches, thread->latest), to_ns,
					   verdict, err);
	if (is_merely_late(launches, launch, gap))
		return blame(gap, KT_CAUSE_LAUNCH,
			     kt_own_cost_in_call(gap->cost, KT_CALL_LAUNCH,
						 launch->end_ns - launch->start_ns),
			     verdict);
	if (launch->end_ns > from_ns)
		return blame_launch(launches, gap, queued, verdict, err);
	bool prompt =
		launch->role != KT_CALL_GRAPH_LAUNCH && to_ns - launch->end_ns < LAUNCH_LATENCY_NS;
	return blame(gap, prompt ? cause_of(launch->role) : queued, gap->cost->gap_ns, verdict);
}
