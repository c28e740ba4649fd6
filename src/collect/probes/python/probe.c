#include "collect/probes/python/probe.h"

#include <string.h>

#include "base/clock.h"
#include "base/task.h"
#include "collect/peer.h"
#include "collect/probe.h"
#include "collect/probes/python/reader.h"

#define SHORTEST_INTERVAL_NS (10 * KT_MS)
#define LONGEST_INTERVAL_NS (100 * KT_MS)
#define BATCH_NS (100 * KT_MS)
#define LONGEST_ROW_NS (2 * KT_SECOND) /* which is all that a kill can lose */

/* The rate falls once this many looks are kept, so that a long recording stays small. */
enum { LOOKS_AT_FULL_RATE = 6000, MOST_PERCENT_OF_A_CORE = 3 };

struct interpreter {
	pid_t pid;
	uint64_t version;
	struct kt_cpython python; /* without a layout if it cannot be read */
	const char *refusal;
};

/* One reading of every thread. */
struct look {
	int64_t time_ns, next_ns;
	size_t end; /* of its readings */
};

/* A thread's row, while its readings are alike. */
struct row {
	struct kt_python_reading first; /* it owns its stack */
	int64_t readings, look;		/* the number of the last look that saw it */
	int64_t end_ns;
};

struct probe {
	/* A read waits while the program maps memory, so batches of looks run on their own thread.
	 * That owns all of this part. */
	struct kt_task batch;
	KT_VEC(struct interpreter) interpreters;
	struct kt_python_reader reader;
	KT_VEC(struct look) looks;
	int64_t interval_ns, next_ns, until_ns;
	unsigned seed;

	_Atomic uint32_t stopping; /* a futex */
	KT_VEC(struct row) rows;
	struct kt_map row_places; /* pid and tid -> its place there */
	struct kt_map refused;	  /* pids */
	int64_t look_count, kept_count;
};

static void recognise(struct interpreter *each, struct kt_remote *remote)
{
	kt_remote_reset(remote, each->pid);
	if (!kt_remote_read(remote, each->python.runtime, &(char){ 0 }, 1))
		each->refusal =
			errno == ESRCH || errno == EFAULT
				? NULL
				: "the system does not let kerntap read this process's memory; allow ptrace, or give --no-python-stacks";
	else if (!kt_cpython_recognise(&each->python, each->version))
		each->refusal =
			"they can be read only in CPython 3.10 to 3.14 with the GIL; use one of those, or give --no-python-stacks";
}

static enum kt_status take_looks(void *self, struct kt_error *err)
{
	struct probe *probe = self;
	for (size_t i = 0; i < probe->interpreters.count; i++)
		recognise(&probe->interpreters.items[i], &probe->reader.remote);
	while (probe->next_ns < probe->until_ns && !probe->stopping) {
		int64_t now_ns = kt_now_ns(), began_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		if (now_ns < probe->next_ns) {
			kt_futex_wait(&probe->stopping, 0, probe->next_ns - now_ns);
			continue;
		}
		KT_EACH_ITEM (const struct interpreter, each, &probe->interpreters)
			if (each->python.layout)
				KT_TRY(kt_python_read(&probe->reader, each->pid, &each->python,
						      now_ns, err));
		int64_t cost_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		/* Uneven, so that it cannot keep time with the program's steps. */
		int64_t wait_ns = probe->interval_ns * (50 + rand_r(&probe->seed) % 101) / 100;
		probe->next_ns = now_ns + KT_MAX(wait_ns, cost_ns * 100 / MOST_PERCENT_OF_A_CORE);
		struct look look = { now_ns, probe->next_ns, probe->reader.readings.count };
		KT_TRY(kt_vec_push(&probe->looks, look, err));
	}
	return KT_OK;
}

static int64_t period_end(const struct kt_session *session, const struct kt_python_reading *reading)
{
	return kt_history_on_until(kt_periods_of(session, reading->pid), reading->time_ns);
}

static enum kt_status write_row(struct kt_session *session, struct row *row, struct kt_error *err)
{
	const struct kt_python_reading *first = &row->first;
	KT_AUTOFREE char *stack = (char *)KT_TAKE(row->first.stack);
	if (!stack)
		return KT_OK;
	struct kt_python_stack out = kt_python_stack_null;
	out.start_ns = first->time_ns;
	out.end_ns = KT_MIN(row->end_ns, KT_MIN(period_end(session, first), kt_now_ns()));
	out.readings = row->readings;
	out.pid = first->pid;
	struct kt_peer *process = kt_peer_find(session, (pid_t)first->pid);
	out.tid = process ? kt_peer_thread(process, first->tid) : first->tid;
	struct kt_writer *writer = session->writer;
	KT_TRY(kt_writer_stack(writer, stack, strlen(stack), &out.stack, err));
	KT_TRY(kt_writer_passing_text(writer, first->function, strlen(first->function),
				      &out.function, err));
	KT_TRY(kt_writer_text(writer, first->activity, &out.activity, err));
	if (first->own_frame)
		KT_TRY(kt_writer_passing_text(writer, first->own_frame, first->own_frame_size,
					      &out.own_frame, err));
	return kt_writer_add(writer, KT_TABLE_python_stacks, &out, err);
}

static enum kt_status begin_row(struct row *row, const struct kt_python_reading *reading,
				struct kt_error *err)
{
	const char *stack = KT_TRY_ALLOC(strdup(reading->stack), err);
	*row = (struct row){ *reading };
	row->first.stack = stack;
	row->first.function = stack + (reading->function - reading->stack);
	if (reading->own_frame)
		row->first.own_frame = stack + (reading->own_frame - reading->stack);
	return KT_OK;
}

static uint64_t key_of(const struct kt_python_reading *reading)
{
	return (uint64_t)reading->pid << 32 | (uint32_t)reading->tid;
}

static enum kt_status take_reading(struct probe *probe, struct kt_session *session,
				   const struct look *look, const struct kt_python_reading *reading,
				   struct kt_error *err)
{
	struct row *row =
		KT_ITEM_BY_ID(&probe->rows, &probe->row_places, key_of(reading), err, { 0 });
	/* Nothing is known of a time in which kerntap was stopped. */
	bool adjoins = row->first.stack && row->look + 1 >= probe->look_count &&
		       reading->time_ns <
			       KT_MIN(row->end_ns + KT_SECOND, period_end(session, &row->first));
	if (adjoins)
		row->end_ns = reading->time_ns;
	bool goes_on = adjoins && (!reading->stack ||
				   (reading->time_ns - row->first.time_ns < LONGEST_ROW_NS &&
				    reading->activity == row->first.activity &&
				    strcmp(reading->stack, row->first.stack) == 0));
	if (!goes_on) {
		KT_TRY(write_row(session, row, err));
		if (!reading->stack)
			return KT_OK;
		KT_TRY(begin_row(row, reading, err));
	}
	row->readings += reading->stack != NULL;
	row->look = probe->look_count;
	row->end_ns = look->next_ns;
	return KT_OK;
}

/* Writes and forgets the rows of threads that the last look did not see, or of all. */
static enum kt_status close_rows(struct probe *probe, struct kt_session *session, bool all,
				 struct kt_error *err)
{
	for (size_t i = 0; i < probe->rows.count; i++)
		if (all || probe->rows.items[i].look < probe->look_count)
			KT_TRY(write_row(session, &probe->rows.items[i], err));
	size_t kept = 0;
	for (size_t i = 0; i < probe->rows.count; i++)
		if (probe->rows.items[i].first.stack)
			probe->rows.items[kept++] = probe->rows.items[i];
	probe->rows.count = kept;
	kt_map_clear(&probe->row_places);
	for (size_t i = 0; i < kept; i++)
		KT_TRY(kt_map_put(&probe->row_places, key_of(&probe->rows.items[i].first), i, err));
	return KT_OK;
}

static enum kt_status take_batch(struct probe *probe, struct kt_session *session,
				 struct kt_error *err)
{
	KT_TRY(kt_task_wait(&probe->batch, err));
	KT_TRY(kt_periods_update(session, err));
	for (size_t i = 0, next = 0; i < probe->looks.count; i++) {
		const struct look *look = &probe->looks.items[i];
		probe->look_count++;
		probe->kept_count +=
			kt_history_overlaps(&session->history, look->time_ns, look->time_ns);
		for (; next < look->end; next++) {
			const struct kt_python_reading *reading =
				&probe->reader.readings.items[next];
			if (period_end(session, reading) > reading->time_ns)
				KT_TRY(take_reading(probe, session, look, reading, err));
		}
	}
	probe->looks.count = 0;
	kt_python_reader_clear(&probe->reader);
	return KT_OK;
}

static enum kt_status note_refusals(struct probe *probe, struct kt_session *session,
				    struct kt_error *err)
{
	KT_EACH_ITEM (const struct interpreter, each, &probe->interpreters) {
		if (!each->refusal)
			continue;
		KT_TRY(kt_map_put(&probe->refused, (uint64_t)each->pid, 0, err));
		KT_TRY(kt_writer_loss(session->writer, each->pid, "python_stacks", KT_NULL,
				      each->refusal, err));
	}
	probe->interpreters.count = 0;
	return KT_OK;
}

static enum kt_status list_interpreters(struct probe *probe, const struct kt_session *session,
					struct kt_error *err)
{
	for (size_t i = 0; i < session->processes.count; i++) {
		const struct kt_peer *process = session->processes.items[i];
		if ((!process->python.runtime && (!process->page || !process->active)) ||
		    kt_map_find(&probe->refused, (uint64_t)process->pid))
			continue;
		struct kt_wire_python found =
			process->python.runtime ? process->python : process->page->python;
		struct interpreter added = { process->pid,
					     found.version,
					     { kt_remote_read, &probe->reader.remote, found.runtime,
					       found.code_type } };
		if (found.runtime)
			KT_TRY(kt_vec_push(&probe->interpreters, added, err));
	}
	return KT_OK;
}

static enum kt_status tick(void *self, struct kt_session *session, int64_t now_ns, int64_t *due_ns,
			   struct kt_error *err)
{
	struct probe *probe = self;
	*due_ns = session->run ? INT64_MAX : now_ns + SHORTEST_INTERVAL_NS / 4;
	if (session->run || !kt_task_join_within(&probe->batch, 0))
		return KT_OK;
	KT_TRY(take_batch(probe, session, err));
	KT_TRY(note_refusals(probe, session, err));
	KT_TRY(list_interpreters(probe, session, err));
	KT_TRY(close_rows(probe, session, !probe->interpreters.count, err));
	probe->interval_ns = KT_CLAMP(SHORTEST_INTERVAL_NS * probe->kept_count / LOOKS_AT_FULL_RATE,
				      SHORTEST_INTERVAL_NS, LONGEST_INTERVAL_NS);
	if (session->continuous)
		probe->interval_ns = LONGEST_INTERVAL_NS;
	/* A program that has run for long without Python is asked ever less often. */
	int64_t idle_ns = KT_CLAMP((now_ns - session->start_ns) / 100, BATCH_NS / 4, 2 * BATCH_NS);
	*due_ns = probe->until_ns = now_ns + (probe->interpreters.count ? BATCH_NS : idle_ns);
	if (probe->interpreters.count)
		kt_task_start(&probe->batch, take_looks, probe, true);
	return KT_OK;
}

static void end_batch(struct probe *probe)
{
	probe->stopping = 1;
	kt_futex_wake(&probe->stopping);
	kt_task_join(&probe->batch);
}

static enum kt_status stop(void *self, struct kt_session *session, struct kt_error *err)
{
	end_batch(self);
	KT_TRY(take_batch(self, session, err));
	KT_TRY(note_refusals(self, session, err));
	return close_rows(self, session, true, err);
}

static void destroy(void *self)
{
	struct probe *probe = self;
	end_batch(probe);
	for (size_t i = 0; i < probe->rows.count; i++)
		free((char *)probe->rows.items[i].first.stack);
	kt_vec_free(&probe->rows);
	kt_vec_free(&probe->looks);
	kt_vec_free(&probe->interpreters);
	kt_map_free(&probe->row_places);
	kt_map_free(&probe->refused);
	kt_python_reader_free(&probe->reader);
	free(probe);
}

enum kt_status kt_python_add_probe(struct kt_session *session, struct kt_error *err)
{
	static const struct kt_probe_ops ops = { .tick = tick, .stop = stop, .destroy = destroy };
	struct probe *probe = calloc(1, sizeof *probe);
	return probe ? kt_session_add_probe(session, &ops, probe, err) : kt_fail_memory(err);
}
