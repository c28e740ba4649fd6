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

static enum kt_status open_catalog(const char *chip, void **self, char *title, struct kt_error *err)
{
	int device_count;
	if (!chip)
		KT_TRY(kt_cuda_start(&device_count, err));
	KT_TRY(kt_cupti_counters_load(err));
	KT_AUTOFREE struct catalog *catalog = calloc(1, sizeof *catalog);
	if (!catalog)
		return kt_fail_memory(err);
	KT_TRY(chip ? find_chip(chip, &catalog->chip, err)
		    : kt_cupti_chip_of(0, &catalog->chip, err));
	KT_TRY(kt_cupti_host_open(catalog->chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, &catalog->host,
				  err));
	snprintf(title, 128, "CUDA on %s", catalog->chip);
	*self = KT_TAKE(catalog);
	return KT_OK;
}

static bool has_part(const struct catalog *catalog, const char *base, CUpti_MetricType type,
		     const char *part)
{
	KT_CUPTI_PARAMS(Profiler_Host_GetSubMetrics, parts, .pHostObject = catalog->host,
			.metricType = type, .pMetricName = base);
	if (kt_cupti_counters.cuptiProfilerHostGetSubMetrics(&parts) == CUPTI_SUCCESS)
		for (size_t i = 0; i < parts.numOfSubmetrics; i++)
			if (strcmp(parts.ppSubMetrics[i], part) == 0)
				return true;
	return false;
}

static bool look_up(struct catalog *catalog, const char *name, bool check_part,
		    struct kt_counter_facts *facts)
{
	char base[sizeof catalog->name / 2];
	const char *part = name + strcspn(name, ".");
	snprintf(base, sizeof base, "%.*s", (int)(part - name), name);
	KT_CUPTI_PARAMS(Profiler_Host_GetMetricProperties, metric, .pHostObject = catalog->host,
			.pMetricName = base);
	if (!strstr(base, "__") ||
	    kt_cupti_counters.cuptiProfilerHostGetMetricProperties(&metric) != CUPTI_SUCCESS ||
	    metric.metricType >= KT_COUNT(usual_part))
		return false;
	part = *part ? part : usual_part[metric.metricType];
	if (check_part && !has_part(catalog, base, metric.metricType, part))
		return false;
	snprintf(catalog->name, sizeof catalog->name, "%s%.100s", base, part);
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
	return look_up(self, name, true, facts) ? KT_OK : KT_INVALID;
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
			if (look_up(catalog, bases.ppMetricNames[i], false, &facts))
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
