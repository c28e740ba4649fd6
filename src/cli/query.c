#include "query/query.h"
#include "api/open.h"
#include "cli/console.h"
#include "cli/sheet.h"

static void print_value(struct kt_sheet *sheet, const struct kt_value *value)
{
	if (value->kind == KT_VALUE_INT && value->integer != KT_NULL)
		kt_sheet_int(sheet, value->integer);
	else if (value->kind == KT_VALUE_INT) /* the sheet would take this one for NULL */
		kt_sheet_real(sheet, (double)value->integer);
	else if (value->kind == KT_VALUE_REAL)
		kt_sheet_real(sheet, value->real);
	else
		kt_sheet_text(sheet, value->kind == KT_VALUE_TEXT ? value->text : NULL);
}

static enum kt_status run(struct kt_arguments *arguments, struct kt_error *err)
{
	KT_AUTO(kt_sheet_free) struct kt_sheet sheet = { .stream = stdout };
	KT_TRY(kt_arguments_format(arguments, &sheet.format, err));
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_TRY(kt_open_job((const char *const *)arguments->operands, 1, KT_JOB_WHOLE,
			   kt_capture_open, &kt_console, &capture, err));
	kt_console_clear();

	KT_AUTO(kt_query_drop) struct kt_query *query = NULL;
	KT_TRY(kt_query_open(capture, arguments->operands[1], &query, err));
	size_t count = kt_query_column_count(query);
	for (size_t i = 0; i < count; i++)
		kt_sheet_column(&sheet, kt_query_column_name(query, i));
	while (!ferror(stdout)) {
		const struct kt_value *row;
		KT_TRY(kt_query_next(query, &row, err));
		if (!row)
			break;
		for (size_t i = 0; i < count; i++)
			print_value(&sheet, &row[i]);
	}
	return kt_sheet_finish(&sheet, err);
}

static const struct kt_option options[] = { KT_FORMAT_OPTION, { 0 } };

const struct kt_command kt_command_query = {
	.name = "query",
	.operands = "FILE SQL",
	.summary = "Run SQL over a capture, or over another profiler's file",
	.description =
		"The SQL is SQLite's, with demangle(name) and short_name(name). The main tables are\n"
		"kernels, copies, allocations, calls, regions, args, counters, counter_instances,\n"
		"samples, metrics, steps, losses, processes, threads and devices.\n"
		"\n"
		"  kerntap query run.ktap \"PRAGMA table_info(kernels)\"\n"
		"  kerntap query run.ktap \"SELECT short_name(name), sum(end_ns - start_ns) AS ns\n"
		"                          FROM kernels GROUP BY name ORDER BY ns DESC LIMIT 10\"",
	.groups = KT_OPTIONS(options),
	.least_operands = 2,
	.most_operands = 2,
	.run = run,
};
