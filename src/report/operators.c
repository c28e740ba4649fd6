/* The kernels' time by where they came from: phase, operator and shape, module, and line. */

#include "base/strings.h"
#include "report/origins.h"

enum { MOST_SHAPES = 6, MOST_ROWS = 4, NAME_COLUMNS = 34, LINE_COLUMNS = 64 };

struct table {
	const struct kt_report *report;
	const struct kt_launcher_levels *levels;
	size_t columns; /* for a name; 0 for no limit */
};

static void print_heading(const struct table *table, const char *count, const char *other,
			  const char *title)
{
	kt_report_heading(table->report, table->levels->steps ? "per step" : "time", count, other,
			  title);
}

static void print_figures(const struct table *table, const struct kt_origin_sum *sum, int64_t count,
			  struct kt_label other)
{
	int64_t steps = table->levels->steps ?: 1;
	fprintf(table->report->stream, "%8s%c %5s %10s %8s   ",
		kt_report_duration(sum->total_ns ? sum->total_ns / steps : KT_NULL).text,
		sum->counted && sum->total_ns ? '*' : ' ',
		kt_report_share((double)sum->total_ns, (double)table->levels->whole.total_ns).text,
		kt_report_step_count(count, steps).text, other.text);
}

static struct kt_label mean(const struct kt_origin_sum *sum)
{
	return kt_report_duration(sum->total_ns ? sum->total_ns / sum->count : KT_NULL);
}

static struct kt_label teraflops(double per_second)
{
	struct kt_label label;
	double rate = per_second / 1e12;
	snprintf(label.text, sizeof label.text, "%.*f", rate < 0.995 ? 2 : rate < 9.95, rate);
	return rate < 0.005 ? (struct kt_label){ "<0.01" } : label;
}

static struct kt_label rate(const struct kt_origin_sum *sum)
{
	return sum->timed_flops > 0 && sum->total_ns > 0
		       ? teraflops(sum->timed_flops / (double)sum->total_ns * 1e9)
		       : (struct kt_label){ "" };
}

/* Paths are told apart by their ends, so a long one loses its first parts. */
static size_t print_path(FILE *stream, const char *path, size_t columns)
{
	const char *rest = path;
	for (const char *dot; columns &&
			      kt_text_print(NULL, rest, 0) + 3 * (rest > path) > columns &&
			      (dot = strchr(rest, '.'));)
		rest = dot + 1;
	size_t used = rest > path ? kt_text_print(stream, "...", 0) : 0;
	return used + kt_text_print(stream, rest, columns ? KT_MAX(columns, used + 4) - used : 0);
}

static const char *file_of(const struct kt_report *report, const struct kt_where *where)
{
	return report->all ? where->file : basename(where->file);
}

static void add_line(const struct kt_report *report, const struct kt_where *where,
		     struct kt_buffer *out)
{
	kt_buffer_printf(out, where->line > 0 ? "%s:%lld" : "%s", file_of(report, where),
			 (long long)where->line);
}

static void add_code(const struct kt_where *where, struct kt_buffer *out)
{
	if (where->code)
		kt_buffer_printf(out, "   %s", where->code);
	else if (where->function)
		kt_buffer_printf(out, " (%s)", where->function);
}

static const char *without_aten(const char *name)
{
	return kt_starts_with(name, "aten::") ? name + 6 : name;
}

static bool is_view(const char *name, size_t size)
{
	static const char *const views[] = { "view",   "_unsafe_view", "reshape", "permute",
					     "t",      "transpose",    "expand",  "slice",
					     "select", "split",	       "squeeze", "unsqueeze" };
	for (size_t i = 0; i < KT_COUNT(views); i++)
		if (strncmp(views[i], name, size) == 0 && !views[i][size])
			return true;
	return false;
}

/* "fused add+mul+rsqrt". One screen has the first few that compute something. */
static void add_fused(const struct kt_report *report, const char *fused, struct kt_buffer *out)
{
	enum { MOST_BYTES = 24 };
	kt_buffer_printf(out, "fused");
	size_t size;
	for (const char *name = fused, *before = " "; *name; name += size + (name[size] == ',')) {
		name = without_aten(name);
		size = strcspn(name, ",");
		if (!report->all && is_view(name, size))
			continue;
		if (!report->all && out->size >= MOST_BYTES) {
			kt_buffer_printf(out, "+...");
			return;
		}
		kt_buffer_printf(out, "%s%.*s", before, (int)size, name);
		before = "+";
	}
}

static enum kt_status print_shape(const struct table *table, const struct kt_launcher *row,
				  struct kt_error *err)
{
	enum { LEAST_WHERE_COLUMNS = 14 };
	const struct kt_report *report = table->report;
	print_figures(table, &row->sum, row->sum.calls, rate(&row->sum));
	KT_AUTO(kt_buffer_free) struct kt_buffer what = { 0 }, line = { 0 };
	const char *name = row->name;
	if (row->fused && *row->fused)
		add_fused(report, row->fused, &what);
	else
		kt_buffer_printf(&what, "%s", without_aten(name));
	if (row->size)
		kt_buffer_printf(&what, " %s", row->size);
	if (row->dtype && (report->all || row->precision != table->levels->arithmetic.precision))
		kt_buffer_printf(&what, " %s", row->dtype);
	/* Forward goes without saying, where room is short. */
	if (row->phase && (report->all || strcmp(row->phase, "forward") != 0) &&
	    !strstr(name, row->phase))
		kt_buffer_printf(&what, ", %s", row->phase);
	if (row->where.file && row->where.line_share >= 0.9)
		add_line(report, &row->where, &line);
	KT_TRY(kt_buffer_status(&what, err) ?: kt_buffer_status(&line, err));
	size_t left =
		table->columns - kt_text_print(report->stream, (char *)what.data, table->columns);
	if ((row->where.module || line.size) && (!table->columns || left >= LEAST_WHERE_COLUMNS)) {
		left = table->columns ? left - 2 : 0;
		fputs("  ", report->stream);
		if (row->where.module)
			print_path(report->stream, row->where.module, left);
		else
			kt_text_print(report->stream, (char *)line.data, left);
	}
	fputc('\n', report->stream);
	return KT_OK;
}

static enum kt_status print_shapes(const struct table *table, struct kt_error *err)
{
	const struct kt_launcher_levels *levels = table->levels;
	const kt_launchers *rows = levels->steps ? &levels->usual_shapes : &levels->shapes;
	size_t shown = kt_report_rows(table->report, rows->count, MOST_SHAPES);
	print_heading(table, "calls", "TFLOP/s", "operator, size and where");
	for (size_t i = 0; i < shown; i++)
		KT_TRY(print_shape(table, &rows->items[i], err));
	kt_report_rest(table->report, rows->count - shown);
	return KT_OK;
}

static void print_operators(const struct table *table)
{
	const struct kt_report *report = table->report;
	const kt_launchers *rows = &table->levels->operators;
	size_t shown = kt_report_rows(report, rows->count, MOST_ROWS);
	print_heading(table, "kernels", "mean", "operator: its main kernel");
	for (const struct kt_launcher *row = rows->items; row < rows->items + shown; row++) {
		print_figures(table, &row->sum, row->sum.count, mean(&row->sum));
		size_t used =
			kt_text_print(report->stream, row->name, report->all ? 0 : NAME_COLUMNS);
		fputs(": ", report->stream);
		kt_text_print(report->stream, row->kernel_short_name,
			      report->all ? 0 : LINE_COLUMNS - 2 - used);
		fputc('\n', report->stream);
	}
	kt_report_rest(report, rows->count - shown);
}

static void print_layers(const struct table *table)
{
	const struct kt_report *report = table->report;
	const kt_launchers *rows = &table->levels->layers;
	size_t count = 0;
	for (size_t i = 0; i < rows->count; i++)
		count += report->all || !rows->items[i].is_only_a_shell;
	size_t shown = kt_report_rows(report, count, MOST_ROWS), left = shown;
	print_heading(table, "kernels", table->levels->whole.timed_flops > 0 ? "TFLOP/s" : "",
		      "module, with those inside it");
	for (const struct kt_launcher *row = rows->items; left; row++) {
		if (!report->all && row->is_only_a_shell)
			continue;
		print_figures(table, &row->sum, row->sum.count, rate(&row->sum));
		print_path(report->stream, row->name, table->columns);
		fputc('\n', report->stream);
		left--;
	}
	kt_report_rest(report, count - shown);
}

/* The same on one line, for a screen that is too full. */
static void print_layers_briefly(const struct table *table)
{
	enum { COLUMNS = 100, PATH_COLUMNS = 38, FIGURE_COLUMNS = 8 };
	FILE *stream = table->report->stream;
	const kt_launchers *rows = &table->levels->layers;
	size_t used = (size_t)fprintf(stream, "By module:");
	const char *comma = "";
	for (const struct kt_launcher *row = rows->items; row < rows->items + rows->count; row++) {
		if (row->is_only_a_shell)
			continue;
		if (used + print_path(NULL, row->name, PATH_COLUMNS) + FIGURE_COLUMNS > COLUMNS)
			break;
		used += (size_t)fprintf(stream, "%s ", comma);
		used += print_path(stream, row->name, PATH_COLUMNS);
		used += (size_t)fprintf(stream, " %s",
					kt_report_share((double)row->sum.total_ns,
							(double)table->levels->whole.total_ns)
						.text);
		comma = ",";
	}
	fputc('\n', stream);
}

static enum kt_status print_lines(const struct table *table, struct kt_error *err)
{
	const struct kt_report *report = table->report;
	const kt_launchers *rows = &table->levels->lines;
	size_t shown = kt_report_rows(report, rows->count, MOST_ROWS);
	print_heading(table, "kernels", "mean", "line that launched them");
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	for (const struct kt_launcher *row = rows->items; row < rows->items + shown; row++) {
		line.size = 0;
		add_line(report, &row->where, &line);
		add_code(&row->where, &line);
		KT_TRY(kt_buffer_status(&line, err));
		print_figures(table, &row->sum, row->sum.count, mean(&row->sum));
		kt_text_print(report->stream, (char *)line.data, table->columns);
		fputc('\n', report->stream);
	}
	kt_report_rest(report, rows->count - shown);
	return KT_OK;
}

/* One screen has one table of operators, and one of modules or else of lines. */
static enum kt_status print_levels(const struct kt_report *report,
				   const struct kt_launcher_levels *levels, struct kt_error *err)
{
	struct table table = { report, levels, report->all ? 0 : LINE_COLUMNS };
	bool every = report->all || report->chosen, sized = false;
	for (size_t i = 0; i < levels->shapes.count; i++)
		sized |= levels->shapes.items[i].size || levels->shapes.items[i].fused;
	if (sized)
		KT_TRY(print_shapes(&table, err));
	if (levels->operators.count && (every || !sized))
		print_operators(&table);
	bool layered = levels->layers.count &&
		       levels->layers.items->sum.total_ns >= levels->whole.total_ns / 20;
	if (layered && report->tight && levels->whole.total_ns)
		print_layers_briefly(&table);
	else if (levels->layers.count && (every || layered))
		print_layers(&table);
	if (levels->lines.count && (every || !layered))
		KT_TRY(print_lines(&table, err));
	return KT_OK;
}

enum kt_status kt_report_operators(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	const struct kt_launcher_levels *whole = &summary->launchers;
	if (kt_report_is_per_step(report))
		KT_TRY(print_levels(report, &summary->steps.profile.launchers, err));
	if (report->all || !kt_report_is_per_step(report))
		KT_TRY(print_levels(report, whole, err));
	/* The table of kernels has this note too, unless it is left out or is per step. */
	if (whole->whole.counted && whole->whole.total_ns &&
	    (whole->operators.count || whole->lines.count) &&
	    (report->chosen || kt_report_is_per_step(report)))
		fputs("        * while counters were collected, which changes a kernel's time\n",
		      report->stream);
	return KT_OK;
}

static void add_phases(const struct kt_launcher_levels *levels, struct kt_buffer *line)
{
	static const char *const phases[] = { "data", "forward", "backward", "optimizer" };
	int64_t steps = levels->steps ?: 1, other_ns = levels->whole.total_ns;
	/* Inference has only the one, which says nothing. */
	if (!levels->phases.count || !other_ns ||
	    (levels->phases.count == 1 && !strcmp(levels->phases.items->name, "forward")))
		return;
	kt_buffer_printf(line, "%sKernels:", line->size ? " " : "");
	const char *comma = "";
	for (size_t i = 0; i < KT_COUNT(phases); i++)
		KT_EACH_ITEM (const struct kt_launcher, row, &levels->phases)
			if (strcmp(row->name, phases[i]) == 0) {
				kt_buffer_printf(
					line, "%s %s %s", comma, row->name,
					kt_report_duration(row->sum.total_ns / steps).text);
				other_ns -= row->sum.total_ns;
				comma = ",";
			}
	if (other_ns > levels->whole.total_ns / 200)
		kt_buffer_printf(line, "%s other %s", comma,
				 kt_report_duration(other_ns / steps).text);
	kt_buffer_printf(line, ".");
}

static void add_utilisation(const struct kt_arithmetic *arithmetic, struct kt_buffer *line)
{
	struct kt_label reached = teraflops(arithmetic->flops_per_second),
			mfu = kt_report_share(arithmetic->flops_per_second, arithmetic->peak);
	/* "At least <0.1%" would say nothing. */
	if (arithmetic->is_partial && (*reached.text == '<' || *mfu.text == '<'))
		return;
	if (arithmetic->peak > 0)
		kt_buffer_printf(line, "MFU %s%s: %s TFLOP/s, where %s can reach %s.",
				 arithmetic->is_partial ? "at least " : "", mfu.text, reached.text,
				 kt_precision_name(arithmetic->peak_precision),
				 teraflops(arithmetic->peak).text);
	else if (arithmetic->flops_per_second > 0)
		kt_buffer_printf(line, "The steps reach %s%s TFLOP/s.",
				 arithmetic->is_partial ? "at least " : "", reached.text);
}

enum kt_status kt_report_phases(const struct kt_report *report, struct kt_error *err)
{
	const struct kt_summary *summary = report->summary;
	KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
	add_utilisation(&summary->launchers.arithmetic, &line);
	add_phases(kt_report_is_per_step(report) ? &summary->steps.profile.launchers
						 : &summary->launchers,
		   &line);
	KT_TRY(kt_buffer_status(&line, err));
	return line.size ? kt_report_paragraph(report->stream, "Model  ", err, "%s",
					       (const char *)line.data)
			 : KT_OK;
}

enum kt_status kt_report_where(const struct kt_report *report, const struct kt_finding *finding,
			       size_t indent, struct kt_error *err)
{
	enum { COLUMNS = 100, MODULE_COLUMNS = 44 };
	const struct kt_where *where = &finding->where;
	const char *module = finding->follows ? NULL : where->module;
	if (!where->file && !module)
		return KT_OK;
	FILE *stream = report->stream;
	size_t used = (size_t)fprintf(stream, "%*s%s", (int)indent, "", module ? "In " : "");
	if (module)
		used += print_path(stream, module, report->all ? 0 : MODULE_COLUMNS);
	if (where->file) {
		KT_AUTO(kt_buffer_free) struct kt_buffer line = { 0 };
		if (module)
			kt_buffer_printf(&line, ", ");
		if (where->line_share < 0.9)
			kt_buffer_printf(&line, "%s ", kt_report_share(where->line_share, 1).text);
		if (finding->follows)
			kt_buffer_printf(&line,
					 line.size ? "after a kernel of " : "After a kernel of ");
		else
			kt_buffer_printf(&line, line.size ? "at " : "At ");
		add_line(report, where, &line);
		add_code(where, &line);
		KT_TRY(kt_buffer_status(&line, err));
		kt_text_print(stream, (char *)line.data, report->all ? 0 : COLUMNS - used);
	}
	fputc('\n', stream);
	return KT_OK;
}
