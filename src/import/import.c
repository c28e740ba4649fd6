#include "import/import.h"

#include <string.h>

#include "base/output.h"
#include "import/plan.h"

static const char *input_name(const struct kt_input *input)
{
	return strcmp(input->path, "-") == 0 ? "standard input" : input->path;
}

enum kt_status kt_import_pass_over(struct kt_importer *importer, struct kt_error *err)
{
	const struct kt_import_format *format = importer->input.format;
	if (format->is_derived)
		return kt_importer_lose(
			importer, KT_REDUNDANT "files", 1,
			"statistics are derived from the trace, and `kerntap report` works them out again",
			err);
	char reason[256];
	snprintf(reason, sizeof reason, "it %s; %s", format->unread, format->instead);
	return kt_importer_lose(importer, "files", 1, reason, err);
}

static enum kt_status read_input(struct kt_importer *importer, struct kt_input *input,
				 struct kt_error *err)
{
	KT_AUTO(kt_source_drop) struct kt_source *source = KT_TAKE(input->source);
	if (!source)
		KT_TRY(kt_source_open(input->path, importer->listener, &source, err));
	KT_TRY(kt_outputs_spare(input->path, err));
	KT_AUTO(kt_table_drop) struct kt_table_reader *table = NULL;
	if (input->format->header[0]) {
		KT_TRY(kt_plan_open_table(source, importer->listener, &input->format, &table, err));
		if (!table)
			return kt_plan_refuse(input->path, err);
	}
	importer->input = (struct kt_importer_input){ .path = input_name(input),
						      .format = input->format,
						      .source = source,
						      .table = table,
						      .backend = input->format->backend,
						      .is_rocprof = input->format->part &&
								    input->format->backend,
						      .placing = input->placing,
						      .named = input->named,
						      .named_pid = input->named_pid };
	enum kt_status status =
		input->format->read(importer, err) ?: kt_counters_flush(importer, err);
	if (importer->input.repeated) {
		kt_input_skip_repeat(input, KT_READ_ELSEWHERE);
		return KT_OK;
	}
	KT_TRY(status);
	input->format = importer->input.format; /* which a reader may have found more exactly */
	if (importer->input.declined && !input->in_folder)
		return kt_plan_refuse(importer->input.path, err);
	if (importer->input.declined)
		input->skipped = "in no format that kerntap imports";
	if (!table || !kt_table_dropped(table))
		return KT_OK;
	return kt_writer_loss(importer->writer, KT_NULL, "records",
			      (int64_t)kt_table_dropped(table),
			      "lines of an imported table were cut short or were no rows", err);
}

static enum kt_status read_run(struct kt_importer *importer, struct kt_input *inputs, size_t count,
			       struct kt_error *err)
{
	for (size_t i = 0; i < count; i++)
		importer->run.counters.wait_for_trace |=
			!inputs[i].skipped && inputs[i].format == &kt_format_kernel_trace;
	for (size_t i = 0; i < count; i++) {
		if (!inputs[i].skipped)
			KT_TRY(read_input(importer, &inputs[i], err));
		importer->input.path = input_name(&inputs[i]);
		if (inputs[i].skipped)
			KT_TRY(kt_importer_lose(
				importer, inputs[i].redundant ? KT_REDUNDANT "files" : "files", 1,
				inputs[i].skipped, err));
	}
	return kt_importer_end_run(importer, err);
}

enum kt_status kt_import_name_source(struct kt_writer *writer, const char *const *paths,
				     size_t count, struct kt_error *err)
{
	enum { MOST_NAMED = 8 };
	KT_AUTO(kt_buffer_free) struct kt_buffer text = { 0 };
	for (size_t i = 0; i < KT_MIN(count, MOST_NAMED); i++)
		kt_buffer_printf(&text, "%s%s", i ? ", " : "", paths[i]);
	if (count > MOST_NAMED)
		kt_buffer_printf(&text, " and %zu more", count - MOST_NAMED);
	KT_TRY(kt_buffer_status(&text, err));
	return kt_writer_meta(writer, "source", (const char *)text.data, err);
}

enum kt_status kt_import_plan(struct kt_plan *plan, const char *const *paths, size_t count,
			      struct kt_writer *writer, const struct kt_listener *listener,
			      struct kt_error *err)
{
	KT_AUTO(kt_importer_free) struct kt_importer importer;
	kt_importer_init(&importer, writer, listener);
	struct kt_input *inputs = plan->inputs.items;
	for (size_t i = 0; i < plan->inputs.count; i++)
		importer.expects_pc_samples |= inputs[i].format == &kt_format_pc_samples;
	for (size_t from = 0, to = 0; from < plan->inputs.count; from = to) {
		while (to < plan->inputs.count && inputs[to].run == inputs[from].run)
			to++;
		KT_TRY(read_run(&importer, inputs + from, to - from, err));
	}
	const struct kt_input *best = NULL; /* one that was read, or else one that says most */
	for (size_t i = 0; i < plan->inputs.count; i++)
		if (!inputs[i].skipped &&
		    (!best || !inputs[i].format->unread || best->format->is_derived))
			best = &inputs[i];
	if (!best)
		return kt_fail_hint(err, KT_INVALID, "name the folder that the profiler wrote",
				    "%s: holds no file that kerntap imports", count ? *paths : "");
	if (best->format->unread)
		return kt_fail_hint(err, KT_INVALID, best->format->instead, "%s: %s",
				    best->format->is_derived ? *paths : best->path,
				    best->format->unread);
	KT_TRY(kt_importer_finish(&importer, err));
	return kt_import_name_source(writer, paths, count, err);
}

enum kt_status kt_import_placed(const char *const *paths, const struct kt_placing *placings,
				size_t count, struct kt_writer *writer,
				const struct kt_listener *listener, struct kt_error *err)
{
	KT_AUTO(kt_plan_free) struct kt_plan plan = { 0 };
	KT_TRY(kt_plan_make(&plan, paths, count, listener, err));
	for (size_t i = 0; i < plan.inputs.count; i++)
		for (size_t given = 0; given < count; given++)
			if (strcmp(plan.inputs.items[i].path, paths[given]) == 0)
				plan.inputs.items[i].placing = placings[given];
	return kt_import_plan(&plan, paths, count, writer, listener, err);
}
