/* The metrics of an NVIDIA chip, from CUPTI's host interface. */
#include <stdio.h>
#include <string.h>

#include "base/scope.h"
#include "counters/catalog.h"
#include "vendor/cuda_driver.h"
#include "vendor/cupti_counters.h"

struct catalog {
	const char *chip;
	CUpti_Profiler_Host_Object *host;
	char name[256];
};

/* What a metric's base name stands for when no part of it is named. */
static const char *const usual_part[] = {
	[CUPTI_METRIC_TYPE_COUNTER] = ".sum",
	[CUPTI_METRIC_TYPE_RATIO] = ".ratio",
	[CUPTI_METRIC_TYPE_THROUGHPUT] = ".avg.pct_of_peak_sustained_elapsed",
};

static enum kt_status find_chip(const char *wanted, const char **chip, struct kt_error *err)
{
	KT_CUPTI_PARAMS(Profiler_Host_GetSupportedChips, chips);
	KT_TRY(KT_CUPTI_CALL(cuptiProfilerHostGetSupportedChips, &chips, err));
	KT_AUTO(kt_buffer_free) struct kt_buffer known = { 0 };
	for (size_t i = 0; i < chips.numChips; i++) {
		*chip = chips.ppChipNames[i];
		if (strcasecmp(*chip, wanted) == 0)
			return KT_OK;
		kt_buffer_printf(&known, "%s%s", i ? ", " : "", *chip);
	}
	return kt_fail_hint(err, KT_UNAVAILABLE, known.data ? (const char *)known.data : "",
			    "CUPTI knows no chip named %s", wanted);
}

static void close_catalog(void *self)
{
	struct catalog *catalog = self;
	kt_cupti_host_close(&catalog->host);
	free(catalog);
}

/* Returns the first GPU of the model that has the catalog's number. */
static int find_model(int device_count, struct kt_catalog *out)
{
	int chosen = 0;
	for (int ordinal = 0; ordinal < device_count; ordinal++) {
		int first = 0;
		while (kt_cuda_model(first) != kt_cuda_model(ordinal))
			first++;
		if (first == ordinal && out->model_count++ == out->number)
			chosen = ordinal;
	}
	out->model = kt_cuda_model(chosen);
	return chosen;
}

static enum kt_status open_chip(const char *chip, int ordinal, struct kt_catalog *out,
				struct kt_error *err)
{
	KT_TRY(kt_cupti_counters_load(err));
	KT_AUTOFREE struct catalog *catalog = KT_TRY_NEW(struct catalog, err);
	KT_TRY(chip ? find_chip(chip, &catalog->chip, err)
		    : kt_cupti_chip_of(ordinal, &catalog->chip, err));
	if (!chip)
		KT_TRY(kt_cupti_check_device(ordinal, CUPTI_PROFILER_RANGE_PROFILING, err));
	KT_TRY(kt_cupti_host_open(catalog->chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, &catalog->host,
				  err));
	snprintf(out->title, sizeof out->title, "CUDA on %s", catalog->chip);
	out->self = KT_TAKE(catalog);
	return KT_OK;
}

static enum kt_status open_catalog(const char *chip, struct kt_catalog *out, struct kt_error *err)
{
	if (chip)
		return open_chip(chip, 0, out, err);
	int device_count;
	KT_TRY(kt_cuda_start(&device_count, err));
	if (open_chip(NULL, find_model(device_count, out), out, err) == KT_OK)
		return KT_OK;
	return err->status = KT_DRIVER;
}

/* Before 13.0, CUPTI answers only for a name with a part, so each type's usual one is tried. */
static bool ask_about(struct catalog *catalog, const char *name,
		      CUpti_Profiler_Host_GetMetricProperties_Params *metric)
{
	for (size_t type = 0; type < KT_COUNT(usual_part); type++) {
		snprintf(catalog->name, sizeof catalog->name, "%s%s", name,
			 strchr(name, '.') ? "" : usual_part[type]);
		if (kt_cupti_counters.cuptiProfilerHostGetMetricProperties(metric) == CUPTI_SUCCESS)
			return true;
	}
	return false;
}

static bool look_up(struct catalog *catalog, const char *name, struct kt_counter_facts *facts)
{
	KT_CUPTI_PARAMS(Profiler_Host_GetMetricProperties, metric, .pHostObject = catalog->host,
			.pMetricName = catalog->name);
	if (!strstr(name, "__") || !ask_about(catalog, name, &metric))
		return false;
	const char *part = catalog->name + strcspn(catalog->name, ".");
	/* The unit that CUPTI gives is that of the whole, not of its rates and shares. */
	const char *unit = strstr(part, "pct")				  ? "%"
			   : strstr(part, "per_") || strstr(part, "peak") ? NULL
									  : metric.pDimUnit;
	*facts = (struct kt_counter_facts){ catalog->name, unit, metric.pDescription };
	return true;
}

static enum kt_status describe(void *self, const char *name, struct kt_counter_facts *facts,
			       struct kt_error *err)
{
	(void)err;
	return look_up(self, name, facts) ? KT_OK : KT_INVALID;
}

static enum kt_status list(void *self, kt_counter_visit *visit, void *context, struct kt_error *err)
{
	struct catalog *catalog = self;
	for (size_t type = 0; type < KT_COUNT(usual_part); type++) {
		KT_CUPTI_PARAMS(Profiler_Host_GetBaseMetrics, bases, .pHostObject = catalog->host,
				.metricType = (CUpti_MetricType)type);
		KT_TRY(KT_CUPTI_CALL(cuptiProfilerHostGetBaseMetrics, &bases, err));
		struct kt_counter_facts facts;
		for (size_t i = 0; i < bases.numMetrics; i++)
			if (look_up(catalog, bases.ppMetricNames[i], &facts))
				KT_TRY(visit(context, &facts, err));
	}
	return KT_OK;
}

static enum kt_status count_rounds(void *self, const char *const *names, size_t count,
				   size_t *rounds, struct kt_error *err)
{
	const struct catalog *catalog = self;
	KT_AUTO(kt_cupti_host_close) CUpti_Profiler_Host_Object *host = NULL;
	KT_AUTO(kt_buffer_free) struct kt_buffer image = { 0 };
	KT_TRY(kt_cupti_host_open(catalog->chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, &host, err));
	*rounds = 0;
	if (kt_cupti_host_configure(host, names, count, &image, NULL) != KT_OK)
		return kt_buffer_status(&image, err);
	return kt_cupti_passes_of(&image, rounds, err);
}

const struct kt_catalog_ops kt_catalog_cuda = { "cuda",	  open_catalog, close_catalog, list,
						describe, count_rounds, true };
