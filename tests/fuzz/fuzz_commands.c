/*
 * The commands on a sound capture with any values in its rows, as a foreign file or an overwritten
 * ring can give. The first line names one of the uses below, and the others are rows (rows.h).
 */
#include "fuzz.h"

#include <string.h>

#include "../report/rows.h"
#include "base/file.h"
#include "base/hash.h"
#include "commands.h"
#include "requests.h"

static const struct {
	const char *name, *line;
} uses[] = {
	{ "report", "report @all --all" },
	{ "report-json", "report @all --format json" },
	{ "report-csv", "report @all --format csv" },
	{ "report-html", "report @all --html @out" },
	{ "ranks", "report @all @half" },
	{ "diff", "diff @half @all --all" },
	{ "diff-json", "diff @all @half --format json" },
	{ "window", "window @all --perfpub @out --html @page" },
	{ "window-marker", "window @all --marker step --format json" },
	{ "query", "query @all select*from(counters)join(kernels)using(pid,dispatch_id)" },
	{ "merge", "import @all @half -o @out" },
	{ "csv", "export @all --format csv -o @out" },
	{ "rocpd", "export @all --format rocpd -o @out" },
	{ "parquet", "export @all --format parquet --layout wide -o @out" },
	{ "feather", "export @all --format feather --from 1us -o @out" },
	{ "perfetto", "export @all --format perfetto -o @out" },
	{ "chrome", "export @all --format chrome -o @out.json" },
	{ "otf2", "export @all --format otf2 -o @out" },
	{ "pprof", "export @all --format pprof -o @out" },
	{ "view" },
};

static bool write_rows(const char *name, char *lines, size_t size)
{
	KT_AUTOFREE char *path = fuzz_path(name);
	FILE *stream = fmemopen(lines, size, "r");
	REQUIRE(stream);
	enum kt_status status = rows_write_capture(stream, path, &fuzz_error);
	fclose(stream);
	return fuzz_accepted(status);
}

static void view(void)
{
	KT_AUTOFREE char *path = fuzz_path("all");
	struct kt_capture *capture;
	MUST(kt_capture_open(path, &capture, &fuzz_error));
	fuzz_ask(capture, FUZZ_TOUR, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_begin();
	KT_AUTOFREE char *text = fuzz_text(data, size);
	char *rows = text;
	const char *name = strsep(&rows, "\n");
	if (!rows || !write_rows("all", rows, strlen(rows)))
		return 0;
	size_t use = kt_hash(name, strlen(name)) % KT_COUNT(uses);
	for (size_t i = 0; i < KT_COUNT(uses); i++)
		if (strcmp(uses[i].name, name) == 0)
			use = i;
	const char *line = uses[use].line, *middle = strchrnul(rows + strlen(rows) / 2, '\n');
	if (!line)
		view();
	else if (!strstr(line, "@half") || write_rows("half", rows, (size_t)(middle - rows)))
		fuzz_run(line);
	KT_AUTOFREE char *trace = fuzz_path("out.json");
	KT_AUTO(kt_buffer_free) struct kt_buffer json = { 0 };
	if (kt_file_read(trace, &json, NULL) == KT_OK)
		fuzz_require_json((const char *)json.data, json.size);
	return 0;
}
