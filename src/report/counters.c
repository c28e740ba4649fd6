/* The report's section on counters: what bounds each top kernel, and the means behind that. */

#include "base/strings.h"
#include "report/text.h"

enum { MOST_KERNELS = 8, MOST_VALUES = 4 };

static void add_value(struct kt_buffer *line, const char *name, double value, const char *unit)
{
	kt_buffer_printf(line, "%s%s ", line->size ? ", " : "", name);
	unit = unit ? unit : "";
	if (strcmp(unit, "ns") == 0 || strcmp(unit, "nsecond") == 0)
		kt_buffer_printf(line, "%s", kt_text_duration(value).text);
	else if (strcmp(unit, "B") == 0 || strcmp(unit, "byte") == 0 || strcmp(unit, "B/s") == 0)
		kt_buffer_printf(line, "%s%s", kt_text_bytes(value).text,
				 strchr(unit, '/') ? "/s" : "");
	else if (strcmp(unit, "FLOP/s") == 0)
		kt_buffer_printf(line, "%.3g %sFLOP/s",
				 value / (value < 1e12	     ? 1e9
					  : value < 999.5e12 ? 1e12
							     : 1e15),
				 value < 1e12	    ? "G"
				 : value < 999.5e12 ? "T"
						    : "P");
	else if (fabs(value) >= 999.5 && fabs(value) < 1e12)
		kt_buffer_printf(line, "%s", kt_text_count(llround(value)).text);
	else
		kt_buffer_printf(line, "%.3g%s", value, strcmp(unit, "%") == 0 ? "%" : "");
}

/* Says how many launches the values so far rest on, when the next rests on another number. */
static void add_basis(struct kt_buffer *line, int64_t *launches, int64_t next)
{
	if (*launches && *launches != next)
		kt_buffer_printf(line, " (over %s launch%s)", kt_text_count(*launches).text,
				 *launches == 1 ? "" : "es");
	*launches = next;
}

static bool is_headline(const struct kt_formula *formula)
{
	return formula->users ||
	       kt_equals_any(formula->name,
			     KT_WORDS("bandwidth_share", "l2_share", "l1_share", "flop_rate",
				      "compute_share", "arithmetic_intensity", "occupancy",
				      "l1_hit_rate", "l2_hit_rate", "cache_hit_rate", "ipc"));
}

static const char *bound_words(const struct kt_counted_kernel *kernel)
{
	static const struct {
		const char *bound, *words;
	} verdicts[] = {
		{ "memory", "bound by memory" },
		{ "l2", "bound by the L2 cache" },
		{ "l1", "bound by the L1 cache or shared memory" },
		{ "compute", "bound by compute" },
		{ "size", "too small to fill the device" },
		{ "latency", "no counted unit is near its peak, which points to latency" },
	};
	if (kt_text_equals(kernel->bound, "compute") &&
	    kt_counted_kernel_value(kernel, "tensor_share") >=
		    kt_counted_kernel_value(kernel, "compute_share") - 1)
		return "bound by compute, on the tensor cores";
	for (size_t i = 0; kernel->bound && i < KT_COUNT(verdicts); i++)
		if (strcmp(kernel->bound, verdicts[i].bound) == 0)
			return verdicts[i].words;
	return NULL;
}

static bool has_share(const struct kt_counted_kernel *kernel, const char *name)
{
	return !isnan(kt_counted_kernel_value(kernel, name));
}

static bool has_shares(const struct kt_counted_kernel *kernel)
{
	return has_share(kernel, "bandwidth_share") && has_share(kernel, "compute_share");
}

static enum kt_status print_title(const struct kt_report *report,
				  const struct kt_counted_kernel *kernel, struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	kt_buffer_printf(&line, "%s", kernel->label);
	if (kernel->variant && kernel->variant->difference) {
		kt_buffer_printf(&line, " (%s)", kernel->variant->difference);
		/* The counters' own duration can span more than the kernel. */
		const struct kt_tally *tally = kernel->tally;
		double ns = tally && kt_tally_weight_ns(tally) &&
					    !kt_run_has_lost(&report->summary->run, "times")
				    ? (double)kt_tally_weight_ns(tally) / (double)tally->count
				    : kt_counted_kernel_value(kernel, "kernel_ns");
		if (ns > 0)
			kt_buffer_printf(&line, ", %s", kt_text_duration(ns).text);
	}
	if (bound_words(kernel))
		kt_buffer_printf(&line, ": %s", bound_words(kernel));
	KT_TRY(kt_buffer_status(&line, err));
	return kt_report_paragraph(report->stream, "  ", err, "%s", (const char *)line.data);
}

static enum kt_status print_kernel(const struct kt_report *report,
				   const struct kt_counted_kernel *kernel, struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	int64_t launches = 0;
	size_t values = 0;
	KT_EACH_ITEM (const struct kt_derived_value, derived, &kernel->derived) {
		if (!report->all && !is_headline(derived->formula))
			continue;
		add_basis(&line, &launches, derived->launches);
		add_value(&line, derived->formula->name, derived->value, derived->formula->unit);
		if (strcmp(derived->formula->name, "flop_rate") == 0 &&
		    kernel->peak_tensor_flop_rate > 0)
			kt_buffer_printf(&line, " (%.0f%% of the %s tensor peak)",
					 100 * derived->value / kernel->peak_tensor_flop_rate,
					 kt_precision_name(kernel->tensor_precision));
		values++;
	}
	KT_EACH_ITEM (const struct kt_counter_mean, counter, &kernel->counters) {
		/* ncu's raw page begins with these, which are the same for every kernel. */
		if (!report->all && kt_starts_with(counter->name, "device__attribute_"))
			continue;
		if (!report->all &&
		    (kernel->bound || has_shares(kernel) || values++ >= MOST_VALUES))
			break;
		add_basis(&line, &launches, counter->launches);
		add_value(&line, counter->name, counter->mean, counter->unit);
	}
	add_basis(&line, &launches, 0);
	KT_TRY(kt_buffer_status(&line, err));
	KT_TRY(print_title(report, kernel, err));
	return line.size ? kt_report_paragraph(report->stream, "      ", err, "%s",
					       (const char *)line.data)
			 : KT_OK;
}

enum kt_status kt_report_counters(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_counted_kernels *kernels = &report->summary->counters;
	if (!kernels->list.count)
		return KT_OK;
	fprintf(report->stream, "\nCounters, as means for one launch%s\n",
		report->all ? "" : " (every value: kerntap report --all)");
	bool lacks_passes = false, lacks_caches = false;
	size_t rows = kt_report_rows(report, kernels->list.count, MOST_KERNELS);
	for (size_t i = 0; i < rows; i++) {
		const struct kt_counted_kernel *kernel = &kernels->list.items[i];
		KT_TRY(print_kernel(report, kernel, err));
		lacks_passes |= kernel->lacks_passes;
		lacks_caches |= !kernel->bound && !kernel->lacks_passes && has_shares(kernel) &&
				!(has_share(kernel, "l2_share") && has_share(kernel, "l1_share"));
	}
	if (lacks_caches)
		KT_TRY(kt_report_paragraph(
			report->stream, "  ", err,
			"Where no bound is named, it may be a cache: this capture lacks l2_share or l1_share."));
	if (!lacks_passes)
		return KT_OK;
	return kt_report_paragraph(
		report->stream, "  ", err,
		"Some of these kernels were not counted in every pass; record --passes replay gives each of them all.");
}
