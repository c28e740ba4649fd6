/* Work that failed on a device, and a call whose error ended the program. */
#include <signal.h>

#include "analyze/failure/aftermath.h"
#include "analyze/failure/evidence.h"
#include "base/strings.h"
#include "model/call_kinds.h"
#include "model/each.h"

#define CHECK_ADDRESSES "Check the kernel's indices and masks, and the sizes of its inputs."

/* After these the context is lost, and every call returns the same. */
static const struct meaning {
	const char *errors, *deed, *remedy;
} meanings[] = {
	{ "*Error?(_)Assert", "failed an assertion",
	  "The assertion's text is on standard error; most often an index is out of range." },
	{ "*Error?(_)@(Illegal|Invalid)?(_)Address*", "used memory that is not the program's",
	  CHECK_ADDRESSES },
	{ "*Error?(_)Misaligned*", "used a misaligned address",
	  "Check its casts of pointers, and the offsets of what it is given." },
	{ "*Error?(_)Launch?(_)Timeout", "ran longer than the display's watchdog allows",
	  "Split its work, or use a GPU with no display." },
	{ "*Error?(_)Hardware?(_)Stack*", "overflowed or damaged its stack",
	  "Check its recursion and its local arrays." },
	{ "*Error?(_)@(Illegal?(_)Instruction|Invalid?(_)Pc|Launch?(_)Fail*)", "faulted",
	  CHECK_ADDRESSES },
	{ "*Error?(_)@(ECC|Nvlink)*", NULL,
	  "The hardware is at fault, not the program: look for an Xid in dmesg, and use another GPU." },
};

static const struct meaning *meaning_of(const char *error)
{
	for (size_t i = 0; i < KT_COUNT(meanings); i++)
		if (kt_text_matches(error, meanings[i].errors))
			return &meanings[i];
	return NULL;
}

static const char *how_to_pin(const struct kt_evidence *evidence, const kt_candidates *candidates)
{
	bool in_graphs = candidates->count;
	for (size_t i = 0; i < candidates->count; i++)
		in_graphs &= candidates->items[i].graph_id != KT_NULL;
	if (in_graphs)
		return "A graph runs as one piece, so to pin it, run that work without the graph "
		       "under record --sync-launches. ";
	return kt_capture_meta(evidence->capture, "sync_launches")
		       ? ""
		       : "To pin it, record again with --sync-launches. ";
}

enum kt_status kt_fault_describe(struct kt_evidence *evidence, kt_candidates *candidates,
				 const char *noticed, struct kt_error *err)
{
	static const struct meaning unknown = { NULL, "faulted", CHECK_ADDRESSES };
	struct kt_failure *failure = evidence->failure;
	const struct meaning *meaning = meaning_of(failure->error) ?: &unknown;
	if (meaning->deed)
		KT_TRY(kt_suspects_name(evidence, candidates, true, err));
	size_t count = failure->suspects.count;
	KT_AUTO(kt_buffer_free) struct kt_buffer text = { 0 };
	if (count == 1) {
		kt_buffer_printf(&text, "The kernel ");
		kt_suspect_describe(failure->suspects.items, &text);
	} else {
		kt_buffer_printf(&text, meaning->deed ? "A kernel" : "The GPU");
	}
	if (failure->rank != KT_NULL)
		kt_buffer_printf(&text, " of rank %lld", (long long)failure->rank);
	kt_buffer_printf(&text, " %s, %s: %s.", meaning->deed ?: "failed",
			 kt_evidence_when(evidence, failure->time_ns).text, noticed);
	if (count > 1)
		kt_buffer_printf(&text,
				 " It is one of these %zu, which were not seen to complete; the "
				 "likeliest come first:",
				 count);
	else if (!count && meaning->deed)
		kt_buffer_printf(&text, " The capture does not say which.");
	KT_TRY(kt_evidence_say(evidence, &text, err));
	kt_evidence_reword(evidence, "*@(synchronise before exiting|memory is full)",
			   "they were lost when work on the GPU failed");
	return kt_pool_printf(&evidence->run->texts, &failure->remedy, err, "%s%s",
			      count == 1 || !meaning->deed ? "" : how_to_pin(evidence, candidates),
			      meaning->remedy);
}

/* `record --sync-launches` saw the wait for one launch fail. */
static enum kt_status explain_pinned(struct kt_evidence *evidence, const struct kt_incident *fault,
				     struct kt_error *err)
{
	const struct kt_thread_state *thread = kt_evidence_thread(evidence, fault, fault->tid);
	KT_TRY(kt_evidence_begin(evidence, "fault", fault->pid, fault->end_ns, thread, err));
	evidence->failure->error = kt_evidence_text(evidence, fault->error);
	/* The earlier waits succeeded, so any other kernel that is left ran beside this one. */
	KT_AUTO(kt_vec_free) kt_candidates candidates = { 0 };
	KT_TRY(kt_unfinished_find(evidence, fault->pid, fault->end_ns, fault->end_ns,
				  fault->correlation_id, &candidates, &(struct kt_call){ 0 }, err));
	bool is_listed = fault->kernel == KT_NULL;
	for (size_t i = 0; i < candidates.count; i++)
		is_listed |= candidates.items[i].correlation_id == fault->correlation_id;
	struct kt_candidate named = { fault->kernel, fault->correlation_id, KT_NULL, KT_NULL };
	if (!is_listed)
		KT_TRY(kt_vec_push(&candidates, named, err));

	const char *from = thread && fault->kernel == KT_NULL
				   ? kt_evidence_text(evidence, thread->own_frame)
				   : NULL;
	KT_AUTOFREE char *noticed = KT_TRY_PRINTF(err, "the wait after %s launch%s%s returned %s",
						  fault->kernel == KT_NULL ? "its graph's" : "its",
						  from ? " from " : "", from ?: "",
						  evidence->failure->error ?: "an error");
	return kt_fault_describe(evidence, &candidates, noticed, err);
}

/* The first call that returned a fault. Failing that, the last error of a process that then failed
 * with hardly another launch. Running out of memory is explained elsewhere. */
static enum kt_status find_failed_call(struct kt_evidence *evidence, struct kt_call *found,
				       struct kt_error *err)
{
	struct kt_call fault = kt_call_null, last = kt_call_null;
	KT_AUTO(kt_scan_drop) struct kt_scan *whole = NULL;
	KT_TRY(kt_scan_open(evidence->capture, KT_TABLE_calls, KT_ALL_COLUMNS, &whole, err));
	size_t chunk = 0;
	KT_EACH_BATCH_OF (errors, evidence->capture, KT_TABLE_calls, KT_BIT(call, error), err) {
		struct kt_batch batch = { 0 };
		for (size_t row = 0; row < errors.rows; row++) {
			const char *error = kt_evidence_text(evidence, errors.calls.error[row]);
			if (!error ||
			    kt_text_matches(error, "*@(Ready|Memory*|Unloading|DEINITIALIZED|"
						   "ALLOCATION_FAILURE|no object)"))
				continue;
			if (!batch.rows)
				KT_TRY(kt_scan_chunk(whole, chunk, &batch, err));
			struct kt_call call;
			for (size_t i = 0; i < sizeof call / sizeof(int64_t); i++)
				((int64_t *)&call)[i] = batch.columns[i][row].integer;
			if (!kt_span_is_sound(call.start_ns, call.end_ns))
				continue;
			/* Of a runtime's call and the driver's inside it, the outer one. */
			if (meaning_of(error) &&
			    (fault.name == KT_NULL || call.start_ns < fault.start_ns))
				fault = call;
			if (call.end_ns > last.end_ns && kt_evidence_failed(evidence, call.pid))
				last = call;
		}
		chunk++;
	}
	*found = fault.name == KT_NULL ? last : fault;
	return KT_OK;
}

static enum kt_status ended_the_process(struct kt_evidence *evidence, const struct kt_call *failed,
					bool *did, struct kt_error *err)
{
	const struct kt_process *process = kt_evidence_ended(evidence, failed->pid);
	enum kt_aftermath aftermath;
	KT_TRY(kt_aftermath_of(evidence->capture, failed->pid, failed->end_ns, process->end_ns,
			       &aftermath, err));
	*did = (process->exit_status > 0 || process->signal == SIGABRT) && aftermath != KT_WENT_ON;
	enum { MOST_UNCHECKED = 16 }; /* launches that a program makes before it asks for errors */
	int64_t launches = 0;
	struct kt_cursor_options later = { KT_TABLE_calls,
					   { true, failed->end_ns, INT64_MAX, true, failed->pid } };
	KT_EACH_ROW (struct kt_call, call, evidence->capture, later, err) {
		enum kt_call_role role =
			kt_call_kind_of(kt_evidence_text(evidence, call->name) ?: "");
		launches += call->start_ns > failed->end_ns && call->error == KT_NULL &&
			    (role == KT_CALL_LAUNCH || role == KT_CALL_GRAPH_LAUNCH);
	}
	*did &= launches <= MOST_UNCHECKED;
	return KT_OK;
}

static enum kt_status explain_call(struct kt_evidence *evidence, const struct kt_call *call,
				   struct kt_error *err)
{
	const char *name = kt_evidence_text(evidence, call->name) ?: "a call",
		   *error = kt_evidence_text(evidence, call->error);
	bool is_fault = meaning_of(error), matters = true;
	if (!is_fault)
		KT_TRY(ended_the_process(evidence, call, &matters, err));
	if (!matters)
		return KT_OK;
	/* OpenCL has no error for a fault. These are what drivers' waits return after one. */
	bool may_be_fault =
		kt_text_matches(name, "cl@(Finish|WaitForEvents|EnqueueRead*|EnqueueMap*)") &&
		kt_text_matches(error, "@(*OUT_OF_RESOURCES|*COMMAND_QUEUE|*EXEC_STATUS*|"
				       "OpenCL error*)");
	KT_AUTO(kt_vec_free) kt_candidates candidates = { 0 };
	if (is_fault || may_be_fault)
		KT_TRY(kt_unfinished_find(evidence, call->pid, call->start_ns, call->end_ns,
					  KT_NULL, &candidates, &(struct kt_call){ 0 }, err));
	KT_TRY(kt_evidence_begin(evidence, "fault", call->pid, call->end_ns, NULL, err));
	evidence->failure->error = error;
	evidence->failure->tid = call->tid;
	const char *noticed;
	KT_TRY(kt_pool_printf(&evidence->run->texts, &noticed, err, "%s returned %s", name, error));
	if (is_fault || candidates.count)
		return kt_fault_describe(evidence, &candidates, noticed, err);
	evidence->failure->remedy = "Check that call's arguments.";
	return kt_failure_say(
		evidence->failure, evidence->run, err, "%s, %s. %s then ended: %s.", noticed,
		kt_evidence_when(evidence, call->end_ns).text,
		kt_evidence_who(evidence, call->pid).text,
		kt_evidence_text(evidence, kt_evidence_ended(evidence, call->pid)->ending));
}

/* A capture from before errors were recorded: a wait came back without its work. */
static enum kt_status explain_without_errors(struct kt_evidence *evidence, struct kt_error *err)
{
	KT_EACH_ROW (struct kt_loss, loss, evidence->capture, KT_WHOLE_TABLE(losses), err) {
		if (!kt_evidence_is(evidence, loss->reason,
				    "*had not finished when the process*") ||
		    !kt_evidence_failed(evidence, loss->pid))
			continue;
		KT_AUTO(kt_vec_free) kt_candidates candidates = { 0 };
		struct kt_call wait;
		KT_TRY(kt_unfinished_find(evidence, loss->pid, KT_NULL, KT_NULL, KT_NULL,
					  &candidates, &wait, err));
		if (wait.name == KT_NULL || !candidates.count)
			continue;
		KT_TRY(kt_evidence_begin(evidence, "fault", loss->pid, wait.end_ns, NULL, err));
		evidence->failure->tid = wait.tid;
		const char *noticed;
		KT_TRY(kt_pool_printf(
			&evidence->run->texts, &noticed, err,
			"%s returned with its work unfinished (this capture is too old "
			"to hold the error)",
			kt_evidence_text(evidence, wait.name)));
		return kt_fault_describe(evidence, &candidates, noticed, err);
	}
	return KT_OK;
}

enum kt_status kt_explain_fault(struct kt_evidence *evidence, struct kt_error *err)
{
	for (size_t i = 0; i < evidence->incidents.count; i++)
		if (kt_evidence_is(evidence, evidence->incidents.items[i].kind, "fault"))
			return explain_pinned(evidence, &evidence->incidents.items[i], err);
	if (!evidence->run->program.abrupt_processes && !evidence->incidents.count &&
	    !kt_run_has_lost(evidence->run, "@(times|commands)"))
		return KT_OK;
	struct kt_call call;
	KT_TRY(find_failed_call(evidence, &call, err));
	if (call.name != KT_NULL)
		return explain_call(evidence, &call, err);
	return evidence->watched ? KT_OK : explain_without_errors(evidence, err);
}
