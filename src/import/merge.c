/* A capture as an input. Its rows are copied, with texts and ids made those of the new capture. */
#include <string.h>

#include "base/file.h"
#include "capture/scan.h"
#include "capture/stacks.h"
#include "import/format.h"
#include "import/import.h"

struct merge {
	struct kt_importer *importer;
	const struct kt_capture *capture;
	KT_VEC(int64_t) texts; /* by the old cell: the new one plus 1, or 0 */
	struct kt_map stacks;  /* old cell -> new */
	kt_frames frames;
	int64_t region_offset;
	KT_VEC(struct kt_slot) slots;
	KT_VEC(const double *) slot_values;
	KT_VEC(double) values;
	uint32_t set;
	kt_row_chooser *choose; /* NULL for a merge */
	void *chooser;
};

static void merge_free(struct merge *merge)
{
	kt_vec_free(&merge->texts);
	kt_map_free(&merge->stacks);
	kt_vec_free(&merge->frames);
	kt_vec_free(&merge->slots);
	kt_vec_free(&merge->slot_values);
	kt_vec_free(&merge->values);
}

static enum kt_status move_text(struct merge *merge, int64_t *cell, struct kt_error *err)
{
	if (*cell == KT_NULL)
		return KT_OK;
	int64_t *known = &merge->texts.items[*cell];
	if (!*known) {
		KT_TRY(kt_writer_text(merge->importer->writer,
				      kt_capture_text(merge->capture, *cell), known, err));
		++*known;
	}
	*cell = *known - 1;
	return KT_OK;
}

static enum kt_status move_stack(struct merge *merge, int64_t *cell, struct kt_error *err)
{
	uint64_t old = (uint64_t)*cell;
	const uint64_t *known = kt_map_find(&merge->stacks, old);
	if (known) {
		*cell = (int64_t)*known;
		return KT_OK;
	}
	struct kt_writer *writer = merge->importer->writer;
	KT_TRY(kt_capture_frames(merge->capture, *cell, &merge->frames, err));
	*cell = KT_NULL;
	for (size_t i = 0; i < merge->frames.count; i++) {
		int64_t frame;
		KT_TRY(kt_writer_text_sized(writer, merge->frames.items[i].name,
					    merge->frames.items[i].size, &frame, err));
		KT_TRY(kt_writer_push_frame(writer, frame, cell, err));
	}
	return kt_map_put(&merge->stacks, old, (uint64_t)*cell, err);
}

static void move_region_id(struct merge *merge, int64_t *id)
{
	if (*id == KT_NULL)
		return;
	*id += merge->region_offset;
	merge->importer->next_region_id = KT_MAX(merge->importer->next_region_id, *id + 1);
}

static enum kt_status load_slots(struct merge *merge, struct kt_scan *scan,
				 const struct kt_batch *batch, struct kt_error *err)
{
	KT_TRY(kt_vec_resize(&merge->slots, batch->slot_count, err));
	KT_TRY(kt_vec_resize(&merge->slot_values, batch->slot_count, err));
	KT_TRY(kt_vec_resize(&merge->values, batch->slot_count, err));
	for (size_t i = 0; i < batch->slot_count; i++) {
		merge->slots.items[i] = batch->slots[i];
		KT_TRY(move_text(merge, &merge->slots.items[i].name, err));
		KT_TRY(kt_scan_slot(scan, i, &merge->slot_values.items[i], err));
	}
	return kt_writer_counter_set(merge->importer->writer, merge->slots.items, batch->slot_count,
				     &merge->set, err);
}

static enum kt_status add_meta(struct kt_importer *importer, const struct kt_meta *row,
			       struct kt_error *err)
{
	const char *name = kt_writer_text_of(importer->writer, row->name) ?: "";
	const char *value = kt_writer_text_of(importer->writer, row->value);
	int direction = (strcmp(name, "start_ns") == 0 || strcmp(name, "end_ns") == 0) -
			(strcmp(name, "wall_offset_ns") == 0);
	if (!value || !direction || !importer->input.placing.shift_ns)
		return kt_importer_meta(importer, name, value, err);
	return kt_importer_meta_int(
		importer, name,
		strtoll(value, NULL, 10) + direction * importer->input.placing.shift_ns, err);
}

union any_row {
	int64_t cells[KT_MOST_COLUMNS];
#define TABLE(table, singular, description) struct kt_##singular singular;
#include "capture/expand.h"
};

static enum kt_status add_row(struct merge *merge, enum kt_table table, union any_row *row,
			      size_t at, struct kt_error *err)
{
	struct kt_importer *importer = merge->importer;
	if (merge->choose && table != KT_TABLE_counted)
		return kt_writer_add(importer->writer, table, row, err);
	switch (table) {
	case KT_TABLE_processes:
		if (!importer->run.processes.count) {
			importer->run.rank = row->process.rank;
			KT_TRY(kt_importer_host(
				importer, kt_writer_text_of(importer->writer, row->process.host),
				err));
		}
		break;
	case KT_TABLE_meta:
		return add_meta(importer, &row->meta, err);
	case KT_TABLE_counter_info:
		return kt_importer_describe_counter(importer, row->counter_info.name,
						    row->counter_info.unit,
						    row->counter_info.description, err);
	case KT_TABLE_counted:
		for (size_t i = 0; i < merge->values.count; i++)
			merge->values.items[i] = merge->slot_values.items[i][at];
		if (!merge->choose)
			KT_TRY(kt_importer_translate(importer, table, row, err));
		return kt_writer_add_counters(importer->writer, merge->set, &row->counted,
					      merge->values.items, err);
	case KT_TABLE_regions:
		move_region_id(merge, &row->region.id);
		break;
	case KT_TABLE_args:
		move_region_id(merge, &row->arg.region_id);
		break;
	default:
		break;
	}
	return kt_importer_add(importer, table, row, err);
}

static enum kt_status copy_table(struct merge *merge, enum kt_table table, struct kt_error *err)
{
	const struct kt_table_schema *schema = &kt_schema[table];
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(merge->capture, table, KT_ALL_COLUMNS, &scan, err));
	union any_row row = { 0 };
	int stack = kt_schema_find_stack(table);
	KT_EACH_BATCH (batch, scan, err) {
		if (table == KT_TABLE_counted)
			KT_TRY(load_slots(merge, scan, &batch, err));
		for (size_t at = 0; at < batch.rows; at++) {
			for (size_t i = 0; i < schema->column_count; i++)
				row.cells[i] = batch.columns[i][at].integer;
			bool kept = true;
			if (merge->choose)
				KT_TRY(merge->choose(merge->chooser, table, &row, &kept, err));
			if (!kept)
				continue;
			for (size_t i = 0; i < schema->column_count; i++) {
				if ((int)i == stack)
					KT_TRY(move_stack(merge, &row.cells[i], err));
				else if (schema->columns[i].type == KT_TYPE_TEXT)
					KT_TRY(move_text(merge, &row.cells[i], err));
				enum kt_role role = schema->columns[i].role;
				if ((role == KT_ROLE_START || role == KT_ROLE_END) &&
				    row.cells[i] != KT_NULL)
					row.cells[i] += merge->importer->input.placing.shift_ns;
			}
			KT_TRY(add_row(merge, table, &row, at, err));
		}
	}
	return KT_OK;
}

static enum kt_status carry_health(struct merge *merge, struct kt_error *err)
{
	const struct kt_capture_health *health = kt_capture_health(merge->capture);
	if (!merge->choose)
		kt_capture_warn(merge->capture, merge->importer->listener);
	if (health->finished && !health->damaged_places && !health->dropped_segments &&
	    !health->unknown_chunks)
		return KT_OK;
	return kt_writer_loss(
		merge->importer->writer, KT_NULL, "records", KT_NULL,
		merge->choose
			? "the capture was cut, damaged, unfinished or from a later release"
			: "a merged capture was cut, damaged, unfinished or from a later release",
		err);
}

static enum kt_status read_capture(struct kt_importer *importer, struct kt_error *err)
{
	KT_AUTO(kt_temporary_drop) char *temporary = NULL;
	const char *path;
	KT_TRY(kt_source_as_file(importer->input.source, &temporary, &path, err));
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_TRY(kt_capture_open(path, &capture, err));
	KT_AUTO(merge_free) struct merge merge = { importer, capture };
	merge.region_offset = importer->next_region_id > 1 ? importer->next_region_id : 0;
	KT_TRY(carry_health(&merge, err));
	KT_TRY(kt_vec_resize(&merge.texts, kt_capture_text_count(merge.capture), err));
	KT_TRY(kt_importer_host(importer, kt_capture_meta(merge.capture, "host"), err));
	importer->run.rank = kt_capture_meta_int(merge.capture, "rank");
	importer->run.world_size = kt_capture_meta_int(merge.capture, "world_size");
	KT_TRY(copy_table(&merge, KT_TABLE_processes, err));
	if (importer->input.placing.only_fate) {
		static const enum kt_table tables[] = { KT_TABLE_incidents, KT_TABLE_pending,
							KT_TABLE_thread_states, KT_TABLE_losses };
		for (size_t i = 0; i < KT_COUNT(tables); i++)
			KT_TRY(copy_table(&merge, tables[i], err));
		return KT_OK;
	}
	KT_TRY(copy_table(&merge, KT_TABLE_devices, err));
	for (int table = 0; table < KT_TABLE_COUNT; table++)
		if (table != KT_TABLE_processes && table != KT_TABLE_devices &&
		    table != KT_TABLE_overview)
			KT_TRY(copy_table(&merge, table, err));
	return KT_OK;
}

enum kt_status kt_import_rows(const struct kt_capture *capture, kt_row_chooser *choose, void *self,
			      struct kt_writer *writer, struct kt_error *err)
{
	struct kt_importer importer = { .writer = writer };
	KT_AUTO(merge_free)
	struct merge merge = { &importer, capture, .choose = choose, .chooser = self };
	KT_TRY(carry_health(&merge, err));
	KT_TRY(kt_vec_resize(&merge.texts, kt_capture_text_count(capture), err));
	for (int table = 0; table < KT_TABLE_COUNT; table++)
		if (table != KT_TABLE_overview)
			KT_TRY(copy_table(&merge, table, err));
	return KT_OK;
}

static bool recognise(struct kt_bytes head)
{
	return kt_capture_recognise(head.data, head.size);
}

const struct kt_import_format kt_format_capture = { .recognise = recognise, .read = read_capture };
