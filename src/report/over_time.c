/* The run over time: its windows, what was dropped, and the changes of its step time. */
#include <string.h>

#include "report/json.h"
#include "report/text.h"

enum { MOST_CHANGES = 3, MOST_KERNELS = 3, NAME_BYTES = 48 };

static const char *plural(int64_t count)
{
	return count == 1 ? "" : "s";
}

static enum kt_status print_line(const struct kt_report *report, const char *lead,
				 const struct kt_buffer *line, struct kt_error *err)
{
	KT_TRY(kt_buffer_status(line, err));
	return kt_report_paragraph(report->stream, lead, err, "%s", (const char *)line->data);
}

static void add_top_kernels(const struct kt_whole_run *whole, struct kt_buffer *line)
{
	for (size_t i = 0; i < KT_MIN(whole->kernels.count, MOST_KERNELS); i++) {
		const struct kt_name_estimate *kernel = &whole->kernels.items[i];
		kt_buffer_printf(
			line, "%s %.*s%s %s", i ? "," : ":", NAME_BYTES, kernel->label,
			strlen(kernel->label) > NAME_BYTES ? "..." : "",
			kt_report_share((double)kernel->total_ns, (double)whole->kernels_ns).text);
	}
	kt_buffer_printf(line, ".");
}

static enum kt_status print_dropped(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_over_time *over_time = &report->summary->over_time;
	const struct kt_whole_run *whole = &over_time->with_dropped;
	int64_t kept_ns = KT_MAX(report->summary->run.program.duration_ns, 0);
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	kt_buffer_printf(&line, "the last %s; --keep dropped the %s before it, with %s dispatch%s.",
			 kt_report_duration(kept_ns).text,
			 kt_report_duration(over_time->dropped_ns).text,
			 kt_text_count(over_time->dropped_dispatches).text,
			 over_time->dropped_dispatches == 1 ? "" : "es");
	if (over_time->steps && !over_time->continuous)
		kt_buffer_printf(&line, " The whole run had %s step%s, typically %s.",
				 kt_text_count(over_time->steps).text, plural(over_time->steps),
				 kt_report_duration(over_time->step_ns).text);
	if (whole->kernels_ns && !over_time->continuous) {
		kt_buffer_printf(&line, " All %s kernels took %s",
				 kt_text_count(whole->dispatches).text,
				 kt_report_duration(whole->kernels_ns).text);
		add_top_kernels(whole, &line);
	}
	return print_line(report, "Kept   ", &line, err);
}

static enum kt_status print_windows(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_over_time *over_time = &report->summary->over_time;
	const struct kt_program *program = &report->summary->run.program;
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	if (over_time->step_ns != KT_NULL)
		kt_buffer_printf(&line, "%s step%s, typically %s when not traced. ",
				 kt_text_count(over_time->steps).text, plural(over_time->steps),
				 kt_report_duration(over_time->step_ns).text);
	if (over_time->windows)
		kt_buffer_printf(&line, "%s %s%s traced, in %s window%s",
				 kt_text_count(over_time->traced_steps).text,
				 over_time->dropped_ns ? "of those kept " : "",
				 over_time->traced_steps == 1 ? "was" : "were",
				 kt_text_count(over_time->windows).text,
				 plural(over_time->windows));
	else if (over_time->scaled.dispatches)
		kt_buffer_printf(
			&line, "%s of the time was traced, in windows",
			kt_report_share((double)(program->duration_ns - program->unrecorded_ns),
					(double)program->duration_ns)
				.text);
	else
		kt_buffer_printf(
			&line, "No window of tracing caught a kernel%s.",
			over_time->dropped_ns || program->scope
				? " in this part"
				: "; the first comes after some steps, or 2.5 s of launches");
	if (over_time->slowdown_windows)
		kt_buffer_printf(&line, " (%s after a slowdown)",
				 kt_text_count(over_time->slowdown_windows).text);
	if (over_time->scaled.dispatches) {
		kt_buffer_printf(
			&line,
			"; the figures per step below are of those. Scaled up from them, kernels take about %s",
			kt_report_duration(over_time->scaled.kernels_ns).text);
		add_top_kernels(&over_time->scaled, &line);
	}
	return print_line(report, "Run    ", &line, err);
}

/* "12.3 s", and "3 h 05 min" where a duration's three digits would be too coarse. */
static struct kt_label moment_of(int64_t ns)
{
	struct kt_label label = kt_report_duration(ns);
	long long seconds = ns / KT_SECOND;
	if (seconds >= 3600)
		snprintf(label.text, sizeof label.text, "%lld h %02lld min", seconds / 3600,
			 seconds / 60 % 60);
	else if (seconds >= 100)
		snprintf(label.text, sizeof label.text, "%lld s", seconds);
	return label;
}

static enum kt_status print_change(const struct kt_report *report,
				   const struct kt_step_change *change, const char *lead,
				   struct kt_error *err)
{
	int64_t start_ns = report->summary->over_time.start_ns;
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	kt_buffer_printf(&line, "%s %s%s the step went %sfrom %s to %s (%+.0f%%)",
			 change->gradual ? "Around" : "At",
			 moment_of(change->time_ns - KT_MAX(start_ns, 0)).text,
			 report->summary->run.program.scope ? " into this part" : "",
			 change->gradual ? "gradually " : "",
			 kt_report_duration(change->before_ns).text,
			 kt_report_duration(change->after_ns).text,
			 100 * ((double)change->after_ns / (double)change->before_ns - 1));
	const char *opening = change->traced && report->summary->over_time.continuous
				      ? "; in traced steps,"
				      : ":";
	for (size_t i = 0; i < change->part_count; i++) {
		const struct kt_change_part *part = &change->parts[i];
		kt_buffer_printf(&line, "%s %s from %s to %s", i ? "," : opening, part->words,
				 kt_report_duration(part->before_ns).text,
				 kt_report_duration(part->after_ns).text);
	}
	if (fabs(change->launches_after - change->launches_before) >
	    fmax(0.5, change->launches_before / 20))
		kt_buffer_printf(
			&line, "; %.0f %s%s rather than %.0f", change->launches_after,
			change->traced || !report->summary->over_time.steps ? "dispatch" : "launch",
			lround(change->launches_after) == 1 ? "" : "es", change->launches_before);
	kt_buffer_printf(&line, ".");
	if (change->python_frame)
		kt_buffer_printf(&line, " Python spends the added time in %s.",
				 change->python_frame);
	return print_line(report, lead, &line, err);
}

static double size_of(const struct kt_step_change *change)
{
	return fabs(log((double)change->after_ns / (double)change->before_ns));
}

enum kt_status kt_report_long_run(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_over_time *over_time = &report->summary->over_time;
	if (over_time->continuous || over_time->dropped_ns)
		fputc('\n', report->stream);
	if (over_time->dropped_ns)
		KT_TRY(print_dropped(report, err));
	return over_time->continuous ? print_windows(report, err) : KT_OK;
}

enum kt_status kt_report_changes(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_step_change *changes = report->summary->over_time.changes.items;
	size_t count = report->summary->over_time.changes.count, printed = 0;
	size_t most = report->chosen && !report->top ? count
						     : kt_report_rows(report, count, MOST_CHANGES);
	for (size_t i = 0; i < count && printed < most; i++) {
		size_t larger = 0;
		for (size_t other = 0; other < count; other++)
			larger += size_of(&changes[other]) > size_of(&changes[i]);
		if (larger < most)
			KT_TRY(print_change(report, &changes[i], printed++ ? "       " : "Change ",
					    err));
	}
	if (printed < count)
		fprintf(report->stream,
			"       ... %zu smaller: kerntap report --section changes\n",
			count - printed);
	return KT_OK;
}

static void write_whole_run(const struct kt_whole_run *whole, struct kt_json *json)
{
	kt_json_int(json, "dispatches", whole->dispatches);
	kt_json_int(json, "kernels_ns", whole->kernels_ns);
	KT_JSON_EACH (json, "kernels", kernel, whole->kernels.items, whole->kernels.count) {
		kt_json_text(json, "name", kernel->name);
		kt_json_int(json, "count", kernel->count);
		kt_json_int(json, "total_ns", kernel->total_ns);
	}
}

static void write_change(const struct kt_step_change *change, struct kt_json *json)
{
	kt_json_int(json, "time_ns", change->time_ns);
	kt_json_int(json, "before_ns", change->before_ns);
	kt_json_int(json, "after_ns", change->after_ns);
	kt_json_bool(json, "gradual", change->gradual);
	kt_json_bool(json, "traced", change->traced);
	KT_JSON_EACH (json, "parts", part, change->parts, change->part_count) {
		kt_json_text(json, "kind", part->kind);
		kt_json_text(json, "name", part->name);
		kt_json_int(json, "before_ns", part->before_ns);
		kt_json_int(json, "after_ns", part->after_ns);
	}
	kt_json_text(json, "python_frame", change->python_frame);
}

void kt_over_time_write_json(const struct kt_over_time *over_time, struct kt_json *json)
{
	KT_JSON_EACH (json, "changes", change, over_time->changes.items, over_time->changes.count)
		write_change(change, json);
	if (!over_time->continuous)
		kt_json_text(json, "continuous", NULL);
	else
		KT_JSON_OBJECT (json, "continuous") {
			kt_json_int(json, "steps", over_time->steps);
			kt_json_int(json, "traced_steps", over_time->traced_steps);
			kt_json_int(json, "step_ns", over_time->step_ns);
			kt_json_int(json, "windows", over_time->windows);
			kt_json_int(json, "slowdown_windows", over_time->slowdown_windows);
			kt_json_int(json, "outlier_windows", over_time->outlier_windows);
			KT_JSON_OBJECT (json, "scaled")
				write_whole_run(&over_time->scaled, json);
		}
	if (!over_time->dropped_ns)
		kt_json_text(json, "dropped", NULL);
	else
		KT_JSON_OBJECT (json, "dropped") {
			kt_json_int(json, "duration_ns", over_time->dropped_ns);
			kt_json_int(json, "dispatches", over_time->dropped_dispatches);
			KT_JSON_OBJECT (json, "whole_run") {
				kt_json_int(json, "steps", over_time->steps);
				kt_json_int(json, "step_ns", over_time->step_ns);
				write_whole_run(&over_time->with_dropped, json);
			}
		}
}
