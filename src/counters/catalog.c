#include "counters/catalog.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/scope.h"
#include "counters/planner.h"

/* GPUs first. */
static const struct kt_catalog_ops *const all[] = {
#ifdef KT_HAVE_CUDA
	&kt_catalog_cuda,
#endif
	&kt_catalog_rocm,
	&kt_catalog_perf,
};

enum kt_status kt_catalogs_open(struct kt_catalogs *catalogs, const char *chip,
				struct kt_error *err)
{
	KT_TRY(kt_vec_reserve(&catalogs->open, KT_COUNT(all), err));
	struct kt_error first = { 0 };
	for (size_t i = 0; i < KT_COUNT(all); i++) {
		struct kt_catalog catalog = { .ops = all[i] };
		struct kt_error problem = { 0 };
		if (all[i]->open(chip, &catalog.self, catalog.title, &problem) == KT_OK)
			catalogs->open.items[catalogs->open.count++] = catalog;
		else if (!first.status || problem.status == KT_DRIVER)
			first = problem;
	}
	if (!catalogs->open.count) {
		*err = first;
		return KT_UNAVAILABLE;
	}
	if (catalogs->open.items[0].ops == &kt_catalog_perf)
		catalogs->gpu_problem = first;
	return KT_OK;
}

void kt_catalogs_close(struct kt_catalogs *catalogs)
{
	for (size_t i = 0; i < catalogs->open.count; i++)
		if (catalogs->open.items[i].ops->close)
			catalogs->open.items[i].ops->close(catalogs->open.items[i].self);
	kt_vec_free(&catalogs->open);
}

enum { NEAR_COUNT = 3, NAME_BYTES = 80 };

struct nearest {
	const char *wanted;
	size_t distances[NEAR_COUNT];
	char names[NEAR_COUNT][NAME_BYTES];
};

/* Levenshtein's, whatever the case. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[NAME_BYTES + 1], length = strnlen(b, NAME_BYTES);
	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; a[i] && i < NAME_BYTES; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 1; j <= length; j++) {
			size_t changed = diagonal + (tolower((unsigned char)a[i]) !=
						     tolower((unsigned char)b[j - 1]));
			diagonal = row[j];
			row[j] = KT_MIN(changed, KT_MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static enum kt_status consider(void *context, const struct kt_counter_facts *facts,
			       struct kt_error *err)
{
	(void)err;
	struct nearest *nearest = context;
	size_t distance = edit_distance(nearest->wanted, facts->name), place = NEAR_COUNT;
	if (strcasestr(facts->name, nearest->wanted))
		distance = 1 + distance / 4;
	for (; place && distance < nearest->distances[place - 1]; place--) {
		if (place == NEAR_COUNT)
			continue;
		nearest->distances[place] = nearest->distances[place - 1];
		memcpy(nearest->names[place], nearest->names[place - 1], NAME_BYTES);
	}
	if (place < NEAR_COUNT) {
		nearest->distances[place] = distance;
		snprintf(nearest->names[place], NAME_BYTES, "%s", facts->name);
	}
	return KT_OK;
}

enum kt_status kt_catalogs_refuse(const struct kt_catalogs *catalogs,
				  const struct kt_formulas *formulas, const char *name,
				  struct kt_error *err)
{
	if (catalogs->gpu_problem.status && strstr(name, "__"))
		return kt_fail_hint(err, KT_UNAVAILABLE, catalogs->gpu_problem.hint,
				    "%s is an NVIDIA GPU's counter, and %s", name,
				    catalogs->gpu_problem.what);
	if (catalogs->gpu_problem.status == KT_DRIVER)
		return kt_fail_hint(err, KT_UNAVAILABLE, catalogs->gpu_problem.hint,
				    "%s is no counter of the processor, and %s", name,
				    catalogs->gpu_problem.what);
	struct nearest nearest = { name, { SIZE_MAX, SIZE_MAX, SIZE_MAX } };
	for (size_t i = 0; i < catalogs->open.count; i++)
		KT_TRY(catalogs->open.items[i].ops->list(catalogs->open.items[i].self, consider,
							 &nearest, err));
	for (const struct kt_counter_set *set = kt_counter_sets; set->name; set++)
		if (strcmp(set->backend, catalogs->open.items[0].ops->backend) == 0)
			KT_TRY(consider(&nearest, &(struct kt_counter_facts){ set->name }, err));
	for (size_t i = 0; i < formulas->list.count; i++) {
		const struct kt_formula *formula = &formulas->list.items[i];
		if (kt_formulas_find(formulas, formula->name) == formula)
			KT_TRY(consider(&nearest, &(struct kt_counter_facts){ formula->name },
					err));
	}
	enum kt_status status =
		kt_fail(err, KT_USAGE, "there is no counter, set or file named '%s'", name);
	if (nearest.distances[NEAR_COUNT - 1] != SIZE_MAX)
		kt_error_hint(err, "%s, %s or %s; 'kerntap counters' lists all", nearest.names[0],
			      nearest.names[1], nearest.names[2]);
	return status;
}
