/* What the two halves of the table reader share: table.c finds rows, table_cell.c reads values. */
#pragma once

#include <csv.h>

#include "base/buffer.h"
#include "base/vec.h"
#include "import/table.h"

/* One record, as libcsv splits it. */
struct kt_record {
	struct csv_parser parser;
	struct kt_buffer text; /* the cells, each followed by a NUL */
	KT_VEC(struct kt_table_cell) cells;
	struct kt_table_row row;
	size_t filled; /* cells that are not empty */
	bool complete, failed;
};

struct kt_table_reader {
	struct kt_source *source;
	struct kt_table_options options;
	char separator, terminator;
	struct kt_record header, current;
	size_t skip_bytes; /* of the source, before the first row */
	uint64_t line;	   /* the last one read */
	int stray_column;

	uint64_t rows, prose_lines, first_prose_line, cut_records;
	size_t least_last_size, most_last_size; /* of the last column's cells so far */
	size_t least_cells;
	bool ended;

	char mark; /* the decimal mark; 0 until a number has shown it */
	bool looked_ahead;
};

void kt_record_init(struct kt_record *record);
void kt_record_free(struct kt_record *record);
/* Splits one line into `record->row`. */
KT_MUST_CHECK enum kt_status kt_record_split(struct kt_record *record, struct kt_bytes line,
					     char separator, struct kt_error *err);
