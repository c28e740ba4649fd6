#include "analyze/operators.h"

#include <string.h>

#include "analyze/pass.h"
#include "flops/cost.h"
#include "model/each.h"
#include "model/kernel_kinds.h"

struct adder {
	struct kt_sweep *sweep;
	bool has_origins, has_regions;
	int64_t module_object, seen;
	struct kt_origin_sums sums;
	/* Kernels that began before any launch, as they do by a clock that runs a little early. */
	KT_VEC(struct kt_event) early;
};

void kt_launcher_levels_free(struct kt_launcher_levels *levels)
{
	kt_launchers *all[] = { &levels->phases,      &levels->operators, &levels->modules,
				&levels->layers,      &levels->lines,	  &levels->shapes,
				&levels->usual_shapes };
	for (size_t i = 0; i < KT_COUNT(all); i++)
		kt_vec_free(all[i]);
	kt_origin_sums_free(&levels->sums);
}

static enum kt_status open_adder(void *self, struct kt_sweep *sweep, bool *watching,
				 KT_UNUSED struct kt_error *err)
{
	const struct kt_capture *capture = sweep->run->capture;
	struct adder *adder = self;
	*adder = (struct adder){ sweep, kt_capture_rows(capture, KT_TABLE_origins) > 0,
				 kt_tallies_have_kind(&sweep->run->regions, "operator"),
				 kt_capture_find_text(capture, "torch.nn") };
	*watching = adder->has_origins || adder->has_regions;
	return KT_OK;
}

static void close_adder(void *self)
{
	struct adder *adder = self;
	kt_origin_sums_free(&adder->sums);
	kt_vec_free(&adder->early);
}

static enum kt_status add_by_regions(struct adder *adder, const struct kt_event *kernel,
				     const struct kt_launch *launch, struct kt_error *err)
{
	const struct kt_scopes *scopes = &adder->sweep->scopes;
	struct kt_origin origin = kt_origin_null;
	for (const struct kt_scope *scope = kt_scopes_get(scopes, launch ? launch->context : 0);
	     scope; scope = kt_scopes_get(scopes, scope->parent)) {
		int64_t *name =
			scope->object == adder->module_object ? &origin.module : &origin.operator;
		*name = *name == KT_NULL ? scope->name : *name;
	}
	return kt_origin_sums_add(&adder->sums, &origin, kernel->name,
				  kernel->end_ns - kernel->start_ns, kernel->counted, err);
}

static enum kt_status settle_early(struct adder *adder, int64_t now_ns, struct kt_error *err)
{
	for (size_t i = adder->early.count; i--;) {
		struct kt_event *kernel = &adder->early.items[i];
		if (kernel->end_ns > now_ns)
			continue;
		const struct kt_launch *launch;
		KT_TRY(kt_launches_find(&adder->sweep->launches, kernel, &launch, err));
		KT_TRY(add_by_regions(adder, kernel, launch, err));
		*kernel = adder->early.items[--adder->early.count];
	}
	return KT_OK;
}

static enum kt_status add_work(void *self, const struct kt_work *work, struct kt_error *err)
{
	struct adder *adder = self;
	const struct kt_event *event = work->event;
	if (event->activity == KT_COPY)
		return KT_OK;
	adder->seen++;
	const struct kt_origin *origin;
	KT_TRY(kt_origins_find(&adder->sweep->run->origins, event->pid, event->dispatch_id, &origin,
			       err));
	if (origin || !work->placed || !adder->has_regions || event->correlation_id == KT_NULL)
		KT_TRY(kt_origin_sums_add(&adder->sums, origin, event->name,
					  work->placed ? event->end_ns - event->start_ns : KT_NULL,
					  event->counted, err));
	else
		KT_TRY(work->gap.launch ? add_by_regions(adder, event, work->gap.launch, err)
					: kt_vec_push(&adder->early, *event, err));
	return settle_early(adder, event->start_ns, err);
}

/* Counting may leave kernels without times, and the sweep does not show those. */
static enum kt_status add_untimed(struct adder *adder, struct kt_error *err)
{
	KT_EACH_BATCH_OF (batch, adder->sweep->run->capture, KT_TABLE_kernels,
			  KT_BIT(kernel, start_ns) | KT_BIT(kernel, pid) | KT_BIT(kernel, name) |
				  KT_BIT(kernel, dispatch_id),
			  err) {
		const struct kt_kernel_columns *kernels = &batch.kernels;
		for (size_t row = 0; row < batch.rows; row++) {
			if (kernels->start_ns[row] != KT_NULL)
				continue;
			const struct kt_origin *origin;
			KT_TRY(kt_origins_find(&adder->sweep->run->origins, kernels->pid[row],
					       kernels->dispatch_id[row], &origin, err));
			KT_TRY(kt_origin_sums_add(&adder->sums, origin, kernels->name[row], KT_NULL,
						  false, err));
		}
	}
	return KT_OK;
}

#define DEFINE_NAMER(member)                                                                   \
	static enum kt_status name_##member(const struct kt_grouping *grouping, size_t number, \
					    struct kt_launcher *row,                           \
					    KT_UNUSED struct kt_error *err)                    \
	{                                                                                      \
		row->identity = row->name =                                                    \
			kt_capture_text(grouping->run->capture,                                \
					kt_origin_sums_key(grouping->sums, number)->member);   \
		return KT_OK;                                                                  \
	}
DEFINE_NAMER(phase)
DEFINE_NAMER(operator)
DEFINE_NAMER(module)

static enum kt_status name_line(const struct kt_grouping *grouping, size_t number,
				struct kt_launcher *row, struct kt_error *err)
{
	const struct kt_origin_key *key = kt_origin_sums_key(grouping->sums, number);
	const char *file = kt_capture_text(grouping->run->capture, key->file);
	if (file)
		KT_TRY(kt_pool_printf(&grouping->run->texts, &row->name, err,
				      key->line > 0 ? "%s:%lld" : "%s", file,
				      (long long)key->line));
	row->identity = row->name;
	return KT_OK;
}

static enum kt_status identify_shape(struct kt_run *run, struct kt_launcher *row,
				     struct kt_error *err)
{
	return kt_pool_printf(&run->texts, &row->identity, err, "%s\n%s\n%s\n%s\n%s", row->name,
			      row->fused ?: "", row->size ?: "", row->dtype ?: "",
			      row->phase ?: "");
}

static enum kt_status name_shape(const struct kt_grouping *grouping, size_t number,
				 struct kt_launcher *row, struct kt_error *err)
{
	struct kt_run *run = grouping->run;
	const struct kt_origin_key *key = kt_origin_sums_key(grouping->sums, number);
	struct kt_operator_call call = { kt_capture_text(run->capture, key->operator),
					 kt_capture_text(run->capture, key->shapes),
					 kt_capture_text(run->capture, key->dtypes) };
	if (!(row->name = call.name))
		return KT_OK;
	KT_AUTO(kt_buffer_free) struct kt_buffer size = { 0 };
	const struct kt_dtype *dtype = kt_operator_describe(&call, &size);
	KT_TRY(kt_buffer_status(&size, err));
	if (size.size)
		KT_TRY(kt_pool_printf(&run->texts, &row->size, err, "%s", (const char *)size.data));
	row->dtype = dtype ? dtype->name : NULL;
	row->precision = dtype ? dtype->precision : KT_PRECISION_UNKNOWN;
	row->fused = kt_capture_text(run->capture, key->fused);
	row->phase = kt_capture_text(run->capture, key->phase);
	return identify_shape(run, row, err);
}

/* In decoding, a size may grow with every step. `self` holds the shapes that not every step has. */
static enum kt_status name_usual_shape(const struct kt_grouping *grouping, size_t number,
				       struct kt_launcher *row, struct kt_error *err)
{
	KT_TRY(name_shape(grouping, number, row, err));
	if (!row->size || !kt_map_find(grouping->self, (uintptr_t)row->identity))
		return KT_OK;
	row->size = "(many sizes)";
	return identify_shape(grouping->run, row, err);
}

static enum kt_status gather_usual_shapes(struct kt_grouping grouping,
					  struct kt_launcher_levels *levels, struct kt_error *err)
{
	enum { LEAST_SIZES = 8 };
	KT_AUTO(kt_map_free) struct kt_map rare = { 0 }, sizes = { 0 }; /* the second by operator */
	for (int round = 0; round < 2; round++)
		KT_EACH_ITEM (const struct kt_launcher, row, &levels->shapes) {
			const uint64_t *count = kt_map_find(&sizes, (uintptr_t)row->name);
			if (row->sum.calls % levels->steps == 0)
				continue;
			if (!round)
				KT_TRY(kt_map_put(&sizes, (uintptr_t)row->name,
						  count ? *count + 1 : 1, err));
			else if (*count >= LEAST_SIZES)
				KT_TRY(kt_map_put(&rare, (uintptr_t)row->identity, 0, err));
		}
	grouping.self = &rare;
	return kt_origin_groups(&grouping, name_usual_shape, &levels->usual_shapes, err);
}

static bool multiplies(const struct kt_run *run, int64_t kernel, struct kt_map *known)
{
	const uint64_t *found = kt_map_find(known, (uint64_t)kernel);
	const struct kt_tally *tally = found ? NULL : kt_tallies_named(&run->kernels, kernel);
	return found ? *found : tally && kt_name_is_tiled(tally->name);
}

/* A kernel's name tells whether FLOPs are missing, as they are for a custom operator. */
static enum kt_status weigh_arithmetic(const struct kt_run *run, struct kt_launcher_levels *levels,
				       struct kt_error *err)
{
	double flops[KT_PRECISION_COUNT] = { 0 }, known_ns = 0, unknown_ns = 0;
	struct kt_arithmetic arithmetic = { levels->whole.flops };
	KT_AUTO(kt_map_free) struct kt_map costed = { 0 }, tiled = { 0 };
	KT_EACH_ITEM (const struct kt_launcher, row, &levels->shapes) {
		if ((flops[row->precision] += row->sum.flops) > flops[arithmetic.precision])
			arithmetic.precision = row->precision;
		if (row->sum.flops > 0)
			KT_TRY(kt_map_put(&costed, (uintptr_t)row->name, 0, err));
	}
	for (size_t i = 0; arithmetic.flops > 0 && i < levels->sums.list.count; i++) {
		const struct kt_origin_key *key = kt_origin_sums_key(&levels->sums, i);
		const struct kt_origin_sum *sum = &levels->sums.list.items[i];
		const char *name = kt_capture_text(run->capture, key->operator);
		if (sum->flops > 0 || (!sum->calls && kt_map_find(&costed, (uintptr_t)name))) {
			known_ns += (double)sum->total_ns;
			continue;
		}
		bool missing = multiplies(run, key->kernel, &tiled);
		KT_TRY(kt_map_put(&tiled, (uint64_t)key->kernel, missing, err));
		unknown_ns += missing ? (double)sum->total_ns : 0;
	}
	arithmetic.is_partial = unknown_ns > known_ns / 50;
	arithmetic.flops *= unknown_ns <= known_ns;
	levels->arithmetic = arithmetic;
	return KT_OK;
}

static enum kt_status finish(void *self, struct kt_run *run, void *result, struct kt_error *err)
{
	struct adder *adder = self;
	struct kt_launcher_levels *levels = result;
	bool is_whole_run = adder->sweep->steps; /* they are set once they have been read */
	KT_TRY(settle_early(adder, INT64_MAX, err));
	if (is_whole_run && adder->has_origins && adder->seen < run->kernels.count)
		KT_TRY(add_untimed(adder, err));
	levels->sums = adder->sums;
	adder->sums = (struct kt_origin_sums){ 0 };
	for (size_t i = 0; i < levels->sums.list.count; i++)
		kt_origin_sum_add(&levels->whole, &levels->sums.list.items[i]);

	KT_AUTO(kt_layers_free) struct kt_layers layers = { 0 };
	KT_TRY(kt_layers_read(&layers, run->capture, &levels->sums, err));
	struct kt_grouping grouping = { run, &levels->sums, &layers };
	KT_TRY(kt_origin_groups(&grouping, name_phase, &levels->phases, err));
	KT_TRY(kt_origin_groups(&grouping, name_operator, &levels->operators, err));
	KT_TRY(kt_origin_groups(&grouping, name_module, &levels->modules, err));
	KT_TRY(kt_origin_groups(&grouping, name_line, &levels->lines, err));
	KT_TRY(kt_origin_groups(&grouping, name_shape, &levels->shapes, err));
	KT_TRY(kt_origin_layers(&grouping, &levels->layers, err));
	KT_TRY(weigh_arithmetic(run, levels, err));
	return levels->steps ? gather_usual_shapes(grouping, levels, err) : KT_OK;
}

const struct kt_pass kt_pass_launchers = { sizeof(struct adder), open_adder, add_work, finish,
					   close_adder };
