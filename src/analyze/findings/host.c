/* Findings about the host's own work in the steady steps: input, garbage and compiling. */
#include "analyze/findings/findings.h"
#include "analyze/findings/remedies.h"
#include "base/text.h"

/* A batch's copy may come after a few small ones, or after a kernel that clears its place. */
enum { WORK_BEFORE_BATCH = 4, NODES_BEFORE_BATCH = 256 };

struct activity { /* the named host work of one kind, in the steady steps */
	int64_t ns, occasions;
	const struct kt_host_work *most;
};

static struct activity total(const struct kt_summary *summary, enum kt_host_activity kind)
{
	struct activity found = { 0 };
	KT_EACH_ITEM (const struct kt_host_work, work, &summary->host_work) {
		if (work->activity != kind || !work->steady_ns)
			continue;
		found.ns += work->steady_ns;
		found.occasions += work->steady_occasions;
		if (!found.most || work->steady_ns > found.most->steady_ns)
			found.most = work;
	}
	return found;
}

/* The bytes that are copied to the device first thing after a node. */
static double bytes_after(const struct kt_step_graph *graph, const struct kt_node *node)
{
	double bytes = 0;
	const struct kt_node *end =
		node + KT_MIN(graph->nodes.items + graph->nodes.count - node, NODES_BEFORE_BATCH);
	for (int seen = 0; ++node < end && seen < WORK_BEFORE_BATCH;) {
		seen += kt_node_is_work(node);
		if (node->kind == KT_NODE_COPY && node->event.host_memory != KT_MEMORY_NONE &&
		    !node->event.to_host && node->event.bytes > 0)
			bytes += (double)node->event.bytes;
	}
	return bytes;
}

static bool prepares_input(const struct kt_step_graph *graph, const struct kt_node *node)
{
	return node->kind == KT_NODE_HOST && node->ns >= KT_LONG_HOST_NS &&
	       bytes_after(graph, node) > KT_TINY_COPY_BYTES;
}

static void load_ahead(void *self, const struct kt_node *node, struct kt_node_change *change)
{
	if (prepares_input(self, node))
		change->ns = 0;
	kt_finding_pin_memory(NULL, node, change);
}

/* The named work that kept the device waiting for about that long a step, if there is one. */
static const struct kt_host_work *work_that_takes(const struct kt_summary *summary, int64_t ns)
{
	const struct kt_host_work *most = total(summary, KT_HOST_OTHER).most;
	return most && most->steady_ns / kt_finding_steady_count(summary) > ns / 2 ? most : NULL;
}

/* Even a loader that keeps up takes a tenth of a step to hand a batch over to an idle device. */
static bool input_matters(const struct kt_summary *summary, int64_t waiting_ns)
{
	return kt_finding_matters_per_step(summary, waiting_ns / 4);
}

struct sentence {
	char text[80];
};

static struct sentence cost_of_copies(int64_t pinning_ns, int64_t waiting_ns)
{
	struct sentence said = { "" };
	if (pinning_ns > waiting_ns / 100)
		snprintf(said.text, sizeof said.text,
			 " Copying from pageable memory costs %s more.",
			 kt_text_duration((double)pinning_ns).text);
	return said;
}

/* With no loader to name, the sign is a long stretch of the host that ends in an upload. */
static enum kt_status find_input_by_shape(struct kt_summary *summary, struct kt_finding finding,
					  struct kt_error *err)
{
	struct kt_step_graph *graph = &summary->what_if.graph;
	const struct kt_node *longest = NULL;
	int64_t host_ns = 0;
	KT_EACH_ITEM (const struct kt_node, node, &graph->nodes) {
		if (!node->in_step || !prepares_input(graph, node))
			continue;
		host_ns += node->ns;
		longest = longest && longest->ns > node->ns ? longest : node;
	}
	int64_t otherwise_ns = total(summary, KT_HOST_COLLECTING_GARBAGE).ns +
			       total(summary, KT_HOST_COMPILING).ns;
	if (!longest || otherwise_ns / kt_finding_steady_count(summary) > host_ns / 2)
		return KT_OK;
	finding.place = kt_node_place(longest);
	finding.basis = KT_BY_TYPICAL_STEP;
	finding.saving_per_step_ns = kt_what_if_saving_ns(&summary->what_if, load_ahead, graph);
	int64_t pinning_ns = kt_what_if_saving_ns(&summary->what_if, kt_finding_pin_memory, NULL),
		waiting_ns = KT_MIN(finding.saving_per_step_ns - pinning_ns, host_ns);
	if (!input_matters(summary, waiting_ns))
		return KT_OK;
	const struct kt_host_work *named = work_that_takes(summary, waiting_ns);
	return kt_finding_add(summary, finding, err,
			      "The device waits %s%s while the host prepares %s of input%s%s.%s",
			      kt_text_duration((double)waiting_ns).text, kt_finding_each(summary),
			      kt_text_bytes(bytes_after(graph, longest)).text, named ? " in " : "",
			      named ? named->name : "",
			      cost_of_copies(pinning_ns, waiting_ns).text);
}

static bool matters(const struct kt_summary *summary, const struct activity *activity,
		    struct kt_finding *finding)
{
	finding->saving_per_step_ns = activity->ns / kt_finding_steady_count(summary);
	if (!activity->most || activity->occasions < 2 ||
	    !kt_finding_matters_per_step(summary, finding->saving_per_step_ns))
		return false;
	finding->place = activity->most->steady_longest;
	finding->basis = KT_BY_MEAN_STEP;
	return true;
}

static enum kt_status find_input_pipeline(struct kt_summary *summary, struct kt_error *err)
{
	struct kt_finding finding = { .kind = "input_pipeline",
				      .remedy =
					      kt_remedy_for(&summary->run, KT_REMEDY_LOAD_AHEAD) };
	struct activity loading = total(summary, KT_HOST_LOADING);
	if (!matters(summary, &loading, &finding) ||
	    !input_matters(summary, finding.saving_per_step_ns))
		return find_input_by_shape(summary, finding, err);
	if (loading.most->awaits_workers)
		finding.remedy = kt_remedy_for(&summary->run, KT_REMEDY_MORE_WORKERS);
	int64_t waiting_ns = finding.saving_per_step_ns,
		pinning_ns = kt_what_if_saving_ns(&summary->what_if, kt_finding_pin_memory, NULL);
	finding.saving_per_step_ns += KT_MAX(pinning_ns, 0);
	return kt_finding_add(summary, finding, err, "The device waits %s a step in %s.%s",
			      kt_text_duration((double)waiting_ns).text, loading.most->name,
			      cost_of_copies(pinning_ns, waiting_ns).text);
}

/* These come now and then, so the typical step lacks them: their saving is a mean over all steps.
 */
static enum kt_status find_pauses(struct kt_summary *summary, enum kt_host_activity kind,
				  struct kt_finding finding, struct kt_error *err)
{
	struct activity pauses = total(summary, kind);
	/* Steps that are over long before the program are its set-up, where both are usual. */
	const struct kt_steps *steps = &summary->steps;
	int64_t end_ns = summary->run.program.end_ns;
	if (!matters(summary, &pauses, &finding) ||
	    (end_ns != KT_NULL && (end_ns - steps->steady.end_ns) / 10 > steps->steady_ns))
		return KT_OK;
	return kt_finding_add(
		summary, finding, err,
		"After the warm-up, the device waits %s times for %s: %s in %s steps.",
		kt_text_count(pauses.occasions).text, pauses.most->name,
		kt_text_duration((double)pauses.ns).text,
		kt_text_count(kt_finding_steady_count(summary)).text);
}

static enum kt_status finish(KT_UNUSED void *self, struct kt_run *run, void *result,
			     struct kt_error *err)
{
	struct kt_summary *summary = result;
	if (!summary->steps.count)
		return KT_OK;
	KT_TRY(find_input_pipeline(summary, err));
	struct kt_finding garbage = { .kind = "garbage_collection",
				      .remedy = kt_remedy_for(run, KT_REMEDY_FREEZE_GARBAGE) };
	KT_TRY(find_pauses(summary, KT_HOST_COLLECTING_GARBAGE, garbage, err));
	struct kt_finding compiling = { .kind = "recompilation",
					.remedy = kt_remedy_for(run, KT_REMEDY_COMPILE_ONCE) };
	return find_pauses(summary, KT_HOST_COMPILING, compiling, err);
}

const struct kt_pass kt_find_host = { .finish = finish };
