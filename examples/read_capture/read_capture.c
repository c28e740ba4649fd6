/*
 * Reads a capture through libkerntap: SQL, an Arrow stream, and the findings.
 *
 *	cc read_capture.c $(pkg-config --cflags --libs kerntap) && ./a.out kerntap.ktap
 */
#include <inttypes.h>
#include <kerntap/capture.h>
#include <stdio.h>

static enum kt_status print_top_kernels(struct kerntap_capture *capture, struct kt_error *err)
{
	struct kerntap_query *query = NULL;
	enum kt_status status =
		kerntap_query_open(capture,
				   "SELECT short_name(name), sum(end_ns - start_ns) FROM kernels "
				   "GROUP BY name ORDER BY 2 DESC LIMIT 3",
				   &query, err);
	int found;
	while (!status && !(status = kerntap_query_next(query, &found, err)) && found) {
		const char *name = kerntap_query_text(query, 0);
		printf("%12" PRId64 " ns  %s\n", kerntap_query_integer(query, 1),
		       name ? name : "?");
	}
	kerntap_query_close(query);
	return status;
}

static enum kt_status count_kernels(struct kerntap_capture *capture, struct kt_error *err)
{
	const char *columns[] = { "start_ns", NULL };
	struct ArrowArrayStream stream;
	enum kt_status status =
		kerntap_stream_table(capture, "kernels", columns, KERNTAP_TEXT_VIEW, &stream, err);
	if (status)
		return status;
	int64_t rows = 0;
	int failure;
	struct ArrowArray batch;
	while (!(failure = stream.get_next(&stream, &batch)) && batch.release) {
		rows += batch.length; /* the values are in batch.children[0]->buffers[1] */
		batch.release(&batch);
	}
	if (failure)
		snprintf(err->what, sizeof err->what, "%s", stream.get_last_error(&stream));
	else
		printf("%" PRId64 " kernels\n", rows);
	stream.release(&stream);
	return failure ? KT_IO : KT_OK;
}

static enum kt_status print_findings(struct kerntap_capture *capture, struct kt_error *err)
{
	const struct kerntap_finding *finding;
	enum kt_status status;
	for (size_t i = 0; !(status = kerntap_get_finding(capture, i, &finding, err)) && finding;
	     i++)
		printf("%s: %s\n", finding->kind, finding->remedy);
	return status;
}

int main(int argc, char **argv)
{
	struct kt_error err = { 0 };
	struct kerntap_capture *capture = NULL;
	int failed =
		kerntap_open((const char *const *)argv + 1, (size_t)argc - 1, &capture, &err) ||
		print_top_kernels(capture, &err) || count_kernels(capture, &err) ||
		print_findings(capture, &err);
	if (failed)
		fprintf(stderr, "%s\n", err.what);
	kerntap_close(capture);
	return failed;
}
