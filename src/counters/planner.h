/* Turns what the user asked for into a plan of passes for each back end that can count some of it.
 */
#pragma once

#include "counters/catalog.h"
#include "counters/formula.h"
#include "counters/plan.h"

struct kt_planner { /* set the first members, and zero the rest */
	const struct kt_catalogs *catalogs;
	const struct kt_formulas *formulas;
	bool replays; /* kernels can run again, so a pass may take several rounds */

	KT_VEC(struct kt_pmc_plan) plans; /* by catalog */
	struct kt_pool left_out; /* counters that alone need several rounds, unless `replays` */
};

/*
 * Adds one --pmc, which starts a pass of its own: counters, derived metrics, named sets and files
 * of those, separated by commas or spaces.
 */
KT_MUST_CHECK enum kt_status kt_planner_add(struct kt_planner *planner, const char *request,
					    struct kt_error *err);
void kt_planner_free(struct kt_planner *planner);

struct kt_counter_set {
	const char *backend, *name, *members;
};

extern const struct kt_counter_set kt_counter_sets[]; /* ends in a NULL name */
