#include "analyze/counters.h"

#include <string.h>

#include "analyze/summary_json.h"
#include "analyze/tally.h"
#include "capture/scan.h"
#include "capture/totals.h"

#define BOUND_PERCENT 60 /* of a peak */
#define BRIEF_KERNEL_NS 5000
#define TIMING_SHOWS_NS 10000 /* CUPTI's timing of a kernel adds about 1 us */

void kt_counted_kernels_free(struct kt_counted_kernels *kernels)
{
	for (size_t i = 0; i < kernels->list.count; i++) {
		kt_vec_free(&kernels->list.items[i].counters);
		kt_vec_free(&kernels->list.items[i].derived);
	}
	kt_vec_free(&kernels->list);
	kt_formulas_free(&kernels->formulas);
}

struct inputs {
	const struct kt_counted_kernel *kernel;
	const struct kt_tally *tally;
	const struct kt_device *device;
	const struct kt_pool *planned;
	bool loose;	  /* names may be spelt as a user types them */
	int64_t launches; /* 0 until a counter is used */
	bool incomplete;  /* it used a counter whose pass never reached this kernel */
};

static const struct kt_counter_mean *find_counter(const struct kt_counted_kernel *kernel,
						  const char *name, bool loose)
{
	const struct kt_counter_mean *found = NULL;
	for (size_t i = 0; i < kernel->counters.count; i++) {
		const struct kt_counter_mean *counter = &kernel->counters.items[i];
		if (strcmp(counter->name, name) == 0)
			return counter;
		if (loose && kt_formula_input_means(name, counter->name))
			found = counter;
	}
	return found;
}

static double input_value(void *context, const char *name)
{
	struct inputs *inputs = context;
	const struct kt_tally *tally = inputs->tally;
	if (strncmp(name, "device.", 7) == 0) {
		int column = kt_schema_find_column(KT_TABLE_devices, name + 7);
		bool known = inputs->device && column >= 0 &&
			     kt_schema[KT_TABLE_devices].columns[column].type == KT_TYPE_INT;
		int64_t value = known ? ((const int64_t *)inputs->device)[column] : KT_NULL;
		return value == KT_NULL ? NAN : (double)value;
	}
	if (strcmp(name, "dispatch.duration_ns") == 0)
		return tally && tally->counted_ns
			       ? (double)tally->counted_ns / (double)tally->counted
			       : NAN;
	const struct kt_counter_mean *counter = find_counter(inputs->kernel, name, inputs->loose);
	if (counter) {
		inputs->launches = inputs->launches ? KT_MIN(inputs->launches, counter->launches)
						    : counter->launches;
		return counter->mean;
	}
	inputs->incomplete |= kt_pool_find(inputs->planned, name, strlen(name), &(uint32_t){ 0 });
	for (size_t i = 0; inputs->loose && i < inputs->planned->list.count; i++)
		inputs->incomplete |=
			kt_formula_input_means(name, inputs->planned->list.items[i].data);
	return NAN;
}

double kt_counted_kernel_value(const struct kt_counted_kernel *kernel, const char *name)
{
	for (size_t i = 0; i < kernel->derived.count; i++)
		if (strcmp(kernel->derived.items[i].formula->name, name) == 0)
			return kernel->derived.items[i].value;
	return NAN;
}

static const char *find_bound(const struct kt_counted_kernel *kernel)
{
	double memory = kt_counted_kernel_value(kernel, "bandwidth_share"),
	       compute = kt_counted_kernel_value(kernel, "compute_share");
	if (fmax(memory, compute) >= BOUND_PERCENT)
		return fmax(memory, compute) == memory ? "memory" : "compute";
	if (isnan(memory) || isnan(compute))
		return NULL;
	return kt_counted_kernel_value(kernel, "kernel_ns") < BRIEF_KERNEL_NS ? "size" : "latency";
}

static bool timing_shows(const struct kt_capture *capture, const struct inputs *inputs)
{
	const struct kt_tally *tally = inputs->tally;
	const char *backend =
		inputs->device ? kt_capture_text(capture, inputs->device->backend) : NULL;
	return kt_capture_meta(capture, "control") && backend && strcmp(backend, "cuda") == 0 &&
	       tally && tally->counted_ns > 0 &&
	       tally->counted_ns < tally->counted * TIMING_SHOWS_NS;
}

static enum kt_status derive(struct kt_counted_kernel *kernel, const struct kt_formulas *formulas,
			     const struct kt_pool *planned, const struct kt_summary *summary,
			     struct kt_error *err)
{
	struct inputs inputs = { kernel, kt_tallies_named(&summary->kernels, kernel->name_cell),
				 .planned = planned };
	for (size_t i = 0; i < summary->devices.count; i++)
		if (summary->devices.items[i].device == kernel->device)
			inputs.device = &summary->devices.items[i].properties;
	kernel->name = inputs.tally ? inputs.tally->name
				    : kt_capture_text(summary->capture, kernel->name_cell);
	kernel->label = inputs.tally   ? inputs.tally->label
			: kernel->name ? kernel->name
				       : "(unnamed)";
	kernel->launches = inputs.tally ? inputs.tally->count : KT_NULL;

	for (size_t i = 0; i < formulas->list.count; i++) {
		const struct kt_formula *formula = &formulas->list.items[i];
		if (kt_formulas_find(formulas, formula->name) != formula)
			continue;
		inputs.launches = 0;
		inputs.incomplete = false;
		inputs.loose = formula->users;
		struct kt_derived_value derived = {
			formula, kt_formulas_evaluate(formulas, formula->name, input_value, &inputs)
		};
		derived.launches = inputs.launches;
		if (isfinite(derived.value) && !inputs.incomplete &&
		    (derived.launches || formula->users))
			KT_TRY(kt_vec_push(&kernel->derived, derived, err));
	}
	kernel->launch_ns = kt_formulas_evaluate(formulas, "kernel_ns", input_value, &inputs);
	kernel->bound = find_bound(kernel);
	kernel->timing_shows = timing_shows(summary->capture, &inputs);
	return KT_OK;
}

static enum kt_status gather(struct kt_counted_kernels *kernels, struct kt_pool *planned,
			     const struct kt_capture *capture, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_totals totals = { 0 };
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_counter_info) infos = { 0 };
	KT_AUTO(kt_pool_free) struct kt_pool keys = { 0 };
	KT_TRY(kt_totals_read(capture, &totals, err));
	KT_TRY(kt_scan_load(capture, KT_TABLE_counter_info, &infos, err));
	for (size_t i = 0; i < infos.count; i++) {
		const char *name = kt_capture_text(capture, infos.items[i].name);
		if (name &&
		    kt_capture_meta(capture, "control")) /* an import lists all that exist */
			KT_TRY(kt_pool_add(planned, name, strlen(name), &(uint32_t){ 0 }, err));
	}
	for (size_t i = 0; i < totals.count; i++) {
		const struct kt_total *total = &totals.items[i];
		const int64_t key[] = { total->kernel, total->device };
		uint32_t number;
		KT_TRY(kt_pool_add(&keys, key, sizeof key, &number, err));
		if (number == kernels->list.count)
			KT_TRY(kt_vec_push(&kernels->list,
					   ((struct kt_counted_kernel){ .name_cell = total->kernel,
									.device = total->device }),
					   err));
		struct kt_counter_mean mean = { kt_capture_text(capture, total->name), NULL,
						total->sum, total->sum / (double)total->dispatches,
						total->dispatches };
		for (size_t info = 0; info < infos.count && !mean.unit; info++)
			if (infos.items[info].name == total->name)
				mean.unit = kt_capture_text(capture, infos.items[info].unit);
		KT_TRY(kt_vec_push(&kernels->list.items[number].counters, mean, err));
	}
	return KT_OK;
}

/* Counters carry a duration even where the kernels have no times. */
static int compare_by_time(const void *left, const void *right, void *context)
{
	const struct kt_summary *summary = context;
	const struct kt_counted_kernel *both[] = { left, right };
	double ns[2];
	for (int i = 0; i < 2; i++) {
		const struct kt_tally *tally =
			kt_tallies_named(&summary->kernels, both[i]->name_cell);
		ns[i] = kt_counted_kernel_value(both[i], "kernel_ns") * (double)both[i]->launches;
		if (!(ns[i] >= 0))
			ns[i] = tally ? (double)kt_tally_weight_ns(tally) : 0;
	}
	return ns[0] != ns[1] ? KT_ORDER(ns[1], ns[0])
			      : KT_ORDER(both[0]->name_cell, both[1]->name_cell);
}

enum kt_status kt_counted_kernels_read(struct kt_counted_kernels *kernels,
				       const struct kt_summary *summary, struct kt_error *err)
{
	if (!kt_capture_rows(summary->capture, KT_TABLE_counted))
		return KT_OK;
	const char *kept = kt_capture_meta(summary->capture, "formulas");
	if (summary->formulas)
		KT_TRY(kt_formulas_add_text(&kernels->formulas, summary->formulas, "--formulas",
					    err));
	if (kept)
		KT_TRY(kt_formulas_add_text(&kernels->formulas, kept,
					    kt_capture_path(summary->capture), err));
	KT_TRY(kt_formulas_add_built_in(&kernels->formulas, err));
	KT_AUTO(kt_pool_free) struct kt_pool planned = { 0 };
	KT_TRY(gather(kernels, &planned, summary->capture, err));
	for (size_t i = 0; i < kernels->list.count; i++)
		KT_TRY(derive(&kernels->list.items[i], &kernels->formulas, &planned, summary, err));
	if (kernels->list.count)
		qsort_r(kernels->list.items, kernels->list.count, sizeof *kernels->list.items,
			compare_by_time, (void *)summary);
	return KT_OK;
}

static void write_kernel(const struct kt_counted_kernel *kernel, struct kt_json *json)
{
	kt_json_object(json, NULL);
	kt_json_text(json, "name", kernel->name);
	kt_json_text(json, "label", kernel->label);
	kt_json_int(json, "device", kernel->device);
	kt_json_int(json, "launches", kernel->launches);
	kt_json_text(json, "bound", kernel->bound);
	kt_json_array(json, "counters");
	for (size_t i = 0; i < kernel->counters.count; i++) {
		const struct kt_counter_mean *counter = &kernel->counters.items[i];
		kt_json_object(json, NULL);
		kt_json_text(json, "name", counter->name);
		kt_json_text(json, "unit", counter->unit);
		kt_json_real(json, "mean", counter->mean);
		kt_json_real(json, "sum", counter->sum);
		kt_json_int(json, "launches", counter->launches);
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	kt_json_object(json, "derived");
	for (size_t i = 0; i < kernel->derived.count; i++)
		kt_json_real(json, kernel->derived.items[i].formula->name,
			     kernel->derived.items[i].value);
	kt_json_object_end(json);
	kt_json_object_end(json);
}

enum kt_status kt_summary_json_counters(const struct kt_summary *summary, struct kt_json *json,
					const char *key, struct kt_error *err)
{
	KT_AUTO(kt_counted_kernels_free) struct kt_counted_kernels kernels = { 0 };
	KT_TRY(kt_counted_kernels_read(&kernels, summary, err));
	kt_json_array(json, key);
	for (size_t i = 0; i < kernels.list.count; i++)
		write_kernel(&kernels.list.items[i], json);
	kt_json_array_end(json);
	return KT_OK;
}
