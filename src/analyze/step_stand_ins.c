#include "analyze/step_stand_ins.h"

enum { NEIGHBOURS = 5 };

static int shortest_first(const void *left, const void *right)
{
	const struct kt_step *a = *(const struct kt_step *const *)left,
			     *b = *(const struct kt_step *const *)right;
	return KT_ORDER(a->duration_ns, b->duration_ns) ?: KT_ORDER(a->number, b->number);
}

/* The median of the neighbours, if the step may have been as long as that without observing. */
static const struct kt_step *explain(const struct kt_step *step,
				     const struct kt_step *const *neighbours, size_t count)
{
	const struct kt_step *sorted[NEIGHBOURS];
	for (size_t i = 0; i < count; i++)
		sorted[i] = neighbours[i];
	kt_sort(sorted, count, sizeof *sorted, shortest_first);
	int64_t excess_ns = count ? step->duration_ns - sorted[count / 2]->duration_ns : 0;
	return excess_ns > 0 && excess_ns <= step->doubt_ns ? sorted[count / 2] : NULL;
}

enum kt_status kt_steps_find_stand_ins(const kt_step_list *steps, kt_step_list *out,
				       struct kt_error *err)
{
	KT_AUTO(kt_vec_free) KT_VEC(const struct kt_step *) sure = { 0 };
	KT_EACH_ITEM (const struct kt_step, step, steps)
		if (!step->is_observed)
			KT_TRY(kt_vec_push(&sure, step, err));
	size_t passed = 0;
	KT_EACH_ITEM (const struct kt_step, step, steps) {
		passed += !step->is_observed;
		const struct kt_step *stand_in = NULL;
		size_t before = KT_MIN(passed, NEIGHBOURS),
		       after = KT_MIN(sure.count - passed, NEIGHBOURS);
		if (step->is_observed && sure.count)
			stand_in = explain(step, sure.items + passed - before, before)
					   ?: explain(step, sure.items + passed, after);
		KT_TRY(kt_vec_push(out, *(stand_in ?: step), err));
	}
	return KT_OK;
}
