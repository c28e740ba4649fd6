#include "export/export.h"

#include <string.h>
#include <sys/stat.h>

#include "api/open.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/export_partition.h"
#include "cli/scope.h"

static const struct kt_option options[] = {
	{ "format", 0, "FORMAT",
	  "csv, rocpd, parquet, feather, rocksdb, perfetto, chrome, otf2, folded or pprof (default: by OUT's extension)" },
	{ "output", 'o', "OUT", "the file or folder to write; - is standard output" },
	KT_FORCE_OPTION(0),
	{ "table", 0, "NAME,...", "only these SQL tables" },
	{ "layout", 0, "instances|long|wide",
	  "counters as a row per hardware instance, per dispatch and counter, or per dispatch" },
	{ "from", 0, "TIME", "leave out what ends before this: 2.5s into the capture, or @NS" },
	{ "to", 0, "TIME", "leave out what starts at or after this" },
	{ "pid", 0, "PID", "only this process" },
	{ "partition", 0, "[RUN]",
	  "Parquet: add to a folder partitioned by run and rank, for Spark and DuckDB" },
	{ "sql-columns", 0, NULL, "CSV: the SQL tables' names and columns instead of rocprofv3's" },
	{ 0 },
};

static enum kt_status choose_format(const struct kt_arguments *arguments, const char *path,
				    const struct kt_export_format **format, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) KT_VEC(const char *) names = { 0 };
	int chosen = -1;
	for (int i = 0; kt_export_formats[i]; i++) {
		KT_TRY(kt_vec_push(&names, kt_export_formats[i]->name, err));
		if (kt_export_names_file(kt_export_formats[i], path))
			chosen = i;
	}
	KT_TRY(kt_vec_push(&names, NULL, err));
	KT_TRY(kt_arguments_choice(arguments, "format", names.items, &chosen, err));
	if (chosen < 0)
		return kt_fail(err, KT_USAGE, "export needs --format, since '%s' does not tell",
			       path);
	*format = kt_export_formats[chosen];
	return KT_OK;
}

static enum kt_status parse_tables(const char *list, uint64_t *tables, struct kt_error *err)
{
	KT_AUTOFREE char *names = KT_TRY_ALLOC(strdup(list), err);
	for (char *rest = names; rest;) {
		const char *name = strsep(&rest, ",");
		int table = kt_cursor_find(name);
		if (table < 0) {
			KT_AUTO(kt_buffer_free) struct kt_buffer known = { 0 };
			for (int i = 0; i < KT_CURSOR_TABLES; i++)
				kt_buffer_printf(&known, " %s", kt_cursor_name(i));
			KT_TRY(kt_buffer_status(&known, err));
			return kt_fail(err, KT_USAGE, "no table '%s' among%s", name, known.data);
		}
		*tables |= KT_TABLE_BIT(table);
	}
	return KT_OK;
}

static enum kt_status choose_tables(const struct kt_arguments *arguments,
				    const struct kt_export_format *format, struct kt_export *job,
				    struct kt_error *err)
{
	static const char *const layouts[] = { "long", "instances", "wide", NULL };
	const uint64_t counters = KT_TABLE_BIT(KT_CURSOR_TABLES) - KT_TABLE_BIT(KT_COUNTERS_LONG);
	int layout = -1;
	KT_TRY(kt_arguments_choice(arguments, "layout", layouts, &layout, err));
	for (size_t i = 0; i < arguments->given.count; i++)
		if (strcmp(arguments->given.items[i].option->name, "table") == 0)
			KT_TRY(parse_tables(arguments->given.items[i].value, &job->tables, err));
	if (layout >= 0 && job->tables && !(job->tables & counters))
		return kt_fail(err, KT_USAGE, "--layout is for the table counters");
	uint64_t refused = format->tables ? job->tables & ~format->tables : 0;
	if (refused)
		return kt_fail(err, KT_USAGE, "%s has no place for the table %s", format->name,
			       kt_cursor_name(__builtin_ctzll(refused)));
	if (layout >= 0 && format->tables &&
	    !(format->tables & KT_TABLE_BIT(KT_COUNTERS_LONG + layout)))
		return kt_fail(err, KT_USAGE, "%s has no %s layout", format->name, layouts[layout]);

	struct stat existing;
	bool exists = stat(job->path, &existing) == 0;
	bool is_folder =
		exists ? S_ISDIR(existing.st_mode) : job->path[strlen(job->path) - 1] == '/';
	bool names_file = !is_folder && (kt_output_is_stream(job->path) ||
					 kt_export_names_file(format, job->path));
	if (format->write_table && !job->tables && names_file)
		job->tables = layout >= 0 ? counters : KT_TABLE_BIT(KT_TABLE_kernels);
	if (layout >= 0)
		job->tables = ((job->tables ?: KT_USUAL_TABLES) & ~counters) |
			      KT_TABLE_BIT(KT_COUNTERS_LONG + layout);
	job->single = format->write_table && !is_folder && __builtin_popcountll(job->tables) == 1;
	if (format->write_table && names_file && !job->single)
		return kt_fail(err, KT_USAGE, "%s can hold one table; name a folder for several",
			       job->path);
	return KT_OK;
}

static void warn_if_empty(const struct kt_export *job)
{
	int table = __builtin_ctzll(job->tables);
	bool counters = table >= KT_TABLE_COUNT;
	if (!kt_capture_rows(job->capture, counters ? KT_TABLE_counted : (enum kt_table)table))
		kt_warn(job->listener, "%s gets no rows: the table %s is empty", job->path,
			counters ? "counters" : kt_cursor_name(table));
}

static enum kt_status run(struct kt_arguments *arguments, struct kt_error *err)
{
	struct kt_export job = {
		.path = kt_arguments_text(arguments, "output", ""),
		.sql_columns = kt_arguments_has(arguments, "sql-columns"),
		.selection.timed =
			kt_arguments_has(arguments, "from") || kt_arguments_has(arguments, "to"),
		.selection.one_process = kt_arguments_has(arguments, "pid"),
		.listener = &kt_console,
	};
	if (!*job.path)
		return kt_fail(err, KT_USAGE, "export needs -o OUT");
	const struct kt_export_format *format = NULL;
	struct kt_moment from = { INT64_MIN }, to = { INT64_MAX };
	KT_TRY(choose_format(arguments, job.path, &format, err));
	if (job.sql_columns && format != &kt_export_csv)
		return kt_fail(err, KT_USAGE, "--sql-columns is for csv");
	KT_TRY(choose_tables(arguments, format, &job, err));
	KT_TRY(kt_moment_parse(arguments, "from", &from, err));
	KT_TRY(kt_moment_parse(arguments, "to", &to, err));
	KT_TRY(kt_arguments_int(arguments, "pid", 0, INT64_MAX, &job.selection.pid, err));
	for (int i = 0; i < arguments->operand_count; i++)
		KT_TRY(kt_outputs_spare(arguments->operands[i], err));
	KT_TRY(kt_output_check_inputs(job.path, err));

	const char *const *paths = (const char *const *)arguments->operands;
	size_t count = (size_t)arguments->operand_count;
	if (kt_arguments_has(arguments, "partition")) {
		if (format != &kt_export_parquet || job.selection.timed)
			return kt_fail(err, KT_USAGE,
				       "--partition is for parquet, and takes no --from or --to");
		enum kt_status status = kt_export_partitions(
			paths, count, kt_arguments_text(arguments, "partition", NULL), &job, err);
		kt_console_clear();
		return status;
	}
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_TRY(kt_open_job(paths, count, KT_JOB_WHOLE, kt_capture_open, &kt_console, &capture,
			   err));
	job.capture = capture;
	job.selection.from_ns = kt_moment_time_ns(from, capture);
	job.selection.to_ns = kt_moment_time_ns(to, capture);
	if (job.selection.from_ns >= job.selection.to_ns)
		return kt_fail(err, KT_USAGE, "--to must come after --from");
	if (job.single)
		warn_if_empty(&job);
	enum kt_status status = kt_export_write(format, &job, err);
	kt_console_clear();
	return status;
}

const struct kt_command kt_command_export = {
	.name = "export",
	.operands = "FILE...",
	.summary = "Write a capture, or another profiler's files, in another format",
	.description =
		"csv, parquet and feather write a folder with a file for each table. They write one file\n"
		"if --table names one table, or if OUT has the format's extension: that file gets the\n"
		"counters if --layout is given, and the kernels otherwise.\n"
		"\n"
		"  kerntap export kerntap.ktap -o run.pftrace\n"
		"  kerntap export kerntap.ktap --format csv -o results\n"
		"  kerntap export kerntap.ktap --layout wide --from 2s --to 3s -o counters.parquet",
	.groups = KT_OPTIONS(options),
	.least_operands = 1,
	.most_operands = -1,
	.run = run,
};
