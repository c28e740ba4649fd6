/* One process that stands still: behind a kernel, in a call or in a deadlock. */
#include "analyze/failure/evidence.h"
#include "base/clock.h"
#include "model/call_kinds.h"
#include "model/each.h"

#define LONGEST_BATCH_NS (60 * KT_SECOND)
#define SHORTEST_SILENCE_NS (3 * KT_SECOND)

enum { MOST_NAMED = 4, TIMES_THE_STEP = 10 };

struct standstill {
	const struct kt_incident *stall;
	const struct kt_pending *waiter; /* the call that has waited longest */
	const struct kt_pending *first_work;
	int64_t work_count;
	const struct kt_thread_state *starved; /* it has long been blocked in a DataLoader */
	bool device_is_busy, deadlocked, compiles;
};

static struct standstill examine(const struct kt_evidence *evidence,
				 const struct kt_incident *stall)
{
	struct standstill found = { stall };
	KT_EACH_OF_INCIDENT (row, evidence->pending, stall) {
		if (kt_evidence_is(evidence, row->kind, "@(kernel|copy)")) {
			found.first_work = found.first_work ?: row;
			found.work_count++;
			found.device_is_busy |= row->running != 0;
		} else if (kt_evidence_is(evidence, row->name, "cl*Program")) {
			found.compiles = true;
		} else if (!found.waiter &&
			   !kt_evidence_is(evidence, row->name, KT_LISTENING_CALLS)) {
			found.waiter = row;
		}
	}
	KT_EACH_OF_INCIDENT (thread, evidence->threads, stall) {
		found.deadlocked |= kt_evidence_is(evidence, thread->state, "deadlocked");
		if (thread->tid == thread->pid &&
		    kt_evidence_stall_ns(evidence, stall) > LONGEST_BATCH_NS &&
		    kt_evidence_is(evidence, thread->state, "sleeping") &&
		    kt_evidence_is(evidence, thread->stack, "*torch/utils/data/dataloader.py:*"))
			found.starved = thread;
		found.compiles |= kt_evidence_is(evidence, thread->activity, "compiling");
	}
	return found;
}

/* Queues keep their order, so on each only the first can be running. */
static enum kt_status find_heads(const struct kt_evidence *evidence,
				 const struct kt_incident *stall, kt_candidates *heads,
				 struct kt_error *err)
{
	KT_AUTO(kt_pool_free) struct kt_pool queues = { 0 };
	KT_EACH_OF_INCIDENT (row, evidence->pending, stall) {
		if (!kt_evidence_is(evidence, row->kind, "@(kernel|copy)"))
			continue;
		uint32_t known = (uint32_t)queues.list.count, number;
		KT_TRY(kt_pool_add(&queues, (int64_t[]){ row->device, row->queue },
				   2 * sizeof row->queue, &number, err));
		struct kt_candidate head = { row->name, row->correlation_id, KT_NULL,
					     row->graph_id };
		if (kt_evidence_is(evidence, row->kind, "kernel") &&
		    (row->running == KT_NULL ? number == known : row->running))
			KT_TRY(kt_vec_push(heads, head, err));
	}
	return KT_OK;
}

void kt_hang_add_opening(const struct kt_evidence *evidence, const struct kt_incident *stall,
			 struct kt_buffer *out)
{
	const struct kt_process *ended = kt_evidence_ended(evidence, stall->pid);
	struct kt_label lasted = kt_text_duration((double)kt_evidence_stall_ns(evidence, stall));
	if (kt_capture_meta(evidence->capture, "attached_pid") && !evidence->run->kernels.count)
		kt_buffer_printf(out, "stood still for the %s that it was watched.", lasted.text);
	else if (ended)
		kt_buffer_printf(out, "finished no work in its last %s (%s).", lasted.text,
				 kt_evidence_text(evidence, ended->ending));
	else if (evidence->run->health.recording)
		kt_buffer_printf(out, "has finished no work for at least %s.", lasted.text);
	else
		kt_buffer_printf(out, "had finished no work for %s when the capture ended.",
				 lasted.text);
}

static void add_thread(const struct kt_evidence *evidence, const struct kt_thread_state *thread,
		       struct kt_buffer *out)
{
	if (thread->tid == thread->pid)
		kt_buffer_printf(out, " Its main thread");
	else
		kt_buffer_printf(out, " Its thread %lld", (long long)thread->tid);
	kt_buffer_printf(out, " %s ", kt_evidence_verb(evidence, false));
	kt_evidence_doing(evidence, thread, out);
	kt_buffer_printf(out, ".");
}

static void add_work(const struct kt_evidence *evidence, const struct standstill *found,
		     struct kt_buffer *out)
{
	struct kt_failure *failure = evidence->failure;
	const char *is = kt_evidence_verb(evidence, false);
	const char *first = kt_evidence_text(evidence, found->first_work->name) ?: "(unnamed)";
	failure->remedy =
		"If it is not simply long, look in it for a loop that never ends, or a wait "
		"for something that never comes.";
	bool is_unsure = found->first_work->uncollected == 1;
	if (failure->suspects.count > 1 && is_unsure) {
		kt_buffer_printf(out,
				 " The kernels below were not seen to complete, and the driver "
				 "would not say which %s running; the likeliest comes first.",
				 is);
	} else if (failure->suspects.count > 1) {
		kt_buffer_printf(out,
				 " Each of the kernels below %s unfinished, and first in its "
				 "queue; the oldest comes first.",
				 is);
	} else if (failure->suspects.count) {
		kt_buffer_printf(out, " The kernel ");
		kt_suspect_describe(failure->suspects.items, out);
		kt_buffer_printf(out, " %s %s", is,
				 found->first_work->running == 1 ? "still running" : "unfinished");
		if (found->work_count > 1 && !is_unsure)
			kt_buffer_printf(out, ", with %s more queued",
					 kt_text_count(found->work_count - 1).text);
		kt_buffer_printf(out, ".");
	} else if (!is_unsure) {
		kt_buffer_printf(out, " Its oldest work, the %s %s, %s %s.",
				 kt_evidence_text(evidence, found->first_work->kind), first, is,
				 found->device_is_busy ? "unfinished" : "waiting to begin");
		failure->remedy =
			"Look for an event that it waits for, and that nothing completes.";
	}
}

static enum kt_status explain_standstill(struct kt_evidence *evidence,
					 const struct standstill *found, struct kt_error *err)
{
	const struct kt_incident *stall = found->stall;
	struct kt_failure *failure = evidence->failure;
	const struct kt_thread_state *thread = kt_evidence_thread(
		evidence, stall,
		found->waiter && !found->deadlocked ? found->waiter->tid : KT_NULL);
	KT_TRY(kt_evidence_begin(evidence, "hang", stall->pid, stall->start_ns, thread, err));
	KT_AUTO(kt_vec_free) kt_candidates heads = { 0 };
	bool is_unsure = found->first_work && found->first_work->uncollected == 1;
	KT_TRY(is_unsure ? kt_unfinished_among(evidence, stall, &heads, err)
			 : find_heads(evidence, stall, &heads, err));
	KT_TRY(kt_suspects_name(evidence, &heads, is_unsure, err));

	KT_AUTO(kt_buffer_free) struct kt_buffer text = { 0 };
	kt_buffer_printf(&text, "%s ", kt_evidence_who(evidence, stall->pid).text);
	kt_hang_add_opening(evidence, stall, &text);
	failure->remedy = "If that call is not simply long, find what it waits for.";
	if (found->starved && !found->waiter)
		failure->remedy =
			"It waits for its DataLoader: look at the workers, or try num_workers=0.";
	if (found->first_work)
		add_work(evidence, found, &text);
	if (found->deadlocked) {
		int named = 0;
		KT_EACH_OF_INCIDENT (each, evidence->threads, stall)
			if (kt_evidence_is(evidence, each->state, "deadlocked") &&
			    named++ < MOST_NAMED)
				add_thread(evidence, each, &text);
		failure->remedy = "Take the locks in the same order everywhere.";
	} else if (found->waiter && (!thread || thread->call == KT_NULL)) {
		const char *own = thread ? kt_evidence_text(evidence, thread->own_frame) : NULL;
		kt_buffer_printf(&text, " It %s waiting in %s%s%s.",
				 kt_evidence_verb(evidence, false),
				 kt_evidence_text(evidence, found->waiter->name) ?: "a call",
				 own ? ", called from " : "", own ?: "");
	} else if (thread) {
		add_thread(evidence, thread, &text);
	}
	return kt_evidence_say(evidence, &text, err);
}

static enum kt_status note_quiet(struct kt_evidence *evidence, const struct kt_incident *stall,
				 struct kt_error *err)
{
	const struct kt_thread_state *thread = kt_evidence_thread(evidence, stall, KT_NULL);
	KT_AUTO(kt_buffer_free) struct kt_buffer text = { 0 };
	kt_buffer_printf(&text, "%s ", kt_evidence_who(evidence, stall->pid).text);
	kt_hang_add_opening(evidence, stall, &text);
	kt_buffer_printf(&text, " It may only be idle or busy on the host.");
	if (thread)
		add_thread(evidence, thread, &text);
	int64_t stale_ns =
		kt_span_is_sound(stall->start_ns, stall->end_ns)
			? kt_evidence_stall_ns(evidence, stall) - (stall->end_ns - stall->start_ns)
			: 0;
	if (thread && stale_ns > 2 * KT_SECOND)
		kt_buffer_printf(&text, " That was %s before the end.",
				 kt_text_duration((double)stale_ns).text);
	KT_TRY(kt_buffer_status(&text, err));
	return kt_pool_printf(&evidence->run->texts, &evidence->failure->quiet, err, "%s",
			      (const char *)text.data);
}

enum kt_status kt_explain_hang(struct kt_evidence *evidence, struct kt_error *err)
{
	const struct kt_incident *quiet = NULL;
	KT_EACH_ITEM (const struct kt_incident, stall, &evidence->incidents) {
		if (kt_evidence_stall(evidence, stall->pid) != stall)
			continue;
		struct standstill found = examine(evidence, stall);
		/* What waits for other ranks has been judged with them. */
		bool is_judged = evidence->failure->quiet && !found.deadlocked &&
				 kt_evidence_rank(evidence, stall->pid) != KT_NULL;
		if (found.deadlocked || (!is_judged && !found.compiles &&
					 (found.device_is_busy || found.waiter || found.starved)))
			return explain_standstill(evidence, &found, err);
		const struct kt_process *ended = kt_evidence_ended(evidence, stall->pid);
		if (!quiet && (!ended || ended->exit_status == KT_NULL))
			quiet = stall;
	}
	return quiet && !evidence->failure->quiet && evidence->run->program.exit_status != 0
		       ? note_quiet(evidence, quiet, err)
		       : KT_OK;
}

/*
 * An idle process hands over all its records. So if the last work was never waited for, in a
 * program that waits in every step, the rest was held back behind work that did not finish.
 */
static enum kt_status is_torn(struct kt_evidence *evidence, const struct kt_device_time *device,
			      bool *torn, struct kt_error *err)
{
	const struct kt_tallies *calls = &evidence->run->calls;
	int64_t waits = 0, last_ns = KT_NULL;
	for (size_t i = 0; i < calls->list.count; i++)
		if (kt_call_kind_of(calls->list.items[i].name ?: "") == KT_CALL_SYNC)
			waits += calls->list.items[i].count;
	struct kt_cursor_options late = { KT_TABLE_calls,
					  { true, device->end_ns, INT64_MAX, true, device->pid } };
	KT_EACH_ROW (struct kt_call, call, evidence->capture, late, err)
		last_ns = KT_MAX(last_ns, call->end_ns);
	*torn = (waits >= evidence->steps->count / 2 && last_ns < device->end_ns) ||
		kt_run_has_lost(evidence->run, "commands");
	return KT_OK;
}

/* A capture from before stalls were recorded. */
enum kt_status kt_explain_silence(struct kt_evidence *evidence, struct kt_error *err)
{
	const struct kt_steps *steps = evidence->steps;
	const struct kt_device_time *device = NULL;
	for (size_t i = 0; i < evidence->run->devices.count; i++)
		if (!device || evidence->run->devices.items[i].end_ns > device->end_ns)
			device = &evidence->run->devices.items[i];
	if (evidence->watched || !steps->count || !device ||
	    !kt_evidence_failed(evidence, device->pid) || evidence->run->program.unrecorded_ns)
		return KT_OK;
	const struct kt_process *process = kt_evidence_ended(evidence, device->pid);
	if (process->exit_status != KT_NULL || !kt_span_is_sound(device->end_ns, process->end_ns))
		return KT_OK;
	int64_t silence_ns = process->end_ns - device->end_ns;
	if (silence_ns < SHORTEST_SILENCE_NS ||
	    silence_ns / TIMES_THE_STEP < steps->typical.duration_ns)
		return KT_OK;
	bool torn;
	KT_TRY(is_torn(evidence, device, &torn, err));
	struct kt_label silence = kt_text_duration((double)silence_ns);
	const char *opening, *reason;
	KT_TRY(kt_pool_printf(&evidence->run->texts, &opening, err,
			      "%s finished no work in its last %s (%s), after steps of %s.",
			      kt_evidence_who(evidence, device->pid).text, silence.text,
			      kt_evidence_text(evidence, process->ending),
			      kt_text_duration((double)steps->typical.duration_ns).text));
	KT_TRY(kt_pool_printf(
		&evidence->run->texts, &reason, err,
		"the process ended abruptly, so whatever it launched in its last %s is "
		"missing",
		silence.text));
	kt_evidence_reword(evidence, "*ended abruptly*", reason);
	if (!torn)
		return kt_pool_printf(
			&evidence->run->texts, &evidence->failure->quiet, err,
			"%s This capture is too old to say whether it was stuck or idle.", opening);
	KT_TRY(kt_evidence_begin(evidence, "hang", device->pid, device->end_ns, NULL, err));
	evidence->failure->remedy =
		"Record it again, to get the unfinished kernel and each thread's "
		"stack.";
	return kt_failure_say(
		evidence->failure, evidence->run, err,
		"%s Its records break off behind work that never finished, which this "
		"capture is too old to name.",
		opening);
}
