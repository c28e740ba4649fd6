/* The tables and views of rocpd's schema 3. */
#pragma once

#include <sqlite3.h>

enum kt_rocpd_table {
	KT_ROCPD_METADATA,
	KT_ROCPD_STRING,
	KT_ROCPD_NODE,
	KT_ROCPD_PROCESS,
	KT_ROCPD_THREAD,
	KT_ROCPD_AGENT,
	KT_ROCPD_QUEUE,
	KT_ROCPD_STREAM,
	KT_ROCPD_PMC,
	KT_ROCPD_CODE_OBJECT,
	KT_ROCPD_SYMBOL,
	KT_ROCPD_TRACK,
	KT_ROCPD_EVENT,
	KT_ROCPD_ARG,
	KT_ROCPD_PMC_EVENT,
	KT_ROCPD_REGION,
	KT_ROCPD_SAMPLE,
	KT_ROCPD_DISPATCH,
	KT_ROCPD_COPY,
	KT_ROCPD_ALLOCATE,
	KT_ROCPD_TABLE_COUNT
};

/*
 * Creates them, and prepares an insert for each table, whose parameters rocpd_schema.c lists.
 * `suffix` is the guid with underscores, one of them in front. Returns SQLite's result.
 */
int kt_rocpd_create(sqlite3 *database, const char *guid, const char *suffix,
		    sqlite3_stmt *inserts[KT_ROCPD_TABLE_COUNT]);
