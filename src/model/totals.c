#include "model/totals.h"

#include "base/strings.h"
#include "model/call_kinds.h"
#include "symbols/demangle.h"

enum { LABEL_BYTES = 60 };

void kt_tallies_free(struct kt_tallies *tallies)
{
	kt_vec_free(&tallies->list);
	kt_map_free(&tallies->by_name);
	kt_pool_free(&tallies->texts);
}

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
		KT_EMPTY_TALLY,
	};
	if (tallier->table == KT_TABLE_kernels && kt_name_is_communication(tally.name))
		tally.kind = "collective";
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

static enum kt_status name_apart(struct namer *namer, struct kt_pool *texts, const char *name,
				 size_t most_bytes, const char **out, struct kt_error *err)
{
	size_t size = strlen(name);
	bool cut = size > most_bytes;
	if (cut)
		for (size = most_bytes - 3; (name[size] & 0xc0) == 0x80;)
			size--;
	int use = ++*KT_ITEM_BY_BYTES(&namer->uses, &namer->seen, name, size, err, { 0 });
	return kt_pool_printf(texts, out, err, "%.*s%s%s%.0d", (int)size, name, cut ? "..." : "",
			      use > 1 ? " #" : "", use > 1 ? use : 0);
}

static enum kt_status name_tallies(struct kt_tallies *tallies, bool kernels, struct kt_error *err)
{
	KT_AUTO(namer_free) struct namer short_names = { 0 };
	KT_AUTO(namer_free) struct namer labels = { 0 };
	KT_EACH_ITEM (struct kt_tally, tally, &tallies->list) {
		/* Markers and operators are not C++, whatever they look like. */
		bool code = kernels || (kt_text_equals(tally->kind, "function"));
		KT_AUTOFREE char *full = code ? kt_demangle(tally->name) : strdup(tally->name);
		KT_AUTOFREE char *brief = full && code ? kt_short_name(full) : strdup(tally->name);
		if (!full || !brief)
			return kt_fail_memory(err);
		KT_TRY(kt_pool_printf(&tallies->texts, &tally->name, err, "%s", full));
		KT_TRY(name_apart(&short_names, &tallies->texts, brief, SIZE_MAX,
				  &tally->short_name, err));
		KT_TRY(name_apart(&labels, &tallies->texts, brief, LABEL_BYTES, &tally->label,
				  err));
	}
	return KT_OK;
}

const struct kt_tally *kt_tallies_named(const struct kt_tallies *tallies, int64_t name_cell)
{
	const uint64_t *index = kt_map_find(&tallies->by_name, (uint64_t)name_cell);
	return index ? &tallies->list.items[*index] : NULL;
}

bool kt_tallies_have_kind(const struct kt_tallies *tallies, const char *kind)
{
	for (size_t i = 0; i < tallies->list.count; i++)
		if (strcmp(tallies->list.items[i].kind ?: "", kind) == 0)
			return true;
	return false;
}

#define SPAN(singular) \
	KT_COLUMN(singular, start_ns), KT_COLUMN(singular, end_ns), KT_COLUMN(singular, pid)
const struct kt_tally_source kt_tally_sources[KT_TABLE_COUNT] = {
	[KT_TABLE_kernels] = { KT_COLUMN(kernel, name), -1, SPAN(kernel),
			       KT_COLUMN(kernel, counted), -1 },
	[KT_TABLE_copies] = { KT_COLUMN(copy, kind), -1, SPAN(copy), -1, KT_COLUMN(copy, bytes) },
	[KT_TABLE_calls] = { KT_COLUMN(call, name), KT_COLUMN(call, domain), SPAN(call), -1, -1 },
	[KT_TABLE_regions] = { KT_COLUMN(region, name), KT_COLUMN(region, kind), SPAN(region), -1,
			       -1 },
};

uint64_t kt_tally_columns(enum kt_table table)
{
	const struct kt_tally_source *source = &kt_tally_sources[table];
	int columns[] = { source->name, source->kind,	 source->start_ns, source->end_ns,
			  source->pid,	source->counted, source->bytes };
	uint64_t mask = 0;
	for (size_t i = 0; i < KT_COUNT(columns); i++)
		mask |= columns[i] < 0 ? 0 : UINT64_C(1) << columns[i];
	return mask;
}

static bool clip(const struct kt_tally_scope *scope, int64_t pid, int64_t *start_ns,
		 int64_t *end_ns)
{
	if (!kt_span_is_sound(*start_ns, *end_ns))
		return false;
	*start_ns = KT_MAX(*start_ns, scope->from_ns);
	*end_ns = KT_MIN(*end_ns, scope->to_ns);
	return *start_ns <= *end_ns &&
	       (!scope->has_process || scope->has_process(scope->self, pid));
}

/* Inlined, so that each large table gets a loop of its own. */
__attribute__((always_inline)) static inline enum kt_status
add_rows(struct kt_tallier *tallier, struct kt_tally_source source, bool filtered,
	 const struct kt_batch *batch, struct kt_error *err)
{
	const union kt_cell *names = batch->columns[source.name],
			    *starts = batch->columns[source.start_ns],
			    *ends = batch->columns[source.end_ns];
	for (size_t row = 0, rows = batch->rows; row < rows; row++) {
		int64_t name = names[row].integer, kind = kt_tally_cell(batch, source.kind, row);
		int64_t start_ns = starts[row].integer, end_ns = ends[row].integer;
		if (filtered &&
		    ((tallier->only_unplaced && start_ns != KT_NULL) ||
		     (tallier->scope && !clip(tallier->scope, kt_tally_cell(batch, source.pid, row),
					      &start_ns, &end_ns))))
			continue;
		if (filtered && tallier->periods && kt_span_is_sound(start_ns, end_ns))
			end_ns -= kt_gaps_cover_ns(
				kt_periods_gaps(tallier->periods,
						kt_tally_cell(batch, source.pid, row)),
				start_ns, end_ns);
		struct kt_tally_memo *memo = &tallier->by_name.items[KT_MAX(name, -1) + 1];
		if (memo->kind != (uint32_t)(KT_MAX(kind, -1) + 2)) {
			KT_TRY(look_up(tallier, name, kind, &memo->index, err));
			memo->kind = (uint32_t)(KT_MAX(kind, -1) + 2);
		}
		struct kt_tally *tally = &tallier->tallies->list.items[memo->index];
		kt_tally_add(tally, start_ns, end_ns,
			     kt_tally_cell(batch, source.counted, row) == 1);
		if (kt_tally_cell(batch, source.bytes, row) >= 0)
			tally->bytes =
				KT_MAX(tally->bytes, 0) + kt_tally_cell(batch, source.bytes, row);
	}
	return KT_OK;
}

enum kt_status kt_tallier_add(struct kt_tallier *tallier, const struct kt_batch *batch,
			      struct kt_error *err)
{
	KT_TRY(kt_vec_resize(&tallier->by_name, kt_capture_text_count(tallier->capture) + 1, err));
	bool filtered = tallier->scope || tallier->periods || tallier->only_unplaced;
	if (!filtered && tallier->table == KT_TABLE_calls)
		return add_rows(tallier, kt_tally_sources[KT_TABLE_calls], false, batch, err);
	if (!filtered && tallier->table == KT_TABLE_kernels)
		return add_rows(tallier, kt_tally_sources[KT_TABLE_kernels], false, batch, err);
	return add_rows(tallier, kt_tally_sources[tallier->table], filtered, batch, err);
}

static enum kt_status add_table(struct kt_tallier *tallier, struct kt_error *err)
{
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(tallier->capture, tallier->table, kt_tally_columns(tallier->table),
			    &scan, err));
	if (tallier->scope)
		kt_scan_narrow(scan, tallier->scope->from_ns, tallier->scope->to_ns);
	for (struct kt_batch batch = { 1 }; batch.rows;)
		KT_TRY(kt_scan_next(scan, &batch, err) ?: kt_tallier_add(tallier, &batch, err));
	return KT_OK;
}

static enum kt_status settle(struct kt_tallies *tallies, enum kt_table table, struct kt_error *err)
{
	kt_vec_sort(&tallies->list, compare_tallies);
	for (size_t i = tallies->list.count; i--;) {
		struct kt_tally *tally = &tallies->list.items[i];
		tallies->count += tally->count;
		tallies->total_ns += tally->total_ns;
		tallies->counted += tally->counted;
		tallies->counted_ns += tally->counted_ns;
		if (!tally->timed)
			tally->total_ns = tally->min_ns = KT_NULL;
		KT_TRY(kt_map_put(&tallies->by_name, (uint64_t)tally->name_cell, i, err));
	}
	return name_tallies(tallies, table == KT_TABLE_kernels, err);
}

enum kt_status kt_tallier_finish(struct kt_tallier *tallier, bool add_unplaced,
				 struct kt_error *err)
{
	tallier->only_unplaced = add_unplaced;
	if (add_unplaced)
		KT_TRY(add_table(tallier, err));
	return settle(tallier->tallies, tallier->table, err);
}

void kt_tally_sum_free(struct kt_tally_sum *sum)
{
	kt_tallies_free(&sum->tallies);
	kt_pool_free(&sum->keys);
}

static void add_tally(struct kt_tally *sum, const struct kt_tally *more, bool is_elsewhere)
{
	sum->count += more->count;
	sum->counted += more->counted;
	sum->counted_ns += more->counted_ns;
	if (more->bytes != KT_NULL)
		sum->bytes = KT_MAX(sum->bytes, 0) + more->bytes;
	if (!more->timed)
		return;
	sum->timed += more->timed;
	sum->total_ns += more->total_ns;
	sum->min_ns = KT_MIN(sum->min_ns, more->min_ns);
	if (more->max_ns > sum->max_ns) {
		sum->max_ns = more->max_ns;
		sum->longest_start_ns = is_elsewhere ? KT_NULL : more->longest_start_ns;
	}
}

enum kt_status kt_tally_sum_add(struct kt_tally_sum *sum, const struct kt_tallies *tallies,
				struct kt_error *err)
{
	KT_EACH_ITEM (const struct kt_tally, more, &tallies->list) {
		KT_AUTOFREE char *key = KT_TRY_PRINTF(err, "%s\n%s", more->kind ?: "", more->name);
		struct kt_tally *tally = KT_ITEM_BY_BYTES(
			&sum->tallies.list, &sum->keys, key, strlen(key), err,
			{ .name_cell = sum->is_elsewhere ? KT_NULL : more->name_cell,
			  .kind_cell = sum->is_elsewhere ? KT_NULL : more->kind_cell,
			  KT_EMPTY_TALLY });
		if (!tally->name)
			KT_TRY(kt_pool_printf(&sum->tallies.texts, &tally->name, err, "%s",
					      more->name));
		if (!tally->kind && more->kind)
			KT_TRY(kt_pool_printf(&sum->tallies.texts, &tally->kind, err, "%s",
					      more->kind));
		add_tally(tally, more, sum->is_elsewhere);
	}
	return KT_OK;
}

enum kt_status kt_tally_sum_finish(struct kt_tally_sum *sum, enum kt_table table,
				   struct kt_tallies *out, struct kt_error *err)
{
	*out = sum->tallies;
	sum->tallies = (struct kt_tallies){ 0 };
	return settle(out, table, err);
}

enum kt_status kt_tallies_read(struct kt_tallies *tallies, const struct kt_capture *capture,
			       enum kt_table table, const struct kt_tally_scope *scope,
			       struct kt_error *err)
{
	KT_AUTO(kt_tallier_free) struct kt_tallier tallier = { capture, table, tallies, scope };
	KT_TRY(add_table(&tallier, err));
	return kt_tallier_finish(&tallier, false, err);
}
