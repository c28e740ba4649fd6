/*
 * The capture's part in the format benchmark.
 *
 *	capture-tool dump CAPTURE PLAIN        every row, uncompressed: the data "in memory"
 *	capture-tool write CAPTURE PLAIN OUT   those rows, with CAPTURE's texts, through the writer
 *	capture-tool totals CAPTURE            each kernel's sum of each counter, or else of its
 *time
 *
 * The last two print JSON, whose `seconds` run from the first opening to the last result.
 */
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "capture/scan.h"
#include "capture/totals.h"
#include "capture/writer.h"

struct block { /* then its slots, then its rows, each with a value per slot after its cells */
	uint64_t table, rows, slot_count;
};

static enum kt_status dump_table(const struct kt_capture *capture, enum kt_table table, FILE *out,
				 struct kt_error *err)
{
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_AUTO(kt_vec_free) KT_VEC(const double *) values = { 0 };
	KT_TRY(kt_scan_open(capture, table, KT_ALL_COLUMNS, &scan, err));
	for (struct kt_batch batch;;) {
		KT_TRY(kt_scan_next(scan, &batch, err));
		if (!batch.rows)
			return KT_OK;
		fwrite(&(struct block){ table, batch.rows, batch.slot_count }, sizeof(struct block),
		       1, out);
		KT_TRY(kt_vec_resize(&values, batch.slot_count, err));
		for (size_t i = 0; i < batch.slot_count; i++) {
			fwrite(&batch.slots[i], sizeof *batch.slots, 1, out);
			KT_TRY(kt_scan_slot(scan, i, &values.items[i], err));
		}
		for (size_t row = 0; row < batch.rows; row++) {
			for (size_t i = 0; i < kt_schema[table].column_count; i++)
				fwrite_unlocked(&batch.columns[i][row], sizeof(union kt_cell), 1,
						out);
			for (size_t i = 0; i < batch.slot_count; i++)
				fwrite_unlocked(&values.items[i][row], sizeof(double), 1, out);
		}
	}
}

static enum kt_status dump(const char *from, const char *to, struct kt_error *err)
{
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_AUTO(kt_output_discard) struct kt_output output = { 0 };
	KT_TRY(kt_capture_open(from, &capture, err));
	KT_TRY(kt_output_open(&output, to, err));
	for (int table = 0; table < KT_TABLE_COUNT; table++)
		if (table != KT_TABLE_overview) /* the writer makes its own */
			KT_TRY(dump_table(capture, table, output.stream, err));
	return kt_output_commit(&output, err);
}

static enum kt_status write_block(struct kt_writer *writer, struct block block, FILE *in,
				  struct kt_error *err)
{
	enum { ROWS_AT_ONCE = 64 };
	size_t cells = kt_schema[block.table].column_count, width = cells + block.slot_count;
	KT_AUTOFREE union kt_cell *rows = calloc(ROWS_AT_ONCE * width, sizeof *rows);
	if (!rows)
		return kt_fail_memory(err);
	uint32_t set = 0;
	if (fread(rows, sizeof(struct kt_slot), block.slot_count, in) != block.slot_count)
		return kt_fail(err, KT_CORRUPT, "the dump is cut short");
	if (block.table == KT_TABLE_counted)
		KT_TRY(kt_writer_counter_set(writer, (struct kt_slot *)rows, block.slot_count, &set,
					     err));
	for (size_t count; block.rows; block.rows -= count) {
		if (!(count = fread(rows, width * sizeof *rows, KT_MIN(block.rows, ROWS_AT_ONCE),
				    in)))
			return kt_fail(err, KT_CORRUPT, "the dump is cut short");
		for (union kt_cell *row = rows; row < rows + count * width; row += width)
			KT_TRY(block.table == KT_TABLE_counted
				       ? kt_writer_add_counters(writer, set,
								(struct kt_counted *)row,
								&row[cells].real, err)
				       : kt_writer_add(writer, block.table, row, err));
	}
	return KT_OK;
}

KT_DEFINE_DROP(file_drop, FILE, fclose)

static enum kt_status write_capture(const char *from, const char *plain, const char *to,
				    struct kt_error *err)
{
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_TRY(kt_capture_open(from, &capture, err));
	KT_AUTO(file_drop) FILE *in = fopen(plain, "re");
	if (!in)
		return kt_fail_errno(err, "%s", plain);

	int64_t start_ns = kt_now_ns();
	KT_AUTO(kt_writer_drop) struct kt_writer *writer = NULL;
	KT_TRY(kt_writer_open(to, KT_WRITE_WHOLE, &writer, err));
	for (int64_t cell = 0, same; cell + 1 < (int64_t)kt_capture_text_count(capture); cell++) {
		KT_TRY(kt_writer_text(writer, kt_capture_text(capture, cell), &same, err));
		if (same != cell)
			return kt_fail(err, KT_INVALID, "%s was written by another release", from);
	}
	for (struct block block;
	     fread(&block, sizeof block, 1, in) && block.table < KT_TABLE_COUNT;)
		KT_TRY(write_block(writer, block, in, err));
	KT_TRY(kt_writer_finish(writer, err));
	printf("{\"seconds\": %.6f}\n", (double)(kt_now_ns() - start_ns) / KT_SECOND);
	return KT_OK;
}

static enum kt_status sum_durations(const struct kt_capture *capture, kt_totals *totals,
				    struct kt_error *err)
{
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_vec_resize(totals, kt_capture_text_count(capture), err));
	KT_TRY(kt_scan_open(capture, KT_TABLE_kernels,
			    KT_BIT(kernel, name) | KT_BIT(kernel, start_ns) |
				    KT_BIT(kernel, end_ns),
			    &scan, err));
	for (struct kt_batch batch = { .rows = 1 }; batch.rows;) {
		KT_TRY(kt_scan_next(scan, &batch, err));
		const struct kt_kernel_columns *kernels = &batch.kernels;
		for (size_t row = 0; row < batch.rows; row++) {
			if (kernels->name[row] == KT_NULL || kernels->start_ns[row] == KT_NULL ||
			    kernels->end_ns[row] == KT_NULL)
				continue;
			struct kt_total *total = &totals->items[kernels->name[row]];
			double ns = (double)(kernels->end_ns[row] - kernels->start_ns[row]);
			*total = (struct kt_total){ kernels->name[row], KT_NULL, KT_NULL,
						    total->sum + ns, 1 };
		}
	}
	return KT_OK;
}

static enum kt_status print_totals(const char *from, struct kt_error *err)
{
	int64_t start_ns = kt_now_ns();
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_AUTO(kt_vec_free) kt_totals totals = { 0 };
	KT_TRY(kt_capture_open(from, &capture, err));
	KT_TRY(kt_capture_rows(capture, KT_TABLE_counted) ? kt_totals_read(capture, &totals, err)
							  : sum_durations(capture, &totals, err));
	double seconds = (double)(kt_now_ns() - start_ns) / KT_SECOND;

	KT_AUTO(kt_json_close) struct kt_json json = { 0 };
	KT_TRY(kt_json_open(&json, stdout, false, err));
	kt_json_object(&json, NULL);
	kt_json_real(&json, "seconds", seconds);
	kt_json_array(&json, "totals");
	for (const struct kt_total *total = totals.items; total < totals.items + totals.count;
	     total++) {
		if (!total->dispatches)
			continue;
		kt_json_array(&json, NULL);
		kt_json_text(&json, NULL, kt_capture_text(capture, total->kernel));
		kt_json_text(&json, NULL, kt_capture_text(capture, total->name));
		kt_json_real(&json, NULL, total->sum);
		kt_json_array_end(&json);
	}
	kt_json_array_end(&json);
	kt_json_object_end(&json);
	return KT_OK;
}

int main(int count, char **words)
{
	struct kt_error err = { .what = "usage: capture-tool dump|write|totals FILE..." };
	enum kt_status status = KT_USAGE;
	if (count == 4 && strcmp(words[1], "dump") == 0)
		status = dump(words[2], words[3], &err);
	else if (count == 5 && strcmp(words[1], "write") == 0)
		status = write_capture(words[2], words[3], words[4], &err);
	else if (count == 3 && strcmp(words[1], "totals") == 0)
		status = print_totals(words[2], &err);
	if (status != KT_OK)
		fprintf(stderr, "%s\n", err.what);
	return status != KT_OK;
}
