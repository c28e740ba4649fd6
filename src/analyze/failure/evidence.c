#include "analyze/failure/evidence.h"

#include <string.h>

#include "base/hash.h"
#include "capture/stacks.h"
#include "model/each.h"

static uint64_t key_of(int64_t pid, int64_t time_ns)
{
	return kt_hash((int64_t[]){ pid, time_ns }, 2 * sizeof pid);
}

size_t kt_evidence_first_row(const struct kt_map *firsts, const struct kt_incident *incident)
{
	return kt_map_get(firsts, key_of(incident->pid, incident->end_ns), SIZE_MAX);
}

enum kt_status kt_evidence_read(struct kt_evidence *evidence, struct kt_error *err)
{
	const struct kt_capture *capture = evidence->capture = evidence->run->capture;
	evidence->watched = kt_capture_meta(capture, "watched_for");
	KT_TRY(kt_rank_map_read(&evidence->ranks, capture, err));
	KT_TRY(kt_scan_load(capture, KT_TABLE_incidents, &evidence->incidents, err));
	KT_TRY(kt_scan_load(capture, KT_TABLE_pending, &evidence->pending, err));
	KT_TRY(kt_scan_load(capture, KT_TABLE_thread_states, &evidence->threads, err));
	for (size_t i = evidence->pending.count; i--;) {
		const struct kt_pending *row = &evidence->pending.items[i];
		KT_TRY(kt_map_put(&evidence->pending_firsts, key_of(row->pid, row->time_ns), i,
				  err));
	}
	for (size_t i = evidence->threads.count; i--;) {
		const struct kt_thread_state *row = &evidence->threads.items[i];
		KT_TRY(kt_map_put(&evidence->threads_firsts, key_of(row->pid, row->time_ns), i,
				  err));
	}
	return KT_OK;
}

void kt_evidence_free(struct kt_evidence *evidence)
{
	kt_rank_map_free(&evidence->ranks);
	kt_vec_free(&evidence->incidents);
	kt_vec_free(&evidence->pending);
	kt_vec_free(&evidence->threads);
	kt_map_free(&evidence->pending_firsts);
	kt_map_free(&evidence->threads_firsts);
}

bool kt_evidence_is(const struct kt_evidence *evidence, int64_t cell, const char *pattern)
{
	return kt_text_matches(kt_evidence_text(evidence, cell), pattern);
}

static const struct kt_process *find_process(const struct kt_evidence *evidence, int64_t pid)
{
	for (size_t i = evidence->ranks.processes.count; i--;)
		if (evidence->ranks.processes.items[i].pid == pid)
			return &evidence->ranks.processes.items[i];
	return NULL;
}

const struct kt_process *kt_evidence_ended(const struct kt_evidence *evidence, int64_t pid)
{
	const struct kt_process *process = find_process(evidence, pid);
	return process && process->end_ns != KT_NULL &&
			       kt_evidence_is(evidence, process->ending, "!(still running)")
		       ? process
		       : NULL;
}

bool kt_evidence_failed(const struct kt_evidence *evidence, int64_t pid)
{
	const struct kt_process *process = kt_evidence_ended(evidence, pid);
	return process && process->exit_status != 0;
}

int64_t kt_evidence_rank(const struct kt_evidence *evidence, int64_t pid)
{
	const struct kt_process *process = find_process(evidence, pid);
	if (process)
		return process->world_size == 1 ? KT_NULL : process->rank;
	KT_EACH_ITEM (const struct kt_incident, incident, &evidence->incidents)
		if (incident->pid == pid && kt_is_rank(incident->rank) && incident->world_size != 1)
			return incident->rank;
	return KT_NULL;
}

static enum kt_status find_later_range(const struct kt_evidence *evidence,
				       const struct kt_incident *stall, bool *found,
				       struct kt_error *err)
{
	struct kt_cursor_options later = { KT_TABLE_regions,
					   { true, stall->end_ns, INT64_MAX, true, stall->pid } };
	KT_EACH_ROW (struct kt_region, region, evidence->capture, later, err)
		*found |= region->start_ns > stall->end_ns &&
			  kt_evidence_is(evidence, region->name, "gloo:*");
	return KT_OK;
}

static bool began_another(const struct kt_evidence *evidence, const struct kt_incident *stall)
{
	bool found = false;
	return find_later_range(evidence, stall, &found, NULL) != KT_OK || found;
}

/* A collective of Gloo's that times out ends too, and then its process fails. */
static bool timed_out(const struct kt_evidence *evidence, const struct kt_incident *stall,
		      const struct kt_incident *resumed)
{
	const struct kt_process *ended = kt_evidence_ended(evidence, stall->pid);
	if (!ended || ended->end_ns - resumed->end_ns > KT_LONGEST_EXIT_NS ||
	    ended->exit_status <= 0)
		return false;
	KT_EACH_OF_INCIDENT (row, evidence->pending, stall)
		if (kt_evidence_is(evidence, row->kind, "range"))
			return !began_another(evidence, stall);
	return false;
}

const struct kt_incident *kt_evidence_stall(const struct kt_evidence *evidence, int64_t pid)
{
	const struct kt_process *ended = kt_evidence_ended(evidence, pid);
	const struct kt_incident *resumed = NULL, *last = NULL;
	for (size_t i = evidence->incidents.count; i-- && !(ended && !ended->exit_status);) {
		const struct kt_incident *incident = &evidence->incidents.items[i];
		if (incident->pid != pid || !kt_span_is_sound(incident->start_ns, incident->end_ns))
			continue;
		if (kt_evidence_is(evidence, incident->kind, "resumed"))
			resumed = incident;
		if (!kt_evidence_is(evidence, incident->kind, "stall"))
			continue;
		if (resumed)
			return timed_out(evidence, incident, resumed) ? incident : last;
		last = last ?: incident; /* which may only be a slow exit, after a timeout */
	}
	return last;
}

int64_t kt_evidence_stall_ns(const struct kt_evidence *evidence, const struct kt_incident *stall)
{
	const struct kt_process *ended = kt_evidence_ended(evidence, stall->pid);
	int64_t end_ns = ended ? ended->end_ns : evidence->run->program.end_ns;
	for (const struct kt_incident *later = stall;
	     later < evidence->incidents.items + evidence->incidents.count; later++)
		if (later->pid == stall->pid && later->start_ns == stall->start_ns &&
		    kt_evidence_is(evidence, later->kind, "resumed"))
			end_ns = later->end_ns;
	return (kt_span_is_sound(stall->end_ns, end_ns) ? end_ns : stall->end_ns) - stall->start_ns;
}

static int weight_of(const struct kt_evidence *evidence, const struct kt_thread_state *thread)
{
	return 16 * kt_evidence_is(evidence, thread->state, "deadlocked") +
	       8 * (thread->call != KT_NULL) + 4 * (thread->activity != KT_NULL) +
	       2 * (thread->own_frame != KT_NULL) + (thread->tid == thread->pid);
}

const struct kt_thread_state *kt_evidence_thread(const struct kt_evidence *evidence,
						 const struct kt_incident *incident, int64_t tid)
{
	const struct kt_thread_state *best = NULL;
	KT_EACH_OF_INCIDENT (thread, evidence->threads, incident)
		if (tid == KT_NULL
			    ? !best || weight_of(evidence, thread) > weight_of(evidence, best)
			    : thread->tid == tid)
			best = thread;
	return best;
}

struct kt_label kt_evidence_who(const struct kt_evidence *evidence, int64_t pid)
{
	struct kt_label label = { "The program" };
	const struct kt_process *process = find_process(evidence, pid);
	int64_t rank = kt_evidence_rank(evidence, pid);
	if (rank != KT_NULL)
		snprintf(label.text, sizeof label.text, "Rank %lld", (long long)rank);
	else if (!process || process->parent_pid != KT_NULL)
		snprintf(label.text, sizeof label.text, "Process %lld", (long long)pid);
	return label;
}

struct kt_label kt_evidence_when(const struct kt_evidence *evidence, int64_t time_ns)
{
	struct kt_label label = { "as the run ended" };
	int64_t start_ns = evidence->run->program.start_ns;
	if (kt_span_is_sound(start_ns, time_ns))
		snprintf(label.text, sizeof label.text, "%.15s into the run",
			 kt_text_duration((double)(time_ns - start_ns)).text);
	return label;
}

/* Where the program's own frame has gone: a library's innermost Python frame, or else the first
 * native one with a public name. */
static void add_place(const char *stack, const char *own, struct kt_buffer *out)
{
	const char *place = NULL;
	bool has_callee = false;
	for (const char *at = stack; at; at = strchr(at, ';') ? strchr(at, ';') + 1 : NULL) {
		size_t size = strcspn(at, ";");
		bool is_own = size == strlen(own) && strncmp(at, own, size) == 0;
		if (is_own || memchr(at, '(', size)) {
			place = is_own ? NULL : at;
			has_callee = !is_own;
		} else if (!has_callee && *at != '[' && *at != '_') {
			place = at;
			has_callee = *own;
		}
	}
	if (place)
		kt_buffer_printf(out, " in %.*s%s", (int)strcspn(place, ";"), place,
				 *own ? ", called from" : "");
	else if (*own)
		kt_buffer_printf(out, " in");
}

void kt_evidence_doing(const struct kt_evidence *evidence, const struct kt_thread_state *thread,
		       struct kt_buffer *out)
{
	const char *call = kt_evidence_text(evidence, thread->call),
		   *own = kt_evidence_text(evidence, thread->own_frame) ?: "",
		   *state = kt_evidence_text(evidence, thread->state) ?: "",
		   *activity = kt_evidence_text(evidence, thread->activity);
	KT_AUTO(kt_buffer_free) struct kt_buffer room = { 0 };
	if (activity && !strchr(activity, '_')) {
		kt_buffer_printf(out, "%s%s", activity, *own ? " in" : "");
	} else if (call) {
		kt_buffer_printf(out, "in %s%s", call, *own ? ", called from" : "");
	} else {
		kt_buffer_printf(out, "%s", strcmp(state, "sleeping") == 0 ? "blocked" : state);
		add_place(kt_capture_text_in(evidence->capture, thread->stack, &room), own, out);
	}
	kt_buffer_printf(out, "%s%s", *own ? " " : "", own);
}

enum kt_status kt_evidence_begin(struct kt_evidence *evidence, const char *kind, int64_t pid,
				 int64_t time_ns, const struct kt_thread_state *thread,
				 struct kt_error *err)
{
	struct kt_failure *failure = evidence->failure;
	kt_failure_begin(failure, kind);
	failure->pid = pid;
	failure->rank = kt_evidence_rank(evidence, pid);
	failure->time_ns = time_ns;
	if (!thread)
		return KT_OK;
	failure->tid = thread->tid;
	failure->stack = kt_evidence_text(evidence, thread->stack);
	const char *own = kt_evidence_text(evidence, thread->own_frame),
		   *place = own ? strrchr(own, '(') : NULL;
	return place ? kt_pool_printf(&evidence->run->texts, &failure->line, err, "%.*s",
				      (int)strcspn(place + 1, ")"), place + 1)
		     : KT_OK;
}

enum kt_status kt_evidence_say(struct kt_evidence *evidence, const struct kt_buffer *text,
			       struct kt_error *err)
{
	KT_TRY(kt_buffer_status(text, err));
	return kt_failure_say(evidence->failure, evidence->run, err, "%s",
			      (const char *)text->data);
}

void kt_evidence_reword(struct kt_evidence *evidence, const char *pattern, const char *reason)
{
	KT_EACH_ITEM (struct kt_loss_total, loss, &evidence->run->losses)
		if (kt_text_matches(loss->reason, pattern) &&
		    (loss->pid == KT_NULL || !evidence->failure->kind ||
		     loss->pid == evidence->failure->pid))
			loss->reason = reason;
}
