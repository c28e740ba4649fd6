/* What each back end can count, and what it can count at once. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "counters/formula.h"

struct kt_counter_facts { /* borrowed until the catalog's next call */
	const char *name, *unit, *description;
};

typedef enum kt_status kt_counter_visit(void *context, const struct kt_counter_facts *facts,
					struct kt_error *err);

struct kt_catalog;

struct kt_catalog_ops {
	const char *backend; /* the key of its plan and of its named sets */
	/* For the named chip, or with NULL for this machine's. KT_UNAVAILABLE if there is none, and
	 * KT_DRIVER if there is one that cannot be counted. */
	enum kt_status (*open)(const char *chip, struct kt_catalog *catalog, struct kt_error *err);
	void (*close)(void *self);
	enum kt_status (*list)(void *self, kt_counter_visit *visit, void *context,
			       struct kt_error *err);
	/* KT_INVALID for an unknown name, KT_UNAVAILABLE for one that cannot be counted here.
	 * facts->name is the spelling that the agent is given. */
	enum kt_status (*describe)(void *self, const char *name, struct kt_counter_facts *facts,
				   struct kt_error *err);
	/* How often a kernel must run for these counters; 0 if no number of runs will do. */
	enum kt_status (*rounds)(void *self, const char *const *names, size_t count, size_t *rounds,
				 struct kt_error *err);
	bool repeats_itself; /* whether its agent can take a pass of several rounds, under replay */
	/* No more `rounds` will be asked for, and the program is about to start; may be NULL. */
	void (*settle)(void *self);
};

struct kt_catalog {
	const struct kt_catalog_ops *ops;
	size_t number; /* among its back end's; `open` sets the rest */
	void *self;
	char title[128];
	/* Where a back end's devices differ, each model has a catalog, and so a plan, of its own.
	 */
	size_t model_count;
	uint64_t model;
};

struct kt_catalogs { /* zeroed is empty */
	KT_VEC(struct kt_catalog) open;
	struct kt_error gpu_problem; /* why a GPU's catalog is missing; status KT_OK if none is */
};

/* Opens all that this machine has, or the one that knows `chip`. */
KT_MUST_CHECK enum kt_status kt_catalogs_open(struct kt_catalogs *catalogs, const char *chip,
					      struct kt_error *err);
void kt_catalogs_close(struct kt_catalogs *catalogs);

/* Fails with the counters, sets and formulas whose names are nearest to an unknown one. */
KT_MUST_CHECK enum kt_status kt_catalogs_refuse(const struct kt_catalogs *catalogs,
						const struct kt_formulas *formulas,
						const char *name, struct kt_error *err);

extern const struct kt_catalog_ops kt_catalog_cuda, kt_catalog_rocm, kt_catalog_perf;
