#include "analyze/findings/findings.h"

#include <stdarg.h>
#include <string.h>

bool kt_finding_goes_by_step(const struct kt_summary *summary)
{
	enum { LEAST_WORK = 8 };
	const struct kt_step_graph *graph = &summary->what_if.graph;
	int count = 0;
	for (size_t i = graph->nodes.count; i-- && count < LEAST_WORK;)
		count += graph->nodes.items[i].in_step && kt_node_is_work(&graph->nodes.items[i]);
	return count == LEAST_WORK;
}

enum kt_status kt_finding_kernels_add(struct kt_origin_sums *kernels, struct kt_run *run,
				      const struct kt_event *kernel, int64_t ns,
				      struct kt_error *err)
{
	const struct kt_origin *origin;
	KT_TRY(kt_origins_find(&run->origins, kernel->pid, kernel->dispatch_id, &origin, err));
	return kt_origin_sums_add(kernels, origin, kernel->name, ns, false, err);
}

/* A finding about one kernel is wherever that is launched. */
static enum kt_status locate_subject(struct kt_summary *summary, struct kt_finding *finding,
				     struct kt_error *err)
{
	const struct kt_tallies *kernels = &summary->run.kernels;
	for (size_t i = 0; finding->subject && i < kernels->list.count; i++)
		if (kernels->list.items[i].label == finding->subject)
			return kt_origin_where(&summary->run, &summary->launchers.sums,
					       kernels->list.items[i].name_cell, &finding->where,
					       err);
	return KT_OK;
}

static void complete_savings(const struct kt_summary *summary, struct kt_finding *finding)
{
	const struct kt_steps *steps = &summary->steps;
	if (!steps->count) {
		finding->saving_per_step_ns = KT_NULL;
		return;
	}
	if (finding->saving_per_step_ns <= 0)
		finding->basis = KT_BY_WHOLE_RUN;
	int64_t steady = kt_finding_steady_count(summary),
		count = finding->saving_per_step_ns > 0 ? steady : steps->count,
		ns = finding->saving_per_step_ns > 0 ? finding->saving_per_step_ns
						     : finding->saving_ns / count;
	/* What comes now and then may cost more than the typical step, though not than the mean. */
	int64_t rare_ns = KT_MAX(steps->steady_ns / steady - steps->typical.duration_ns, 0);
	finding->saving_per_step_ns = KT_MIN(ns, summary->what_if.step_ns + rare_ns);
	/* Steps of a kernel or two may be only one phase of the run. */
	if (!finding->saving_ns ||
	    (finding->saving_per_step_ns < ns && kt_finding_goes_by_step(summary)))
		finding->saving_ns = (int64_t)KT_MIN(
			(double)finding->saving_per_step_ns * (double)count, 0x1p62);
}

enum kt_status kt_finding_add(struct kt_summary *summary, struct kt_finding finding,
			      struct kt_error *err, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	enum kt_status status =
		kt_pool_vprintf(&summary->run.texts, &finding.evidence, err, format, arguments);
	va_end(arguments);
	KT_TRY(status);
	complete_savings(summary, &finding);
	if (!finding.where.file && !finding.where.module)
		KT_TRY(locate_subject(summary, &finding, err));
	KT_EACH_ITEM (struct kt_finding, other, &summary->findings) {
		if (strcmp(other->kind, finding.kind) != 0 || other->subject != finding.subject)
			continue;
		if (finding.saving_ns > other->saving_ns)
			*other = finding;
		return KT_OK;
	}
	return kt_vec_push(&summary->findings, finding, err);
}
