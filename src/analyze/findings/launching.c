/* Findings about how the host drives a step: its launches, its waits and its allocations. */
#include "analyze/findings/findings.h"
#include "analyze/findings/remedies.h"
#include "base/text.h"

enum {
	LEAST_LAUNCHES = 100, /* in all the steady steps */
	USUAL_WAITS = 4,      /* reading the loss, logging and timing a step take as many */
};

static const struct kt_node *nodes_end(const struct kt_step_graph *graph)
{
	return graph->nodes.items + graph->nodes.count;
}

static bool is_eager_kernel(const struct kt_step_graph *graph, const struct kt_node *node)
{
	if (!node->in_step || node->kind != KT_NODE_KERNEL || node->launch == KT_NO_NODE)
		return false;
	const struct kt_node *call = &graph->nodes.items[node->launch];
	return call->kind == KT_NODE_CALL && call->event.role == KT_CALL_LAUNCH;
}

/* A call always follows its stretch of the host. A long stretch is not the price of launching. */
static void launch_as_graph(KT_UNUSED void *self, const struct kt_node *node,
			    struct kt_node_change *change)
{
	const struct kt_node *call = node + (node->kind == KT_NODE_HOST);
	if (call->kind == KT_NODE_CALL && node->ns < KT_LONG_HOST_NS &&
	    (call->event.role == KT_CALL_LAUNCH || call->event.role == KT_CALL_OTHER))
		change->ns = 0;
}

static enum kt_status find_launch_bound(struct kt_summary *summary, struct kt_error *err)
{
	const struct kt_step_graph *graph = &summary->what_if.graph;
	int64_t count = 0, kernel_ns = 0;
	for (const struct kt_node *node = graph->nodes.items; node < nodes_end(graph); node++)
		if (is_eager_kernel(graph, node)) {
			count++;
			kernel_ns += node->ns;
		}
	struct kt_finding finding = {
		.kind = "launch_bound",
		.remedy = kt_remedy_for(&summary->run, KT_REMEDY_GRAPH),
		.place = graph->place,
		.saving_per_step_ns =
			kt_what_if_saving_ns(&summary->what_if, launch_as_graph, NULL),
	};
	/* Any step that begins with an empty queue gains a little, and a graph is a large change.
	 */
	if (count <= USUAL_WAITS || count * kt_finding_steady_count(summary) < LEAST_LAUNCHES ||
	    !kt_finding_matters_per_step(summary, finding.saving_per_step_ns / 2))
		return KT_OK;
	KT_AUTO(kt_origin_sums_free) struct kt_origin_sums kernels = { 0 };
	for (const struct kt_node *node = graph->nodes.items; node < nodes_end(graph); node++)
		if (is_eager_kernel(graph, node))
			KT_TRY(kt_finding_kernels_add(&kernels, &summary->run, &node->event,
						      KT_NULL, err));
	KT_TRY(kt_origin_where(&summary->run, &kernels, KT_NULL, &finding.where, err));
	return kt_finding_add(
		summary, finding, err,
		"The device waits for the host, which launches %s kernels a step one by one; they run for %s each.",
		kt_text_count(count).text,
		kt_text_duration((double)kernel_ns / (double)count).text);
}

struct waits {
	const struct kt_step_graph *graph;
	bool all;		       /* rather than all but each step's last */
	const struct kt_node *last[2]; /* of the lead-in, and of the step */
	int64_t count, reads;
	struct kt_place place;
};

/* The copy of a value to the host that the wait is for, or NULL. */
static const struct kt_node *value_read(const struct kt_step_graph *graph,
					const struct kt_node *wait)
{
	for (uint32_t i = wait->first_edge; i < wait->first_edge + wait->edge_count; i++) {
		const struct kt_node *from = &graph->nodes.items[graph->edges.items[i].from];
		if (from->kind == KT_NODE_COPY && from->event.to_host &&
		    from->event.bytes <= KT_TINY_COPY_BYTES && wait - from <= 4)
			return from;
	}
	return NULL;
}

static bool is_sync(const struct kt_step_graph *graph, const struct kt_node *node)
{
	return node->kind == KT_NODE_HOST_WAIT &&
	       (node->event.role == KT_CALL_SYNC || value_read(graph, node));
}

static void wait_once(void *self, const struct kt_node *node, struct kt_node_change *change)
{
	const struct waits *waits = self;
	if (is_sync(waits->graph, node) && (waits->all || node != waits->last[node->in_step]))
		*change = (struct kt_node_change){ .dropped_edges = 1 << KT_EDGE_SYNC };
	/* The values are read together, so their copies go too. */
	if (!waits->all && node->kind == KT_NODE_COPY && node->event.to_host &&
	    node->event.bytes <= KT_TINY_COPY_BYTES)
		change->removed = true;
}

static void count_waits(struct waits *waits)
{
	const struct kt_step_graph *graph = waits->graph;
	bool fresh = false, reading = false; /* of the work since the last wait */
	for (const struct kt_node *node = graph->nodes.items; node < nodes_end(graph); node++) {
		if (kt_node_is_work(node)) {
			fresh = true;
			reading = node->event.to_host;
		}
		if (!is_sync(graph, node))
			continue;
		waits->last[node->in_step] = node;
		if (node->in_step && fresh) {
			if (!waits->count++)
				waits->place = kt_node_place(node);
			waits->place.end_ns = KT_MAX(waits->place.end_ns, node->event.end_ns);
			waits->reads += reading;
		}
		fresh = false;
	}
}

/* A wait has no origin, but the kernel before it most often made the value that it is for. */
static enum kt_status locate_waits(struct kt_summary *summary, struct kt_finding *finding,
				   struct kt_error *err)
{
	const struct kt_step_graph *graph = &summary->what_if.graph;
	KT_AUTO(kt_origin_sums_free) struct kt_origin_sums kernels = { 0 };
	for (const struct kt_node *node = graph->nodes.items, *latest = NULL;
	     node < nodes_end(graph); node++) {
		if (node->kind == KT_NODE_KERNEL)
			latest = node;
		if (!latest || !is_sync(graph, node))
			continue;
		if (node->in_step)
			KT_TRY(kt_finding_kernels_add(&kernels, &summary->run, &latest->event,
						      KT_NULL, err));
		latest = NULL;
	}
	finding->follows = true;
	return kt_origin_where(&summary->run, &kernels, KT_NULL, &finding->where, err);
}

static enum kt_status find_needless_sync(struct kt_summary *summary, struct kt_error *err)
{
	struct waits waits = { &summary->what_if.graph };
	count_waits(&waits);
	waits.all = waits.count <= USUAL_WAITS;
	bool reading = waits.reads > waits.count / 2;
	struct kt_finding finding = {
		.kind = "needless_sync",
		.remedy = kt_remedy_for(&summary->run,
					reading ? KT_REMEDY_READ_ONCE : KT_REMEDY_WAIT_LESS),
		.place = waits.place,
		.saving_per_step_ns = kt_what_if_saving_ns(&summary->what_if, wait_once, &waits),
	};
	/* A wait or two in a step usually has a reason, so it must cost a quarter of the step. */
	if (!waits.count ||
	    !kt_finding_matters_per_step(summary, finding.saving_per_step_ns / (waits.all ? 5 : 1)))
		return KT_OK;
	KT_TRY(locate_waits(summary, &finding, err));
	return kt_finding_add(
		summary, finding, err,
		"The host waits for the device %s%s a step%s, and the queue runs dry.",
		waits.count == 1 ? "once" : kt_text_count(waits.count).text,
		waits.count == 1 ? "" : " times",
		!reading		     ? ""
		: waits.reads == waits.count ? ", to read a value back"
					     : ", mostly to read a value back");
}

static bool is_allocation(const struct kt_node *node)
{
	return node->kind >= KT_NODE_CALL &&
	       (node->event.role == KT_CALL_ALLOCATE || node->event.role == KT_CALL_FREE);
}

static void allocate_once(KT_UNUSED void *self, const struct kt_node *node,
			  struct kt_node_change *change)
{
	if (is_allocation(node))
		*change = (struct kt_node_change){ .dropped_edges = 1 << KT_EDGE_SYNC };
}

static enum kt_status find_allocations(struct kt_summary *summary, struct kt_error *err)
{
	const struct kt_step_graph *graph = &summary->what_if.graph;
	int64_t count = 0, frees = 0;
	for (const struct kt_node *node = graph->nodes.items; node < nodes_end(graph); node++)
		if (node->in_step && node->kind == KT_NODE_CALL && is_allocation(node)) {
			count++;
			frees += node->event.role == KT_CALL_FREE;
		}
	struct kt_finding finding = {
		.kind = "allocation_in_loop",
		.remedy = kt_remedy_for(&summary->run, KT_REMEDY_POOL),
		.place = graph->place,
		.saving_per_step_ns = kt_what_if_saving_ns(&summary->what_if, allocate_once, NULL),
	};
	/* A pool that grows allocates too, but does not free. */
	if (!frees || !kt_finding_matters_per_step(summary, finding.saving_per_step_ns))
		return KT_OK;
	return kt_finding_add(summary, finding, err,
			      "%s calls a step allocate or free memory, while the device waits.",
			      kt_text_count(count).text);
}

static enum kt_status finish(KT_UNUSED void *self, KT_UNUSED struct kt_run *run, void *result,
			     struct kt_error *err)
{
	if (!kt_finding_goes_by_step(result))
		return KT_OK;
	KT_TRY(find_launch_bound(result, err));
	KT_TRY(find_needless_sync(result, err));
	return find_allocations(result, err);
}

const struct kt_pass kt_find_launching = { .finish = finish };
