#include "collect/attach/attach.h"

#include <poll.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "collect/attach/admission.h"
#include "collect/attach/tracer.h"
#include "collect/peer.h"
#include "collect/probe.h"
#include "collect/probes/rocm.h"
#include "collect/proc.h"
#include "collect/server.h"
#include "collect/target.h"
#include "vendor/program.h"
#include "wire/attach.h"
#ifdef KT_HAVE_CUDA
#include "vendor/cupti_library.h"
#endif

#define LOOK_EVERY_NS (250 * KT_MS)
#define START_PATIENCE_NS (5 * KT_SECOND) /* after which recording begins without the agent */
#define STACKS_PATIENCE_NS (5 * KT_SECOND)

/* A process that is recorded. */
struct member {
	pid_t pid;
	struct kt_tracer tracer;
	bool has_stacks;
	bool is_settled;    /* its agent has started, or will not */
	pid_t agent_thread; /* 0 until it is known; -1 if the attempt met an exec */
	int tries;
};

struct kt_attached {
	struct kt_proc_words command;
	const char *socket_name;
	KT_VEC(struct member) members;
	struct kt_map passed_over; /* children that were refused */
	bool waits_for_agents;
	int64_t look_ns;
};

static struct member *find_member(const struct kt_attached *attached, pid_t pid)
{
	for (size_t i = 0; i < attached->members.count; i++)
		if (attached->members.items[i].pid == pid)
			return &attached->members.items[i];
	return NULL;
}

static bool uses_gpu(pid_t pid)
{
	static const char *const signs[] = { "/libcuda.so", "/libamdhip64.so", "/libOpenCL.so" };
	KT_AUTO(kt_buffer_free) struct kt_buffer maps = { 0 };
	bool uses = false;
	for (size_t i = 0, read = kt_proc_read(pid, "maps", &maps); read && i < KT_COUNT(signs);
	     i++)
		uses |= strstr((const char *)maps.data, signs[i]) != NULL;
	return uses;
}

/* Nothing is said of a child that is no loss, such as a shell's `sleep`. */
static enum kt_status note_failure(struct kt_session *session, pid_t pid, const char *outcome,
				   const struct kt_error *failure, struct kt_error *err)
{
	if (pid != session->program && !uses_gpu(pid))
		return KT_OK;
	char reason[512];
	snprintf(reason, sizeof reason, "process %d %s: %.247s%s%.127s", pid, outcome,
		 failure->what, *failure->hint ? "; " : "", failure->hint);
	kt_warn(session->listener, "%s", reason);
	return kt_writer_loss(session->writer, pid, "processes", KT_NULL, reason, err);
}

static enum kt_status give_up(struct kt_session *session, struct member *member,
			      const struct kt_error *failure, struct kt_error *err)
{
	member->is_settled = true;
	return note_failure(session, member->pid,
			    "is recorded only from outside, without its GPU work and markers",
			    failure, err);
}

static enum kt_status start_tracer(struct kt_attached *attached, struct kt_session *session,
				   struct member *member, struct kt_error *err)
{
	struct kt_error failure = { 0 };
	member->tries++;
	member->agent_thread = 0;
	if (kt_server_listen_for(session->server, member->pid, &failure) != KT_OK ||
	    kt_tracer_start(&member->tracer, member->pid, attached->socket_name, &failure) != KT_OK)
		return give_up(session, member, &failure, err);
	return KT_OK;
}

static enum kt_status add_member(struct kt_attached *attached, struct kt_session *session,
				 pid_t pid, struct kt_error *err)
{
	struct kt_peer *process;
	KT_TRY(kt_peer_get(session, pid, &process, err));
	process->is_attached = true;
	process->has_own_ids = !kt_proc_shares_namespace(pid, "pid");
	KT_TRY(kt_vec_push(&attached->members, ((struct member){ pid }), err));
	return start_tracer(attached, session,
			    &attached->members.items[attached->members.count - 1], err);
}

static enum kt_status add_children(struct kt_attached *attached, struct kt_session *session,
				   struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_pids family = { 0 };
	KT_TRY(kt_proc_family(session->program, &family, err));
	for (size_t i = 0; i < family.count; i++) {
		pid_t pid = family.items[i];
		struct kt_error refusal = { 0 };
		if (find_member(attached, pid) ||
		    kt_map_find(&attached->passed_over, (uint64_t)pid))
			continue;
		if (kt_admission_check(pid, &refusal) == KT_OK) {
			KT_TRY(add_member(attached, session, pid, err));
			continue;
		}
		KT_TRY(kt_map_put(&attached->passed_over, (uint64_t)pid, 0, err));
		KT_TRY(note_failure(session, pid, "is not recorded", &refusal, err));
	}
	return KT_OK;
}

static enum kt_status add_stack(struct kt_session *session, pid_t pid, int64_t tid, char *data,
				struct kt_error *err)
{
	struct kt_thread_state row = kt_thread_state_null;
	memcpy(&row.time_ns, data, sizeof row.time_ns);
	row.pid = pid;
	row.tid = tid;
	const char *name = data + sizeof row.time_ns, *state = name + strlen(name) + 1,
		   *stack = state + strlen(state) + 1;
	KT_TRY(kt_writer_text(session->writer, name, &row.name, err));
	KT_TRY(kt_writer_text(session->writer, state, &row.state, err));
	KT_TRY(kt_writer_stack(session->writer, stack, strlen(stack), &row.stack, err));
	return kt_writer_add(session->writer, KT_TABLE_thread_states, &row, err);
}

static enum kt_status take_news(struct kt_session *session, struct member *member,
				struct kt_error *err)
{
	struct kt_peer *process = kt_peer_find(session, member->pid);
	struct kt_message news;
	KT_AUTOFREE char *data = NULL;
	if (kt_link_receive(member->tracer.link, &news, sizeof news, NULL) &&
	    !(data = calloc(1, news.bytes + sizeof(struct kt_error))))
		return kt_fail_memory(err);
	if (!data || !kt_link_receive(member->tracer.link, data, news.bytes, NULL)) {
		kt_tracer_close(&member->tracer);
		member->has_stacks = true;
		/* An agent that has connected says itself when its back ends have started. */
		member->is_settled |= !process || (!process->page && !member->agent_thread);
		return KT_OK;
	}
	bool lives = process && !kt_peer_has_ended(process);
	member->has_stacks |= news.kind == KT_TRACER_STACKS_END;
	if (news.kind == KT_TRACER_PYTHON && process)
		memcpy(&process->python, data, sizeof process->python);
	if (news.kind == KT_TRACER_STACK && member->tries == 1)
		return add_stack(session, member->pid, news.value, data, err);
	if (news.kind != KT_TRACER_FAILURE || !lives)
		return KT_OK;
	/* It has exec'd meanwhile. */
	if (((const struct kt_error *)data)->native == ESRCH && member->tries < 10) {
		member->agent_thread = -1;
		return KT_OK;
	}
	return give_up(session, member, (const struct kt_error *)data, err);
}

static bool has_news(const struct member *member, int timeout_ms)
{
	return member->tracer.pid &&
	       poll(&(struct pollfd){ member->tracer.link, POLLIN, 0 }, 1, timeout_ms) > 0;
}

/* Forgets the members that have ended, and attaches again to those that have exec'd. */
static enum kt_status review_members(struct kt_attached *attached, struct kt_session *session,
				     struct kt_error *err)
{
	for (size_t i = attached->members.count; i--;) {
		struct member *member = &attached->members.items[i];
		struct kt_peer *process = kt_peer_find(session, member->pid);
		if (!process) {
			kt_tracer_close(&member->tracer);
			*member = attached->members.items[--attached->members.count];
		} else if (member->agent_thread && !member->tracer.pid &&
			   !kt_proc_has_thread(member->pid, member->agent_thread) &&
			   !kt_peer_has_ended(process)) {
			process->python = (struct kt_wire_python){ 0 };
			if (process->page)
				process->page->applied = 0;
			KT_TRY(start_tracer(attached, session, member, err));
		}
	}
	return KT_OK;
}

static enum kt_status begin_recording(struct kt_attached *attached, struct kt_session *session,
				      struct kt_error *err)
{
	attached->waits_for_agents = false;
	KT_TRY(kt_session_steer(session, KT_STATE_RECORDING, err));
	if (!session->duration_ns)
		kt_tell(session->listener, "recording process %d; Ctrl-C leaves it running",
			session->program);
	/* Attaching is no part of the run, and no pause in it. */
	return kt_writer_meta_int(session->writer, "start_ns", session->steered_ns, err);
}

static enum kt_status tick(void *self, struct kt_session *session, int64_t now_ns, int64_t *due_ns,
			   struct kt_error *err)
{
	struct kt_attached *attached = self;
	if (now_ns >= attached->look_ns && session->state != KT_STATE_STOPPED) {
		int64_t began_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		KT_TRY(review_members(attached, session, err));
		if (session->follows_children)
			KT_TRY(add_children(attached, session, err));
		int64_t cost_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		attached->look_ns = now_ns + KT_CLAMP(100 * cost_ns, LOOK_EVERY_NS, 2 * KT_SECOND);
	}
	bool all_settled = true, any_traced = false;
	KT_EACH_ITEM (struct member, member, &attached->members) {
		while (has_news(member, 0))
			KT_TRY(take_news(session, member, err));
		all_settled &= member->is_settled;
		any_traced |= member->tracer.pid || !member->is_settled;
	}
	*due_ns = any_traced ? now_ns + (attached->waits_for_agents ? 1 : 20) * KT_MS
			     : attached->look_ns;
	if (attached->waits_for_agents && session->state == KT_STATE_PAUSED &&
	    (all_settled || now_ns - session->start_ns > START_PATIENCE_NS))
		return begin_recording(attached, session, err);
	return KT_OK;
}

static enum kt_status answer(void *self, struct kt_session *session, struct kt_peer *process,
			     struct kt_exchange *exchange, struct kt_error *err)
{
	(void)session;
	struct member *member = find_member(self, process->pid);
	int64_t tid;
	if (exchange->kind == KT_REQUEST_ATTACHED && member &&
	    exchange->request.left == sizeof tid) {
		memcpy(&tid, exchange->request.at, sizeof tid);
		member->agent_thread = (pid_t)kt_peer_thread(process, tid);
		member->is_settled = true;
	}
#ifdef KT_HAVE_CUDA
	if (exchange->kind == KT_REQUEST_CUPTI && kt_cupti_load(NULL) == KT_OK &&
	    kt_file_read(kt_cupti.path, &exchange->answer, NULL) != KT_OK)
		exchange->answer.size = 0;
#endif
	return kt_buffer_status(&exchange->answer, err);
}

static enum kt_status process_ended(KT_UNUSED void *self, struct kt_session *session,
				    struct kt_peer *process, KT_UNUSED struct kt_error *err)
{
	if (process->page && process->page->cupti_stays && !kt_peer_has_ended(process))
		kt_warn(session->listener,
			"CUPTI cannot be shut down safely in process %d, so it is only switched off; "
			"until that process ends, its launches are a little slower and other profilers cannot trace it",
			process->pid);
	return KT_OK;
}

/* The recording has stopped; the stacks that were read at its start may still be being named. */
static enum kt_status finish(void *self, struct kt_session *session, struct kt_error *err)
{
	const struct kt_attached *attached = self;
	int64_t until_ns = kt_now_ns() + STACKS_PATIENCE_NS;
	KT_EACH_ITEM (struct member, member, &attached->members) {
		bool had_settled = member->is_settled;
		if (member->tracer.pid)
			shutdown(member->tracer.link, SHUT_WR);
		while (!member->has_stacks &&
		       has_news(member, (int)(KT_MAX(until_ns - kt_now_ns(), 0) / KT_MS)))
			KT_TRY(take_news(session, member, err));
		struct kt_error late = {
			.what = "its agent had not started when the recording ended"
		};
		if (!had_settled && !member->is_settled)
			KT_TRY(give_up(session, member, &late, err));
		kt_tracer_close(&member->tracer);
	}
	return KT_OK;
}

static void destroy(void *self)
{
	struct kt_attached *attached = self;
	for (size_t i = 0; i < attached->members.count; i++)
		kt_tracer_close(&attached->members.items[i].tracer);
	kt_vec_free(&attached->members);
	kt_map_free(&attached->passed_over);
	kt_proc_words_free(&attached->command);
	free(attached);
}

static const struct kt_probe_ops probe_ops = {
	.tick = tick,
	.first_kind = KT_WIRE_ATTACH_BASE,
	.kind_count = KT_WIRE_ATTACH_END - KT_WIRE_ATTACH_BASE,
	.answer = answer,
	.process_ended = process_ended,
	.finish = finish,
	.destroy = destroy,
};

static enum kt_status prepare(struct kt_session *session, const char *socket_name,
			      struct kt_error *err)
{
	struct kt_attached *attached = session->attached;
	attached->socket_name = socket_name;
	attached->waits_for_agents = !session->start_paused && !session->delay_ns;
	session->start_paused |= attached->waits_for_agents;
	return kt_rocm_add_probe(session, err);
}

static enum kt_status start(struct kt_session *session, const struct kt_signals *signals,
			    struct kt_error *err)
{
	(void)signals;
	KT_TRY(kt_writer_meta_int(session->writer, "attached_pid", session->program, err));
	KT_EACH_PROBE(session, start, err);
	return add_member(session->attached, session, session->program, err);
}

static void watch(struct kt_session *session, struct kt_signals *signals,
		  struct kt_target_life *life)
{
	kt_signals_relay(signals, 0);
	if (signals->asked_to_end && kt_session_steer(session, KT_STATE_STOPPED, NULL) != KT_OK)
		session->state = KT_STATE_STOPPED;
	while (waitpid(-1, NULL, WNOHANG) > 0) /* tracers */
		;
	const struct kt_peer *process = kt_peer_find(session, session->program);
	if (!life->ended_ns && (!process || kt_peer_has_ended(process)))
		life->ended_ns = kt_now_ns();
}

/* The agent leaves by itself, as it does when kerntap is killed. */
static void leave(struct kt_session *session, struct kt_signals *signals,
		  struct kt_target_life *life)
{
	(void)session, (void)signals, (void)life;
}

enum kt_status kt_attach_choose(struct kt_session *session, pid_t pid, bool children,
				bool *from_outside, struct kt_error *err)
{
	static const struct kt_target_ops target = { prepare, start, watch, leave };
	KT_TRY(kt_admission_check(pid, err));
	*from_outside = kt_admission_check_ptrace(pid, NULL) != KT_OK;
	struct kt_attached *attached = KT_TRY_NEW(struct kt_attached, err);
	KT_TRY(kt_session_add_probe(session, &probe_ops, attached, err));
	KT_TRY(kt_proc_words(pid, &attached->command, err));
	kt_program_distrust();
	session->target = &target;
	session->attached = attached;
	session->follows_children = children;
	session->program = pid;
	session->command = attached->command.list.items;
	return KT_OK;
}
