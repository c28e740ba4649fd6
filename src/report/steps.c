/* The steady steps: how long they take, how their device spent them, and what came before. */
#include <string.h>

#include "report/text.h"

enum { MOST_MARKERS = 4, NAME_COLUMNS = 60 };

static const char *plural(int64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static enum kt_status print_line(const struct kt_report *report, const char *lead,
				 const struct kt_buffer *line, struct kt_error *err)
{
	KT_TRY(kt_buffer_status(line, err));
	return kt_report_paragraph(report->stream, lead, err, "%s.", (const char *)line->data);
}

static enum kt_status print_headline(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_steps *steps = &report->summary->steps;
	const struct kt_what_if *what_if = &report->summary->what_if;
	const struct kt_step *typical = &steps->typical;
	int64_t steady = steps->count - steps->warm_up_count;
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	kt_buffer_printf(&line, "%s", kt_report_duration(typical->duration_ns).text);
	bool windowed =
		report->summary->over_time.continuous; /* which measures what this estimates */
	if (what_if->cost_known && !windowed &&
	    what_if->step_ns < typical->duration_ns - typical->duration_ns / 100)
		kt_buffer_printf(&line, " (about %s without kerntap)",
				 kt_report_duration(what_if->step_ns).text);
	if (typical->dispatches)
		kt_buffer_printf(&line, " with %s dispatch%s",
				 kt_text_count(typical->dispatches).text,
				 plural(typical->dispatches, "es"));
	bool marked = strcmp(steps->source, "markers") == 0;
	kt_buffer_printf(&line, ". %s %sstep%s, from %s%s", kt_text_count(steady).text,
			 windowed     ? "traced "
			 : steady > 1 ? "steady "
				      : "",
			 plural(steady, "s"), marked ? "the marker " : "the kernel sequence",
			 marked ? steps->name : "");
	if (steady > 1)
		kt_buffer_printf(&line, ": most take %s to %s; %s slow",
				 kt_report_duration(steps->low_ns).text,
				 kt_report_duration(steps->high_ns).text,
				 steps->slow_count ? kt_text_count(steps->slow_count).text
						   : "none");
	if (steps->uneven)
		kt_buffer_printf(&line, ". The mean is %s, and figures per step are means too",
				 kt_report_duration(steps->mean_ns).text);
	if (steps->uneven && steps->stood_in_count)
		kt_buffer_printf(&line,
				 "; they include %s step%s that kerntap slowed to observe origins",
				 kt_text_count(steps->stood_in_count).text,
				 plural(steps->stood_in_count, "s"));
	return print_line(report, "Step   ", &line, err);
}

enum kt_status kt_report_steps(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_steps *steps = &report->summary->steps;
	if (!steps->count)
		return KT_OK;
	fputc('\n', report->stream);
	KT_TRY(print_headline(report, err));
	for (size_t i = 0; i < steps->slowest.count && (report->all || report->chosen || !i); i++) {
		const struct kt_step *step = &steps->slowest.items[i];
		KT_TRY(kt_report_paragraph(report->stream, "       ", err, "%s %s took %s: %s.",
					   report->summary->over_time.continuous   ? "Traced step"
					   : report->summary->over_time.dropped_ns ? "Kept step"
										   : "Step",
					   kt_text_count(step->number).text,
					   kt_report_duration(step->duration_ns).text,
					   step->difference));
	}
	KT_EACH_ITEM (const struct kt_step_kind, kind, &steps->others)
		KT_TRY(kt_report_paragraph(report->stream, "       ", err,
					   "Kept apart: %s %s step%s, %s%s with %s dispatch%s.",
					   kt_text_count(kind->count).text, kind->name,
					   plural(kind->count, "s"),
					   kind->count > 1 ? "typically " : "",
					   kt_report_duration(kind->typical.duration_ns).text,
					   kt_text_count(kind->typical.dispatches).text,
					   plural(kind->typical.dispatches, "es")));
	return KT_OK;
}

/* The causes by size, down to 1% of the start-up. */
static void add_start_causes(const struct kt_start_up *start_up, struct kt_buffer *line)
{
	for (unsigned done = 0;;) {
		int top = -1;
		for (int cause = 0; cause < KT_START_CAUSE_COUNT; cause++)
			if (!(done >> cause & 1) &&
			    start_up->cause_ns[cause] > (top < 0 ? start_up->duration_ns / 100
								 : start_up->cause_ns[top]))
				top = cause;
		if (top < 0)
			return;
		kt_buffer_printf(line, "%s %s %s",
				 done ? "," : ", in part:", kt_start_cause_names[top].words,
				 kt_report_duration(start_up->cause_ns[top]).text);
		done |= 1U << top;
	}
}

static bool is_start_up(const struct kt_summary *summary, const struct kt_host_work *work)
{
	const struct kt_steps *steps = &summary->steps;
	return work->longest.end_ns <= steps->steady.start_ns &&
	       (work->total_ns > steps->steady_ns ||
		work->total_ns / 4 < work->longest.end_ns - work->longest.start_ns);
}

static void add_host_work(const struct kt_summary *summary, struct kt_buffer *line)
{
	KT_EACH_ITEM (const struct kt_host_work, work, &summary->host_work) {
		if (is_start_up(summary, work) &&
		    work->start_up_ns > summary->steps.start_up.duration_ns / 4) {
			kt_buffer_printf(line, "; the device waited for %s %s", work->name,
					 kt_report_duration(work->start_up_ns).text);
			return;
		}
	}
}

enum kt_status kt_report_start_up(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_steps *steps = &report->summary->steps;
	const struct kt_program *program = &report->summary->run.program;
	const struct kt_start_up *start_up = &steps->start_up;
	if (!steps->count || start_up->duration_ns == KT_NULL || program->duration_ns == KT_NULL ||
	    report->summary->over_time.continuous || report->summary->over_time.dropped_ns)
		return KT_OK;
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	int64_t least_ns =
		program->duration_ns / (kt_run_lacks_start(&report->summary->run) ? 4 : 100);
	if (steps->warm_up_count || start_up->duration_ns > least_ns) {
		kt_buffer_printf(&line, "%s before the steady steps",
				 kt_report_duration(start_up->duration_ns).text);
		if (steps->warm_up_count)
			kt_buffer_printf(&line, " (%s warm-up step%s took %s)",
					 kt_text_count(steps->warm_up_count).text,
					 plural(steps->warm_up_count, "s"),
					 kt_report_duration(steps->warm_up_ns).text);
		add_start_causes(start_up, &line);
		add_host_work(report->summary, &line);
		KT_TRY(print_line(report, "Start  ", &line, err));
	}
	int64_t after_ns = program->end_ns - steps->steady.end_ns;
	if (after_ns <= program->duration_ns / 4)
		return KT_OK;
	return kt_report_paragraph(report->stream, "End    ", err, "%s after the last steady step.",
				   kt_report_duration(after_ns).text);
}

enum kt_status kt_report_markers(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_steps *steps = &report->summary->steps;
	const struct kt_step_profile *profile = &steps->profile;
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_marker_work) shown = { 0 };
	KT_EACH_ITEM (const struct kt_marker_work, work, &profile->markers) {
		/* One that holds the whole step says nothing about it, nor do XLA's thunks
		 * together. */
		if (report->all || report->chosen ||
		    (work->total_ns >= profile->kernels_ns / 100 &&
		     strcmp(work->name, "Thunk") != 0 &&
		     (!profile->steps || work->total_ns < profile->kernels_ns)))
			KT_TRY(kt_vec_push(&shown, *work, err));
	}
	size_t printed = kt_report_rows(report, shown.count, MOST_MARKERS);
	if (printed)
		kt_report_heading(report, profile->steps ? "per step" : "time", "kernels", "mean",
				  "marker (the kernels that it launched)");
	for (size_t i = 0; i < KT_MIN(printed, shown.count); i++) {
		const struct kt_marker_work *work = &shown.items[i];
		kt_report_step_figures(report, work->total_ns, profile->kernels_ns,
				       work->dispatches, profile->steps ?: 1);
		kt_text_print(report->stream, work->name, report->all ? 0 : NAME_COLUMNS);
		fputc('\n', report->stream);
	}
	kt_report_rest(report, shown.count - printed);
	return KT_OK;
}
