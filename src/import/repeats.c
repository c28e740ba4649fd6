#include "import/repeats.h"

#include "base/hash.h"

enum { MOST_LANDMARKS = 1 << 18 };

enum kt_status kt_repeats_watch(struct kt_importer *importer, enum kt_table table, const void *row,
				struct kt_error *err)
{
	const struct kt_id_columns *columns = &importer->id_columns[table];
	const int64_t *cells = row;
	if (columns->start < 0 || columns->pid < 0 || cells[columns->start] == KT_NULL)
		return KT_OK;
	int64_t start_ns = cells[columns->start], pid = cells[columns->pid];
	uint64_t landmark = kt_hash((int64_t[]){ table, start_ns }, 2 * sizeof start_ns);
	if (importer->input.table || table == KT_TABLE_processes) {
		const uint64_t *owner = kt_map_find(&importer->landmarks, landmark);
		pid = pid == KT_NULL ? importer->input.named_pid : pid;
		importer->input.repeated = owner && (pid == KT_NULL || pid == (int64_t)*owner);
		if (importer->input.repeated)
			return kt_fail(err, KT_INVALID, "%s: repeats another input",
				       importer->input.path);
	}
	uint64_t series =
		(uint64_t)(columns->domain < 0 ? 0 : cells[columns->domain]) * KT_TABLE_COUNT +
		table;
	const uint64_t *earliest_ns = kt_map_find(&importer->run.earliest_ns, series);
	if (importer->input.table || importer->landmarks.count >= MOST_LANDMARKS ||
	    (earliest_ns && (int64_t)*earliest_ns <= start_ns))
		return KT_OK;
	KT_TRY(kt_map_put(&importer->run.earliest_ns, series, (uint64_t)start_ns, err));
	return kt_map_put(&importer->landmarks, landmark, (uint64_t)pid, err);
}
