/* Time per rank and per collective. The straggler is among the findings, and ranks that failed
 * among the losses. */
#include "report/text.h"

enum { MOST_ROWS = 8, HOST_COLUMNS = 20, MOST_COLLECTIVES = 4, COLLECTIVE_COLUMNS = 71 };

static void print_row(const struct kt_report *report, const struct kt_rank *row)
{
	const struct kt_ranks *ranks = &report->summary->ranks;
	FILE *stream = report->stream;
	fprintf(stream, "%6lld %9s %9s %14s %9s   ", (long long)row->rank,
		kt_report_duration(row->duration_ns).text, kt_report_duration(row->busy_ns).text,
		kt_report_duration(row->communication_ns).text,
		kt_report_duration(row->waiting_ns).text);
	kt_text_print(stream, kt_ranks_text(ranks, row->host) ?: "-",
		      report->all ? 0 : HOST_COLUMNS);
	if (row->straggling != KT_NULL)
		fputs("   straggler", stream);
	if (!kt_rank_is(ranks, row, "ok")) {
		fputs("   ", stream);
		kt_text_print(stream, kt_ranks_text(ranks, row->state) ?: "", 0);
	}
	fputc('\n', stream);
}

static int latest_first(const void *left, const void *right)
{
	const struct kt_rank *a = left, *b = right;
	return KT_ORDER(b->delay_ns, a->delay_ns) ?: KT_ORDER(a->rank, b->rank);
}

static enum kt_status print_notes(const struct kt_report *report, const struct kt_rank *rows,
				  size_t count, struct kt_error *err)
{
	size_t compared = 0, left_out = 0, aligned[2] = { 0 };
	for (size_t i = 0; i < count; i++) {
		const char *clock = kt_ranks_text(&report->summary->ranks, rows[i].clock) ?: "";
		compared += rows[i].delay_ns != KT_NULL;
		left_out += kt_rank_is_left_out(&rows[i]);
		aligned[0] += *clock == 'c';
		aligned[1] += *clock == 'w';
	}
	KT_AUTO(kt_buffer_free) struct kt_buffer text = { 0 };
	if (!compared)
		kt_buffer_printf(&text,
				 " The ranks have no collectives in common to compare them by.");
	if (aligned[0])
		kt_buffer_printf(&text, " The collectives set the clocks of %zu on other hosts.",
				 aligned[0]);
	if (aligned[1])
		kt_buffer_printf(&text, " The time of day set the clocks of %zu on other hosts.",
				 aligned[1]);
	if (left_out && report->summary->run.options.totals_every_rank)
		kt_buffer_printf(
			&text,
			" Failures, losses and the whole run's totals of kernels, copies and calls are of every rank. "
			"The rest of this report covers %zu of the %s, any straggler among them; name files to choose others.",
			count - left_out, kt_text_count((int64_t)count).text);
	KT_TRY(kt_buffer_status(&text, err));
	return text.size ? kt_report_paragraph(report->stream, "       ", err, "%s",
					       (const char *)text.data + 1)
			 : KT_OK;
}

enum kt_status kt_report_ranks(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_ranks *ranks = &report->summary->ranks;
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_rank) rows = { 0 };
	for (size_t i = 0; i < ranks->rows.count; i++)
		if (kt_rank_is_measured(&ranks->rows.items[i]))
			KT_TRY(kt_vec_push(&rows, ranks->rows.items[i], err));
	if (!rows.count)
		return KT_OK;
	size_t shown = report->all ? rows.count : KT_MIN(rows.count, MOST_ROWS);
	if (shown < rows.count)
		kt_vec_sort(&rows, latest_first);
	fprintf(report->stream, "\n%6s %9s %9s %14s %9s   %s\n", "rank", "time", "GPU busy",
		"communication", "waiting", "host");
	for (size_t i = 0; i < shown; i++)
		print_row(report, &rows.items[i]);
	if (shown < rows.count)
		fprintf(report->stream,
			"       ... %s more, which come no later: kerntap report --all\n",
			kt_text_count((int64_t)(rows.count - shown)).text);
	return print_notes(report, rows.items, rows.count, err);
}

static enum kt_status print_collective(const struct kt_report *report,
				       const struct kt_collective_total *total,
				       struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer name = { 0 };
	kt_buffer_printf(&name, "%s", total->operation);
	if (total->bytes > 0)
		kt_buffer_printf(&name, " of %s", kt_text_bytes((double)total->bytes).text);
	if (total->group_size > 0)
		kt_buffer_printf(&name, ", %lld ranks", (long long)total->group_size);
	if (isfinite(total->bus_bytes_per_second))
		kt_buffer_printf(&name, ": %s/s, bus %s/s",
				 kt_text_bytes(total->algorithm_bytes_per_second).text,
				 kt_text_bytes(total->bus_bytes_per_second).text);
	KT_TRY(kt_buffer_status(&name, err));
	fprintf(report->stream, "%8s%c %8s %7s   ", kt_report_duration(total->moving_ns).text,
		total->waiting_ns == KT_NULL ? '*' : ' ',
		kt_report_duration(total->waiting_ns).text, kt_text_count(total->count).text);
	kt_text_print(report->stream, (const char *)name.data,
		      report->all ? 0 : COLLECTIVE_COLUMNS);
	fputc('\n', report->stream);
	return KT_OK;
}

enum kt_status kt_report_collectives(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_matched *matched = &report->summary->ranks.matched;
	size_t shown = kt_report_rows(report, matched->totals.count, MOST_COLLECTIVES);
	if (!shown)
		return KT_OK;
	fprintf(report->stream, "\n%8s  %8s %7s   %s\n", "moving", "waiting", "calls",
		"collective");
	bool has_unmatched = false;
	for (size_t i = 0; i < shown; i++) {
		KT_TRY(print_collective(report, &matched->totals.items[i], err));
		has_unmatched |= matched->totals.items[i].waiting_ns == KT_NULL;
	}
	kt_report_rest(report, matched->totals.count - shown);
	if (has_unmatched)
		fputs("        * not matched across ranks, so this holds any waiting too\n",
		      report->stream);
	return KT_OK;
}
