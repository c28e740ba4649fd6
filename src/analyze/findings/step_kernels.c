#include "analyze/findings/step_kernels.h"

#include <stdarg.h>
#include <string.h>

void kt_step_kernels_free(struct kt_step_kernels *step)
{
	kt_what_if_free(&step->whole_run);
	kt_vec_free(&step->list);
	kt_vec_free(&step->proposals);
	kt_map_free(&step->claimed_names);
}

static int by_queue(const void *left, const void *right)
{
	const struct kt_node *a = ((const struct kt_step_kernel *)left)->node,
			     *b = ((const struct kt_step_kernel *)right)->node;
	return KT_ORDER(a->event.device, b->event.device)
		       ?: KT_ORDER(a->event.queue, b->event.queue) ?: KT_ORDER(a, b);
}

static enum kt_status list_kernels(struct kt_step_kernels *step, struct kt_error *err)
{
	const struct kt_step_graph *graph = &step->what_if->graph;
	KT_AUTO(kt_map_free) struct kt_map first_by_name = { 0 };
	KT_EACH_ITEM (const struct kt_node, node, &graph->nodes) {
		if (node->kind != KT_NODE_KERNEL)
			continue;
		struct kt_step_kernel kernel = {
			node, .in_step = node->in_step && node->event.device == graph->place.device
		};
		uint64_t name = (uint64_t)node->event.name;
		const uint64_t *first = kt_map_find(&first_by_name, name);
		if (first) {
			kernel.kind = step->list.items[*first].kind;
		} else {
			const struct kt_tally *tally =
				kt_tallies_named(&step->summary->run.kernels, node->event.name);
			kernel.kind = kt_kernel_kind_of(tally ? tally->name : "");
			KT_TRY(kt_map_put(&first_by_name, name, step->list.count, err));
		}
		if (kernel.in_step && kernel.kind.class != KT_CLASS_COLLECTIVE)
			step->total_ns += node->ns;
		step->compiled |= kernel.kind.library == KT_LIBRARY_INDUCTOR;
		step->mixed_precision |= kernel.kind.precision == KT_PRECISION_BF16 ||
					 kernel.kind.precision == KT_PRECISION_FP16;
		KT_TRY(kt_vec_push(&step->list, kernel, err));
	}
	kt_vec_sort(&step->list, by_queue);
	return kt_vec_resize(&step->proposals, graph->nodes.count, err);
}

/* A step may run only a vendor's kernels, so this looks at the run's foremost. */
enum kt_framework kt_framework_of(const struct kt_tallies *kernels, const char *backend)
{
	for (size_t i = 0; i < KT_MIN(kernels->list.count, 100); i++) {
		enum kt_library library = kt_kernel_kind_of(kernels->list.items[i].name).library;
		if (library == KT_LIBRARY_ATEN || library == KT_LIBRARY_INDUCTOR)
			return KT_FRAMEWORK_PYTORCH;
		if (library == KT_LIBRARY_XLA)
			return KT_FRAMEWORK_JAX;
		if (library == KT_LIBRARY_CUPY)
			return KT_FRAMEWORK_CUPY;
	}
	return strcmp(backend ?: "", "rocm") == 0 ? KT_FRAMEWORK_ROCM : KT_FRAMEWORK_CUDA;
}

/* A lone step may hold much of the host's work before its first kernel, which no replay has. */
static enum kt_status replay_whole_run(struct kt_step_kernels *step, struct kt_error *err)
{
	const struct kt_run *run = &step->summary->run;
	const struct kt_device_time *busiest = NULL;
	for (size_t i = 0; i < run->devices.count; i++)
		if (run->devices.items[i].busy_ns > (busiest ? busiest->busy_ns : 0))
			busiest = &run->devices.items[i];
	if (!busiest || busiest->unrecorded_ns)
		return KT_OK;
	struct kt_step whole = {
		.place = { busiest->start_ns, busiest->end_ns, busiest->device, busiest->pid,
			   KT_NULL },
		.duration_ns = busiest->end_ns - busiest->start_ns,
		.dispatches = busiest->dispatches,
	};
	const struct kt_steps *steps = &step->summary->steps;
	if (steps->count && whole.duration_ns > steps->typical.duration_ns)
		return KT_OK;
	step->what_if = &step->whole_run;
	return kt_what_if_open(&step->whole_run, run, &whole, err);
}

enum kt_status kt_step_kernels_open(struct kt_step_kernels *step, struct kt_summary *summary,
				    struct kt_error *err)
{
	const struct kt_run *run = &summary->run;
	step->summary = summary;
	step->units = kt_matrix_units_of(NULL);
	step->each = kt_finding_each(summary);
	step->what_if = &summary->what_if;
	if (!step->what_if->graph.nodes.count && summary->steps.count <= 1)
		KT_TRY(replay_whole_run(step, err));
	KT_TRY(list_kernels(step, err));
	for (size_t i = 0; step->list.count && i < run->devices.count; i++) {
		const struct kt_device *device = &run->devices.items[i].properties;
		if (run->devices.items[i].device != step->what_if->graph.place.device)
			continue;
		step->units =
			kt_matrix_units_of(kt_capture_text(run->capture, device->architecture));
		step->framework = kt_framework_of(&run->kernels,
						  kt_capture_text(run->capture, device->backend));
	}
	return KT_OK;
}

const struct kt_step_kernel *kt_step_kernel_beside(const struct kt_step_kernels *step,
						   const struct kt_step_kernel *kernel, int side)
{
	if (kernel == step->list.items + (side < 0 ? 0 : step->list.count - 1))
		return NULL;
	const struct kt_event *here = &kernel->node->event, *there = &kernel[side].node->event;
	return here->device == there->device && here->queue == there->queue ? kernel + side : NULL;
}

static struct kt_proposal *proposal_for(const struct kt_step_kernels *step,
					const struct kt_node *node)
{
	return &step->proposals.items[node - step->what_if->graph.nodes.items];
}

void kt_step_kernel_scale(struct kt_step_kernels *step, const struct kt_step_kernel *kernel,
			  double factor)
{
	if (!kernel->claimed)
		*proposal_for(step, kernel->node) =
			(struct kt_proposal){ true,
					      .ns = (int64_t)((double)kernel->node->ns * factor) };
}

void kt_step_kernel_remove(struct kt_step_kernels *step, const struct kt_step_kernel *kernel)
{
	if (!kernel->claimed)
		*proposal_for(step, kernel->node) = (struct kt_proposal){ true, true };
}

struct kt_proposed kt_step_kernels_proposed(const struct kt_step_kernels *step)
{
	struct kt_proposed proposed = { .label = "" };
	KT_EACH_ITEM (const struct kt_step_kernel, kernel, &step->list) {
		if (!kernel->in_step || !proposal_for(step, kernel->node)->made)
			continue;
		proposed.count++;
		proposed.total_ns += kernel->node->ns;
		if (!proposed.longest || kernel->node->ns > proposed.longest->node->ns)
			proposed.longest = kernel;
	}
	const struct kt_tally *tally =
		proposed.longest ? kt_tallies_named(&step->summary->run.kernels,
						    proposed.longest->node->event.name)
				 : NULL;
	proposed.label = tally ? tally->label : "";
	return proposed;
}

static void change_times(void *self, const struct kt_node *node, struct kt_node_change *change)
{
	const struct kt_proposal *proposal = proposal_for(self, node);
	if (proposal->made)
		change->ns = proposal->ns;
}

static void change_launches_too(void *self, const struct kt_node *node,
				struct kt_node_change *change)
{
	change_times(self, node, change);
	change->removed = proposal_for(self, node)->unlaunched;
}

static enum kt_status claim(struct kt_step_kernels *step, struct kt_error *err)
{
	KT_EACH_ITEM (struct kt_step_kernel, kernel, &step->list) {
		if (!proposal_for(step, kernel->node)->made)
			continue;
		kernel->claimed = true;
		KT_TRY(kt_map_put(&step->claimed_names, (uint64_t)kernel->node->event.name, 1,
				  err));
	}
	return KT_OK;
}

static enum kt_status locate(const struct kt_step_kernels *step, struct kt_where *where,
			     struct kt_error *err)
{
	struct kt_run *run = &step->summary->run;
	KT_AUTO(kt_origin_sums_free) struct kt_origin_sums kernels = { 0 };
	for (size_t i = 0; i < step->list.count; i++) {
		const struct kt_node *node = step->list.items[i].node;
		if (step->list.items[i].in_step && proposal_for(step, node)->made)
			KT_TRY(kt_finding_kernels_add(&kernels, run, &node->event, node->ns, err));
	}
	return kt_origin_where(run, &kernels, KT_NULL, where, err);
}

static enum kt_status weigh(struct kt_step_kernels *step, struct kt_finding finding,
			    const char *evidence, struct kt_error *err)
{
	struct kt_summary *summary = step->summary;
	struct kt_proposed proposed = kt_step_kernels_proposed(step);
	if (!proposed.count || proposed.total_ns < step->total_ns / 20)
		return KT_OK;
	int64_t saving_ns = kt_what_if_saving_ns(step->what_if, change_launches_too, step);
	if (summary->steps.count ? !kt_finding_matters_per_step(summary, saving_ns)
				 : !kt_finding_matters((double)saving_ns, step->what_if->step_ns))
		return KT_OK;
	if (summary->steps.count)
		finding.saving_per_step_ns = saving_ns;
	else
		finding.saving_ns = saving_ns;
	finding.place = kt_node_place(proposed.longest->node);
	bool mostly_launches =
		kt_what_if_saving_ns(step->what_if, change_times, step) < saving_ns / 2;
	KT_TRY(locate(step, &finding.where, err));
	KT_TRY(claim(step, err));
	return kt_finding_add(
		summary, finding, err, "%s%s", evidence,
		mostly_launches
			? " Most of the saving is their launches, which a graph would save too."
			: "");
}

enum kt_status kt_step_kernels_conclude(struct kt_step_kernels *step, struct kt_finding finding,
					struct kt_error *err, const char *format, ...)
{
	const char *evidence;
	va_list arguments;
	va_start(arguments, format);
	enum kt_status status =
		kt_pool_vprintf(&step->summary->run.texts, &evidence, err, format, arguments);
	va_end(arguments);
	KT_TRY(status);
	KT_TRY(weigh(step, finding, evidence, err));
	for (size_t i = 0; i < step->proposals.count; i++)
		step->proposals.items[i] = (struct kt_proposal){ 0 };
	return KT_OK;
}
