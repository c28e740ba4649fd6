#include <stdarg.h>
#include <string.h>

#include "model/rocprof_names.h"
#include "model/totals.h"
#include "report/origins.h"

enum {
	SCREEN_LINES = 40,
	LINE_COLUMNS = 100,
	TITLE_COLUMNS = 56,
	MOST_DEVICES = 8,
	MOST_OTHERS = 3, /* findings, named host work */
};

struct kt_label kt_report_duration(int64_t ns)
{
	return ns == KT_NULL ? (struct kt_label){ "-" } : kt_text_duration((double)ns);
}

struct kt_label kt_report_share(double part, double whole)
{
	if (!(whole > 0))
		return (struct kt_label){ "-" };
	double percent = 100 * part / whole;
	struct kt_label label = { "<0.1%" };
	if (percent >= 0.05 || percent <= 0)
		snprintf(label.text, sizeof label.text, "%.*f%%", percent > 0 && percent < 0.95,
			 percent);
	return label;
}

enum kt_status kt_report_paragraph(FILE *stream, const char *lead, struct kt_error *err,
				   const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text;
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (size < 0)
		return kt_fail_memory(err);
	size_t indent = kt_text_print(stream, lead, 0), column = indent;
	for (char *rest = text, *word; (word = strsep(&rest, " "));) {
		if (column > indent && column + 1 + kt_text_print(NULL, word, 0) > LINE_COLUMNS) {
			fprintf(stream, "\n%*s", (int)indent, "");
			column = indent;
		}
		if (column > indent)
			column += kt_text_print(stream, " ", 0);
		column += kt_text_print(stream, word, 0);
	}
	fputc('\n', stream);
	free(text);
	return KT_OK;
}

size_t kt_report_rows(const struct kt_report *report, size_t count, size_t most)
{
	if (report->top)
		return KT_MIN(count, report->top);
	if (report->tight)
		most = (most + 1) / 2;
	/* One more row takes no more room than saying that there is one. */
	return report->all || count == most + 1 ? count : KT_MIN(count, most);
}

void kt_report_heading(const struct kt_report *report, const char *time, const char *count,
		       const char *other, const char *name)
{
	fprintf(report->stream, "\n%8s  share %10s %8s   %s\n", time, count, other, name);
}

void kt_report_marked_figures(FILE *stream, int64_t ns, const char *mark, struct kt_label share,
			      int64_t count, int64_t other_ns)
{
	fprintf(stream, "%8s%s %5s %10s %8s   ", kt_report_duration(ns).text, mark, share.text,
		count == KT_NULL ? "" : kt_text_count(count).text,
		kt_report_duration(other_ns).text);
}

void kt_report_figures(const struct kt_report *report, int64_t ns, struct kt_label share,
		       int64_t count, int64_t other_ns)
{
	kt_report_marked_figures(report->stream, ns, " ", share, count, other_ns);
}

struct kt_label kt_report_step_count(int64_t count, int64_t steps)
{
	struct kt_label calls = kt_text_count((count + steps / 2) / steps);
	if (count % steps && count < 100 * steps)
		snprintf(calls.text, sizeof calls.text, "%.*f", count < steps ? 2 : 1,
			 (double)count / (double)steps);
	return calls;
}

void kt_report_step_figures(const struct kt_report *report, int64_t total_ns, int64_t whole_ns,
			    int64_t count, int64_t steps)
{
	fprintf(report->stream, "%8s  %5s %10s %8s   ", kt_report_duration(total_ns / steps).text,
		kt_report_share((double)total_ns, (double)whole_ns).text,
		kt_report_step_count(count, steps).text, kt_report_duration(total_ns / count).text);
}

void kt_report_rest(const struct kt_report *report, size_t left)
{
	if (left)
		fprintf(report->stream, "%38s... %s more: kerntap report --top N, or --all\n", "",
			kt_text_count((int64_t)left).text);
}

static bool has_work(const struct kt_device_time *device)
{
	return device->dispatches || device->copies;
}

static void add_without_folders(struct kt_buffer *out, const char *paths)
{
	for (const char *end; *paths; paths = end) {
		end = strstr(paths, ", ") ? strstr(paths, ", ") + 2 : strchr(paths, '\0');
		const char *slash = memrchr(paths, '/', (size_t)(end - paths));
		paths = slash ? slash + 1 : paths;
		kt_buffer_printf(out, "%.*s", (int)(end - paths), paths);
	}
}

enum kt_status kt_report_program(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	const struct kt_program *program = &summary->run.program;
	FILE *stream = report->stream;
	const char *file = program->source ?: report->path ?: "(no command)";
	KT_AUTO(kt_buffer_free) struct kt_buffer names = { 0 };
	if (!report->all && strlen(file) > TITLE_COLUMNS) {
		add_without_folders(&names, file);
		KT_TRY(kt_buffer_status(&names, err));
		file = (const char *)names.data;
	}
	kt_text_print(stream, program->command ?: file, report->all ? 0 : TITLE_COLUMNS);
	if (program->duration_ns != KT_NULL)
		fprintf(stream, "   %s", kt_report_duration(program->duration_ns).text);
	if (program->ending) {
		fputs("   ", stream);
		kt_text_print(stream, program->ending, 0);
	}
	if (program->processes > 1)
		fprintf(stream, "   %s processes", kt_text_count(program->processes).text);
	for (size_t i = 0; i < summary->run.devices.count; i++) {
		if (!has_work(&summary->run.devices.items[i]) ||
		    !summary->run.devices.items[i].name)
			continue;
		fputs("   ", stream);
		kt_text_print(stream, summary->run.devices.items[i].name, report->all ? 0 : 32);
		break;
	}
	fputc('\n', stream);
	return program->scope
		       ? kt_report_paragraph(stream, "Scope  ", err,
					     "only the part that %s chooses.", program->scope)
		       : KT_OK;
}

/* The causes by size; on one screen, those under 1% of the span are lumped together. */
static void add_causes(const struct kt_report *report, const struct kt_device_time *device,
		       struct kt_buffer *line)
{
	double span_ns = (double)device->busy_ns + (double)device->idle_ns;
	int64_t left_ns = device->idle_ns;
	if (left_ns && device->idle[KT_CAUSE_UNKNOWN].total_ns == left_ns) {
		kt_buffer_printf(line, "; without the launch calls, its cause is not known");
		return;
	}
	for (unsigned done = 0;;) {
		int top = -1;
		for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
			if (!(done >> cause & 1) &&
			    device->idle[cause].total_ns >
				    (top < 0 ? 0 : device->idle[top].total_ns))
				top = cause;
		if (top < 0)
			return;
		double ns = (double)device->idle[top].total_ns;
		if (!report->all && ns < span_ns / 100) {
			if (done)
				kt_buffer_printf(line, ", other %s",
						 kt_report_share((double)left_ns, span_ns).text);
			return;
		}
		kt_buffer_printf(line, "%s %s %s", done ? "," : ": waiting for",
				 kt_cause_names[top].words, kt_report_share(ns, span_ns).text);
		left_ns -= device->idle[top].total_ns;
		done |= 1U << top;
	}
}

static void add_overlap(const struct kt_report *report, const struct kt_device_time *device,
			const char *what, int64_t ns, int64_t overlap_ns, struct kt_buffer *line)
{
	if (ns > (report->all ? 0 : device->busy_ns / 20))
		kt_buffer_printf(line, " %s take %s, %s of it beside compute.", what,
				 kt_report_duration(ns).text,
				 kt_report_share((double)overlap_ns, (double)ns).text);
}

/* `span` names what the times cover, unless that is the whole run. */
static enum kt_status print_device(const struct kt_report *report,
				   const struct kt_device_time *device, bool numbered,
				   const char *span, struct kt_error *err)
{
	const char *kind = kt_capture_text(report->summary->run.capture, device->properties.kind);
	const char *noun = !kind || strcmp(kind, "gpu") == 0 ? "GPU" : "Device";
	char lead[40];
	if (numbered && device->device != KT_NULL)
		snprintf(lead, sizeof lead, "%s %lld  ", noun, (long long)device->device);
	else
		snprintf(lead, sizeof lead, "%-6s ", noun);
	if (kt_capture_meta(report->summary->run.capture, "times")) /* only "durations" */
		return kt_report_paragraph(report->stream, lead, err,
					   "kernels take %s; idle time is unknown.",
					   kt_text_duration((double)device->busy_ns).text);
	double span_ns = (double)device->busy_ns + (double)device->idle_ns;
	double kernel_ns = (double)(device->compute_ns + device->collective_ns -
				    device->collective_overlap_ns);
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	kt_buffer_printf(&line, "busy %s of %s", kt_report_share(kernel_ns, span_ns).text,
			 span ?: kt_text_duration(span_ns).text);
	if (!span && report->summary->steps.count)
		kt_buffer_printf(&line, " (%s)",
				 report->summary->run.program.scope ? "the whole scope"
								    : "the whole run");
	if ((double)device->busy_ns - kernel_ns >= span_ns / 200)
		kt_buffer_printf(
			&line, ", only copying %s",
			kt_report_share((double)device->busy_ns - kernel_ns, span_ns).text);
	kt_buffer_printf(&line, ", idle %s",
			 kt_report_share((double)device->idle_ns, span_ns).text);
	add_causes(report, device, &line);
	kt_buffer_printf(&line, ".");
	if (device->disturbed)
		kt_buffer_printf(&line, " %s changed these times.",
				 kt_capture_meta(report->summary->run.capture, "sync_launches")
					 ? "The waits of --sync-launches"
					 : "Counter collection");
	add_overlap(report, device, "Copies", device->copy_ns, device->copy_overlap_ns, &line);
	add_overlap(report, device, "Collectives", device->collective_ns,
		    device->collective_overlap_ns, &line);
	KT_TRY(kt_buffer_status(&line, err));
	return kt_report_paragraph(report->stream, lead, err, "%s", (const char *)line.data);
}

/* The device that the steps follow, over the steady ones. */
static enum kt_status print_steady(const struct kt_report *report,
				   const struct kt_device_time *device, bool numbered,
				   struct kt_error *err)
{
	const struct kt_steps *steps = &report->summary->steps;
	const struct kt_step *sum = &steps->sum;
	struct kt_device_time steady = { device->device, .properties = device->properties,
					 .busy_ns = sum->busy_ns,
					 .idle_ns = sum->duration_ns - sum->busy_ns,
					 .compute_ns = sum->kernel_ns };
	int64_t unexplained_ns =
		steady.idle_ns; /* before the device's first work or after its last */
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
		unexplained_ns -= steady.idle[cause].total_ns = sum->idle_ns[cause];
	steady.idle[KT_CAUSE_UNKNOWN].total_ns += KT_MAX(unexplained_ns, 0);
	KT_TRY(print_device(report, &steady, numbered,
			    sum->number > 1 ? "the steady steps" : "the step", err));
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	if (steps->profile.copies_ns > steps->profile.kernels_ns / 20 &&
	    steps->profile.copies_ns / KT_MAX(steps->profile.steps, 1) > steps->mean_ns / 100)
		add_overlap(report, device, "copies", device->copy_ns, device->copy_overlap_ns,
			    &line);
	add_overlap(report, device, line.size ? "Collectives" : "collectives",
		    device->collective_ns, device->collective_overlap_ns, &line);
	KT_TRY(kt_buffer_status(&line, err));
	return line.size && !report->all && !numbered
		       ? kt_report_paragraph(report->stream, "       ", err, "%s:%s",
					     kt_run_lacks_start(&report->summary->run)
						     ? "In all of this part"
						     : "Start-up included",
					     (const char *)line.data)
		       : KT_OK;
}

static int by_steady_time(const void *left, const void *right)
{
	const struct kt_host_work *a = left, *b = right;
	return KT_ORDER(b->steady_ns, a->steady_ns) ?: strcmp(a->name, b->name);
}

/* Host work that has no name is mentioned only if it is most of that work, and a fifth of the run.
 */
static enum kt_status print_host_work(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	const struct kt_steps *steps = &summary->steps;
	bool steady = steps->count && !report->all;
	const char *each = steady ? " a step" : "";
	double all_ns = 0, named_ns = 0,
	       per = steady ? (double)(steps->count - steps->warm_up_count) : 1,
	       whole_ns = (double)(steady ? steps->steady_ns : summary->run.program.duration_ns);
	for (size_t i = 0; i < summary->run.devices.count; i++)
		all_ns += (double)summary->run.devices.items[i].idle[KT_CAUSE_HOST].total_ns;
	if (steady)
		all_ns =
			(double)steps->sum.idle_ns[KT_CAUSE_HOST] * per / (double)steps->sum.number;
	KT_AUTO(kt_vec_free) kt_host_work_list works = { 0 };
	KT_EACH_ITEM (const struct kt_host_work, work, &summary->host_work)
		KT_TRY(kt_vec_push(&works, *work, err));
	if (steady)
		kt_vec_sort(&works, by_steady_time);
	size_t shown = 0;
	KT_EACH_ITEM (const struct kt_host_work, work, &works) {
		double ns = (double)(steady ? work->steady_ns : work->total_ns);
		if (steady && kt_text_equals(work->name, steps->name)) /* which says nothing */
			continue;
		named_ns += ns;
		if (report->all || (shown < MOST_OTHERS && ns > whole_ns / 200))
			kt_buffer_printf(&line, "%s%s %s%s", shown++ ? ", " : "kept it waiting in ",
					 work->name, kt_text_duration(ns / per).text, each);
	}
	if (named_ns < all_ns / 2 && all_ns - named_ns > whole_ns / 5)
		kt_buffer_printf(&line, "%s %s%s in work that markers%s would name",
				 line.size ? ", and" : "kept it waiting",
				 kt_text_duration((all_ns - named_ns) / per).text, each,
				 kt_capture_rows(summary->run.capture, KT_TABLE_samples)
					 ? ""
					 : " or record --sample");
	if (line.size && steps->count && !steady)
		kt_buffer_printf(&line, " (totals, not per step)");
	KT_TRY(kt_buffer_status(&line, err));
	return line.size ? kt_report_paragraph(report->stream, "Host   ", err, "%s.",
					       (const char *)line.data)
			 : KT_OK;
}

enum kt_status kt_report_devices(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	size_t count = 0;
	for (size_t i = 0; i < summary->run.devices.count; i++)
		count += summary->run.devices.items[i].start_ns != KT_NULL;
	if (!summary->steps.count)
		fputc('\n', report->stream);
	if (!count)
		fputs(summary->run.kernels.count || summary->run.copies.count
			      ? "The GPU work has no timestamps.\n"
			      : "No GPU work was recorded.\n",
		      report->stream);
	size_t printed = 0;
	for (size_t i = 0; printed < kt_report_rows(report, count, MOST_DEVICES); i++) {
		if (summary->run.devices.items[i].start_ns == KT_NULL)
			continue;
		const struct kt_device_time *device = &summary->run.devices.items[i];
		bool followed = summary->steps.sum.busy_ns &&
				device->device == summary->steps.steady.device;
		if (followed)
			KT_TRY(print_steady(report, device, count > 1, err));
		if (!followed || report->all || count > 1)
			KT_TRY(print_device(report, device, count > 1, NULL, err));
		printed++;
	}
	if (printed < count)
		fprintf(report->stream, "... %zu more devices: kerntap report --all\n",
			count - printed);
	if (!kt_capture_meta(summary->run.capture, "sync_launches"))
		KT_TRY(print_host_work(report, err));
	if (!summary->run.program.unrecorded_ns || summary->over_time.continuous)
		return KT_OK;
	return kt_report_paragraph(
		report->stream, summary->run.program.scope ? "       " : "Paused ", err,
		"%s of the run was %snot recorded, and counts as neither busy nor idle.",
		kt_report_duration(summary->run.program.unrecorded_ns).text,
		summary->run.program.scope ? "out of scope or " : "");
}

/* "A step" is a mean, as in the tables. A saving of the whole run may lie in only a few steps. */
static void word_saving(const struct kt_summary *summary, const struct kt_finding *finding,
			char *words, size_t size)
{
	const struct kt_steps *steps = &summary->steps;
	int64_t ns = finding->saving_per_step_ns, step_ns = summary->what_if.step_ns > 0
								    ? summary->what_if.step_ns
								    : steps->typical.duration_ns;
	if (finding->basis != KT_BY_TYPICAL_STEP)
		step_ns +=
			KT_MAX(steps->steady_ns / KT_MAX(steps->count - steps->warm_up_count, 1) -
				       steps->typical.duration_ns,
			       0);
	if (ns <= 0 || (finding->basis == KT_BY_WHOLE_RUN && (steps->uneven || ns >= step_ns)))
		snprintf(words, size, "%s%s", kt_report_duration(finding->saving_ns).text,
			 steps->count ? " in all" : "");
	else
		snprintf(words, size, "%s %s (%s)", kt_report_duration(ns).text,
			 steps->uneven && finding->basis == KT_BY_TYPICAL_STEP
				 ? "of the typical step"
				 : "a step",
			 kt_report_share((double)ns, (double)step_ns).text);
}

enum kt_status kt_report_findings(const struct kt_report *report, struct kt_error *err)
{
	size_t count = report->summary->findings.count,
	       printed = kt_report_rows(report, count, MOST_OTHERS);
	if (count)
		fputc('\n', report->stream);
	for (size_t i = 0; i < printed; i++) {
		const struct kt_finding *finding = &report->summary->findings.items[i];
		char lead[32];
		snprintf(lead, sizeof lead, "%zu. ", i + 1);
		if (finding->urgent) {
			KT_TRY(kt_report_paragraph(report->stream, lead, err, "%s %s",
						   finding->evidence, finding->remedy));
			continue;
		}
		char saving[128];
		word_saving(report->summary, finding, saving, sizeof saving);
		KT_TRY(kt_report_paragraph(report->stream, lead, err,
					   "%s %s That could save about %s.", finding->evidence,
					   finding->remedy, saving));
		KT_TRY(kt_report_where(report, finding, strlen(lead), err));
	}
	if (printed < count)
		fprintf(report->stream, "   ... %zu more: kerntap report --all\n", count - printed);
	return KT_OK;
}

enum kt_status kt_report_losses(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	if (summary->run.losses.count || summary->run.trouble)
		fputc('\n', report->stream);
	if (summary->run.trouble)
		fprintf(report->stream, "%s\n", summary->run.trouble);
	KT_EACH_ITEM (const struct kt_loss_total, loss, &summary->run.losses) {
		char process[40] = "";
		if (loss->pid != KT_NULL && summary->run.program.processes > 1)
			snprintf(process, sizeof process, " in process %lld", (long long)loss->pid);
		KT_TRY(kt_report_paragraph(
			report->stream, loss->repair ? "Repaired  " : "Left out  ", err,
			"%s (%s%s): %s", loss->kind,
			loss->count == KT_NULL ? "count unknown" : kt_text_count(loss->count).text,
			process, loss->reason ?: "no reason was given"));
	}
	return KT_OK;
}

enum kt_status kt_report_footer(const struct kt_report *report, KT_UNUSED struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	FILE *stream = report->stream;
	fputc('\n', stream);
	if (report->path) {
		kt_text_print(stream, report->path, 0);
		fprintf(stream, "   %s   ",
			kt_text_bytes((double)summary->run.health.file_bytes).text);
	}
	fprintf(stream, "%s dispatch%s   %s   next: kerntap view%s\n",
		kt_text_count(summary->run.kernels.count).text,
		summary->run.kernels.count == 1 ? "" : "es",
		kt_run_is_incomplete(&summary->run) ? "something is missing, see above"
						    : "nothing lost",
		report->path_is_default ? "" : " FILE");
	return KT_OK;
}

static kt_report_section *const sections[] = {
#define SECTION(name) kt_report_##name,
#include "report/sections.def"
#undef SECTION
};

const char *const kt_report_section_names[] = {
#define SECTION(name) #name,
#include "report/sections.def"
#undef SECTION
	NULL,
};

/* The order in which sections give way, until the rest fits a screen. */
static kt_report_section *const yielding[] = {
	kt_report_regions,	 kt_report_calls,     kt_report_copies,	  kt_report_functions,
	kt_report_samples,	 kt_report_kernels,   kt_report_counters, kt_report_utilisation,
	kt_report_launch_stacks, kt_report_operators, kt_report_markers,  kt_report_locks,
	kt_report_devices,	 kt_report_memory,    kt_report_tensors,
};

struct screen {
	struct part {
		char *text;
		size_t size, lines;
	} parts[KT_COUNT(sections)];
	size_t lines;
};

static void screen_free(struct screen *screen)
{
	for (size_t i = 0; i < KT_COUNT(sections); i++)
		free(screen->parts[i].text);
}

/* Prints a section into its part of the screen, in place of what that held. */
static enum kt_status compose(struct screen *screen, size_t section, struct kt_report report,
			      struct kt_error *err)
{
	struct part *part = &screen->parts[section];
	screen->lines -= part->lines;
	free(part->text);
	*part = (struct part){ 0 };
	if (!(report.stream = open_memstream(&part->text, &part->size)))
		return kt_fail_memory(err);
	enum kt_status status = sections[section](&report, err);
	bool failed = ferror(report.stream);
	if (fclose(report.stream) != 0 || failed || !part->text)
		return kt_fail_memory(err);
	for (size_t i = 0; i < part->size; i++)
		part->lines += part->text[i] == '\n';
	screen->lines += part->lines;
	return status;
}

enum kt_status kt_report_text(const struct kt_report *report, struct kt_error *err)
{
	KT_AUTO(screen_free) struct screen screen = { 0 };
	for (size_t i = 0; i < KT_COUNT(sections); i++)
		if (!report->chosen || report->chosen >> i & 1)
			KT_TRY(compose(&screen, i, *report, err));
	bool fitted = !report->all && !report->top && !report->chosen;
	struct kt_report tight = *report;
	tight.tight = true;
	for (size_t next = 0; fitted && screen.lines > SCREEN_LINES && next < KT_COUNT(yielding);
	     next++)
		for (size_t i = 0; i < KT_COUNT(sections); i++)
			if (sections[i] == yielding[next])
				KT_TRY(compose(&screen, i, tight, err));
	for (size_t i = 0; i < KT_COUNT(sections); i++)
		if (screen.parts[i].size)
			fwrite(screen.parts[i].text, 1, screen.parts[i].size, report->stream);
	if (report->chosen && !screen.lines)
		fputs("kerntap: this run has nothing for that --section\n", stderr);
	return KT_OK;
}
