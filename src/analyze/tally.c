#include "analyze/tally.h"

#include <string.h>

#include "symbols/demangle.h"

enum { LABEL_BYTES = 60 };

void kt_tallier_free(struct kt_tallier *tallier)
{
	kt_vec_free(&tallier->by_name);
	kt_pool_free(&tallier->keys);
}

static enum kt_status look_up(struct kt_tallier *tallier, int64_t name, int64_t kind,
			      uint32_t *index, struct kt_error *err)
{
	const struct kt_capture *capture = tallier->capture;
	int64_t key[] = { name, kind };
	KT_TRY(kt_pool_add(&tallier->keys, key, sizeof key, index, err));
	if (*index < tallier->tallies->list.count)
		return KT_OK;
	struct kt_tally tally = {
		.name = kt_capture_text(capture, name) ?: "(unnamed)",
		.kind = kt_capture_text(capture, kind),
		.name_cell = name,
		.kind_cell = kind,
		.min_ns = INT64_MAX,
		.max_ns = KT_NULL,
		.longest_start_ns = KT_NULL,
		.bytes = KT_NULL,
	};
	return kt_vec_push(&tallier->tallies->list, tally, err);
}

bool kt_tally_is_marker(const struct kt_tally *tally)
{
	return tally->kind &&
	       (strcmp(tally->kind, "marker") == 0 || strcmp(tally->kind, "range") == 0);
}

static int compare_tallies(const void *left, const void *right)
{
	const struct kt_tally *a = left, *b = right;
	return KT_ORDER(kt_tally_weight_ns(b), kt_tally_weight_ns(a))
		       ?: KT_ORDER(b->count, a->count) ?: strcmp(a->name, b->name);
}

struct namer {
	struct kt_pool seen;
	KT_VEC(int) uses;
};

static void namer_free(struct namer *namer)
{
	kt_pool_free(&namer->seen);
	kt_vec_free(&namer->uses);
}

static enum kt_status name_apart(struct namer *namer, struct kt_summary *summary, const char *name,
				 size_t most_bytes, const char **out, struct kt_error *err)
{
	size_t size = strlen(name);
	bool cut = size > most_bytes;
	if (cut)
		for (size = most_bytes - 3; (name[size] & 0xc0) == 0x80;)
			size--;
	uint32_t number;
	KT_TRY(kt_pool_add(&namer->seen, name, size, &number, err));
	KT_TRY(kt_vec_resize(&namer->uses, namer->seen.list.count, err));
	int use = ++namer->uses.items[number];
	return kt_summary_text(summary, out, err, "%.*s%s%s%.0d", (int)size, name, cut ? "..." : "",
			       use > 1 ? " #" : "", use > 1 ? use : 0);
}

static enum kt_status name_tallies(struct kt_tallies *tallies, struct kt_summary *summary,
				   struct kt_error *err)
{
	KT_AUTO(namer_free) struct namer short_names = { 0 };
	KT_AUTO(namer_free) struct namer labels = { 0 };
	for (size_t i = 0; i < tallies->list.count; i++) {
		struct kt_tally *tally = &tallies->list.items[i];
		/* Markers and operators are not C++, whatever they look like. */
		bool code = tallies == &summary->kernels ||
			    (tally->kind && strcmp(tally->kind, "function") == 0);
		KT_AUTOFREE char *full = code ? kt_demangle(tally->name) : strdup(tally->name);
		KT_AUTOFREE char *brief = full && code ? kt_short_name(full) : strdup(tally->name);
		if (!full || !brief)
			return kt_fail_memory(err);
		KT_TRY(kt_summary_text(summary, &tally->name, err, "%s", full));
		KT_TRY(name_apart(&short_names, summary, brief, SIZE_MAX, &tally->short_name, err));
		KT_TRY(name_apart(&labels, summary, brief, LABEL_BYTES, &tally->label, err));
	}
	return KT_OK;
}

enum kt_status kt_tallies_finish(struct kt_tallies *tallies, struct kt_summary *summary,
				 struct kt_error *err)
{
	for (size_t i = 0; i < tallies->list.count; i++) {
		struct kt_tally *tally = &tallies->list.items[i];
		tallies->count += tally->count;
		tallies->total_ns += tally->total_ns;
		tallies->counted += tally->counted;
		tallies->counted_ns += tally->counted_ns;
		if (!tally->timed)
			tally->total_ns = tally->min_ns = KT_NULL;
	}
	kt_vec_sort(&tallies->list, compare_tallies);
	return name_tallies(tallies, summary, err);
}

const struct kt_tally *kt_tallies_named(const struct kt_tallies *tallies, int64_t name_cell)
{
	for (size_t i = 0; i < tallies->list.count; i++)
		if (tallies->list.items[i].name_cell == name_cell)
			return &tallies->list.items[i];
	return NULL;
}

#define TIMES(singular) KT_COLUMN(singular, start_ns), KT_COLUMN(singular, end_ns)
const struct kt_tally_source
	kt_tally_kernels = { KT_TABLE_kernels, KT_COLUMN(kernel, name),	   -1,
			     TIMES(kernel),    KT_COLUMN(kernel, counted), -1 },
	kt_tally_copies = { KT_TABLE_copies,	   KT_COLUMN(copy, kind), -1, TIMES(copy), -1,
			    KT_COLUMN(copy, bytes) },
	kt_tally_calls = { KT_TABLE_calls,
			   KT_COLUMN(call, name),
			   KT_COLUMN(call, domain),
			   TIMES(call),
			   -1,
			   -1 },
	kt_tally_regions = { KT_TABLE_regions,
			     KT_COLUMN(region, name),
			     KT_COLUMN(region, kind),
			     TIMES(region),
			     -1,
			     -1 };

uint64_t kt_tally_columns(const struct kt_tally_source *source)
{
	int columns[] = { source->name,	  source->kind,	   source->start_ns,
			  source->end_ns, source->counted, source->bytes };
	uint64_t mask = 0;
	for (size_t i = 0; i < KT_COUNT(columns); i++)
		mask |= columns[i] < 0 ? 0 : UINT64_C(1) << columns[i];
	return mask;
}

static inline void add_row(struct kt_tally *tally, int64_t start_ns, int64_t end_ns, bool counted)
{
	int64_t ns = end_ns - start_ns;
	tally->count++;
	if (counted || !kt_span_is_sound(start_ns, end_ns)) {
		tally->counted += counted;
		tally->counted_ns += kt_span_is_sound(start_ns, end_ns) ? ns : 0;
		return;
	}
	tally->timed++;
	tally->total_ns += ns;
	if (ns < tally->min_ns)
		tally->min_ns = ns;
	if (ns > tally->max_ns) {
		tally->max_ns = ns;
		tally->longest_start_ns = start_ns;
	}
}

static const int64_t *column_of(const struct kt_batch *batch, int column, size_t first)
{
	return column < 0 ? NULL : &batch->columns[column][first].integer;
}

static enum kt_status add_rows(struct kt_tallier *tallier, const struct kt_tally_source *source,
			       const struct kt_batch *batch, size_t first, size_t rows,
			       uint32_t *indexes, struct kt_error *err)
{
	if (!tallier->by_name.count)
		KT_TRY(kt_vec_resize(&tallier->by_name, kt_capture_text_count(tallier->capture) + 1,
				     err));
	struct kt_tally_memo *memos = tallier->by_name.items;
	const int64_t *names = column_of(batch, source->name, first),
		      *kinds = column_of(batch, source->kind, first);
	for (size_t row = 0; row < rows; row++) {
		int64_t kind = kinds ? kinds[row] : KT_NULL;
		struct kt_tally_memo *memo = &memos[KT_MAX(names[row], -1) + 1];
		if (memo->kind != (uint32_t)(KT_MAX(kind, -1) + 2)) {
			KT_TRY(look_up(tallier, names[row], kind, &memo->index, err));
			memo->kind = (uint32_t)(KT_MAX(kind, -1) + 2);
		}
		indexes[row] = memo->index;
	}
	struct kt_tally *tallies = tallier->tallies->list.items;
	const int64_t *starts = column_of(batch, source->start_ns, first),
		      *ends = column_of(batch, source->end_ns, first);
	const int64_t *counted = column_of(batch, source->counted, first),
		      *bytes = column_of(batch, source->bytes, first);
	for (size_t row = 0; row < rows; row++)
		add_row(&tallies[indexes[row]], starts[row], ends[row],
			counted && counted[row] == 1);
	for (size_t row = 0; bytes && row < rows; row++)
		if (bytes[row] >= 0)
			tallies[indexes[row]].bytes =
				KT_MAX(tallies[indexes[row]].bytes, 0) + bytes[row];
	return KT_OK;
}

enum kt_status kt_tallier_add(struct kt_tallier *tallier, const struct kt_tally_source *source,
			      const struct kt_batch *batch, uint32_t *indexes, struct kt_error *err)
{
	return batch->rows ? add_rows(tallier, source, batch, 0, batch->rows, indexes, err) : KT_OK;
}

enum kt_status kt_tallier_scan(struct kt_tallier *tallier, const struct kt_tally_source *source,
			       bool only_unplaced, struct kt_error *err)
{
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_AUTO(kt_vec_free) KT_VEC(uint32_t) indexes = { 0 };
	KT_TRY(kt_scan_open(tallier->capture, source->table, kt_tally_columns(source), &scan, err));
	for (struct kt_batch batch;;) {
		KT_TRY(kt_scan_next(scan, &batch, err));
		if (!batch.rows)
			return KT_OK;
		KT_TRY(kt_vec_reserve(&indexes, batch.rows, err));
		if (!only_unplaced)
			KT_TRY(kt_tallier_add(tallier, source, &batch, indexes.items, err));
		for (size_t row = 0; only_unplaced && row < batch.rows; row++)
			if (kt_tally_cell(&batch, source->start_ns, row) == KT_NULL)
				KT_TRY(add_rows(tallier, source, &batch, row, 1, indexes.items,
						err));
	}
}
