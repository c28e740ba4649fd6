#include "analyze/what_if/step_graph.h"

#include <string.h>

#include "analyze/own_cost.h"
#include "analyze/what_if/stretch_rows.h"

enum {
	LEAD_IN_STEPS = 2,
	MOST_LANES = 256, /* queues, or threads that launch: each node looks at them all */
	FULL_QUEUE = 200, /* with so many launches ahead of it, a call may wait for room */
};

#define FREE_CALL_NS (10 * KT_US) /* a launch that nothing holds up */
#define BLOCKED_NS (50 * KT_US)	  /* a call this long that ends with some work waited for it */
#define RELAY_NS (1 * KT_MS)	  /* to hand a wait over, or to wake from it */
#define SKEW_NS (3 * KT_US)	  /* by which two clocks or two engines may disagree */

/* The lag of an edge that was not the last to let its node go. */
static const int64_t usual_lag_ns[] = {
	[KT_EDGE_LAUNCH] = 3 * KT_US,
	[KT_EDGE_QUEUE] = 1500,
	[KT_EDGE_EVENT] = 3 * KT_US,
	[KT_EDGE_SYNC] = 0,
};

struct queue {
	int64_t device, id;
	KT_VEC(uint32_t) nodes;
	int64_t turn_ns; /* while work is put in order */
};

struct turn { /* a piece of work, and when the host handed it over */
	int64_t ns;
	uint32_t work, call, queue;
};

struct builder {
	struct kt_step_graph *graph;
	const struct kt_capture *capture;
	struct kt_own_cost cost;
	int64_t full_queue_ns;
	struct kt_stretch_rows rows;
	KT_VEC(struct turn) turns;
	KT_VEC(struct queue) queues;
	KT_VEC(uint32_t) call_nodes; /* by place in the rows */
	struct kt_map threads;	     /* of those that launch: the latest node */
	struct kt_map events;	     /* the node that each was last recorded after */
	bool has_events, on_gpu, first_step;
	size_t next_turn, next_wait;
	const struct kt_known_wait *sync; /* the latest that held a thread */
	const struct kt_event *relay;	  /* the latest call that can wake another thread */
};

static void builder_free(struct builder *builder)
{
	kt_stretch_rows_free(&builder->rows);
	kt_vec_free(&builder->turns);
	for (size_t i = 0; i < builder->queues.count; i++)
		kt_vec_free(&builder->queues.items[i].nodes);
	kt_vec_free(&builder->queues);
	kt_vec_free(&builder->call_nodes);
	kt_map_free(&builder->threads);
	kt_map_free(&builder->events);
}

void kt_step_graph_free(struct kt_step_graph *graph)
{
	kt_vec_free(&graph->nodes);
	kt_vec_free(&graph->edges);
}

static enum kt_status find_queue(struct builder *builder, int64_t device, int64_t id,
				 uint32_t *place, struct kt_error *err)
{
	for (*place = 0; *place < builder->queues.count; ++*place)
		if (builder->queues.items[*place].device == device &&
		    builder->queues.items[*place].id == id)
			return KT_OK;
	return kt_vec_push(&builder->queues, ((struct queue){ device, id, .turn_ns = INT64_MAX }),
			   err);
}

static int by_turn(const void *left, const void *right)
{
	const struct turn *a = left, *b = right;
	return KT_ORDER(a->ns, b->ns) ?: KT_ORDER(a->work, b->work);
}

/* Drops the calls that lie inside another, and gives their ids to that one. */
static enum kt_status index_calls(struct builder *builder, struct kt_map *by_id,
				  struct kt_error *err)
{
	__auto_type calls = &builder->rows.calls;
	KT_AUTO(kt_map_free) struct kt_map latest = { 0 };
	size_t kept = 0;
	for (size_t i = 0; i < calls->count; i++) {
		struct kt_event call = calls->items[i];
		const uint64_t *outer = kt_map_find(&latest, (uint64_t)call.tid);
		bool inside = outer && call.start_ns < calls->items[*outer].end_ns &&
			      call.end_ns <= calls->items[*outer].end_ns;
		if (call.correlation_id != KT_NULL)
			KT_TRY(kt_map_put(by_id, (uint64_t)call.correlation_id,
					  inside ? *outer : kept, err));
		if (inside)
			continue;
		KT_TRY(kt_map_put(&latest, (uint64_t)call.tid, kept, err));
		calls->items[kept++] = call;
	}
	calls->count = kept;
	return KT_OK;
}

/* Work takes its turn at its launch, but never after work that follows it in its queue. */
static enum kt_status order_work(struct builder *builder, struct kt_error *err)
{
	KT_AUTO(kt_map_free) struct kt_map by_id = { 0 };
	KT_TRY(index_calls(builder, &by_id, err));
	for (size_t i = builder->rows.work.count; i-- && builder->queues.count <= MOST_LANES;) {
		const struct kt_event *work = &builder->rows.work.items[i];
		const uint64_t *call = kt_map_find(&by_id, (uint64_t)work->correlation_id);
		struct turn turn = { work->start_ns, (uint32_t)i, KT_NO_NODE };
		if (call) {
			const struct kt_event *launch = &builder->rows.calls.items[*call];
			turn.ns = launch->start_ns;
			turn.call = (uint32_t)*call;
			KT_TRY(kt_map_put(&builder->threads, (uint64_t)launch->tid, KT_NO_NODE,
					  err));
		}
		KT_TRY(find_queue(builder, work->device, work->queue, &turn.queue, err));
		struct queue *queue = &builder->queues.items[turn.queue];
		queue->turn_ns = turn.ns = KT_MIN(turn.ns, queue->turn_ns);
		KT_TRY(kt_vec_push(&builder->turns, turn, err));
	}
	kt_vec_sort(&builder->turns, by_turn);
	return KT_OK;
}

static struct kt_node *node_at(const struct builder *builder, uint32_t number)
{
	return &builder->graph->nodes.items[number];
}

static uint32_t newest(const struct builder *builder)
{
	return (uint32_t)builder->graph->nodes.count - 1;
}

static enum kt_status add_node(struct builder *builder, enum kt_node_kind kind,
			       const struct kt_event *event, struct kt_error *err)
{
	int64_t ns = event->end_ns - event->start_ns;
	struct kt_node node = { *event,
				kind,
				.launch = KT_NO_NODE,
				.first_edge = (uint32_t)builder->graph->edges.count,
				.recorded_ns = ns,
				.ns = ns };
	return kt_vec_push(&builder->graph->nodes, node, err);
}

/* To the newest node. */
static enum kt_status add_edge(struct builder *builder, uint32_t from, enum kt_edge_kind kind,
			       struct kt_error *err)
{
	if (from == KT_NO_NODE)
		return KT_OK;
	node_at(builder, newest(builder))->edge_count++;
	return kt_vec_push(&builder->graph->edges, ((struct kt_edge){ from, kind }), err);
}

/* When the last of the newest node's edges let it go; INT64_MIN if it has none. */
static int64_t ready_ns(const struct builder *builder, bool with_lags)
{
	const struct kt_step_graph *graph = builder->graph;
	int64_t ns = INT64_MIN;
	for (size_t i = node_at(builder, newest(builder))->first_edge; i < graph->edges.count; i++)
		ns = KT_MAX(ns, node_at(builder, graph->edges.items[i].from)->event.end_ns +
					(with_lags ? usual_lag_ns[graph->edges.items[i].kind] : 0));
	return ns;
}

/* The edge that let the newest node go last keeps its whole lag, so that a replay is exact. */
static void set_lags(const struct builder *builder, int64_t start_ns)
{
	const struct kt_step_graph *graph = builder->graph;
	int64_t last_ns = ready_ns(builder, true);
	for (size_t i = node_at(builder, newest(builder))->first_edge; i < graph->edges.count;
	     i++) {
		struct kt_edge *edge = &graph->edges.items[i];
		int64_t end_ns = node_at(builder, edge->from)->event.end_ns,
			usual_ns = usual_lag_ns[edge->kind];
		/* Before the origin, it may have been behind work that the graph lacks. */
		int64_t since_ns = KT_MAX(end_ns, KT_MIN(graph->origin_ns, start_ns));
		edge->lag_ns = end_ns + usual_ns == last_ns ? start_ns - since_ns
							    : KT_MIN(start_ns - end_ns, usual_ns);
	}
}

static uint32_t tail_of(const struct queue *queue)
{
	return queue->nodes.count ? queue->nodes.items[queue->nodes.count - 1] : KT_NO_NODE;
}

/* The last node of the queue that had ended by then. */
static uint32_t finished_by(const struct builder *builder, const struct queue *queue, int64_t ns)
{
	const uint32_t *nodes = queue->nodes.items;
	size_t ended = KT_PARTITION_POINT(i, queue->nodes.count,
					  node_at(builder, nodes[i])->event.end_ns <= ns);
	return ended ? nodes[ended - 1] : KT_NO_NODE;
}

/* The same, of all queues but one. */
static uint32_t last_finished(const struct builder *builder, const struct queue *but, int64_t ns)
{
	uint32_t last = KT_NO_NODE;
	KT_EACH_ITEM (const struct queue, queue, &builder->queues) {
		uint32_t node = queue == but ? KT_NO_NODE : finished_by(builder, queue, ns);
		if (node != KT_NO_NODE &&
		    (last == KT_NO_NODE ||
		     node_at(builder, node)->event.end_ns > node_at(builder, last)->event.end_ns))
			last = node;
	}
	return last;
}

/*
 * The newest work may have been launched, with nothing before it, and still not have started, as
 * when another program has its turn on the device. An earlier launch would not have hidden that,
 * so the delay follows every edge. At the very start it is a backlog from before the trace.
 */
static void keep_delay(const struct builder *builder, const struct kt_event *call)
{
	struct kt_step_graph *graph = builder->graph;
	struct kt_node *node = node_at(builder, newest(builder));
	int64_t ns = node->event.start_ns -
		     KT_MAX(KT_MAX(ready_ns(builder, true), call->end_ns), graph->origin_ns);
	if (ns < KT_HOST_WORK_NS)
		return;
	bool backlog = builder->first_step && node->event.start_ns == graph->place.start_ns;
	node->delay_ns = backlog ? 0 : ns;
	if (node->event.start_ns >= graph->place.start_ns)
		graph->delayed_ns += node->delay_ns;
	for (size_t i = node->first_edge; i < graph->edges.count; i++) {
		struct kt_edge *edge = &graph->edges.items[i];
		edge->lag_ns = backlog ? usual_lag_ns[edge->kind] : KT_MAX(edge->lag_ns, ns);
	}
}

static enum kt_status add_work(struct builder *builder, const struct turn *turn,
			       struct kt_error *err)
{
	const struct kt_event *work = &builder->rows.work.items[turn->work];
	struct queue *queue = &builder->queues.items[turn->queue];
	uint32_t launch = turn->call < builder->call_nodes.count
				  ? builder->call_nodes.items[turn->call]
				  : KT_NO_NODE;
	KT_TRY(add_node(builder, work->activity == KT_COPY ? KT_NODE_COPY : KT_NODE_KERNEL, work,
			err));
	node_at(builder, newest(builder))->launch = launch;
	KT_TRY(add_edge(builder, launch, KT_EDGE_LAUNCH, err));
	KT_TRY(add_edge(builder, tail_of(queue), KT_EDGE_QUEUE, err));
	/* `waits` lacks a graph's inner edges, and those of the default stream. */
	bool told = builder->has_events && launch != KT_NO_NODE &&
		    node_at(builder, launch)->event.role != KT_CALL_GRAPH_LAUNCH;
	uint32_t other = last_finished(builder, queue, work->start_ns);
	if (other != KT_NO_NODE &&
	    (!told || node_at(builder, other)->event.end_ns > ready_ns(builder, true)))
		KT_TRY(add_edge(builder, other, KT_EDGE_EVENT, err));
	set_lags(builder, work->start_ns);
	if (launch != KT_NO_NODE && builder->on_gpu)
		keep_delay(builder, &builder->rows.calls.items[turn->call]);
	if (launch != KT_NO_NODE)
		node_at(builder, launch)->work_count++;
	return kt_vec_push(&queue->nodes, newest(builder), err);
}

static uint32_t recorded_after(const struct builder *builder, int64_t event)
{
	const uint64_t *node = kt_map_find(&builder->events, (uint64_t)event);
	return node && event != KT_NULL ? (uint32_t)*node : KT_NO_NODE;
}

static enum kt_status add_wait(struct builder *builder, const struct kt_known_wait *wait,
			       struct kt_error *err)
{
	if (wait->kind >= KT_WAIT_EVENT_SYNC)
		builder->sync = wait;
	if (wait->kind > KT_WAIT_QUEUE_WAIT || builder->queues.count > 2 * MOST_LANES)
		return KT_OK;
	const struct kt_wait *row = &wait->row;
	uint32_t place, awaited = recorded_after(builder, row->event);
	KT_TRY(find_queue(builder, row->device, row->queue, &place, err));
	struct queue *queue = &builder->queues.items[place];
	if (wait->kind == KT_WAIT_RECORD)
		return kt_map_put(&builder->events, (uint64_t)row->event, tail_of(queue), err);
	if (awaited == KT_NO_NODE)
		return KT_OK;
	struct kt_event event = { 0,
				  0,
				  row->pid,
				  row->correlation_id,
				  KT_NULL,
				  .device = row->device,
				  .queue = row->queue };
	KT_TRY(add_node(builder, KT_NODE_QUEUE_WAIT, &event, err));
	KT_TRY(add_edge(builder, tail_of(queue), KT_EDGE_QUEUE, err));
	KT_TRY(add_edge(builder, awaited, KT_EDGE_EVENT, err));
	struct kt_event *added = &node_at(builder, newest(builder))->event;
	added->start_ns = added->end_ns = ready_ns(builder, false);
	return kt_vec_push(&queue->nodes, newest(builder), err);
}

/* Adds the work and the waits that the host had handed over by then. */
static enum kt_status catch_up(struct builder *builder, int64_t ns, struct kt_error *err)
{
	for (;;) {
		int64_t turn_ns = builder->next_turn < builder->turns.count
					  ? builder->turns.items[builder->next_turn].ns
					  : INT64_MAX,
			wait_ns =
				builder->next_wait < builder->rows.waits.count
					? builder->rows.waits.items[builder->next_wait].row.time_ns
					: INT64_MAX;
		if (KT_MIN(turn_ns, wait_ns) >= ns)
			return KT_OK;
		if (wait_ns <= turn_ns)
			KT_TRY(add_wait(builder, &builder->rows.waits.items[builder->next_wait++],
					err));
		else
			KT_TRY(add_work(builder, &builder->turns.items[builder->next_turn++], err));
	}
}

/*
 * The stretch before a call. It begins at the last call of any launching thread, since a
 * framework's threads take turns: the one that called backward() goes on when autograd's is done.
 */
static enum kt_status add_host(struct builder *builder, const struct kt_event *call,
			       struct kt_error *err)
{
	uint32_t own = (uint32_t)*kt_map_find(&builder->threads, (uint64_t)call->tid), last = own;
	for (size_t i = 0; i < builder->threads.capacity; i++) {
		const struct kt_map_entry *entry = &builder->threads.entries[i];
		if (!entry->used || entry->value == KT_NO_NODE)
			continue;
		int64_t end_ns = node_at(builder, (uint32_t)entry->value)->event.end_ns;
		if (end_ns <= call->start_ns &&
		    (last == KT_NO_NODE || end_ns > node_at(builder, last)->event.end_ns))
			last = (uint32_t)entry->value;
	}
	struct kt_event host = { call->start_ns,       call->start_ns, call->pid,
				 call->correlation_id, KT_NULL,	       .tid = call->tid };
	if (last != KT_NO_NODE)
		host.start_ns = KT_MIN(node_at(builder, last)->event.end_ns, call->start_ns);
	KT_TRY(add_node(builder, KT_NODE_HOST, &host, err));
	KT_TRY(add_edge(builder, last, KT_EDGE_THREAD, err));
	return last == own ? KT_OK : add_edge(builder, own, KT_EDGE_THREAD, err);
}

static bool name_has(const struct builder *builder, const struct kt_event *call, const char *word)
{
	return strstr(kt_capture_text(builder->capture, call->name) ?: "", word);
}

/* Whether the call returned only because its own copy was done, or nearly. */
static bool waits_for_copy(const struct builder *builder, const struct kt_event *call,
			   const struct kt_event *copy)
{
	if (call->role != KT_CALL_COPY || copy->start_ns > call->end_ns)
		return false;
	return call->end_ns - call->start_ns >= BLOCKED_NS ||
	       (copy->to_host &&
		(copy->host_memory == KT_MEMORY_PAGEABLE || !name_has(builder, call, "Async")));
}

static bool waits_for_device(const struct builder *builder, const struct kt_event *call)
{
	if (call->role == KT_CALL_SYNC)
		return !name_has(builder, call, "Query");
	uint32_t last = last_finished(builder, NULL, call->end_ns);
	return call->role != KT_CALL_LAUNCH && call->role != KT_CALL_GRAPH_LAUNCH &&
	       last != KT_NO_NODE &&
	       node_at(builder, last)->event.end_ns >= call->start_ns + BLOCKED_NS &&
	       (call->role == KT_CALL_FREE ||
		call->end_ns - node_at(builder, last)->event.end_ns < BLOCKED_NS);
}

static enum kt_status add_sync_edges(struct builder *builder, const struct kt_event *call,
				     struct kt_error *err)
{
	const struct kt_known_wait *wait = builder->sync;
	if (wait && (wait->row.time_ns < call->start_ns - SKEW_NS ||
		     (wait->row.tid != KT_NULL && wait->row.tid != call->tid)))
		wait = NULL;
	uint32_t awaited = wait && wait->kind == KT_WAIT_EVENT_SYNC
				   ? recorded_after(builder, wait->row.event)
				   : KT_NO_NODE;
	if (awaited != KT_NO_NODE)
		return add_edge(builder, awaited, KT_EDGE_SYNC, err);
	KT_EACH_ITEM (const struct queue, queue, &builder->queues) {
		if (wait && wait->kind == KT_WAIT_QUEUE_SYNC && queue->id != wait->row.queue)
			continue;
		KT_TRY(add_edge(builder, finished_by(builder, queue, call->end_ns + SKEW_NS),
				KT_EDGE_SYNC, err));
	}
	return KT_OK;
}

/* The rest of a call, which waited for `copy`, or else for the device. */
static enum kt_status add_host_wait(struct builder *builder, const struct kt_event *call,
				    uint32_t issue, uint32_t copy, struct kt_error *err)
{
	KT_TRY(add_node(builder, KT_NODE_HOST_WAIT, call, err));
	KT_TRY(add_edge(builder, issue, KT_EDGE_THREAD, err));
	KT_TRY(copy == KT_NO_NODE ? add_sync_edges(builder, call, err)
				  : add_edge(builder, copy, KT_EDGE_SYNC, err));
	/* Before the origin, it waited for work that the graph lacks. */
	int64_t free_ns =
		KT_MIN(KT_MAX(ready_ns(builder, false), builder->graph->origin_ns), call->end_ns);
	struct kt_node *wait = node_at(builder, newest(builder));
	wait->launch = issue;
	wait->recorded_ns = wait->ns = call->end_ns - free_ns;
	set_lags(builder, KT_MIN(ready_ns(builder, false), call->end_ns));
	return KT_OK;
}

/*
 * A thread can wait for the device with no call of its own: a callback wakes it, as in JAX, or
 * another thread that synchronises. It is taken to have waited if it goes on soon after the device.
 */
static enum kt_status add_relayed_wait(struct builder *builder, const struct kt_event *next,
				       struct kt_error *err)
{
	uint32_t own = (uint32_t)*kt_map_find(&builder->threads, (uint64_t)next->tid),
		 work = last_finished(builder, NULL, next->start_ns);
	if (!builder->relay || own == KT_NO_NODE || work == KT_NO_NODE)
		return KT_OK;
	struct kt_event wait = *builder->relay;
	wait.tid = next->tid;
	wait.role = KT_CALL_OTHER;
	wait.start_ns = node_at(builder, own)->event.end_ns;
	wait.end_ns = node_at(builder, work)->event.end_ns;
	int64_t waited_ns = wait.end_ns - wait.start_ns;
	if (waited_ns < BLOCKED_NS || builder->relay->end_ns < wait.start_ns - RELAY_NS ||
	    next->start_ns - wait.end_ns > KT_MAX(waited_ns / 8, KT_MIN(waited_ns, 2 * RELAY_NS)))
		return KT_OK;
	KT_TRY(add_host_wait(builder, &wait, own, work, err));
	return kt_map_put(&builder->threads, (uint64_t)next->tid, newest(builder), err);
}

static enum kt_status add_call(struct builder *builder, uint32_t place, struct kt_error *err)
{
	const struct kt_event *call = &builder->rows.calls.items[place];
	if (!kt_map_find(&builder->threads, (uint64_t)call->tid)) {
		if (call->role == KT_CALL_SYNC && !name_has(builder, call, "Query"))
			builder->relay = call;
		return kt_vec_push(&builder->call_nodes, KT_NO_NODE, err);
	}
	KT_TRY(catch_up(builder, call->start_ns, err));
	KT_TRY(add_relayed_wait(builder, call, err));
	if (name_has(builder, call, "HostFunc") || name_has(builder, call, "AddCallback"))
		builder->relay = call;
	const struct turn *turn = builder->turns.items + builder->next_turn;
	const struct kt_event *work =
		builder->next_turn < builder->turns.count && turn->call == place
			? &builder->rows.work.items[turn->work]
			: NULL;
	bool copying = work && waits_for_copy(builder, call, work),
	     syncing = !work && waits_for_device(builder, call);
	struct kt_event issue = *call;
	if (syncing)
		issue.end_ns = issue.start_ns;
	if (copying || (work && work->start_ns - call->end_ns > builder->full_queue_ns))
		issue.end_ns = KT_MIN(issue.end_ns, issue.start_ns + FREE_CALL_NS);
	KT_TRY(add_host(builder, call, err));
	KT_TRY(add_node(builder, KT_NODE_CALL, &issue, err));
	uint32_t issued = newest(builder), last = issued;
	KT_TRY(add_edge(builder, issued - 1, KT_EDGE_THREAD, err));
	struct kt_node *node = node_at(builder, issued);
	node->ns -= kt_own_cost_in_call(&builder->cost, call->role, node->ns);
	if (call->role == KT_CALL_LAUNCH)
		node[-1].ns -= KT_MIN(builder->cost.before_launch_ns, node[-1].ns / 2);
	if (!copying && !syncing)
		node->event = *call;
	KT_TRY(kt_vec_push(&builder->call_nodes, issued, err));
	KT_TRY(catch_up(builder, call->start_ns + 1, err));
	if (copying || syncing) {
		uint32_t copy = copying ? newest(builder) : KT_NO_NODE;
		KT_TRY(add_host_wait(builder, call, issued, copy, err));
		last = newest(builder);
	}
	return kt_map_put(&builder->threads, (uint64_t)call->tid, last, err);
}

/* Drops what follows the last work, which nothing in the step waits for. */
static void mark_step(struct kt_step_graph *graph)
{
	while (graph->nodes.count && !kt_node_is_work(&graph->nodes.items[graph->nodes.count - 1]))
		graph->nodes.count--;
	bool in_step = false;
	for (size_t i = graph->nodes.count; i--;) {
		struct kt_node *node = &graph->nodes.items[i];
		if (kt_node_is_work(node))
			in_step = node->event.start_ns >= graph->place.start_ns;
		node->in_step = in_step;
	}
}

enum kt_status kt_step_graph_load(struct kt_step_graph *graph, const struct kt_run *run,
				  const struct kt_step *step, struct kt_error *err)
{
	KT_AUTO(builder_free) struct builder builder = { graph, run->capture };
	for (size_t i = 0; i < run->devices.count; i++)
		if (run->devices.items[i].device == step->place.device) {
			const struct kt_device *device = &run->devices.items[i].properties;
			builder.cost = kt_own_cost_of(run->capture, device);
			builder.on_gpu = strcmp(kt_capture_text(run->capture, device->kind) ?: "",
						"cpu") != 0;
		}
	builder.cost.before_launch_ns += builder.cost.observing_ns * step->observed_in_operators /
					 KT_MAX(step->dispatches, 1);
	builder.first_step = step->number == 1;
	struct kt_place stretch = graph->place = step->place;
	int64_t step_ns = stretch.end_ns - stretch.start_ns;
	/* Sums of times stay in range below this. */
	if (step_ns <= 0 || step_ns > INT64_C(1) << 44 || llabs(stretch.start_ns) > INT64_MAX / 2)
		return KT_OK;
	stretch.start_ns -= LEAD_IN_STEPS * step_ns + step_ns / 4;
	KT_TRY(kt_stretch_rows_read(&builder.rows, run->capture, stretch, err));
	if (!builder.rows.work.count)
		return KT_OK;
	builder.full_queue_ns = FULL_QUEUE * step_ns / KT_MAX(step->dispatches, 1);
	graph->origin_ns = builder.rows.work.items->start_ns;
	graph->gap_cost_ns = builder.cost.gap_ns;
	for (size_t i = 0; i < builder.rows.waits.count; i++)
		builder.has_events |= builder.rows.waits.items[i].kind == KT_WAIT_RECORD;
	KT_TRY(order_work(&builder, err));
	if (builder.queues.count > MOST_LANES || builder.threads.count > MOST_LANES)
		return KT_OK;
	for (uint32_t place = 0; place < builder.rows.calls.count; place++)
		KT_TRY(add_call(&builder, place, err));
	KT_TRY(catch_up(&builder, INT64_MAX, err));
	mark_step(graph);
	return KT_OK;
}
