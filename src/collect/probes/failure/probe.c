#include "collect/probes/failure/probe.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "collect/drain.h"
#include "collect/peer.h"
#include "collect/probe.h"
#include "collect/probes/failure/watched.h"
#include "collect/work_queue.h"

#define TICK_NS (125 * KT_MS) /* as the flush, so that one waking serves both */
#define SHORTEST_STALL_NS (3400 * KT_MS)
#define INSIST_AFTER_NS (50 * KT_SECOND) /* a long kernel could lose its times by it */
#define LIST_WITHIN_NS (600 * KT_MS)	 /* for which a crashed process is kept alive */

struct probe {
	struct kt_failure_request request;
	KT_VEC(struct kt_watched *) processes;
	struct kt_stall_policy policy;
	int64_t ticked_ns;
};

static enum kt_status get(struct probe *probe, pid_t pid, struct kt_watched **out,
			  struct kt_error *err)
{
	for (size_t i = 0; i < probe->processes.count; i++)
		if ((*out = probe->processes.items[i])->pid == pid)
			return KT_OK;
	KT_TRY(kt_vec_reserve(&probe->processes, probe->processes.count + 1, err));
	*out = KT_TRY_ALLOC(calloc(1, sizeof **out), err);
	(*out)->pid = pid;
	probe->processes.items[probe->processes.count++] = *out;
	return KT_OK;
}

static void forget(struct probe *probe, size_t place)
{
	kt_watched_free(probe->processes.items[place]);
	free(probe->processes.items[place]);
	probe->processes.items[place] = probe->processes.items[--probe->processes.count];
}

static enum kt_status record(void *self, struct kt_session *session, struct kt_ring_source *source,
			     const struct kt_wire_head *head, struct kt_error *err)
{
	struct kt_peer *process = source->process;
	struct kt_watched *watched;
	KT_TRY(get(self, process->pid, &watched, err));
	if (head->value != watched->list_number) {
		watched->list_number = head->value;
		watched->work.count = 0;
		watched->listed = false;
	}
	if (head->kind == KT_WIRE_PENDING_END) {
		const struct kt_wire_pending_end *end =
			kt_wire_as(struct kt_wire_pending_end, head);
		if (!end)
			return kt_drain_damage(session, source, err);
		watched->listed = true;
		watched->list_made_ns = end->made_ns;
		watched->arrived_at_list = process->pace.finished + process->pace.untimed;
		process->pace.listed_ns = kt_now_ns();
		return KT_OK;
	}
	const struct kt_wire_pending *pending = kt_wire_as(struct kt_wire_pending, head);
	if (!pending || watched->work.count > 4 * (size_t)KT_MOST_PENDING ||
	    (pending->work_head.kind != KT_WIRE_KERNEL && pending->work_head.kind != KT_WIRE_COPY))
		return kt_drain_damage(session, source, err);
	uint32_t value = pending->work_head.value;
	struct kt_pending_work work = {
		*pending, pending->work_head.kind == KT_WIRE_KERNEL
				  ? kt_ring_source_text(source, value)
				  : session->cells.copy_kinds[value % KT_COPY_KINDS]
	};
	return kt_vec_push(&watched->work, work, err);
}

/* Sets *again while the crashed process is to live on, for its back ends to list their work. */
static enum kt_status await_list(struct kt_watched *watched, struct kt_session *session,
				 struct kt_peer *process, int64_t *again, struct kt_error *err)
{
	int64_t time_ns = watched->incident.end_ns;
	KT_TRY(kt_peer_drain(session, process, &(size_t){ 0 }, err));
	*again = process->page && process->page->pending_asked && session->devices.count &&
		 !(watched->listed && watched->list_number == process->page->pending_asked) &&
		 kt_now_ns() - time_ns < LIST_WITHIN_NS;
	if (*again)
		return KT_OK;
	KT_AUTO(kt_vec_free) kt_pending_rows rows = { 0 };
	KT_TRY(kt_watched_work(watched, session, process, time_ns, &rows, err));
	KT_TRY(kt_watched_calls(watched, session, process, time_ns, &rows, err));
	return kt_pending_write(session, &rows, time_ns, err);
}

static enum kt_status describe(struct kt_session *session, struct kt_peer *process,
			       const struct kt_wire_incident *told, const char *kernel,
			       struct kt_incident *row, struct kt_error *err)
{
	KT_TRY(kt_incident_of(session, process, told->signal ? "crash" : "fault", row, err));
	char error[sizeof told->error + 1];
	if (told->signal)
		snprintf(error, sizeof error, "SIG%s", sigabbrev_np((int)told->signal) ?: "");
	else
		snprintf(error, sizeof error, "%.*s", (int)sizeof told->error, told->error);
	KT_TRY(kt_writer_text(session->writer, error, &row->error, err));
	KT_TRY(kt_writer_text(session->writer, *kernel ? kernel : NULL, &row->kernel, err));
	row->tid = told->tid;
	row->address = told->address;
	row->correlation_id = kt_peer_correlation_id(process, told->correlation_id);
	return kt_session_demangle(session, row->kernel, &row->kernel, err);
}

static enum kt_status write_incident(struct kt_watched *watched, struct kt_session *session,
				     struct kt_error *err)
{
	if (!watched->dump.pid)
		return KT_OK;
	KT_TRY(kt_writer_add(session->writer, KT_TABLE_incidents, &watched->incident, err));
	KT_TRY(kt_dump_name(&watched->dump, err));
	KT_TRY(kt_dump_write(&watched->dump, session->writer, err));
	kt_dump_free(&watched->dump);
	return KT_OK;
}

static enum kt_status answer(void *self, struct kt_session *session, struct kt_peer *process,
			     struct kt_exchange *exchange, struct kt_error *err)
{
	struct kt_watched *watched;
	KT_TRY(get(self, process->pid, &watched, err));
	if (!exchange->request.left && watched->incident.end_ns)
		return await_list(watched, session, process, &exchange->value, err);
	struct kt_wire_incident told;
	const uint8_t *bytes = kt_byte_reader_take(&exchange->request, sizeof told);
	if (!bytes || session->run)
		return KT_OK;
	memcpy(&told, bytes, sizeof told);
	KT_TRY(write_incident(watched, session, err));
	KT_TRY(describe(session, process, &told, (const char *)exchange->request.at,
			&watched->incident, err));
	if (told.signal && process->page && process->active)
		process->page->pending_asked =
			kt_pending_next(process->page->pending_asked, KT_PENDING_INSISTS);
	KT_TRY(kt_dump_take(&watched->dump, process, &told, err));
	watched->incident.start_ns = watched->incident.end_ns = watched->dump.time_ns;
	return told.signal ? await_list(watched, session, process, &exchange->value, err) : KT_OK;
}

static enum kt_status tick(void *self, struct kt_session *session, int64_t now_ns, int64_t *due_ns,
			   struct kt_error *err)
{
	struct probe *probe = self;
	*due_ns = session->run ? INT64_MAX : now_ns + TICK_NS;
	/* Ctrl-Z stops kerntap along with the program, and that time is no stall. */
	bool was_stopped = probe->ticked_ns && now_ns - probe->ticked_ns > 2 * KT_SECOND;
	for (size_t i = probe->processes.count; i--;) {
		struct kt_watched *watched = probe->processes.items[i];
		if (now_ns - watched->dump.time_ns > LIST_WITHIN_NS)
			KT_TRY(write_incident(watched, session, err));
		if (!kt_peer_find(session, watched->pid) && !watched->dump.pid)
			forget(probe, i);
		else if (was_stopped && !watched->stall.written)
			watched->stall.since_ns = 0;
	}
	for (size_t i = 0; probe->request.watches && !session->run && i < session->processes.count;
	     i++) {
		struct kt_peer *process = session->processes.items[i];
		struct kt_watched *watched;
		if (!process->is_attached && (!process->page || !process->sources.count))
			continue;
		KT_TRY(get(probe, process->pid, &watched, err));
		KT_TRY(kt_stall_watch(watched, session, process, &probe->policy, now_ns, err));
	}
	probe->ticked_ns = kt_now_ns();
	return KT_OK;
}

static enum kt_status stop(void *self, struct kt_session *session, struct kt_error *err)
{
	struct probe *probe = self;
	probe->policy.is_last = true;
	return session->attached ? tick(self, session, kt_now_ns(), &(int64_t){ 0 }, err) : KT_OK;
}

/* A call that is open when only the recording ends may yet return, so it needs a stall. */
static enum kt_status thread_ended(void *self, struct kt_session *session,
				   struct kt_ring_source *source, int64_t time_ns,
				   struct kt_error *err)
{
	const struct kt_open_call *call = &source->reader.ring->call;
	struct kt_call row = kt_call_null;
	row.start_ns = call->start_ns;
	if (row.start_ns <= 0 || row.start_ns > time_ns || session->run)
		return KT_OK;
	struct kt_watched *watched;
	KT_TRY(get(self, source->process->pid, &watched, err));
	if (!watched->stall.written && !kt_peer_has_ended(source->process))
		return KT_OK;
	row.name = kt_ring_source_text(source, call->name);
	row.domain = kt_ring_source_text(source, call->domain);
	row.pid = source->process->pid;
	row.tid = source->thread.tid;
	row.correlation_id = kt_peer_correlation_id(source->process, call->correlation_id);
	return kt_writer_add(session->writer, KT_TABLE_calls, &row, err);
}

static enum kt_status write_unfinished(const struct kt_watched *watched, struct kt_session *session,
				       struct kt_peer *process, struct kt_error *err)
{
	if (session->run || !kt_watched_has_list(watched, process) ||
	    !(watched->stall.written || kt_peer_has_ended(process)) ||
	    kt_watched_is_written(watched))
		return KT_OK;
	for (size_t i = 0; i < watched->work.count; i++)
		KT_TRY(kt_work_queue_unfinished(session, process, &watched->work.items[i].record,
						watched->work.items[i].name, err));
	KT_TRY(kt_work_queue_release(session, process, true, err));
	/* The other back ends count theirs in `in_flight`. */
	return kt_writer_loss(session->writer, process->pid, "times",
			      process->page->buffering ? (int64_t)watched->work.count : 0,
			      "this GPU work was never seen to finish", err);
}

static enum kt_status process_ended(void *self, struct kt_session *session, struct kt_peer *process,
				    struct kt_error *err)
{
	struct probe *probe = self;
	for (size_t i = 0; i < probe->processes.count; i++) {
		struct kt_watched *watched = probe->processes.items[i];
		if (watched->pid != process->pid)
			continue;
		KT_TRY(write_incident(watched, session, err));
		KT_TRY(kt_stall_settle(watched, session, process, err));
		KT_TRY(write_unfinished(watched, session, process, err));
		forget(probe, i);
		break;
	}
	return KT_OK;
}

static enum kt_status start(void *self, struct kt_session *session, struct kt_error *err)
{
	const struct probe *probe = self;
	if (session->run || !probe->request.watches)
		return KT_OK;
	if (probe->request.syncs_launches)
		KT_TRY(kt_writer_meta_int(session->writer, KT_SYNC_LAUNCHES_OPTION, 1, err));
	return kt_writer_meta(session->writer, "watched_for", "stalls", err);
}

static enum kt_status finish(void *self, struct kt_session *session, struct kt_error *err)
{
	struct probe *probe = self;
	for (size_t i = 0; i < probe->processes.count; i++)
		KT_TRY(write_incident(probe->processes.items[i], session, err));
	return KT_OK;
}

static void destroy(void *self)
{
	struct probe *probe = self;
	while (probe->processes.count)
		forget(probe, 0);
	kt_vec_free(&probe->processes);
	free(probe);
}

enum kt_status kt_failure_add_probe(struct kt_session *session, struct kt_failure_request request,
				    struct kt_error *err)
{
	static const struct kt_probe_ops ops = { .start = start,
						 .tick = tick,
						 .stop = stop,
						 .first_kind = KT_WIRE_FAILURE_BASE,
						 .kind_count =
							 KT_WIRE_FAILURE_END - KT_WIRE_FAILURE_BASE,
						 .record = record,
						 .answer = answer,
						 .thread_ended = thread_ended,
						 .process_ended = process_ended,
						 .finish = finish,
						 .destroy = destroy };
	struct probe *probe = KT_TRY_NEW(struct probe, err);
	probe->request = request;
	probe->policy.shortest_ns = request.stall_ns ?: SHORTEST_STALL_NS;
	probe->policy.insist_after_ns = request.stall_ns ?: INSIST_AFTER_NS;
	return kt_session_add_probe(session, &ops, probe, err);
}
