/*
 * Runs a batch until its meter has seen every wanted dispatch in every pass.
 *
 * A meter takes a stretch of dispatches at a time, and may ask for the same stretch again. So each
 * run measures as many stretches as it can, and plays the rest of the batch unmeasured.
 */
#include <math.h>
#include <stdio.h>

#include "agent/replay/batch.h"
#include "base/scope.h"

enum { MOST_ROUNDS = 256 };

struct player {
	struct kt_replay_batch *batch;
	void *meter;
	size_t pass, round;
	size_t first, end; /* the stretch that is due, as places in batch->dispatches */
	bool measuring;
	double *values; /* a row for each dispatch, and a spare one before them */
};

static void find_stretch(struct player *player, size_t from)
{
	const struct kt_replay_batch *batch = player->batch;
	size_t count = batch->dispatches.count;
	while (from < count && !batch->dispatches.items[from].wanted)
		from++;
	player->first = from;
	player->round = 0;
	player->end =
		batch->whole ? count : KT_MIN(count, from + batch->ops->meter_ops->most_batch);
	while (!batch->whole && player->end > from &&
	       !batch->dispatches.items[player->end - 1].wanted)
		player->end--;
}

static double *row_of(const struct player *player, size_t dispatch)
{
	return player->values + (dispatch + 1) * player->batch->plan->names.list.count;
}

static enum kt_status begin_stretch(struct player *player, struct kt_error *err)
{
	const struct kt_replay_batch *batch = player->batch;
	KT_TRY(batch->ops->wait(batch->device, err));
	KT_TRY(batch->ops->meter_ops->begin(player->meter, player->pass, player->round, err));
	player->measuring = true;
	return KT_OK;
}

static enum kt_status end_stretch(struct player *player, struct kt_error *err)
{
	const struct kt_replay_batch *batch = player->batch;
	const struct kt_pass *pass = &batch->plan->passes.items[player->pass];
	size_t count = batch->whole ? 1 : player->end - player->first;
	bool again = false;
	KT_TRY(batch->ops->wait(batch->device, err));
	player->measuring = false;
	KT_TRY(batch->ops->meter_ops->end(player->meter, count, &again, err));
	if (again)
		return ++player->round < MOST_ROUNDS
			       ? KT_OK
			       : kt_fail(err, KT_DRIVER, "the counters need more than %d passes",
					 MOST_ROUNDS);
	for (size_t i = 0; i < count; i++) {
		if (!batch->dispatches.items[player->first + i].wanted)
			continue;
		KT_TRY(batch->ops->meter_ops->read(player->meter, i, player->values, err));
		for (size_t j = 0; j < pass->places.count; j++)
			row_of(player, player->first + i)[pass->places.items[j]] =
				player->values[j];
	}
	find_stretch(player, player->end);
	return KT_OK;
}

static enum kt_status issue(const struct player *player, const struct kt_batch_command *command,
			    struct kt_error *err)
{
	const struct kt_replay_batch *batch = player->batch;
	const struct kt_meter_ops *meter_ops = batch->ops->meter_ops;
	bool is_bracketed = player->measuring && command->is_dispatch && meter_ops->before_launch;
	if (is_bracketed)
		meter_ops->before_launch(player->meter);
	enum kt_status status = batch->ops->issue(batch->device, command->kept, command->lane, err);
	if (is_bracketed)
		meter_ops->after_launch(player->meter, status == KT_OK);
	return status;
}

static enum kt_status play(struct player *player, struct kt_error *err)
{
	const struct kt_replay_batch *batch = player->batch;
	for (size_t i = 0, dispatch = 0; i < batch->commands.count; i++) {
		const struct kt_batch_command *command = &batch->commands.items[i];
		if (command->is_dispatch && dispatch == player->first)
			KT_TRY(begin_stretch(player, err));
		else if (command->after_all && batch->queues.count > 1)
			KT_TRY(batch->ops->wait(batch->device, err));
		KT_TRY(issue(player, command, err));
		dispatch += command->is_dispatch;
		if (player->measuring &&
		    (batch->whole ? i + 1 == batch->commands.count : dispatch == player->end))
			KT_TRY(end_stretch(player, err));
	}
	return batch->ops->wait(batch->device, err);
}

static enum kt_status run_once(struct player *player, struct kt_error *err)
{
	struct kt_replay_batch *batch = player->batch;
	uint64_t stray_bytes;
	KT_TRY(kt_snapshot_rewind(&batch->snapshot, err));
	batch->passes++;
	enum kt_status status = play(player, err);
	/* Told of no dispatches, a meter stops and forgets the stretch. */
	if (player->measuring)
		batch->ops->meter_ops->end(player->meter, 0, &(bool){ false }, NULL);
	KT_TRY(status);
	KT_TRY(kt_snapshot_verify(&batch->snapshot, &stray_bytes, err));
	if (stray_bytes && !*batch->reason)
		snprintf(
			batch->reason, sizeof batch->reason,
			"a replay left memory unlike the program's own run: the work depends on timing, or on memory that the host changed");
	return KT_OK;
}

static void write_values(const struct player *player)
{
	struct kt_replay_batch *batch = player->batch;
	for (size_t i = 0; i < batch->dispatches.count; i++) {
		struct kt_dispatch dispatch = batch->dispatches.items[i];
		if (!dispatch.wanted)
			continue;
		if (batch->whole) {
			dispatch.name = batch->name;
			dispatch.dispatch_id = batch->first_dispatch_id = kt_agent_next_dispatch();
			dispatch.global[0] = dispatch.block[0] = KT_WIRE_NULL;
		}
		kt_counting_write(batch->plan, &dispatch, row_of(player, i));
		if (batch->whole)
			return;
	}
}

enum kt_status kt_batch_run_passes(struct kt_replay_batch *batch, struct kt_error *err)
{
	size_t dispatches = batch->dispatches.count;
	size_t count = (dispatches + 1) * batch->plan->names.list.count;
	KT_AUTOFREE double *values = KT_TRY_ALLOC(malloc(count * sizeof *values), err);
	for (size_t i = 0; i < count; i++)
		values[i] = NAN;
	batch->dispatches.items[0].wanted |= batch->whole; /* it stands for them all */
	struct player player = { .batch = batch, .values = values };
	KT_TRY(batch->ops->meter(batch->device, dispatches, batch->whole, &player.meter, err));
	for (; player.pass < batch->plan->passes.count; player.pass++)
		for (find_stretch(&player, 0); player.first < dispatches;)
			KT_TRY(run_once(&player, err));
	write_values(&player);
	return KT_OK;
}
