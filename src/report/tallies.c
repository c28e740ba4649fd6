/* The tables of kernels, copies, calls and regions by name: per step, or for the whole run. */

#include "analyze/step_names.h"
#include "base/strings.h"
#include "report/text.h"

enum { MOST_KERNELS = 8, MOST_OTHERS = 3 };

struct row {
	int64_t total_ns, whole_ns, count, timed;
	const char *mark;
};

static void print_row(const struct kt_report *report, const struct kt_tally *tally, struct row row)
{
	FILE *stream = report->stream;
	bool timed = row.total_ns != KT_NULL;
	kt_report_marked_figures(
		stream, row.total_ns, row.mark,
		kt_report_share((double)row.total_ns, timed ? (double)row.whole_ns : 0), row.count,
		timed ? row.total_ns / row.timed : KT_NULL);
	kt_text_print(stream, report->all ? tally->short_name : tally->label, 0);
	if (tally->bytes != KT_NULL)
		fprintf(stream, ", %s", kt_text_bytes((double)tally->bytes).text);
	if (tally->bytes > 0 && row.total_ns > 0 && tally->timed == tally->count)
		fprintf(stream, " at %s/s",
			kt_text_bytes((double)tally->bytes * 1e9 / (double)row.total_ns).text);
	fputc('\n', stream);
}

/* Counted dispatches get a marked row of their own. Returns whether it printed one. */
static bool print_tally(const struct kt_report *report, const struct kt_tallies *tallies,
			const struct kt_tally *tally, int64_t whole_ns)
{
	int64_t counted = tally->counted_ns ? tally->counted : 0;
	if (tally->count > counted)
		print_row(report, tally,
			  (struct row){ tally->total_ns, whole_ns, tally->count - counted,
					tally->timed, " " });
	if (counted)
		print_row(report, tally,
			  (struct row){ tally->counted_ns,
					tallies->total_ns ? 0 : tallies->counted_ns, counted,
					counted, "*" });
	return counted;
}

/* On one screen, a table whose first row is under 1% of `whole_ns` is left out. */
static enum kt_status print_tallies(const struct kt_report *report,
				    const struct kt_tallies *tallies, const char *title,
				    size_t most, int64_t whole_ns)
{
	size_t count = tallies->list.count;
	if (!count || (!report->all && !report->chosen &&
		       kt_tally_weight_ns(tallies->list.items) < whole_ns / 100))
		return KT_OK;
	kt_report_heading(report, "time", "calls", "mean", title);
	size_t printed = kt_report_rows(report, count, most);
	bool marked = false;
	for (size_t i = 0; i < printed; i++)
		marked |= print_tally(report, tallies, &tallies->list.items[i], whole_ns);
	kt_report_rest(report, count - printed);
	if (marked)
		fputs("        * while counters were collected, which changes a kernel's time\n",
		      report->stream);
	return KT_OK;
}

struct step_row {
	const struct kt_tally *tally;
	struct kt_step_sum sum;
};

static int most_time_first(const void *left, const void *right)
{
	const struct step_row *a = left, *b = right;
	return KT_ORDER(b->sum.total_ns, a->sum.total_ns) ?: KT_ORDER(a->tally, b->tally);
}

struct table {
	const char *title;
	size_t most;
	const struct kt_tallies *tallies;
	const kt_step_sums *sums;
	int64_t run_ns, steps_ns; /* what shares are of */
};

static enum kt_status print_step_sums(const struct kt_report *report, struct table table,
				      struct kt_error *err)
{
	int64_t steps = report->summary->steps.profile.steps;
	KT_AUTO(kt_vec_free) KT_VEC(struct step_row) rows = { 0 };
	for (size_t i = 0; i < table.sums->count; i++)
		if (table.sums->items[i].count)
			KT_TRY(kt_vec_push(&rows,
					   ((struct step_row){ &table.tallies->list.items[i],
							       table.sums->items[i] }),
					   err));
	kt_vec_sort(&rows, most_time_first);
	if (!rows.count ||
	    (!report->all && !report->chosen && rows.items->sum.total_ns < table.steps_ns / 100))
		return KT_OK;
	kt_report_heading(report, "per step", "calls", "mean", table.title);
	size_t printed = kt_report_rows(report, rows.count, table.most);
	for (const struct step_row *row = rows.items; row < rows.items + printed; row++) {
		kt_report_step_figures(report, row->sum.total_ns, table.steps_ns, row->sum.count,
				       steps);
		kt_text_print(report->stream,
			      report->all ? row->tally->short_name : row->tally->label, 0);
		if (row->sum.bytes && row->sum.total_ns)
			fprintf(report->stream, ", %s at %s/s",
				kt_text_bytes((double)row->sum.bytes / (double)steps).text,
				kt_text_bytes((double)row->sum.bytes * 1e9 /
					      (double)row->sum.total_ns)
					.text);
		fputc('\n', report->stream);
	}
	kt_report_rest(report, rows.count - printed);
	return KT_OK;
}

bool kt_report_is_per_step(const struct kt_report *report)
{
	const struct kt_step_profile *profile = &report->summary->steps.profile;
	return profile->steps && profile->kernels_ns;
}

/* Per step where there are steps; with --all, for the whole run too. */
static enum kt_status print_table(const struct kt_report *report, struct table table,
				  struct kt_error *err)
{
	if (kt_report_is_per_step(report))
		KT_TRY(print_step_sums(report, table, err));
	return report->all || !kt_report_is_per_step(report)
		       ? print_tallies(report, table.tallies, table.title, table.most, table.run_ns)
		       : KT_OK;
}

enum kt_status kt_report_kernels(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_tallies *kernels = &report->summary->run.kernels;
	const struct kt_step_profile *profile = &report->summary->steps.profile;
	return print_table(report,
			   (struct table){ "kernel", MOST_KERNELS, kernels, &profile->kernels,
					   kernels->total_ns, profile->kernels_ns },
			   err);
}

enum kt_status kt_report_copies(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_run *run = &report->summary->run;
	const struct kt_step_profile *profile = &report->summary->steps.profile;
	struct table table = { "copy (share of GPU work)",
			       MOST_OTHERS,
			       &run->copies,
			       &profile->copies,
			       run->kernels.total_ns + run->kernels.counted_ns +
				       run->copies.total_ns,
			       profile->kernels_ns + profile->copies_ns };
	bool minor = kt_report_is_per_step(report) ? profile->copies_ns < table.steps_ns / 10
						   : run->copies.total_ns < table.run_ns / 10;
	return report->tight && minor ? KT_OK : print_table(report, table, err);
}

enum kt_status kt_report_calls(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_tallies *calls = &report->summary->run.calls,
				*kernels = &report->summary->run.kernels;
	const struct kt_step_profile *profile = &report->summary->steps.profile;
	/* Where most dispatches were counted, the calls' time is mostly the cost of that. */
	if (report->tight ||
	    (!report->all && !report->chosen && kernels->counted > kernels->count / 2))
		return KT_OK;
	return print_table(report,
			   (struct table){ "call", MOST_OTHERS, calls, &profile->calls,
					   calls->total_ns, profile->calls_ns },
			   err);
}

/* The steps' own marker has its line, and a library's ranges are mostly of the start-up. */
static bool is_told_elsewhere(const struct kt_report *report, const struct kt_tally *marker)
{
	const struct kt_steps *steps = &report->summary->steps;
	return steps->count && (kt_name_is_library_range(marker->name) ||
				(steps->name && kt_starts_with(marker->name, steps->name)));
}

/* The screen has only markers: functions nest too deeply for their totals to say much. */
enum kt_status kt_report_regions(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	KT_AUTO(kt_tallies_free) struct kt_tallies chosen = { 0 };
	KT_EACH_ITEM (const struct kt_tally, tally, &summary->run.regions.list)
		if (report->all || report->chosen ||
		    (kt_tally_is_marker(tally) && !report->tight &&
		     !is_told_elsewhere(report, tally)))
			KT_TRY(kt_vec_push(&chosen.list, *tally, err));
	int64_t ranks = 0,
		whole_ns = summary->run.program.duration_ns; /* each rank has the whole run */
	for (size_t i = 0; i < summary->ranks.rows.count; i++)
		ranks += kt_rank_is_measured(&summary->ranks.rows.items[i]) &&
			 !kt_rank_is_left_out(&summary->ranks.rows.items[i]);
	if (ranks && __builtin_mul_overflow(whole_ns, ranks, &whole_ns))
		whole_ns = KT_NULL;
	return print_tallies(report, &chosen,
			     report->all || report->chosen ? "region (share of the run)"
							   : "marker (share of the run)",
			     MOST_OTHERS, whole_ns);
}
