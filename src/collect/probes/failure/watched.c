#include "collect/probes/failure/watched.h"

#include "collect/work_queue.h"

void kt_watched_free(struct kt_watched *watched)
{
	kt_vec_free(&watched->work);
	kt_vec_free(&watched->stillness.threads);
	kt_dump_free(&watched->dump);
}

bool kt_watched_has_list(const struct kt_watched *watched, const struct kt_peer *process)
{
	/* Rings are read in turn, so another thread's later work may have arrived before it. */
	return watched->listed && process->pace.last_seen_ns <= watched->list_made_ns &&
	       watched->arrived_at_list == process->pace.finished + process->pace.untimed;
}

struct launched {
	int64_t order_ns; /* of its launch, or else of the last known one before it in the list */
	const struct kt_pending_work *listed;
	struct kt_wire_work work;
};

static int by_launch(const void *left, const void *right)
{
	const struct launched *a = left, *b = right;
	return KT_ORDER(a->order_ns, b->order_ns) ?: KT_ORDER(a->listed, b->listed);
}

enum kt_status kt_watched_work(const struct kt_watched *watched, struct kt_session *session,
			       struct kt_peer *process, int64_t now_ns, kt_pending_rows *rows,
			       struct kt_error *err)
{
	if (!kt_watched_has_list(watched, process))
		return KT_OK;
	/* CUPTI lists each thread's work apart, though they may share a queue. */
	KT_AUTO(kt_vec_free) KT_VEC(struct launched) list = { 0 };
	struct launched next = { 0 };
	KT_EACH_ITEM (const struct kt_pending_work, each, &watched->work) {
		next.listed = each;
		next.work = each->record.work;
		kt_work_queue_find_launch(process->work_queue, &next.work);
		next.order_ns = next.work.launch_ns > 0 ? next.work.launch_ns : next.order_ns;
		KT_TRY(kt_vec_push(&list, next, err));
	}
	kt_vec_sort(&list, by_launch);
	KT_EACH_ITEM (const struct launched, launched, &list) {
		const struct kt_pending_work *each = launched->listed;
		struct kt_wire_work work = launched->work;
		bool is_kernel = each->record.work_head.kind == KT_WIRE_KERNEL;
		struct kt_pending row = kt_pending_null;
		KT_TRY(kt_writer_text(session->writer, is_kernel ? "kernel" : "copy", &row.kind,
				      err));
		row.name = each->name;
		if (is_kernel)
			KT_TRY(kt_session_demangle(session, each->name, &row.name, err));
		row.pid = process->pid;
		row.tid = work.tid;
		row.device = work.device;
		row.queue = work.stream == KT_NULL ? work.queue : work.stream;
		row.correlation_id = kt_peer_correlation_id(process, work.correlation_id);
		row.graph_id = work.graph_id;
		row.age_ns = work.launch_ns > 0 ? now_ns - work.launch_ns : KT_NULL;
		row.running = each->record.running;
		row.uncollected = each->record.standing == KT_PENDING_UNCOLLECTED ? 1 : KT_NULL;
		KT_TRY(kt_vec_push(rows, row, err));
	}
	return KT_OK;
}

static enum kt_status add_ranges(struct kt_session *session, const struct kt_peer *process,
				 int64_t now_ns, kt_pending_rows *rows, struct kt_error *err)
{
	for (size_t i = 0; i < process->ranges.halves.count; i++) {
		const struct kt_region *range = kt_open_ranges_row(&process->ranges, i);
		if (range->start_ns == KT_NULL || !kt_range_is_collective(session->writer, range))
			continue;
		struct kt_pending row = kt_pending_null;
		row.kind = session->cells.range;
		row.name = range->name;
		row.pid = process->pid;
		row.tid = range->tid;
		row.age_ns = now_ns - range->start_ns;
		KT_TRY(kt_vec_push(rows, row, err));
	}
	return KT_OK;
}

static int oldest_first(const void *left, const void *right)
{
	const struct kt_pending *a = left, *b = right;
	return KT_ORDER(b->age_ns, a->age_ns);
}

enum kt_status kt_watched_calls(const struct kt_watched *watched, struct kt_session *session,
				struct kt_peer *process, int64_t now_ns, kt_pending_rows *rows,
				struct kt_error *err)
{
	size_t first = rows->count;
	for (size_t i = 0; i < process->sources.count; i++) {
		const struct kt_ring_source *source = process->sources.items[i];
		const struct kt_open_call *call = &source->reader.ring->call;
		int64_t start_ns = atomic_load_explicit(&call->start_ns, memory_order_acquire);
		if (start_ns <= 0 || source->thread.tid == KT_NULL)
			continue;
		struct kt_pending row = kt_pending_null;
		KT_TRY(kt_writer_text(session->writer, "call", &row.kind, err));
		row.name = kt_ring_source_text(source, call->name);
		row.pid = process->pid;
		row.tid = source->thread.tid;
		row.correlation_id = kt_peer_correlation_id(process, call->correlation_id);
		row.age_ns = now_ns - start_ns;
		KT_TRY(kt_vec_push(rows, row, err));
	}
	size_t traced_end = rows->count;
	for (size_t i = 0; traced_end == first && i < watched->stillness.threads.count; i++) {
		const struct kt_still_thread *thread = &watched->stillness.threads.items[i];
		struct kt_pending row = kt_pending_null;
		KT_TRY(kt_writer_text(session->writer, "call", &row.kind, err));
		row.name = thread->call;
		row.pid = process->pid;
		row.tid = thread->tid;
		row.age_ns = now_ns - watched->stillness.since_ns;
		if (row.name != KT_NULL)
			KT_TRY(kt_vec_push(rows, row, err));
	}
	KT_TRY(add_ranges(session, process, now_ns, rows, err));
	if (rows->count > first)
		qsort(rows->items + first, rows->count - first, sizeof *rows->items, oldest_first);
	return KT_OK;
}

enum kt_status kt_incident_of(struct kt_session *session, const struct kt_peer *process,
			      const char *kind, struct kt_incident *row, struct kt_error *err)
{
	*row = kt_incident_null;
	row->pid = process->pid;
	row->rank = process->facts.rank;
	row->world_size = process->facts.world_size;
	return kt_writer_text(session->writer, kind, &row->kind, err);
}

enum kt_status kt_pending_write(struct kt_session *session, kt_pending_rows *rows, int64_t time_ns,
				struct kt_error *err)
{
	for (size_t i = 0; i < rows->count; i++) {
		rows->items[i].time_ns = time_ns;
		KT_TRY(kt_writer_add(session->writer, KT_TABLE_pending, &rows->items[i], err));
	}
	return KT_OK;
}
