#include "cli/report.h"

#include "analyze/formula_gaps.h"
#include "analyze/sweep.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/scope.h"
#include "cli/sheet.h"
#include "counters/formula.h"
#include "report/json.h"
#include "report/kernel.h"
#include "report/text.h"
#include "view/report.h"

static void set_subject(struct kt_report *report, const struct kt_summary *summary,
			const char *path)
{
	report->summary = summary;
	report->path = path;
	report->path_is_default = path && strcmp(path, KT_DEFAULT_CAPTURE) == 0;
}

enum kt_status kt_report_print(FILE *stream, const struct kt_capture *capture, const char *path,
			       struct kt_error *err)
{
	KT_AUTO(kt_summary_free) struct kt_summary summary = { 0 };
	KT_TRY(kt_summary_read(&summary, capture, err));
	KT_TRY(kt_formula_gaps_warn(&summary.run, &summary.counters, &kt_console, err));
	struct kt_report report = { stream };
	set_subject(&report, &summary, path);
	return kt_report_text(&report, err);
}

static enum kt_status print_json(const struct kt_report *report, struct kt_error *err)
{
	KT_AUTO(kt_json_close) struct kt_json json = { 0 };
	KT_TRY(kt_json_open(&json, report->stream, true, err));
	return kt_summary_write_json(report->summary, &json, NULL, err);
}

static enum kt_status choose_rows(const struct kt_arguments *arguments, struct kt_report *report,
				  struct kt_error *err)
{
	int64_t top = 0;
	KT_TRY(kt_arguments_int(arguments, "top", 1, INT32_MAX, &top, err));
	report->top = (size_t)top;
	report->all = kt_arguments_has(arguments, "all");
	for (size_t i = 0; i < arguments->given.count; i++) {
		struct kt_arguments one = { .given = { &arguments->given.items[i], 1 } };
		int section = -1;
		KT_TRY(kt_arguments_choice(&one, "section", kt_report_section_names, &section,
					   err));
		report->chosen |= section < 0 ? 0 : UINT64_C(1) << section;
	}
	return KT_OK;
}

static enum kt_status print_kernels(const struct kt_report *report, struct kt_summary *summary,
				    const struct kt_pattern *pattern, enum kt_format format,
				    struct kt_error *err)
{
	KT_AUTO(kt_chosen_kernels_free) struct kt_chosen_kernels chosen = { 0 };
	KT_TRY(kt_chosen_kernels_read(&chosen, &summary->run, &summary->stalls,
				      &summary->launchers.sums, &pattern->compiled, pattern->text,
				      err));
	return kt_report_chosen_kernels(report, &chosen, format, err);
}

static enum kt_status run(struct kt_arguments *arguments, struct kt_error *err)
{
	enum kt_format format;
	KT_TRY(kt_arguments_format(arguments, &format, err));
	struct kt_report report = { stdout };
	KT_TRY(choose_rows(arguments, &report, err));
	const char *html = kt_arguments_text(arguments, "html", NULL);
	KT_AUTO(kt_pattern_free) struct kt_pattern kernel = { 0 };
	KT_TRY(kt_pattern_compile(&kernel, kt_arguments_text(arguments, "kernel", NULL), "--kernel",
				  err));
	if (kernel.text && (html || report.chosen))
		return kt_fail(err, KT_USAGE,
			       "--kernel is a report of its own, without --html or --section");
	KT_AUTO(kt_buffer_free) struct kt_buffer formulas = { 0 };
	KT_AUTO(kt_formulas_free) struct kt_formulas checked = { 0 };
	KT_TRY(kt_formulas_load(&checked, kt_arguments_text(arguments, "formulas", NULL), &formulas,
				err));
	KT_AUTO(kt_run_scope_free) struct kt_run_scope scope = { 0 };
	KT_TRY(kt_run_scope_parse(&scope, arguments, err));
	struct kt_inputs inputs;
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_TRY(kt_inputs_open(arguments, &inputs, &capture, err));
	KT_AUTO(kt_summary_free)
	struct kt_summary summary = { .run.options.formulas = (const char *)formulas.data };
	KT_TRY(kt_run_scope_apply(&scope, &capture, &summary.run.options, err));
	summary.run.options.list_steps = html;
	summary.run.options.totals_every_rank = !html && !scope.words.size && !kernel.text;
	KT_TRY(kt_summary_read(&summary, capture, err));

	kt_console_clear();
	KT_TRY(kt_formula_gaps_warn(&summary.run, &summary.counters, &kt_console, err));

	if (html)
		KT_TRY(kt_report_save_html(&summary, inputs.first, html, err));
	if (html && !kt_arguments_has(arguments, "format"))
		return KT_OK;
	set_subject(&report, &summary, inputs.imported || scope.words.size ? NULL : inputs.first);
	if (kernel.text)
		return print_kernels(&report, &summary, &kernel, format, err);
	if (format == KT_FORMAT_JSON)
		return print_json(&report, err);
	return format == KT_FORMAT_CSV ? kt_report_csv(&report, err) : kt_report_text(&report, err);
}

static const struct kt_option options[] = {
	KT_FORMAT_OPTION,
	{ "all", 'a', NULL, "print every row, rather than one screen (CSV and JSON always do)" },
	{ "top", 0, "N", "print this many rows of each table" },
	{ "section", 0, "NAME", "print only this section, such as kernels; may be repeated" },
	{ "kernel", 0, "REGEX",
	  "one kernel in depth: its launches, shares of peak, counters, stalls and source lines" },
	KT_HTML_OPTION,
	KT_FORCE_OPTION(0),
	{ "formulas", 0, "FILE", "your own metrics, derived from the counters" },
	{ 0 },
};

const struct kt_command kt_command_report = {
	.name = "report",
	.operands = "[FILE...]",
	.summary = "Say where the time went, and what to change",
	.description = "FILE is a capture (default: " KT_DEFAULT_CAPTURE
		       "), or anything that import reads.\n"
		       "Several files are taken as parts of one run.\n\n"
		       "  kerntap report\n"
		       "  kerntap report trace.json.gz --all\n"
		       "  kerntap report --kernel softmax\n"
		       "  kerntap report --marker prefill --section kernels --top 40\n"
		       "  kerntap report run_kernel_trace.csv run_hip_api_trace.csv --format json",
	.groups = (const struct kt_option_group *const[]){ &(const struct kt_option_group){
								   "Options", options },
							   &kt_scope_options, NULL },
	.most_operands = -1,
	.run = run,
};
