#include "agent/replay/batch.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/scope.h"

enum { MOST_COMMANDS = 16384, MOST_DRAIN_SECONDS = 20 };

static struct kt_replay_batch *borrow(struct kt_replay_batch *batch)
{
	if (batch->ops->borrow)
		batch->ops->borrow(batch->device);
	return batch;
}

static void give_back(struct kt_replay_batch **batch)
{
	if ((*batch)->ops->give_back)
		(*batch)->ops->give_back((*batch)->device);
}

#define BORROW_DEVICE(batch) KT_AUTO(give_back) struct kt_replay_batch *borrowed_ = borrow(batch)

/* A kernel may be waiting for something that the program will do only after this call. */
static enum kt_status drain(const struct kt_replay_batch *batch, struct kt_error *err)
{
	static bool gave_up; /* and then the same work is not waited for again */
	bool drained = false;
	int64_t patience_ns = gave_up ? KT_MS : MOST_DRAIN_SECONDS * KT_SECOND;
	KT_TRY(batch->ops->drain(batch->device, kt_now_ns() + patience_ns, &drained, err));
	gave_up = !drained;
	return drained ? KT_OK
		       : kt_fail(err, KT_UNAVAILABLE, "the device was still busy after %d seconds",
				 MOST_DRAIN_SECONDS);
}

/* Its work would be counted as the batch's. An answer of the collector's lasts for a second. */
static enum kt_status check_other_processes(const struct kt_replay_batch *batch,
					    struct kt_error *err)
{
	static int64_t device_number, stale_ns, others;
	if (batch->device_number != device_number || kt_now_ns() >= stale_ns) {
		KT_AUTO(kt_agent_answer_free) struct kt_agent_answer answer;
		device_number = batch->device_number;
		kt_agent_ask(KT_REQUEST_OTHER_PROCESSES, &device_number, sizeof device_number,
			     10 * KT_SECOND, &answer);
		others = answer.value;
		stale_ns = kt_now_ns() + KT_SECOND;
	}
	return others > 0
		       ? kt_fail(err, KT_UNAVAILABLE,
				 "another process was using the device; --replay-shared-device replays all the same")
		       : KT_OK;
}

static enum kt_status cover_new_memory(struct kt_replay_batch *batch, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_replay_regions regions = { 0 };
	KT_TRY(batch->ops->list(batch->device, &regions, err));
	if (!regions.count)
		return KT_OK;
	int64_t began_ns = kt_now_ns();
	KT_TRY(kt_snapshot_cover(&batch->snapshot, &regions, err));
	batch->snapshot_ns += kt_now_ns() - began_ns;
	return KT_OK;
}

static enum kt_status find_lane(struct kt_replay_batch *batch, const void *queue, uint8_t *lane,
				struct kt_error *err)
{
	for (*lane = 0; *lane < batch->queues.count; ++*lane)
		if (batch->queues.items[*lane] == queue)
			return KT_OK;
	if (*lane == KT_REPLAY_LANES)
		return kt_fail(err, KT_UNAVAILABLE, "it uses more than %d queues", KT_REPLAY_LANES);
	return kt_vec_push(&batch->queues, queue, err);
}

static enum kt_status prepare(struct kt_replay_batch *batch, const struct kt_replay_call *call,
			      struct kt_batch_command *command, struct kt_error *err)
{
	KT_TRY(kt_vec_reserve(&batch->commands, batch->commands.count + 1, err));
	KT_TRY(kt_vec_reserve(&batch->dispatches, batch->dispatches.count + 1, err));
	if (!batch->open)
		KT_TRY(check_other_processes(batch, err));
	/* What this copies from the host may be what an earlier copy has yet to bring there. */
	if (call->effect == KT_EFFECT_WRITE && batch->reading) {
		KT_TRY(drain(batch, err));
		batch->reading = false;
	}
	size_t bytes = 0;
	KT_TRY(call->keep(call, &command->kept, &bytes, err));
	if (batch->commands.count == MOST_COMMANDS ||
	    batch->kept_bytes + bytes > KT_REPLAY_MOST_KEPT_BYTES)
		return kt_fail(err, KT_UNAVAILABLE,
			       "it has more than %d commands, or %d MiB of arguments and copies",
			       MOST_COMMANDS, KT_REPLAY_MOST_KEPT_BYTES >> 20);
	batch->kept_bytes += bytes;

	bool first = !batch->open;
	batch->open = true;
	if (first)
		KT_TRY(batch->ops->open(batch->device, err));
	/* If the queues take turns in the program's own run, they can do so in a replay. */
	if (first || (!batch->whole && call->queue != batch->last_queue))
		KT_TRY(drain(batch, err));
	if (batch->whole)
		KT_TRY(find_lane(batch, call->queue, &command->lane, err));
	return cover_new_memory(batch, err);
}

enum kt_status kt_batch_add(struct kt_replay_batch *batch, const struct kt_replay_call *call,
			    struct kt_error *err)
{
	if (!batch->open) {
		batch->snapshot = (struct kt_snapshot){ call->ops, call->device };
		batch->ops = call->ops;
		batch->device = call->device;
		batch->plan = call->plan;
		batch->device_number = call->dispatch.device;
	} else if (call->device != batch->device) {
		return kt_fail(err, KT_UNAVAILABLE, "it uses a second device or context");
	}
	BORROW_DEVICE(batch);
	struct kt_batch_command command = { .is_dispatch = call->effect == KT_EFFECT_DISPATCH };
	enum kt_status status = prepare(batch, call, &command, err);
	if (status != KT_OK) {
		if (command.kept)
			batch->ops->discard(command.kept);
		return status;
	}
	command.after_all = batch->joins_queues || call->joins_queues;
	batch->joins_queues = call->joins_queues;
	batch->last_queue = call->queue;
	batch->commands.items[batch->commands.count++] = command;
	if (command.is_dispatch) {
		batch->dispatches.items[batch->dispatches.count++] = call->dispatch;
		batch->wanted += call->dispatch.wanted;
		kt_agent_page->in_batch += call->dispatch.wanted;
	}
	return KT_OK;
}

void kt_batch_retract(struct kt_replay_batch *batch)
{
	const struct kt_batch_command *command = &batch->commands.items[--batch->commands.count];
	batch->ops->discard(command->kept);
	batch->joins_queues = true;
	batch->last_queue = NULL;
	if (!command->is_dispatch)
		return;
	bool wanted = batch->dispatches.items[--batch->dispatches.count].wanted;
	batch->wanted -= wanted;
	kt_agent_page->in_batch -= wanted;
	batch->seen--;
}

static void release(struct kt_replay_batch *batch)
{
	if (batch->open) {
		BORROW_DEVICE(batch);
		/* Newest first, which is where a driver's lists begin. */
		for (size_t i = batch->commands.count; i--;)
			batch->ops->discard(batch->commands.items[i].kept);
		kt_snapshot_free(&batch->snapshot);
		if (batch->ops->close)
			batch->ops->close(batch->device);
	}
	kt_vec_free(&batch->commands);
	kt_vec_free(&batch->dispatches);
	kt_vec_free(&batch->queues);
	kt_agent_page->in_batch -= batch->wanted;
	batch->wanted = 0;
	batch->open = false;
}

void kt_batch_decline(struct kt_replay_batch *batch, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (!*batch->reason)
		vsnprintf(batch->reason, sizeof batch->reason, format, arguments);
	va_end(arguments);
	release(batch);
}

void kt_batch_check(struct kt_replay_batch *batch)
{
	struct kt_error err = { 0 };
	if (batch->open && batch->ops->check(batch->device, &err) != KT_OK)
		kt_batch_decline(batch, "%s", err.what);
}

static enum kt_status replay(struct kt_replay_batch *batch, struct kt_error *err)
{
	BORROW_DEVICE(batch);
	KT_TRY(drain(batch, err));
	KT_TRY(batch->ops->check(batch->device, err));
	KT_TRY(check_other_processes(batch, err));
	KT_TRY(kt_snapshot_seal(&batch->snapshot, err));

	enum kt_status status = kt_batch_run_passes(batch, err);
	struct kt_error fault = { 0 };
	if (status == KT_OK && batch->ops->check(batch->device, &fault) != KT_OK)
		snprintf(batch->reason, sizeof batch->reason, "during a replay, %.256s",
			 fault.what);
	if (batch->ops->wait(batch->device, &fault) == KT_OK &&
	    kt_snapshot_restore(&batch->snapshot, &fault) == KT_OK)
		return status;
	kt_agent_loss(
		"replays", KT_WIRE_NULL,
		"memory could not be restored after replaying %s, so do not trust the program's results: %s",
		batch->name, fault.what);
	return kt_fail(err, KT_DRIVER, "memory could not be restored: %s", fault.what);
}

static void write_row(const struct kt_replay_batch *batch, enum kt_replay_status status)
{
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	if (!thread)
		return;
	bool saved = batch->snapshot_ns;
	struct kt_wire_replay row = {
		.head.value = kt_thread_text(thread, batch->name),
		.kind = batch->kind,
		.status = status,
		.passes = 1 + batch->passes,
		.dispatches = batch->seen,
		.dispatch_id = batch->first_dispatch_id ? batch->first_dispatch_id : KT_WIRE_NULL,
		.snapshot_bytes = saved ? (int64_t)batch->snapshot.saved_bytes : KT_WIRE_NULL,
		.spilled_bytes = saved ? (int64_t)batch->snapshot.host_bytes : KT_WIRE_NULL,
		.snapshot_ns = saved ? batch->snapshot_ns : KT_WIRE_NULL,
	};
	row.reason = kt_thread_text(thread, *batch->reason ? batch->reason : NULL);
	kt_thread_write(thread, KT_WIRE_REPLAY, &row, sizeof row);
}

void kt_batch_finish(struct kt_replay_batch *batch)
{
	enum kt_replay_status status = KT_REPLAY_DECLINED;
	struct kt_error err = { 0 };
	if (!batch->wanted) {
		kt_batch_decline(batch, batch->seen ? "none of its dispatches was to be counted"
						    : "it holds no dispatch");
	} else if (replay(batch, &err) != KT_OK) {
		*batch->reason = '\0';
		kt_batch_decline(batch, "%s%s%s", err.what, *err.hint ? "; " : "", err.hint);
	} else {
		status = *batch->reason ? KT_REPLAY_DIVERGED : KT_REPLAY_REPLAYED;
		release(batch);
	}
	write_row(batch, status);
}
