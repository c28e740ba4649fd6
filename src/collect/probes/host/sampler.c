#include "collect/probes/host/sampler.h"

#include <string.h>

#include "base/clock.h"
#include "collect/peer.h"
#include "collect/probe.h"
#include "collect/probes/host/notice.h"
#include "collect/probes/host/sample_stack.h"
#include "collect/proc.h"
#include "collect/segments.h"
#include "wire/attach.h"
#include "wire/failure.h"

#define LONGEST_WAIT_NS (10 * KT_MS)
#define PYTHON_WAIT_NS KT_MS

struct process {
	struct kt_sampled_image image;
	size_t thread_count;
};

struct thread {
	struct kt_thread row;
	bool sampled, is_agents;
	pid_t inner_tid; /* in an attached process's container; 0 until it is needed */
	bool has_row;	 /* the agent knows it too, so the collector writes its row */
	/* Of a main thread: */
	int64_t parent_pid; /* 0 if its birth was not seen */
	bool has_samples;   /* in any thread of its process */
};

struct sampler {
	int64_t segment_ns; /* when this segment began */
	int64_t interval_ns;
	struct kt_sample_reader reader;
	struct kt_objects objects;
	struct kt_map processes; /* pid -> struct process * */
	KT_VEC(struct thread) threads;
	struct kt_map thread_places; /* tid -> its latest place in `threads` */
	int64_t python_seen_ns;
	int64_t taken, wanted,
		lost; /* samples: all, those of what was being recorded, and those lost */
};

static void destroy_process(struct process *process)
{
	kt_sampled_image_free(&process->image);
	free(process);
}

static enum kt_status get_process(struct sampler *sampler, uint32_t pid, struct process **out,
				  struct kt_error *err)
{
	const uint64_t *found = kt_map_find(&sampler->processes, pid);
	if (found) {
		*out = (struct process *)*found;
		return KT_OK;
	}
	KT_AUTOFREE struct process *process = KT_TRY_NEW(struct process, err);
	process->thread_count = 1;
	KT_TRY(kt_map_put(&sampler->processes, pid, (uintptr_t)process, err));
	*out = KT_TAKE(process);
	return KT_OK;
}

/* The pointer holds until the next call. */
static enum kt_status get_thread(struct sampler *sampler, int64_t pid, int64_t tid, int64_t time_ns,
				 struct thread **out, struct kt_error *err)
{
	const uint64_t *place = kt_map_find(&sampler->thread_places, (uint64_t)tid);
	if (place && sampler->threads.items[*place].row.pid == pid) {
		*out = &sampler->threads.items[*place];
		return KT_OK;
	}
	struct thread thread = { kt_thread_null };
	thread.row.pid = pid;
	thread.row.tid = tid;
	thread.row.start_ns = time_ns;
	KT_TRY(kt_vec_push(&sampler->threads, thread, err));
	*out = &sampler->threads.items[sampler->threads.count - 1];
	return kt_map_put(&sampler->thread_places, (uint64_t)tid, sampler->threads.count - 1, err);
}

static enum kt_status note_birth(struct sampler *sampler, const struct kt_perf_record *event,
				 struct kt_error *err)
{
	struct thread *thread;
	KT_TRY(get_thread(sampler, event->task.parent_pid, event->task.parent_tid, event->time_ns,
			  &thread, err));
	int64_t name = thread->row.name;
	KT_TRY(get_thread(sampler, event->task.pid, event->task.tid, event->time_ns, &thread, err));
	thread->row.name = name;
	thread->parent_pid = event->task.parent_pid;

	struct process *parent, *child;
	KT_TRY(get_process(sampler, event->task.parent_pid, &parent, err));
	KT_TRY(get_process(sampler, event->task.pid, &child, err));
	if (child != parent)
		return kt_space_copy(&child->image.space, &parent->image.space, err);
	parent->thread_count++;
	return KT_OK;
}

static enum kt_status note_death(struct sampler *sampler, const struct kt_perf_record *event,
				 struct kt_error *err)
{
	struct thread *thread;
	KT_TRY(get_thread(sampler, event->task.pid, event->task.tid, event->time_ns, &thread, err));
	thread->row.end_ns = event->time_ns;
	struct process *process;
	KT_TRY(get_process(sampler, event->task.pid, &process, err));
	if (--process->thread_count == 0) {
		destroy_process(process);
		kt_map_remove(&sampler->processes, event->task.pid);
	}
	return KT_OK;
}

static bool is_agents_name(const char *name)
{
	return strcmp(name, "kerntap") == 0 || strcmp(name, KT_ATTACH_THREAD) == 0 ||
	       strcmp(name, KT_WATCH_THREAD) == 0;
}

static enum kt_status note_name(struct sampler *sampler, struct kt_session *session,
				const struct kt_perf_record *event, struct kt_error *err)
{
	bool is_exec = event->header.misc & PERF_RECORD_MISC_COMM_EXEC;
	struct process *process;
	KT_TRY(get_process(sampler, event->comm.pid, &process, err));
	if (is_exec) {
		kt_sampled_image_free(&process->image);
		*process = (struct process){ .thread_count = 1 };
		process->image.space.owner = session->attached ? (pid_t)event->comm.pid : 0;
	}
	struct thread *thread;
	KT_TRY(get_thread(sampler, event->comm.pid, event->comm.tid, event->time_ns, &thread, err));
	thread->is_agents = !is_exec && is_agents_name(event->comm.name);
	return kt_writer_text(session->writer, event->comm.name, &thread->row.name, err);
}

static enum kt_status note_mapping(struct sampler *sampler, const struct kt_perf_record *event,
				   struct kt_error *err)
{
	struct process *process;
	KT_TRY(get_process(sampler, event->mmap.pid, &process, err));
	struct kt_mapping mapping = { event->mmap.start, event->mmap.start + event->mmap.bytes,
				      event->mmap.offset };
	return kt_space_map(&process->image.space, &sampler->objects, mapping, event->mmap.path,
			    err);
}

static enum kt_status take_sample(struct sampler *sampler, struct kt_session *session,
				  struct kt_perf_record *event, struct kt_error *err)
{
	struct thread *thread;
	KT_TRY(get_thread(sampler, event->sample.pid, event->sample.tid, event->time_ns, &thread,
			  err));
	struct process *process;
	KT_TRY(get_process(sampler, event->sample.pid, &process, err));
	sampler->taken++;
	if (thread->is_agents || !kt_history_overlaps(kt_periods_of(session, event->sample.pid),
						      event->time_ns, event->time_ns))
		return KT_OK;
	if (session->attached) {
		pid_t pid = (pid_t)event->sample.pid;
		if (!session->follows_children && pid != session->program)
			return KT_OK;
		thread->inner_tid =
			thread->inner_tid ?: kt_proc_inner_id(pid, (pid_t)event->sample.tid);
		event->inner_tid = (uint32_t)thread->inner_tid;
	}
	if (!thread->sampled) {
		thread->sampled = true;
		KT_TRY(get_thread(sampler, event->sample.pid, event->sample.pid, event->time_ns,
				  &thread, err));
		thread->has_samples = true;
	}
	sampler->wanted++;
	KT_TRY(kt_sample_add(&sampler->reader, session->writer, &process->image, event, err));
	if (process->image.python.layout)
		sampler->python_seen_ns = event->time_ns;
	return KT_OK;
}

static enum kt_status lose_samples(struct kt_session *session, int64_t count, struct kt_error *err)
{
	return kt_writer_loss(
		session->writer, KT_NULL, "samples", count,
		"perf's buffer was full; lower the rate with --sample=HZ, or raise 'ulimit -l'",
		err);
}

/* What was lost may have told of mappings. */
static enum kt_status note_loss(struct sampler *sampler, struct kt_session *session,
				const struct kt_perf_record *event, struct kt_error *err)
{
	for (size_t i = 0; i < sampler->processes.capacity; i++) {
		const struct kt_map_entry *entry = &sampler->processes.entries[i];
		if (entry->used)
			KT_TRY(kt_space_read(&((struct process *)entry->value)->image.space,
					     &sampler->objects, (pid_t)entry->key, err));
	}
	sampler->lost += (int64_t)event->lost.count;
	return lose_samples(session, (int64_t)event->lost.count, err);
}

static enum kt_status take_event(struct sampler *sampler, struct kt_session *session,
				 struct kt_perf_record *event, struct kt_error *err)
{
	switch (event->header.type) {
	case PERF_RECORD_SAMPLE:
		return take_sample(sampler, session, event, err);
	case PERF_RECORD_MMAP:
		return note_mapping(sampler, event, err);
	case PERF_RECORD_COMM:
		return note_name(sampler, session, event, err);
	case PERF_RECORD_FORK:
		return note_birth(sampler, event, err);
	case PERF_RECORD_EXIT:
		return note_death(sampler, event, err);
	case PERF_RECORD_LOST:
		return note_loss(sampler, session, event, err);
	case PERF_RECORD_THROTTLE:
		return kt_writer_loss(
			session->writer, KT_NULL, "samples", KT_NULL,
			"the kernel held sampling back; lower the rate, or raise kernel.perf_event_max_sample_rate",
			err);
	default:
		return KT_OK;
	}
}

static enum kt_status drain(struct sampler *sampler, struct kt_session *session,
			    struct kt_error *err)
{
	KT_TRY(kt_perf_rings_gather(&sampler->reader.rings, err));
	KT_TRY(kt_periods_update(session, err));
	for (struct kt_perf_record event; kt_perf_rings_next(&sampler->reader.rings, &event);)
		KT_TRY(take_event(sampler, session, &event, err));
	return KT_OK;
}

/* Learns from /proc what the kernel's events would have told of it. */
static enum kt_status meet_running(struct sampler *sampler, struct kt_session *session, pid_t pid,
				   const kt_pids *tids, struct kt_error *err)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer name = { 0 };
	struct process *process;
	KT_TRY(get_process(sampler, (uint32_t)pid, &process, err));
	process->thread_count = tids->count;
	for (size_t i = 0; i < tids->count; i++) {
		struct thread *thread;
		KT_TRY(get_thread(sampler, pid, tids->items[i], session->start_ns, &thread, err));
		if (tids->items[i] != session->program)
			KT_TRY(kt_perf_rings_add(&sampler->reader.rings, tids->items[i], err));
		if (kt_proc_thread_read(pid, tids->items[i], "comm", &name))
			KT_TRY(kt_writer_text(session->writer, (char *)name.data, &thread->row.name,
					      err));
	}
	process->image.space.owner = pid;
	return kt_space_read(&process->image.space, &sampler->objects, pid, err);
}

/* The threads are all listed first: one that starts later inherits its events. */
static enum kt_status join_running(struct sampler *sampler, struct kt_session *session,
				   struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_pids family = { 0 };
	KT_AUTO(kt_vec_free) kt_pids tids = { 0 };
	KT_TRY(session->follows_children ? kt_proc_family(session->program, &family, err)
					 : kt_vec_push(&family, session->program, err));
	for (size_t i = 0; i < family.count; i++) {
		tids.count = 0;
		KT_TRY(kt_proc_threads(family.items[i], &tids, err));
		if (!i)
			KT_TRY(kt_perf_rings_open(&sampler->reader.rings, session->program, true,
						  sampler->interval_ns, err));
		KT_TRY(meet_running(sampler, session, family.items[i], &tids, err));
	}
	return KT_OK;
}

static enum kt_status start(void *self, struct kt_session *session, struct kt_error *err)
{
	struct sampler *sampler = self;
	if (session->run)
		return KT_OK;
	struct kt_error failure = { 0 };
	if ((session->attached ? join_running(sampler, session, &failure)
			       : kt_perf_rings_open(&sampler->reader.rings, session->program, false,
						    sampler->interval_ns, &failure)) == KT_OK) {
		session->samples = true;
		return kt_writer_meta_int(session->writer, "sample_interval_ns",
					  sampler->interval_ns, err);
	}
	kt_perf_rings_close(&sampler->reader.rings);
	KT_AUTO(kt_buffer_free) struct kt_buffer reason = { 0 };
	kt_buffer_printf(&reason, "no samples can be taken: %s%s%s", failure.what,
			 *failure.hint ? "; " : "", failure.hint);
	return kt_host_notice(session, "samples", &reason, err);
}

static enum kt_status tick(void *self, struct kt_session *session, int64_t now_ns, int64_t *due_ns,
			   struct kt_error *err)
{
	struct sampler *sampler = self;
	KT_TRY(drain(sampler, session, err));
	int64_t fill_ns = (int64_t)(sampler->reader.rings.ring_bytes / KT_PERF_STACK_BYTES) *
			  sampler->interval_ns;
	int64_t wait_ns = KT_MIN(fill_ns / 8, LONGEST_WAIT_NS);
	/* Python's frames must be read before they change, so come back as its next sample is due.
	 * That is overdue by whatever time the thread was off its core, so look again soon. */
	int64_t overdue_ns = now_ns - sampler->python_seen_ns - sampler->interval_ns;
	if (overdue_ns < 10 * KT_SECOND)
		wait_ns = KT_MIN(KT_MIN(wait_ns, PYTHON_WAIT_NS), llabs(overdue_ns));
	*due_ns = sampler->reader.rings.rings.count ? now_ns + wait_ns : INT64_MAX;
	return KT_OK;
}

static enum kt_status thread_ended(void *self, struct kt_session *session,
				   struct kt_ring_source *source, int64_t time_ns,
				   struct kt_error *err)
{
	(void)session;
	struct thread *thread;
	KT_TRY(get_thread(self, source->process->pid, source->thread.tid, time_ns, &thread, err));
	thread->has_row = true;
	return KT_OK;
}

/*
 * The kernel counts all of the program's CPU time, but may not sample its own part of it, and never
 * samples a thread's last part of an interval. What is missing is shared out over pauses too.
 */
static enum kt_status count_unsampled(const struct sampler *sampler, struct kt_session *session,
				      struct kt_error *err)
{
	enum { LEAST_TOLD = 20 };
	double all =
		(double)kt_perf_rings_cpu_ns(&sampler->reader.rings) / (double)sampler->interval_ns;
	double share = sampler->taken ? (double)sampler->wanted / (double)sampler->taken
				      : kt_periods_of(session, KT_NULL)->count > 0;
	int64_t missing = (int64_t)(KT_MAX(all - (double)sampler->taken, 0) * share);
	if (!all)
		return KT_OK;
	KT_TRY(kt_writer_meta_int(session->writer, "unsampled_ns", missing * sampler->interval_ns,
				  err));
	missing -= sampler->lost;
	if (missing < KT_MAX(LEAST_TOLD, sampler->wanted / 10))
		return KT_OK;
	return kt_writer_loss(
		session->writer, KT_NULL, "samples", missing,
		sampler->reader.rings.user_only
			? "CPU time in system calls, which needs kernel.perf_event_paranoid=1, or in threads shorter than the interval was not sampled"
			: "CPU time in threads or processes shorter than the interval was not sampled; raise the rate with --sample=HZ",
		err);
}

static enum kt_status stop(void *self, struct kt_session *session, struct kt_error *err)
{
	struct sampler *sampler = self;
	kt_perf_rings_stop(&sampler->reader.rings);
	KT_TRY(drain(sampler, session, err));
	int64_t lost = kt_perf_rings_untold_loss(&sampler->reader.rings);
	sampler->lost += KT_MAX(lost, 0);
	KT_TRY(count_unsampled(sampler, session, err));
	kt_perf_rings_close(&sampler->reader.rings);
	return lost ? lose_samples(session, lost < 0 ? KT_NULL : lost, err) : KT_OK;
}

/* A child that never loads the agent, as a linker does not, is known only from its samples. */
static enum kt_status add_process(struct kt_session *session, const struct thread *main,
				  bool is_last, int64_t now_ns, struct kt_error *err)
{
	pid_t pid = (pid_t)main->row.pid;
	if (!main->has_samples || kt_map_find(&session->finished, (uint64_t)pid) ||
	    pid == session->program || kt_peer_find(session, pid))
		return KT_OK;
	struct kt_peer child = { .pid = pid,
				 .facts = { .parent_pid = main->parent_pid ?: session->program,
					    .command = main->row.name,
					    .rank = KT_NULL,
					    .world_size = KT_NULL,
					    .job = KT_NULL,
					    .start_ns = main->row.start_ns } };
	bool ended = main->row.end_ns != KT_NULL;
	struct kt_process row;
	KT_TRY(kt_peer_row(session, &child, ended, ended ? main->row.end_ns : now_ns, &row, err));
	if (ended) /* well or badly: samples do not tell */
		row.ending = KT_NULL;
	return (is_last ? kt_writer_add : kt_writer_add_running)(session->writer,
								 KT_TABLE_processes, &row, err);
}

static enum kt_status segment_ending(void *self, struct kt_session *session, int64_t now_ns,
				     struct kt_error *err)
{
	struct sampler *sampler = self;
	KT_EACH_ITEM (const struct thread, thread, &sampler->threads) {
		if (thread->row.end_ns != KT_NULL && thread->row.end_ns <= sampler->segment_ns)
			continue;
		if (thread->sampled && !thread->has_row)
			KT_TRY(kt_segments_add_thread(session, &thread->row, err));
		KT_TRY(add_process(session, thread, false, now_ns, err));
	}
	sampler->segment_ns = now_ns;
	return KT_OK;
}

static enum kt_status finish(void *self, struct kt_session *session, struct kt_error *err)
{
	const struct sampler *sampler = self;
	KT_EACH_ITEM (struct thread, thread, &sampler->threads)
		if (thread->sampled && !thread->has_row)
			KT_TRY(kt_writer_add(session->writer, KT_TABLE_threads, &thread->row, err));
	for (size_t i = 0; i < sampler->threads.count; i++)
		KT_TRY(add_process(session, &sampler->threads.items[i], true, kt_now_ns(), err));
	return KT_OK;
}

static void destroy(void *self)
{
	struct sampler *sampler = self;
	kt_perf_rings_close(&sampler->reader.rings);
	kt_stacks_free(&sampler->reader.stacks);
	kt_vec_free(&sampler->reader.unwinder.frames);
	for (size_t i = 0; i < sampler->processes.capacity; i++)
		if (sampler->processes.entries[i].used)
			destroy_process((struct process *)sampler->processes.entries[i].value);
	kt_map_free(&sampler->processes);
	kt_map_free(&sampler->thread_places);
	kt_vec_free(&sampler->threads);
	kt_objects_free(&sampler->objects);
	free(sampler);
}

enum kt_status kt_sampler_add_probe(struct kt_session *session, int64_t hz, struct kt_error *err)
{
	static const struct kt_probe_ops ops = { .start = start,
						 .tick = tick,
						 .stop = stop,
						 .thread_ended = thread_ended,
						 .segment_ending = segment_ending,
						 .finish = finish,
						 .destroy = destroy };
	struct sampler *sampler = KT_TRY_NEW(struct sampler, err);
	sampler->interval_ns = KT_SECOND / hz;
	return kt_session_add_probe(session, &ops, sampler, err);
}
