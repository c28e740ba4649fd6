#include "report/diff.h"
#include "analyze/sweep.h"
#include "api/open.h"
#include "cli/console.h"
#include "cli/scope.h"
#include "cli/sheet.h"

enum { EXIT_REGRESSION = 3 };

static void comparison_free(struct kt_comparison *comparison)
{
	kt_diff_free(&comparison->diff);
	kt_summary_free(&comparison->old.summary);
	kt_summary_free(&comparison->new.summary);
	kt_capture_close(comparison->old.capture);
	kt_capture_close(comparison->new.capture);
}

static enum kt_status read_run(struct kt_compared_run *run, const char *path,
			       const struct kt_run_scope *scope, struct kt_error *err)
{
	run->path = path;
	KT_TRY(kt_open_job(&path, 1, KT_JOB_COMPARABLE,
			   scope->marker.text ? kt_capture_open : kt_capture_open_folded,
			   &kt_console, &run->capture, err));
	KT_TRY(kt_run_scope_apply(scope, &run->capture, &run->summary.run.options, err));
	run->summary.run.options.without_profiles = true;
	KT_TRY(kt_summary_read(&run->summary, run->capture, err));
	/* Opening has warned of a cut already. */
	if (run->summary.run.health.finished && kt_run_is_incomplete(&run->summary.run))
		kt_warn(&kt_console, "%s is not complete; kerntap report says what was left out",
			path);
	return KT_OK;
}

static enum kt_status check_ending(const struct kt_compared_run *run, struct kt_error *err)
{
	const struct kt_summary *summary = &run->summary;
	const char *fault = NULL;
	if (summary->run.program.signal > 0 || summary->run.program.exit_status > 0)
		fault = summary->run.program.ending ?: "its program failed";
	else if (!summary->run.health.finished)
		fault = summary->run.health.recording ? "still being recorded" : "cut short";
	for (size_t i = 0; !fault && i < summary->ranks.rows.count; i++)
		if (!kt_rank_is(&summary->ranks, &summary->ranks.rows.items[i], "ok"))
			fault = "one of its ranks is missing or failed";
	return fault ? kt_fail_hint(err, KT_INVALID, "record a run that ends well",
				    "--fail-over cannot judge %s, which did not run to its end: %s",
				    run->path, fault)
		     : KT_OK;
}

/* A shell or a pipe hides a crash from the exit status. */
static enum kt_status check_children(const struct kt_comparison *comparison, struct kt_error *err)
{
	const struct kt_summary *old = &comparison->old.summary, *new = &comparison->new.summary;
	if (new->run.program.abrupt_processes <= old->run.program.abrupt_processes ||
	    (new->run.kernels.count >= old->run.kernels.count &&new->steps.count >=
	     old->steps.count))
		return KT_OK;
	return kt_fail_hint(
		err, KT_INVALID, "the table `processes` says which",
		"--fail-over cannot judge %s: one of its processes ended abruptly, and it did less work",
		comparison->new.path);
}

/* The mean step leaves each run's slowest out, which is fair only while that is a small part. */
static enum kt_status check_stall(const struct kt_comparison *comparison, struct kt_error *err)
{
	const struct kt_steps *runs[] = { &comparison->old.summary.steps,
					  &comparison->new.summary.steps };
	double shares[2] = { 0 };
	for (int i = 0; i < 2 && comparison->diff.has_step; i++)
		if (runs[i]->slowest.count && runs[i]->count - runs[i]->warm_up_count > 4)
			shares[i] = (double)runs[i]->slowest.items->duration_ns /
				    (double)runs[i]->steady_ns;
	if (shares[1] - shares[0] < 1.0 / 3)
		return KT_OK;
	return kt_fail_hint(
		err, KT_INVALID,
		"record again; if it recurs, 'kerntap report' says what it waited for",
		"--fail-over cannot judge %s: its step %lld alone took %.0f%% of its steps' time",
		comparison->new.path, (long long)runs[1]->slowest.items->number, 100 * shares[1]);
}

static enum kt_status check_noise(const struct kt_comparison *comparison, struct kt_error *err)
{
	const struct kt_change *change;
	for (size_t i = 0; (change = kt_diff_change(&comparison->diff, i)); i++)
		if (kt_change_is_doubtful(change, comparison->diff.limit_percent))
			return kt_fail_hint(
				err, KT_INVALID, "record more steps, on a quiet machine",
				"--fail-over cannot judge: the %s is %.1f%% slower, but the noise is %.1f%%",
				change->name, change->change_percent, change->noise_percent);
	return KT_OK;
}

/* A gate that compared nothing, or could not tell, must not pass. */
static enum kt_status check_gate(const struct kt_comparison *comparison, struct kt_error *err)
{
	KT_TRY(check_ending(&comparison->new, err));
	KT_TRY(check_ending(&comparison->old, err));
	KT_TRY(check_children(comparison, err));
	if (comparison->diff.related && !comparison->diff.regressions) {
		KT_TRY(check_stall(comparison, err));
		KT_TRY(check_noise(comparison, err));
	}
	if (!comparison->diff.related)
		return kt_fail_hint(err, KT_INVALID,
				    "record the baseline again from the same program",
				    "--fail-over cannot judge captures of unrelated programs");
	const struct kt_change *change;
	for (size_t i = 0; (change = kt_diff_change(&comparison->diff, i)); i++)
		if ((change->subject == KT_SUBJECT_KERNEL || change->subject == KT_SUBJECT_STEP) &&
		    change->old_count && change->new_count)
			return KT_OK;
	return kt_fail_hint(
		err, KT_INVALID,
		"record without counters, and mark the steps of a program with no GPU work",
		"--fail-over found no step and no timed kernel that both runs have");
}

static enum kt_status parse_shape(const struct kt_arguments *arguments,
				  struct kt_comparison *comparison, struct kt_error *err)
{
	static const char *const sections[] = {
		[KT_SUBJECT_KERNEL] = "kernels",
		[KT_SUBJECT_COPY] = "copies",
		[KT_SUBJECT_REGION] = "regions",
		[KT_SUBJECT_CALL] = "calls",
		[KT_SUBJECT_COUNTER] = "counters",
		[KT_SUBJECT_STEP] = "steps",
		NULL,
	};
	int64_t top = 0;
	KT_TRY(kt_arguments_int(arguments, "top", 1, INT32_MAX, &top, err));
	for (size_t i = 0; i < arguments->given.count; i++) {
		struct kt_arguments one = { .given = { &arguments->given.items[i], 1 } };
		int section = -1;
		KT_TRY(kt_arguments_choice(&one, "section", sections, &section, err));
		comparison->sections |= section < 0 ? 0 : 1U << section;
	}
	comparison->all = kt_arguments_has(arguments, "all");
	comparison->top = (size_t)top;
	comparison->sections = comparison->sections ?: ~0U;
	return KT_OK;
}

static enum kt_status run(struct kt_arguments *arguments, struct kt_error *err)
{
	KT_AUTO(kt_run_scope_free) struct kt_run_scope scope = { 0 };
	KT_TRY(kt_run_scope_parse(&scope, arguments, err));
	KT_AUTO(comparison_free)
	struct kt_comparison comparison = { .diff.limit_percent = INFINITY };
	enum kt_format format;
	KT_TRY(kt_arguments_format(arguments, &format, err));
	KT_TRY(parse_shape(arguments, &comparison, err));
	KT_TRY(kt_arguments_real(arguments, "fail-over", 0, 1e6, &comparison.diff.limit_percent,
				 err));
	KT_TRY(read_run(&comparison.old, arguments->operands[0], &scope, err));
	KT_TRY(read_run(&comparison.new, arguments->operands[1], &scope, err));
	KT_TRY(kt_diff_make(&comparison.diff, &comparison.old.summary, &comparison.new.summary,
			    err));
	kt_console_clear();
	bool gated = isfinite(comparison.diff.limit_percent);
	if (gated)
		KT_TRY(check_gate(&comparison, err));
	if (gated && comparison.diff.regressions)
		arguments->exit_status = EXIT_REGRESSION;
	if (format != KT_FORMAT_TEXT && !comparison.diff.related)
		kt_warn(&kt_console, "these look like captures of unrelated programs");
	return kt_comparison_print(&comparison, format, err);
}

static const struct kt_option options[] = {
	{ "fail-over", 0, "PERCENT",
	  "exit with 3 if the typical or the mean step, or a kernel with 1% of GPU time, slows by more" },
	KT_FORMAT_OPTION,
	{ "top", 0, "N", "print N parts of the step, and N rows of each verdict" },
	{ "section", 0, "NAME",
	  "print only steps, kernels, copies, calls, regions or counters; may be repeated" },
	{ "all", 'a', NULL, "print what did not change too (CSV and JSON always do)" },
	{ 0 },
};

const struct kt_command kt_command_diff = {
	.name = "diff",
	.operands = "OLD NEW",
	.summary = "Compare two runs, and tell change from noise",
	.description = "Each is a capture, or anything that import reads.\n\n"
		       "  kerntap diff kerntap.ktap.old kerntap.ktap\n"
		       "  kerntap diff baseline.ktap kerntap.ktap --fail-over 10",
	.groups = (const struct kt_option_group *const[]){ &(const struct kt_option_group){
								   "Options", options },
							   &kt_scope_options, NULL },
	.least_operands = 2,
	.most_operands = 2,
	.run = run,
};
