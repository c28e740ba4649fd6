#include "counters/planner.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/scope.h"
#include "base/typed.h"

#define SEPARATORS ",; \t\r\n\"'"

const struct kt_counter_set kt_counter_sets[] = {
#define SET(backend, name, members) { backend, name, members },
#include "counters/sets.def"
	{ 0 },
};

/* The counters that one --pmc asks of one catalog. */
struct wish {
	const struct kt_catalog *catalog;
	const struct kt_formulas *formulas;
	struct kt_pool names;
	struct kt_error refusal; /* the last known counter that cannot be counted here */
	bool failed;
};

typedef KT_VEC(struct wish) wishes;

static void wishes_free(wishes *all)
{
	for (size_t i = 0; i < all->count; i++)
		kt_pool_free(&all->items[i].names);
	kt_vec_free(all);
}

static bool wish_counter(struct wish *wish, const char *name)
{
	struct kt_counter_facts facts;
	uint32_t number;
	if (wish->catalog->ops->describe(wish->catalog->self, name, &facts, &wish->refusal) !=
	    KT_OK)
		return false;
	wish->failed |=
		kt_pool_add(&wish->names, facts.name, strlen(facts.name), &number, NULL) != KT_OK;
	return true;
}

/* Evaluating a formula visits its inputs. Each that exists gets a value, unlike any other's so that
 * no difference is zero. */
static double wish_input(void *context, const char *name)
{
	bool known = kt_formula_input_is_fact(name) || wish_counter(context, name);
	return known ? 1 + (double)(kt_hash(name, strlen(name)) >> 12) : NAN;
}

static bool wish_metric(struct wish *wish, const char *name)
{
	if (!kt_formulas_find(wish->formulas, name))
		return wish_counter(wish, name);
	/* A trial first, so that a formula which cannot be completed adds nothing. */
	struct wish trial = { wish->catalog, wish->formulas };
	bool possible = !isnan(kt_formulas_evaluate(wish->formulas, name, wish_input, &trial)) &&
			trial.names.list.count;
	kt_pool_free(&trial.names);
	if (trial.refusal.status)
		wish->refusal = trial.refusal;
	return possible && !isnan(kt_formulas_evaluate(wish->formulas, name, wish_input, wish));
}

static bool wish_word(struct wish *wish, const char *word)
{
	for (const struct kt_counter_set *set = kt_counter_sets; set->name; set++) {
		if (strcmp(set->backend, wish->catalog->ops->backend) != 0 ||
		    strcasecmp(set->name, word) != 0)
			continue;
		KT_AUTOFREE char *members = strdup(set->members);
		wish->failed |= !members;
		bool any = false;
		for (char *rest = members, *member; (member = strsep(&rest, " "));)
			any |= wish_metric(wish, member);
		return any;
	}
	return wish_metric(wish, word);
}

struct search {
	const struct kt_catalogs *catalogs;
	char unknown[256]; /* the first input that no catalog has */
};

static double note_unknown(void *context, const char *name)
{
	struct search *search = context;
	bool known = kt_formula_input_is_fact(name);
	for (size_t i = 0; i < search->catalogs->open.count && !known; i++) {
		const struct kt_catalog *catalog = &search->catalogs->open.items[i];
		known = catalog->ops->describe(catalog->self, name, &(struct kt_counter_facts){ 0 },
					       &(struct kt_error){ 0 }) == KT_OK;
	}
	if (!known && !*search->unknown)
		snprintf(search->unknown, sizeof search->unknown, "%s", name);
	return known ? 1 : NAN;
}

static enum kt_status refuse_formula(const struct kt_planner *planner, const char *name,
				     struct kt_error *err)
{
	struct search search = { planner->catalogs };
	kt_formulas_evaluate(planner->formulas, name, note_unknown, &search);
	if (!*search.unknown)
		return kt_fail_hint(err, KT_UNAVAILABLE, "name counters of one device in it",
				    "the formula of %s leaves nothing to count", name);
	enum kt_status status =
		kt_catalogs_refuse(planner->catalogs, planner->formulas, search.unknown, err);
	kt_error_prefix(err, "the formula of %s", name);
	return status;
}

static enum kt_status add_word(const struct kt_planner *planner, wishes *all, const char *word,
			       struct kt_error *err)
{
	bool found = false;
	for (size_t i = 0; i < all->count; i++) {
		all->items[i].refusal.status = KT_OK;
		found |= wish_word(&all->items[i], word);
		if (all->items[i].failed)
			return kt_fail_memory(err);
	}
	for (size_t i = 0; i < all->count && !found; i++) {
		if (all->items[i].refusal.status) {
			*err = all->items[i].refusal;
			return KT_UNAVAILABLE;
		}
	}
	if (!found && kt_formulas_find(planner->formulas, word))
		return refuse_formula(planner, word, err);
	return found ? KT_OK : kt_catalogs_refuse(planner->catalogs, planner->formulas, word, err);
}

static enum kt_status add_file(const struct kt_planner *planner, wishes *all, const char *path,
			       struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer file = { 0 };
	KT_TRY(kt_typed_read(path, &file, err));
	char *rest = (char *)file.data;
	int number = 1;
	for (char *line; (line = strsep(&rest, "\n")); number++) {
		line[strcspn(line, "#")] = '\0';
		for (char *word; (word = strsep(&line, SEPARATORS));) {
			enum kt_status status = *word && strcasecmp(word, "pmc:") != 0
							? add_word(planner, all, word, err)
							: KT_OK;
			if (status != KT_OK) {
				kt_error_prefix(err, "%s: line %d", path, number);
				return status;
			}
		}
	}
	return KT_OK;
}

static bool is_file(const char *path)
{
	struct stat info;
	for (const struct kt_counter_set *set = kt_counter_sets; set->name; set++)
		if (strcmp(set->name, path) == 0)
			return false;
	return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

static enum kt_status add_request(const struct kt_planner *planner, wishes *all,
				  const char *request, struct kt_error *err)
{
	if (is_file(request))
		return add_file(planner, all, request, err);
	KT_AUTOFREE char *copy = KT_TRY_ALLOC(strdup(request), err);
	for (char *rest = copy, *word; (word = strsep(&rest, SEPARATORS));)
		if (*word)
			KT_TRY(is_file(word) ? add_file(planner, all, word, err)
					     : add_word(planner, all, word, err));
	return KT_OK;
}

static enum kt_status rounds_with(const struct kt_catalog *catalog, struct kt_pass *pass,
				  const char *name, size_t *rounds, struct kt_error *err)
{
	KT_TRY(kt_vec_push(&pass->names, name, err));
	return catalog->ops->rounds(catalog->self, pass->names.items, pass->names.count--, rounds,
				    err);
}

/* First fit, among the passes from `first` on. */
static enum kt_status place(struct kt_planner *planner, const struct kt_catalog *catalog,
			    struct kt_pmc_plan *plan, size_t first, const char *name,
			    struct kt_error *err)
{
	size_t pass = first, rounds = 0;
	for (; pass < plan->passes.count; pass++) {
		KT_TRY(rounds_with(catalog, &plan->passes.items[pass], name, &rounds, err));
		if (rounds == 1)
			return kt_pmc_plan_add(plan, pass, name, strlen(name), err);
	}
	KT_TRY(catalog->ops->rounds(catalog->self, &name, 1, &rounds, err));
	if (!rounds)
		return kt_fail(err, KT_UNAVAILABLE, "%s cannot be counted for single kernels",
			       name);
	if (rounds > 1)
		return kt_pool_add(&planner->left_out, name, strlen(name), &(uint32_t){ 0 }, err);
	return kt_pmc_plan_add(plan, pass, name, strlen(name), err);
}

static enum kt_status split(struct kt_planner *planner, const struct wish *wish,
			    struct kt_pmc_plan *plan, struct kt_error *err)
{
	const struct kt_catalog *catalog = wish->catalog;
	KT_AUTO(kt_vec_free) KT_VEC(const char *) names = { 0 };
	for (size_t i = 0; i < wish->names.list.count; i++)
		KT_TRY(kt_vec_push(&names, wish->names.list.items[i].data, err));
	size_t first = plan->passes.count, rounds = 0;
	if (names.count)
		KT_TRY(catalog->ops->rounds(catalog->self, names.items, names.count, &rounds, err));
	bool whole = rounds == 1 || (rounds && planner->replays && catalog->ops->repeats_itself);
	for (size_t i = 0; i < names.count; i++)
		KT_TRY(whole ? kt_pmc_plan_add(plan, first, names.items[i], strlen(names.items[i]),
					       err)
			     : place(planner, catalog, plan, first, names.items[i], err));
	if (whole)
		plan->passes.items[first].rounds = rounds;
	return KT_OK;
}

enum kt_status kt_planner_add(struct kt_planner *planner, const char *request, struct kt_error *err)
{
	size_t count = planner->catalogs->open.count, asked = 0;
	KT_AUTO(wishes_free) wishes all = { 0 };
	KT_TRY(kt_vec_resize(&planner->plans, count, err));
	KT_TRY(kt_vec_resize(&all, count, err));
	for (size_t i = 0; i < count; i++)
		all.items[i] =
			(struct wish){ &planner->catalogs->open.items[i], planner->formulas };
	KT_TRY(add_request(planner, &all, request, err));
	for (size_t i = 0; i < count; i++) {
		KT_TRY(split(planner, &all.items[i], &planner->plans.items[i], err));
		asked += all.items[i].names.list.count;
	}
	return asked ? KT_OK : kt_fail(err, KT_USAGE, "--pmc '%s' names no counter", request);
}

void kt_planner_free(struct kt_planner *planner)
{
	for (size_t i = 0; i < planner->plans.count; i++)
		kt_pmc_plan_free(&planner->plans.items[i]);
	kt_vec_free(&planner->plans);
	kt_pool_free(&planner->left_out);
}
