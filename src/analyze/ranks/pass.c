/* Reads the capture's table of ranks, or else compares its processes. A rank that is not whole is a
 * loss. */
#include <unistd.h>

#include "analyze/pass.h"
#include "analyze/ranks/compare.h"
#include "base/buffer.h"

enum { MOST_NAMED = 16 };

static enum kt_status load(struct kt_ranks *ranks, const struct kt_capture *capture,
			   struct kt_error *err)
{
	const struct kt_table_schema *schema = &kt_schema[KT_TABLE_ranks];
	KT_TRY(kt_scan_load(capture, KT_TABLE_ranks, &ranks->rows, err));
	for (size_t row = 0; row < ranks->rows.count; row++) {
		int64_t *cells = (int64_t *)&ranks->rows.items[row];
		for (size_t i = 0; i < schema->column_count; i++)
			if (schema->columns[i].type == KT_TYPE_TEXT)
				KT_TRY(kt_ranks_cell(ranks, kt_capture_text(capture, cells[i]),
						     &cells[i], err));
	}
	return KT_OK;
}

static enum kt_status compare_processes(struct kt_ranks *ranks, const struct kt_capture *capture,
					const struct kt_rank_map *map, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_digests digests = { 0 };
	KT_TRY(kt_digests_add(&digests, capture, map, err));
	if (kt_capture_is_temporary(capture))
		KT_EACH_ITEM (struct kt_digest, digest, &digests)
			*digest->path = '\0';
	return kt_ranks_compare(ranks, &digests, capture, err);
}

/* Merging numbers the devices afresh, so their numbers do not tell whose they are. */
static void give_devices_ranks(struct kt_run *run, const struct kt_rank_map *map)
{
	KT_EACH_ITEM (struct kt_device_time, device, &run->devices) {
		ptrdiff_t place = map->ranks.count > 1 ? kt_rank_map_find(map, device->pid) : -1;
		device->rank = place < 0 ? KT_NULL : map->ranks.items[place];
	}
}

static enum kt_status add_loss(struct kt_run *run, int64_t count, const struct kt_buffer *reason,
			       struct kt_error *err)
{
	struct kt_loss_total loss = { "ranks", .count = count, .pid = KT_NULL };
	KT_TRY(kt_buffer_status(reason, err));
	KT_TRY(kt_pool_printf(&run->texts, &loss.reason, err, "%s", (const char *)reason->data));
	return kt_vec_push(&run->losses, loss, err);
}

static bool are_alike(const struct kt_rank *a, const struct kt_rank *b)
{
	return a->state == b->state && a->note == b->note;
}

/* Writes "rank 3" or "ranks 3, 5-9" for the rows that are like `first`. Returns how many. */
static int64_t list_alike(const struct kt_ranks *ranks, const struct kt_rank *first,
			  struct kt_buffer *out)
{
	const struct kt_rank *end = ranks->rows.items + ranks->rows.count;
	int64_t count = 0, stretches = 0;
	for (const struct kt_rank *row = first; row < end; row++)
		count += are_alike(row, first);
	kt_buffer_printf(out, count > 1 ? "ranks" : "rank");
	for (const struct kt_rank *row = first; row < end && stretches <= MOST_NAMED; row++) {
		if (!are_alike(row, first))
			continue;
		const struct kt_rank *from = row;
		while (row + 1 < end && are_alike(row + 1, first) && row[1].rank == row->rank + 1)
			row++;
		kt_buffer_printf(out, "%s %lld", stretches ? "," : "", (long long)from->rank);
		if (row > from)
			kt_buffer_printf(out, "-%lld", (long long)row->rank);
		if (++stretches > MOST_NAMED)
			kt_buffer_printf(out, ", ...");
	}
	return count;
}

static enum kt_status add_trouble(struct kt_run *run, const struct kt_ranks *ranks,
				  const struct kt_rank *row, struct kt_pool *told,
				  struct kt_error *err)
{

	const char *note = kt_ranks_text(ranks, row->note) ?: "";
	KT_AUTO(kt_buffer_free) struct kt_buffer reason = { 0 };
	if (kt_rank_is(ranks, row, "unreadable")) {
		kt_buffer_printf(&reason, "%s", note);
		return add_loss(run, 1, &reason, err);
	}
	uint32_t known = (uint32_t)told->list.count, number;
	KT_TRY(kt_pool_add(told, (int64_t[]){ row->state, row->note }, 2 * sizeof row->state,
			   &number, err));
	if (number < known)
		return KT_OK;
	const char *file = kt_ranks_text(ranks, row->file) ?: "a file";
	if (kt_rank_is(ranks, row, "other_run")) {
		int64_t count = list_alike(ranks, row, &reason);
		reason.size = 0;
		kt_buffer_printf(&reason, "%s%s from another run: %s", file,
				 count > 1 ? " and more are" : " is", note);
		return add_loss(run, count, &reason, err);
	}
	int64_t count = list_alike(ranks, row, &reason);
	if (kt_rank_is(ranks, row, "missing"))
		kt_buffer_printf(&reason,
				 " %s missing; name every rank's file, and on several hosts put "
				 "kerntap record inside the launcher",
				 count > 1 ? "are" : "is");
	else
		kt_buffer_printf(&reason, "%s: %s",
				 kt_rank_is(ranks, row, "crashed") ? " crashed" : "", note);
	return add_loss(run, count, &reason, err);
}

static enum kt_status finish(KT_UNUSED void *self, struct kt_run *run, void *result,
			     struct kt_error *err)
{
	struct kt_ranks *ranks = result;
	KT_TRY(load(ranks, run->capture, err));
	KT_AUTO(kt_rank_map_free) struct kt_rank_map map = { 0 };
	KT_TRY(kt_rank_map_read(&map, run->capture, err));
	KT_TRY(kt_collectives_match(&ranks->matched, run->capture, &map, err));
	if (!ranks->rows.count && map.ranks.count > 1)
		KT_TRY(compare_processes(ranks, run->capture, &map, err));
	give_devices_ranks(run, &map);
	KT_AUTO(kt_pool_free) struct kt_pool told = { 0 };
	KT_EACH_ITEM (const struct kt_rank, row, &ranks->rows)
		if (!kt_rank_is(ranks, row, "ok"))
			KT_TRY(add_trouble(run, ranks, row, &told, err));
	struct kt_loss_total unmerged = {
		"ranks", "the job is too large to show whole; name files to choose others", 0,
		KT_NULL
	};
	KT_EACH_ITEM (const struct kt_rank, row, &ranks->rows)
		unmerged.count += kt_rank_is_left_out(row) && !run->options.totals_every_rank &&
				  !run->options.without_profiles;
	return unmerged.count ? kt_vec_push(&run->losses, unmerged, err) : KT_OK;
}

const struct kt_pass kt_pass_ranks = { .finish = finish };
