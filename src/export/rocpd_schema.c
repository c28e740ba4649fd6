/*
 * Names, order and meaning of columns are rocprofv3's. Unlike there, a value that was not measured
 * may be NULL, and the views' joins keep its row.
 */
#include "export/rocpd_schema.h"

#include "base/scope.h"

/* SQL is laid out by hand. */
/* clang-format off */
#define OWNER "nid INTEGER DEFAULT 1, pid INTEGER, "
#define TIMES "start BIGINT, \"end\" BIGINT, "
#define JSON(name) name " JSONB NOT NULL DEFAULT '{}'"
#define EXTDATA JSON("extdata")

static const struct {
	const char *name, *columns;
	const char *filled; /* the columns that the insert sets */
	const char *values; /* if they are not simply its parameters */
} tables[KT_ROCPD_TABLE_COUNT] = {
	[KT_ROCPD_METADATA] = { "metadata", "tag TEXT NOT NULL, value TEXT NOT NULL", "tag, value" },
	[KT_ROCPD_STRING] = { "string", "string TEXT NOT NULL UNIQUE", "id, string" },
	[KT_ROCPD_NODE] = { "info_node",
		"hash BIGINT, machine_id TEXT, system_name TEXT, hostname TEXT, \"release\" TEXT, "
		"version TEXT, hardware_name TEXT, domain_name TEXT",
		"id, hash, machine_id, hostname" },
	[KT_ROCPD_PROCESS] = { "info_process",
		"nid INTEGER DEFAULT 1, ppid INTEGER, pid INTEGER, init BIGINT, fini BIGINT, " TIMES
		"command TEXT, " JSON("environment") ", " EXTDATA,
		"id, ppid, pid, init, fini, start, \"end\", command", "?1, ?2, ?3, ?4, ?5, ?4, ?5, ?6" },
	[KT_ROCPD_THREAD] = { "info_thread",
		"nid INTEGER DEFAULT 1, ppid INTEGER, pid INTEGER, tid INTEGER, name TEXT, " TIMES EXTDATA,
		"id, pid, tid, start, \"end\", name" },
	[KT_ROCPD_AGENT] = { "info_agent",
		OWNER "type TEXT, absolute_index INTEGER, logical_index INTEGER, type_index INTEGER, "
		"uuid INTEGER, name TEXT, model_name TEXT, vendor_name TEXT, product_name TEXT, "
		"user_name TEXT, " EXTDATA,
		"id, pid, absolute_index, logical_index, type_index, type, name, product_name, user_name, "
		"vendor_name, extdata",
		"?1, ?2, ?3, ?3, ?4, ?7, ?8, ?9, ?9, ?10, "
		"json_patch('{}', json_object('cu_count', ?5, 'wave_front_size', ?6, 'name', ?8, "
		"'vendor_name', ?10))" },
	[KT_ROCPD_QUEUE] = { "info_queue", OWNER "name TEXT, " EXTDATA, "id, pid, name",
		"?, ?, coalesce('Queue ' || ?, 'Default Queue')" },
	[KT_ROCPD_STREAM] = { "info_stream", OWNER "name TEXT, " EXTDATA, "id, pid, name",
		"?, ?, coalesce('Stream ' || nullif(?, 0), 'Default Stream')" },
	[KT_ROCPD_PMC] = { "info_pmc",
		OWNER "agent_id INTEGER, target_arch TEXT, event_code INT, instance_id INTEGER, "
		"name TEXT, symbol TEXT, description TEXT, long_description TEXT DEFAULT '', "
		"component TEXT, units TEXT DEFAULT '', value_type TEXT DEFAULT 'ABS', block TEXT, "
		"expression TEXT, is_constant INTEGER, is_derived INTEGER, " EXTDATA,
		"id, pid, agent_id, target_arch, name, symbol, component, units, description",
		"?1, ?2, ?3, iif(?3 IS NULL, 'CPU', 'GPU'), ?4, ?4, ?5, ?6, ?7" },
	[KT_ROCPD_CODE_OBJECT] = { "info_code_object",
		OWNER "agent_id INTEGER, uri TEXT, load_base BIGINT, load_size BIGINT, "
		"load_delta BIGINT, storage_type TEXT, " EXTDATA,
		"id, pid, agent_id" },
	[KT_ROCPD_SYMBOL] = { "info_kernel_symbol",
		OWNER "code_object_id INTEGER, kernel_name TEXT, display_name TEXT, "
		"kernel_object INTEGER, kernarg_segment_size INTEGER, "
		"kernarg_segment_alignment INTEGER, group_segment_size INTEGER, "
		"private_segment_size INTEGER, sgpr_count INTEGER, arch_vgpr_count INTEGER, "
		"accum_vgpr_count INTEGER, " EXTDATA,
		"id, pid, code_object_id, sgpr_count, arch_vgpr_count, accum_vgpr_count, kernel_name, display_name, extdata",
		"?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, "
		"json_object('kernel_id', ?1, 'formatted_kernel_name', ?8, 'demangled_kernel_name', ?9)" },
	[KT_ROCPD_TRACK] = { "track", OWNER "tid INTEGER, name_id INTEGER, " EXTDATA,
		"id, pid, tid, name_id" },
	[KT_ROCPD_EVENT] = { "event",
		"category_id INTEGER, stack_id INTEGER, parent_stack_id INTEGER DEFAULT 0, "
		"correlation_id INTEGER, " JSON("call_stack") ", " JSON("line_info") ", " EXTDATA,
		"id, category_id, stack_id, correlation_id, extdata",
		"?1, ?2, ?3, ?3, CASE WHEN ?4 IS NULL THEN '{}' WHEN ?4 = '' THEN ?5 ELSE json_object(?4, ?5) END" },
	[KT_ROCPD_ARG] = { "arg",
		"event_id INTEGER, position INTEGER, type TEXT DEFAULT 'string', name TEXT, value TEXT, " EXTDATA,
		"event_id, position, name, value" },
	[KT_ROCPD_PMC_EVENT] = { "pmc_event", "event_id INTEGER, pmc_id INTEGER, value REAL, " EXTDATA,
		"event_id, pmc_id, value" },
	[KT_ROCPD_REGION] = { "region",
		OWNER "tid INTEGER, " TIMES "name_id INTEGER, event_id INTEGER, " EXTDATA,
		"pid, tid, start, \"end\", name_id, event_id" },
	[KT_ROCPD_SAMPLE] = { "sample", "track_id INTEGER, timestamp BIGINT, event_id INTEGER, " EXTDATA,
		"track_id, timestamp, event_id" },
	[KT_ROCPD_DISPATCH] = { "kernel_dispatch",
		OWNER "tid INTEGER, agent_id INTEGER, kernel_id INTEGER, dispatch_id INTEGER, "
		"queue_id INTEGER, stream_id INTEGER, " TIMES "private_segment_size INTEGER, "
		"group_segment_size INTEGER, workgroup_size_x INTEGER, workgroup_size_y INTEGER, "
		"workgroup_size_z INTEGER, grid_size_x INTEGER, grid_size_y INTEGER, "
		"grid_size_z INTEGER, region_name_id INTEGER, event_id INTEGER, " EXTDATA,
		"pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, \"end\", "
		"private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, "
		"workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, region_name_id, event_id" },
	[KT_ROCPD_COPY] = { "memory_copy",
		OWNER "tid INTEGER, " TIMES "name_id INTEGER, dst_agent_id INTEGER, "
		"dst_address INTEGER, src_agent_id INTEGER, src_address INTEGER, size INTEGER, "
		"queue_id INTEGER, stream_id INTEGER, region_name_id INTEGER, event_id INTEGER, " EXTDATA,
		"pid, tid, start, \"end\", name_id, dst_agent_id, src_agent_id, size, queue_id, stream_id, event_id" },
	[KT_ROCPD_ALLOCATE] = { "memory_allocate",
		OWNER "tid INTEGER, agent_id INTEGER, type TEXT, level TEXT, " TIMES
		"address INTEGER, size INTEGER, queue_id INTEGER, stream_id INTEGER, event_id INTEGER, " EXTDATA,
		"pid, tid, agent_id, start, \"end\", address, size, queue_id, event_id, type, level" },
};

/* Each view calls its main table `x`. The guid is compared so that merged databases work. */
#define JOIN(table, alias, id) \
	" LEFT JOIN rocpd_" table " " alias " ON " alias ".id = " id " AND " alias ".guid = x.guid"
#define PROCESS JOIN("info_process", "p", "x.pid")
#define THREAD JOIN("info_thread", "t", "x.tid")
#define NODE JOIN("info_node", "n", "x.nid")
#define AGENT JOIN("info_agent", "a", "x.agent_id")
#define EVENT JOIN("event", "e", "x.event_id") JOIN("string", "c", "e.category_id")
#define QUEUES JOIN("info_queue", "q", "x.queue_id") JOIN("info_stream", "st", "x.stream_id")
#define TRACK                                                                  \
	JOIN("track", "k", "x.track_id") JOIN("string", "s", "k.name_id") \
	JOIN("info_process", "p", "k.pid") JOIN("info_thread", "t", "k.tid")
#define COUNTED_DISPATCH                                                                     \
	" FROM rocpd_pmc_event v JOIN rocpd_kernel_dispatch x ON x.event_id = v.event_id AND " \
	"x.guid = v.guid" JOIN("info_pmc", "i", "v.pmc_id")                                  \
		JOIN("info_kernel_symbol", "s", "x.kernel_id") EVENT PROCESS

#define SPAN "x.start, x.\"end\", x.\"end\" - x.start AS duration, "
#define STACK "e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id"
#define DETAILS "x.event_id, " STACK ", e.extdata, e.call_stack, e.line_info"
#define HOST                                                                                      \
	"n.id AS nid, n.machine_id, n.system_name, n.hostname, n.\"release\" AS system_release, " \
	"n.version AS system_version, x.guid, "
#define INDEXES(alias, prefix)                                                                    \
	alias ".absolute_index AS " prefix "_abs_index, " alias ".logical_index AS " prefix       \
	      "_log_index, " alias ".type_index AS " prefix "_type_index, " alias ".type AS " prefix \
	      "_type, "
#define EXTRA(path, name) "json_extract(x.extdata, '$." path "') AS " name
#define TOP(spans)                                                                             \
	"WITH spans AS (" spans ") SELECT name, count(*) AS total_calls, "                     \
	"sum(ns) / 1000.0 AS total_duration, sum(ns) / count(*) / 1000.0 AS average, "         \
	"sum(ns) * 100.0 / sum(sum(ns)) OVER () AS percentage FROM spans GROUP BY name "       \
	"ORDER BY total_duration DESC"
#define KERNEL_SPANS                                                                         \
	"SELECT s.display_name AS name, x.\"end\" - x.start AS ns FROM rocpd_kernel_dispatch x" \
	JOIN("info_kernel_symbol", "s", "x.kernel_id")
#define NAMED_SPANS(table)                                                        \
	" UNION ALL SELECT s.string, x.\"end\" - x.start FROM rocpd_" table " x" \
	JOIN("string", "s", "x.name_id")

static const char *const views[][2] = {
	{ "code_objects",
	  "SELECT x.id, x.guid, x.nid, p.pid, a.absolute_index AS agent_abs_index, x.uri, "
	  "x.load_base, x.load_size, x.load_delta, x.storage_type AS storage_type_str, "
	  EXTRA("size", "code_object_size, ") EXTRA("storage_type", "storage_type, ")
	  EXTRA("memory_base", "memory_base, ") EXTRA("memory_size", "memory_size")
	  " FROM rocpd_info_code_object x" AGENT PROCESS },
	{ "kernel_symbols",
	  "SELECT x.id, x.guid, x.nid, p.pid, x.code_object_id, x.kernel_name, x.display_name, "
	  "x.kernel_object, x.kernarg_segment_size, x.kernarg_segment_alignment, "
	  "x.group_segment_size, x.private_segment_size, x.sgpr_count, x.arch_vgpr_count, "
	  "x.accum_vgpr_count, " EXTRA("size", "kernel_symbol_size, ") EXTRA("kernel_id", "kernel_id, ")
	  EXTRA("kernel_code_entry_byte_offset", "kernel_code_entry_byte_offset, ")
	  EXTRA("formatted_kernel_name", "formatted_kernel_name, ")
	  EXTRA("demangled_kernel_name", "demangled_kernel_name, ")
	  EXTRA("truncated_kernel_name", "truncated_kernel_name, ")
	  EXTRA("kernel_address.handle", "kernel_address")
	  " FROM rocpd_info_kernel_symbol x" PROCESS },
	{ "processes",
	  "SELECT " HOST "x.ppid, x.pid, x.init, x.start, x.\"end\", x.fini, x.command "
	  "FROM rocpd_info_process x" NODE },
	{ "threads",
	  "SELECT " HOST "p.ppid, p.pid, x.tid, x.start, x.\"end\", x.name "
	  "FROM rocpd_info_thread x" NODE PROCESS },
	{ "regions",
	  "SELECT x.id, x.guid, c.string AS category, s.string AS name, x.nid, p.pid, t.tid, "
	  SPAN DETAILS " FROM rocpd_region x" JOIN("string", "s", "x.name_id") EVENT PROCESS THREAD },
	{ "region_args",
	  "SELECT x.id, x.guid, x.nid, p.pid, g.type, g.name, g.value FROM rocpd_region x "
	  "JOIN rocpd_arg g ON g.event_id = x.event_id AND g.guid = x.guid" PROCESS },
	{ "samples",
	  "SELECT x.id, x.guid, c.string AS category, s.string AS name, k.nid, p.pid, t.tid, "
	  "x.timestamp, " DETAILS " FROM rocpd_sample x" TRACK EVENT },
	{ "sample_regions",
	  "SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS \"END\", "
	  "0 AS duration, event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, "
	  "line_info FROM samples" },
	{ "regions_and_samples", "SELECT * FROM regions UNION ALL SELECT * FROM sample_regions" },
	{ "kernels",
	  "SELECT x.id, x.guid, t.tid, c.string AS category, r.string AS region, "
	  "s.display_name AS name, x.nid, p.pid, " INDEXES("a", "agent") "s.code_object_id, "
	  "x.kernel_id, x.dispatch_id, x.stream_id, x.queue_id, q.name AS queue, "
	  "st.name AS stream, " SPAN "x.grid_size_x AS grid_x, x.grid_size_y AS grid_y, "
	  "x.grid_size_z AS grid_z, x.workgroup_size_x AS workgroup_x, "
	  "x.workgroup_size_y AS workgroup_y, x.workgroup_size_z AS workgroup_z, "
	  "x.group_segment_size AS lds_size, x.private_segment_size AS scratch_size, "
	  "s.arch_vgpr_count AS vgpr_count, s.accum_vgpr_count, s.sgpr_count, "
	  "s.group_segment_size AS static_lds_size, s.private_segment_size AS static_scratch_size, "
	  STACK " FROM rocpd_kernel_dispatch x" JOIN("info_kernel_symbol", "s", "x.kernel_id")
	  JOIN("string", "r", "x.region_name_id") AGENT EVENT QUEUES PROCESS THREAD },
	{ "pmc_info",
	  "SELECT x.id, x.guid, x.nid, p.pid, a.absolute_index AS agent_abs_index, x.is_constant, "
	  "x.is_derived, x.name, x.description, x.block, x.expression FROM rocpd_info_pmc x"
	  AGENT PROCESS },
	{ "pmc_events",
	  "SELECT v.id, v.guid, v.pmc_id, v.event_id, c.string AS category, s.display_name AS name, "
	  "x.nid, p.pid, x.dispatch_id, " SPAN "i.name AS counter_name, v.value AS counter_value"
	  COUNTED_DISPATCH },
	{ "events_args",
	  "SELECT x.event_id, c.string AS category, e.stack_id, e.parent_stack_id, "
	  "e.correlation_id, x.position AS arg_position, x.type AS arg_type, x.name AS arg_name, "
	  "x.value AS arg_value, e.call_stack, e.line_info, x.extdata FROM rocpd_arg x" EVENT },
	{ "stream_args",
	  "SELECT g.id AS argument_id, g.event_id, g.position AS arg_position, g.type AS arg_type, "
	  "g.value AS arg_value, x.id AS stream_id, x.nid, p.pid, x.name AS stream_name, x.extdata "
	  "FROM rocpd_arg g JOIN rocpd_info_stream x ON x.guid = g.guid AND "
	  "x.id = json_extract(g.extdata, '$.stream_id')" PROCESS " WHERE g.name = 'stream'" },
	{ "memory_copies",
	  "SELECT x.id, x.guid, c.string AS category, x.nid, p.pid, t.tid, " SPAN
	  "s.string AS name, r.string AS region_name, x.stream_id, x.queue_id, "
	  "st.name AS stream_name, q.name AS queue_name, x.size, dst.name AS dst_device, "
	  INDEXES("dst", "dst_agent") "x.dst_address, src.name AS src_device, "
	  INDEXES("src", "src_agent") "x.src_address, " STACK " FROM rocpd_memory_copy x"
	  JOIN("string", "s", "x.name_id") JOIN("string", "r", "x.region_name_id")
	  JOIN("info_agent", "dst", "x.dst_agent_id") JOIN("info_agent", "src", "x.src_agent_id")
	  EVENT QUEUES PROCESS THREAD },
	{ "memory_allocations",
	  "SELECT x.id, x.guid, c.string AS category, x.nid, p.pid, t.tid, " SPAN
	  "x.type, x.level, a.name AS agent_name, " INDEXES("a", "agent") "x.address, x.size, "
	  "x.queue_id, q.name AS queue_name, x.stream_id, st.name AS stream_name, " STACK
	  " FROM rocpd_memory_allocate x" AGENT EVENT QUEUES PROCESS THREAD },
	{ "scratch_memory",
	  "SELECT x.id, x.guid, x.nid, p.pid, x.type AS operation, a.name AS agent_name, "
	  INDEXES("a", "agent") "x.queue_id, t.tid, " EXTRA("flags", "alloc_flags, ") SPAN
	  "x.size, x.address, e.correlation_id, " STACK ", c.string AS category, "
	  "e.extdata AS event_extdata FROM rocpd_memory_allocate x" AGENT EVENT PROCESS THREAD
	  " WHERE x.level = 'SCRATCH' ORDER BY x.start" },
	{ "counters_collection",
	  "SELECT min(v.id) AS id, v.guid, x.dispatch_id, x.kernel_id, x.event_id, "
	  "e.correlation_id, e.stack_id, e.parent_stack_id, p.pid, t.tid, x.agent_id, "
	  INDEXES("a", "agent") "x.queue_id, x.grid_size_x, x.grid_size_y, x.grid_size_z, "
	  "x.grid_size_x * ifnull(x.grid_size_y, 1) * ifnull(x.grid_size_z, 1) AS grid_size, "
	  "s.display_name AS kernel_name, r.string AS kernel_region, x.workgroup_size_x, "
	  "x.workgroup_size_y, x.workgroup_size_z, x.workgroup_size_x * "
	  "ifnull(x.workgroup_size_y, 1) * ifnull(x.workgroup_size_z, 1) AS workgroup_size, "
	  "x.group_segment_size AS lds_block_size, x.private_segment_size AS scratch_size, "
	  "s.arch_vgpr_count AS vgpr_count, s.accum_vgpr_count, s.sgpr_count, "
	  "i.name AS counter_name, i.symbol AS counter_symbol, i.component, i.description, i.block, "
	  "i.expression, i.value_type, i.id AS counter_id, sum(v.value) AS value, x.start, "
	  "x.\"end\", i.is_constant, i.is_derived, x.\"end\" - x.start AS duration, "
	  "c.string AS category, x.nid, e.extdata, s.code_object_id" COUNTED_DISPATCH
	  JOIN("string", "r", "x.region_name_id") AGENT THREAD
	  " GROUP BY v.guid, v.event_id, v.pmc_id" },
	{ "top_kernels", TOP(KERNEL_SPANS) },
	{ "top", TOP(KERNEL_SPANS NAMED_SPANS("memory_copy") NAMED_SPANS("region")) },
	{ "busy",
	  "WITH work AS (SELECT agent_id, guid, start, \"end\" FROM rocpd_kernel_dispatch UNION ALL "
	  "SELECT dst_agent_id, guid, start, \"end\" FROM rocpd_memory_copy), "
	  "wall AS (SELECT max(\"end\") - min(start) AS ns FROM work) "
	  "SELECT x.agent_id, a.type, sum(x.\"end\" - x.start) AS GpuTime, wall.ns AS WallTime, "
	  "sum(x.\"end\" - x.start) * 1.0 / wall.ns AS Busy FROM wall, work x" AGENT
	  " GROUP BY x.agent_id, x.guid" },
};
/* clang-format on */

static int run(sqlite3 *database, sqlite3_str *sql, sqlite3_stmt **prepared)
{
	char *text = sqlite3_str_finish(sql);
	int result = !text	? SQLITE_NOMEM
		     : prepared ? sqlite3_prepare_v2(database, text, -1, prepared, NULL)
				: sqlite3_exec(database, text, NULL, NULL, NULL);
	sqlite3_free(text);
	return result;
}

static int prepare_insert(sqlite3 *database, size_t table, const char *suffix,
			  sqlite3_stmt **insert)
{
	sqlite3_str *sql = sqlite3_str_new(database);
	sqlite3_str_appendf(sql, "INSERT INTO rocpd_%s%s (%s) VALUES (%s", tables[table].name,
			    suffix, tables[table].filled, tables[table].values ?: "?");
	for (const char *at = tables[table].filled; *at && !tables[table].values; at++)
		if (*at == ',')
			sqlite3_str_appendall(sql, ", ?");
	sqlite3_str_appendall(sql, ")");
	return run(database, sql, insert);
}

int kt_rocpd_create(sqlite3 *database, const char *guid, const char *suffix,
		    sqlite3_stmt *inserts[KT_ROCPD_TABLE_COUNT])
{
	sqlite3_str *sql = sqlite3_str_new(database);
	for (size_t i = 0; i < KT_ROCPD_TABLE_COUNT; i++) {
		const char *name = tables[i].name;
		sqlite3_str_appendf(sql, "CREATE TABLE rocpd_%s%s (id INTEGER PRIMARY KEY, ", name,
				    suffix);
		if (i != KT_ROCPD_METADATA)
			sqlite3_str_appendf(sql, "guid TEXT NOT NULL DEFAULT %Q, ", guid);
		sqlite3_str_appendf(sql, "%s); CREATE VIEW rocpd_%s AS SELECT * FROM rocpd_%s%s;",
				    tables[i].columns, name, name, suffix);
	}
	for (size_t i = 0; i < KT_COUNT(views); i++)
		sqlite3_str_appendf(sql, "CREATE VIEW %s AS %s;", views[i][0], views[i][1]);
	int result = run(database, sql, NULL);
	for (size_t i = 0; result == SQLITE_OK && i < KT_ROCPD_TABLE_COUNT; i++)
		result = prepare_insert(database, i, suffix, &inserts[i]);
	return result;
}
