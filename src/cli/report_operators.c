/* The kernels' time by the operator and the module that launched them. */
#include "cli/report.h"
#include "symbols/demangle.h"

enum { MOST_ROWS = 4, NAME_COLUMNS = 34, LINE_COLUMNS = 64 };

static enum kt_status print(const struct kt_report *report, const kt_launchers *launchers,
			    const char *title, struct kt_error *err)
{
	FILE *stream = report->stream;
	size_t shown = kt_report_rows(report, launchers->count, MOST_ROWS);
	if (shown)
		fprintf(stream, "\n%8s  %5s %10s %8s   %s: its main kernel\n", "time", "share",
			"kernels", "mean", title);
	for (size_t i = 0; i < shown; i++) {
		const struct kt_launcher *launcher = &launchers->items[i];
		KT_AUTOFREE char *kernel = kt_short_name(launcher->kernel);
		if (!kernel)
			return kt_fail_memory(err);
		double total_ns = (double)launcher->total_ns;
		fprintf(stream, "%8s  %5s %10s %8s   ", kt_text_duration(total_ns).text,
			kt_report_share(total_ns, (double)report->summary->kernels.total_ns).text,
			kt_text_count(launcher->count).text,
			kt_text_duration(total_ns / (double)launcher->count).text);
		size_t used = kt_text_print(stream, launcher->name, report->all ? 0 : NAME_COLUMNS);
		fputs(": ", stream);
		kt_text_print(stream, kernel, report->all ? 0 : LINE_COLUMNS - 2 - used);
		fputc('\n', stream);
	}
	if (shown < launchers->count)
		fprintf(stream, "%38s... %s more: kerntap report --all\n", "",
			kt_text_count((int64_t)(launchers->count - shown)).text);
	return KT_OK;
}

enum kt_status kt_report_operators(const struct kt_report *report, struct kt_error *err)
{
	KT_TRY(print(report, &report->summary->operators, "operator", err));
	return print(report, &report->summary->modules, "module", err);
}
