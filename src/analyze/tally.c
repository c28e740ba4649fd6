#include "analyze/tally.h"

#include <string.h>

#include "symbols/demangle.h"

enum { LABEL_BYTES = 60 };

void kt_tallier_free(struct kt_tallier *tallier)
{
	kt_vec_free(&tallier->by_name);
	kt_pool_free(&tallier->keys);
}

enum kt_status kt_tallier_look_up(struct kt_tallier *tallier, int64_t name, int64_t kind,
				  uint32_t *index, struct kt_error *err)
{
	const struct kt_capture *capture = tallier->capture;
	if (!tallier->by_name.count)
		KT_TRY(kt_vec_resize(&tallier->by_name, kt_capture_text_count(capture) + 1, err));
	int64_t key[] = { name, kind };
	KT_TRY(kt_pool_add(&tallier->keys, key, sizeof key, index, err));
	tallier->by_name.items[name == KT_NULL ? 0 : name + 1] = *index + 1;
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

enum kt_status kt_tallier_add(struct kt_tallier *tallier, const struct kt_tally_source *source,
			      const struct kt_batch *batch, size_t row, struct kt_error *err)
{
	uint32_t index;
	KT_TRY(kt_tallier_find(tallier, kt_tally_cell(batch, source->name, row),
			       kt_tally_cell(batch, source->kind, row), &index, err));
	struct kt_tally *tally = &tallier->tallies->list.items[index];
	kt_tally_add(tally, kt_tally_cell(batch, source->start_ns, row),
		     kt_tally_cell(batch, source->end_ns, row),
		     kt_tally_cell(batch, source->counted, row) == 1);
	int64_t bytes = kt_tally_cell(batch, source->bytes, row);
	if (bytes >= 0)
		tally->bytes = KT_MAX(tally->bytes, 0) + bytes;
	return KT_OK;
}

enum kt_status kt_tallier_scan(struct kt_tallier *tallier, const struct kt_tally_source *source,
			       bool only_unplaced, struct kt_error *err)
{
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(tallier->capture, source->table, kt_tally_columns(source), &scan, err));
	for (struct kt_batch batch;;) {
		KT_TRY(kt_scan_next(scan, &batch, err));
		if (!batch.rows)
			return KT_OK;
		for (size_t row = 0; row < batch.rows; row++)
			if (!only_unplaced || kt_tally_cell(&batch, source->start_ns, row) == KT_NULL)
				KT_TRY(kt_tallier_add(tallier, source, &batch, row, err));
	}
}
