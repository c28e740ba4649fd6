#include "collect/session.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "collect/drain.h"
#include "collect/outcome.h"
#include "collect/peer.h"
#include "collect/probe.h"
#include "collect/rank.h"
#include "collect/segments.h"
#include "collect/server.h"
#include "collect/target.h"
#include "collect/work_queue.h"

#define FLUSH_EVERY_NS (125 * KT_MS)
#define IDLE_WAIT_NS (20 * KT_MS)
/* How long after the program's end its leftover processes have to show that they use a device. */
#define STRAGGLER_GRACE_NS (3 * KT_SECOND)

enum { BUSY_RING_BYTES = 64 << 10, CONTINUOUS_FLUSH_EVERY = 8 };

/* One run of the program. */
struct run {
	struct kt_session *session;
	struct kt_signals *signals;
	struct kt_server *server;
	struct kt_target_life life;
	bool told_of_waiting;
	int64_t resume_ns, stop_ns, flush_ns;
	unsigned flush_count;
};

enum kt_status kt_session_add_probe(struct kt_session *session, const struct kt_probe_ops *ops,
				    void *self, struct kt_error *err)
{
	enum kt_status status =
		kt_vec_push(&session->probes, ((struct kt_probe){ ops, self, 0 }), err);
	if (status != KT_OK && ops->destroy)
		ops->destroy(self);
	return status;
}

void kt_session_option(struct kt_session *session, const char *name, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *value;
	bool made = vasprintf(&value, format, arguments) >= 0;
	va_end(arguments);
	session->agent_options.failed |= !made;
	if (made) {
		kt_buffer_printf(&session->agent_options, "%s=%s%c", name, value, '\0');
		free(value);
	}
}

static void drop_processes(struct kt_session *session)
{
	while (session->processes.count)
		kt_peer_destroy(session->processes.items[--session->processes.count]);
}

void kt_session_free(struct kt_session *session)
{
	for (size_t i = 0; i < session->probes.count; i++)
		if (session->probes.items[i].ops->destroy)
			session->probes.items[i].ops->destroy(session->probes.items[i].self);
	for (size_t i = 0; i < session->variables.count; i++)
		free(session->variables.items[i]);
	drop_processes(session);
	kt_vec_free(&session->processes);
	kt_map_free(&session->finished);
	kt_vec_free(&session->probes);
	kt_vec_free(&session->variables);
	kt_vec_free(&session->devices);
	kt_map_free(&session->demangled);
	kt_opencl_loader_free(&session->opencl_loader);
	kt_buffer_free(&session->agent_options);
	kt_buffer_free(&session->inherited);
	kt_writer_destroy(session->writer);
	kt_capture_close(session->withdrawn);
	free(session->moved_to);
}

static bool all_applied(const struct kt_session *session, enum kt_state state)
{
	for (size_t i = 0; i < session->processes.count; i++) {
		const struct kt_peer *process = session->processes.items[i];
		uint32_t applied = process->page ? process->page->applied : 0;
		if (applied && applied != state + 1U && !kt_peer_has_ended(process))
			return false;
	}
	return true;
}

/* Stopping begins as a pause, in which the back ends hand over what they hold. */
enum kt_status kt_session_steer(struct kt_session *session, enum kt_state state,
				struct kt_error *err)
{
	if (session->state == KT_STATE_STOPPED)
		return KT_OK;
	KT_TRY(kt_periods_update(session, err));
	if (session->continuous && state == session->state)
		return KT_OK;
	session->state = state;
	enum kt_state given =
		state == KT_STATE_STOPPED ? KT_STATE_PAUSED : kt_session_tracing(session);
	int64_t asked_ns = kt_now_ns();
	for (size_t i = 0; i < session->processes.count; i++) {
		struct kt_wire_page *page = session->processes.items[i]->page;
		if (page) {
			page->steps.steps = 0;
			page->steps.leaves |= state == KT_STATE_STOPPED;
			page->state = given;
			kt_futex_wake(&page->state);
		}
	}
	session->steered_ns = state == KT_STATE_RECORDING ? asked_ns : kt_now_ns();
	kt_periods_steer(session, session->steered_ns);
	for (int tries = 0;
	     tries < 200 && state != KT_STATE_STOPPED && !all_applied(session, given); tries++)
		usleep(1000);
	return KT_OK;
}

static void watch(struct run *run)
{
	run->session->target->watch(run->session, run->signals, &run->life);
}

/* A process is retired only after the requests that it sent before its end have been served. */
static enum kt_status retire_ended(struct run *run, struct kt_error *err)
{
	struct kt_session *session = run->session;
	for (size_t i = session->processes.count; i--;) {
		struct kt_peer *process = session->processes.items[i];
		if (!kt_peer_has_ended(process))
			continue;
		watch(run);
		if (process->pid == session->program && !process->status_known &&
		    !session->attached)
			continue;
		KT_TRY(kt_server_serve(run->server, session, 0, err));
		KT_TRY(kt_peer_finish(session, process, true, err));
		session->processes.items[i] = session->processes.items[--session->processes.count];
		kt_peer_destroy(process);
	}
	return KT_OK;
}

static enum kt_status flush(struct run *run, struct kt_error *err)
{
	struct kt_session *session = run->session;
	for (size_t i = 0; i < session->processes.count; i++)
		if (session->processes.items[i]->page)
			KT_TRY(kt_work_queue_release(session, session->processes.items[i], false,
						     err));
	if (kt_outcome_is_sure(session))
		kt_writer_confirm(session->writer);
	if (kt_writer_segment_is_full(session->writer))
		KT_TRY(kt_segments_next(session, err));
	/* Each flush takes room in the file until its chunks are replaced, which here takes hours.
	 */
	if (session->continuous && run->flush_count++ % CONTINUOUS_FLUSH_EVERY)
		return KT_OK;
	return kt_writer_flush(session->writer, err);
}

/* Does whatever has come due, and lowers *next_ns to when something next will. */
static enum kt_status keep_schedule(struct run *run, int64_t *next_ns, struct kt_error *err)
{
	struct kt_session *session = run->session;
	int64_t now_ns = kt_now_ns();
	if (now_ns >= run->resume_ns) {
		run->resume_ns = INT64_MAX;
		KT_TRY(kt_session_steer(session, KT_STATE_RECORDING, err));
	}
	if (session->duration_ns && run->stop_ns == INT64_MAX &&
	    session->state == KT_STATE_RECORDING)
		run->stop_ns = now_ns + session->duration_ns;
	if (now_ns >= run->stop_ns)
		KT_TRY(kt_session_steer(session, KT_STATE_STOPPED, err));
	KT_TRY(kt_periods_update(session, err));

	KT_EACH_ITEM (struct kt_probe, probe, &session->probes) {
		if (!probe->ops->tick)
			continue;
		if (now_ns >= probe->due_ns)
			KT_TRY(probe->ops->tick(probe->self, session, now_ns, &probe->due_ns, err));
		*next_ns = KT_MIN(*next_ns, probe->due_ns);
	}
	if (now_ns >= run->flush_ns || run->life.ended_ns)
		KT_TRY(retire_ended(run, err));
	if (now_ns >= run->flush_ns) {
		run->flush_ns = now_ns + FLUSH_EVERY_NS;
		KT_TRY(flush(run, err));
	}
	*next_ns = KT_MIN(*next_ns, KT_MIN(run->flush_ns, KT_MIN(run->resume_ns, run->stop_ns)));
	return KT_OK;
}

static enum kt_status drain_all(struct kt_session *session, int64_t *next_ns, struct kt_error *err)
{
	size_t most_bytes = 0, rings = 0;
	for (size_t i = 0; i < session->processes.count; i++) {
		KT_TRY(kt_peer_drain(session, session->processes.items[i], &most_bytes, err));
		rings += session->processes.items[i]->sources.count;
	}
	/* A look that finds little just after a burst says nothing, and a long wait would then fill
	 * the ring and stall the program. So the wait grows with the time since it was last busy.
	 */
	int64_t now_ns = kt_now_ns();
	if (most_bytes > BUSY_RING_BYTES)
		session->busy_ns = now_ns;
	int64_t wait_ns = most_bytes > 4 * BUSY_RING_BYTES
				  ? 0
				  : KT_CLAMP((now_ns - session->busy_ns) / 8, KT_MS,
					     most_bytes ? 4 * KT_MS : IDLE_WAIT_NS);
	*next_ns = rings ? now_ns + wait_ns : INT64_MAX;
	return KT_OK;
}

static size_t count_active(const struct kt_session *session)
{
	size_t count = 0;
	for (size_t i = 0; i < session->processes.count; i++)
		count += session->processes.items[i]->active;
	return count;
}

/* After the program's end, processes that it left are followed if they use a device or markers. */
static bool goes_on(struct run *run)
{
	struct kt_session *session = run->session;
	if (session->state == KT_STATE_STOPPED)
		return false;
	if (!run->life.ended_ns)
		return true;
	if (kt_now_ns() - run->life.ended_ns <
	    (run->signals->asked_to_end ? KT_SECOND : STRAGGLER_GRACE_NS))
		return run->life.has_children || session->processes.count;
	if (!count_active(session) || run->signals->asked_to_end)
		return false;
	if (!run->told_of_waiting)
		kt_warn(session->listener,
			"the program has ended, but left %zu process(es) that are still being recorded; "
			"Ctrl-C or 'kerntap control %s stop' ends the recording",
			count_active(session), session->path);
	run->told_of_waiting = true;
	return true;
}

static bool still_handing_over(const struct kt_session *session, int64_t waited_ns)
{
	if (waited_ns >= 2 * KT_SECOND)
		return false;
	if (!all_applied(session, KT_STATE_PAUSED))
		return true;
	for (size_t i = 0; i < session->processes.count; i++) {
		const struct kt_peer *process = session->processes.items[i];
		if (!process->page)
			continue;
		if (process->page->in_flight > 0 && waited_ns < 250 * KT_MS)
			return true;
		if (process->page->buffering == KT_BUFFERING_UNFINISHED &&
		    !kt_peer_has_ended(process))
			return true;
	}
	return false;
}

static enum kt_status finish_processes(struct run *run, struct kt_error *err)
{
	struct kt_session *session = run->session;
	enum kt_state last_state = session->state;
	if (session->processes.count)
		KT_TRY(kt_session_steer(session, KT_STATE_STOPPED, err));
	for (int64_t next_ns, began_ns = kt_now_ns();
	     still_handing_over(session, kt_now_ns() - began_ns);) {
		KT_TRY(kt_server_serve(run->server, session, KT_MS, err));
		KT_TRY(drain_all(session, &next_ns, err));
		watch(run);
	}
	KT_TRY(retire_ended(run, err));
	KT_TRY(kt_server_serve(run->server, session, 0, err));
	for (size_t i = 0; i < session->processes.count; i++)
		KT_TRY(kt_peer_finish(session, session->processes.items[i], false, err));
	if (run->life.ended_ns && run->life.has_children && !count_active(session) &&
	    last_state != KT_STATE_STOPPED)
		KT_TRY(kt_writer_loss(
			session->writer, KT_NULL, "processes", KT_NULL,
			"the program left processes running, which are not followed; make it wait for them",
			err));
	drop_processes(session);
	session->state = last_state;
	return KT_OK;
}

static enum kt_status collect(struct run *run, struct kt_error *err)
{
	struct kt_session *session = run->session;
	struct kt_peer *program;
	KT_TRY(kt_peer_get(session, session->program, &program, err));
	for (int64_t next_ns = 0; goes_on(run);) {
		KT_TRY(kt_server_serve(run->server, session, next_ns - kt_now_ns(), err));
		watch(run);
		KT_TRY(drain_all(session, &next_ns, err));
		KT_TRY(keep_schedule(run, &next_ns, err));
	}
	KT_EACH_PROBE(session, stop, err);
	bool stops = session->state == KT_STATE_STOPPED || session->processes.count;
	KT_TRY(finish_processes(run, err));

	if (session->run + 1 < session->run_count && session->state != KT_STATE_STOPPED &&
	    !run->signals->asked_to_end)
		return kt_periods_end_run(session, kt_now_ns(), err);
	session->run_count = session->run + 1;
	KT_EACH_PROBE(session, finish, err);
	int64_t end_ns = stops ? session->steered_ns : kt_now_ns();
	KT_TRY(kt_periods_end_run(session, end_ns, err));
	KT_TRY(kt_writer_meta_int(session->writer, "end_ns", end_ns, err));
	return kt_writer_finish(session->writer, err);
}

static enum kt_status run_once(struct kt_session *session, struct kt_signals *signals,
			       struct kt_server *server, struct kt_error *err)
{
	session->state =
		session->start_paused || session->delay_ns ? KT_STATE_PAUSED : KT_STATE_RECORDING;
	kt_periods_steer(session, session->run ? kt_now_ns() : session->start_ns);
	KT_TRY(session->target->start(session, signals, err));
	struct run run = { session, signals, server,
			   .resume_ns =
				   session->delay_ns ? kt_now_ns() + session->delay_ns : INT64_MAX,
			   .stop_ns = INT64_MAX };
	struct kt_error failure = { 0 };
	if (collect(&run, &failure) != KT_OK) {
		session->failed = true;
		session->run_count = 0;
		kt_warn(session->listener, "%s; the capture ends here, and the program runs on%s%s",
			failure.what, *failure.hint ? ". Next time, " : "", failure.hint);
	}
	drop_processes(session);
	if (session->run + 1 >= session->run_count) {
		kt_server_close(server);
		kt_outcome_settle(session);
	}
	session->target->leave(session, signals, &run.life);
	return KT_OK;
}

static enum kt_status open_capture(struct kt_session *session, const char *socket_name,
				   struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer command = { 0 };
	kt_command_line(&command, session->command);
	KT_TRY(kt_buffer_status(&command, err));
	char host[256] = "";
	gethostname(host, sizeof host - 1);

	KT_TRY(kt_writer_open(session->path, KT_WRITE_LIVE, &session->writer, err));
	session->start_ns = kt_now_ns();
	KT_TRY(kt_writer_meta_int(session->writer, "wall_offset_ns",
				  kt_clock_ns(CLOCK_REALTIME) - session->start_ns, err));
	KT_TRY(kt_writer_meta_int(session->writer, "start_ns", session->start_ns, err));
	KT_TRY(kt_writer_meta(session->writer, "command", (const char *)command.data, err));
	KT_TRY(kt_writer_meta(session->writer, "host", host, err));
	KT_TRY(kt_writer_meta(session->writer, "control", socket_name, err));
	KT_TRY(kt_parallel_describe(session->writer, err));
	KT_TRY(kt_drain_prepare(session, err));
	return kt_writer_flush(session->writer, err);
}

static enum kt_status prepare(struct kt_session *session, const char *socket_name,
			      struct kt_error *err)
{
	session->run_count = 1;
	KT_TRY(session->target->prepare(session, socket_name, err));
	KT_EACH_PROBE(session, prepare, err);
	KT_EACH_ITEM (const struct kt_probe, probe, &session->probes)
		for (unsigned kind = 0; kind < probe->ops->kind_count; kind++)
			session->probe_of_kind[probe->ops->first_kind + kind] = probe;
	return kt_buffer_status(&session->agent_options, err);
}

/* If the program never started there is nothing to keep, so the earlier captures come back. */
static void withdraw_unless_begun(struct kt_session **session)
{
	if ((*session)->writer && !(*session)->run)
		kt_writer_withdraw((*session)->writer);
}

enum kt_status kt_session_run(struct kt_session *session, struct kt_error *err)
{
	KT_AUTO(kt_signals_close) struct kt_signals signals = { 0 };
	KT_AUTO(kt_server_close) struct kt_server server = { 0 };
	/* Each process takes a descriptor here, and each processor some when sampling. */
	getrlimit(RLIMIT_NOFILE, &session->descriptors);
	rlim_t most = session->descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
	KT_TRY(kt_server_open(&server, err));
	KT_TRY(kt_signals_open(&signals, server.file.sun_path, err));
	session->server = &server;
	kt_server_wake_on(&server, signals.fd);
	KT_TRY(prepare(session, server.name, err));
	KT_AUTO(withdraw_unless_begun) struct kt_session *opened = session;
	KT_TRY(open_capture(opened, server.name, err));
	int first_failure = 0; /* which a later run's success must not hide */
	for (session->run = 0; session->run < session->run_count; session->run++) {
		KT_TRY(run_once(session, &signals, &server, err));
		first_failure = first_failure ? first_failure : session->wait_status;
	}
	session->wait_status = signals.from_terminal ? session->wait_status : first_failure;
	session->interrupted = signals.from_terminal;
	return KT_OK;
}
