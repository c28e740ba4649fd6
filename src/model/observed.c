#include "model/observed.h"

#include "base/map.h"
#include "model/each.h"

enum { MOST_RUNS = 1 << 20 };

static int by_first_id(const void *left, const void *right)
{
	const struct kt_observed_run *a = left, *b = right;
	return KT_ORDER(a->pid, b->pid) ?: KT_ORDER(a->first_id, b->first_id);
}

/* `open` has the place of each process's unended run. */
static enum kt_status add_observed(struct kt_observed *observed, struct kt_map *open,
				   struct kt_observed_run one, struct kt_error *err)
{
	const uint64_t *place = kt_map_find(open, (uint64_t)one.pid);
	struct kt_observed_run *run = place ? &observed->runs.items[*place] : NULL;
	if (run && one.last_id > run->last_id) {
		run->last_id = one.last_id;
		run->how = KT_MAX(run->how, one.how);
		return KT_OK;
	}
	if (observed->runs.count == MOST_RUNS)
		return KT_OK;
	KT_TRY(kt_map_put(open, (uint64_t)one.pid, observed->runs.count, err));
	return kt_vec_push(&observed->runs, one, err);
}

enum kt_status kt_observed_read(struct kt_observed *observed, const struct kt_capture *capture,
				struct kt_error *err)
{
	KT_AUTO(kt_map_free) struct kt_map open = { 0 };
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(capture, KT_TABLE_origins,
			    KT_BIT(origin, pid) | KT_BIT(origin, dispatch_id) |
				    KT_BIT(origin, operator) | KT_BIT(origin, carried),
			    &scan, err));
	int64_t closed_pid = KT_NULL;
	KT_EACH_BATCH (batch, scan, err) {
		const struct kt_origin_columns *rows = &batch.origins;
		for (size_t i = 0; i < batch.rows; i++) {
			int64_t pid = rows->pid[i], id = rows->dispatch_id[i];
			if (rows->carried[i] == KT_NULL && id != KT_NULL) {
				struct kt_observed_run one = { pid, id, id,
							       rows->operator[i] == KT_NULL
								       ? KT_OBSERVED_BARE
								       : KT_OBSERVED_IN_OPERATOR };
				KT_TRY(add_observed(observed, &open, one, err));
				closed_pid = KT_NULL;
			} else if (pid != closed_pid) {
				kt_map_remove(&open, (uint64_t)pid);
				closed_pid = pid;
			}
		}
	}
	kt_vec_sort(&observed->runs, by_first_id);
	observed->latest = (struct kt_observed_run){ .first_id = 1 };
	return KT_OK;
}

void kt_observed_free(struct kt_observed *observed)
{
	kt_vec_free(&observed->runs);
}

void kt_observed_seek(struct kt_observed *observed, int64_t pid, int64_t dispatch_id)
{
	const struct kt_observed_run *runs = observed->runs.items, wanted = { pid, dispatch_id };
	size_t count = observed->runs.count,
	       next = KT_PARTITION_POINT(i, count, by_first_id(&runs[i], &wanted) <= 0);
	observed->latest = (struct kt_observed_run){ pid, dispatch_id, INT64_MAX };
	if (next && runs[next - 1].pid == pid && dispatch_id <= runs[next - 1].last_id)
		observed->latest = runs[next - 1];
	else if (next < count && runs[next].pid == pid)
		observed->latest.last_id = runs[next].first_id - 1;
}
