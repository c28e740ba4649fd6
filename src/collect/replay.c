#include "collect/replay.h"

#include <inttypes.h>
#include <regex.h>

#include "collect/drain.h"
#include "collect/probe.h"
#include "wire/replay.h"

struct replays {
	struct kt_map last_ids; /* by pid */
	int64_t declined_dispatches;
};

static enum kt_status read_record(void *self, struct kt_session *session, struct kt_source *source,
				  const struct kt_wire_head *head, struct kt_error *err)
{
	static const char *const kinds[KT_REPLAY_KINDS] = { "kernel", "range" };
	static const char *const statuses[KT_REPLAY_STATUSES] = { "replayed", "declined",
								  "diverged" };
	struct replays *replays = self;
	const struct kt_wire_replay *record = kt_wire_as(struct kt_wire_replay, head);
	if (!record || record->kind >= KT_REPLAY_KINDS || record->status >= KT_REPLAY_STATUSES)
		return kt_drain_damage(session, source, err);
	const uint64_t *last_id = kt_map_find(&replays->last_ids, (uint64_t)source->process->pid);
	struct kt_replay row = {
		.pid = source->process->pid,
		.id = last_id ? (int64_t)*last_id + 1 : 1,
		.name = kt_source_text(source, head->value),
		.reason = kt_source_text(source, record->reason),
		.passes = record->passes,
		.dispatches = record->dispatches,
		.dispatch_id = kt_peer_dispatch_id(source->process, record->dispatch_id),
		.snapshot_bytes = record->snapshot_bytes,
		.spilled_bytes = record->spilled_bytes,
		.snapshot_ns = record->snapshot_ns,
	};
	KT_TRY(kt_map_put(&replays->last_ids, (uint64_t)row.pid, (uint64_t)row.id, err));
	if (record->status == KT_REPLAY_DECLINED)
		replays->declined_dispatches += KT_CLAMP(row.dispatches, 0, INT32_MAX);
	if (record->kind == KT_REPLAY_KERNEL)
		KT_TRY(kt_session_demangle(session, row.name, &row.name, err));
	KT_TRY(kt_writer_text(session->writer, kinds[record->kind], &row.kind, err));
	KT_TRY(kt_writer_text(session->writer, statuses[record->status], &row.status, err));
	return kt_writer_add(session->writer, KT_TABLE_replays, &row, err);
}

static enum kt_status finish(void *self, struct kt_session *session, struct kt_error *err)
{
	const struct replays *replays = self;
	return kt_writer_loss(
		session->writer, KT_NULL, "counters", replays->declined_dispatches,
		"dispatches ran once and lack some or all counters, since their replay was declined",
		err);
}

static void destroy(void *self)
{
	kt_map_free(&((struct replays *)self)->last_ids);
	free(self);
}

static const struct kt_probe_ops ops = {
	.first_kind = KT_WIRE_REPLAY_BASE,
	.kind_count = KT_WIRE_REPLAY_END - KT_WIRE_REPLAY_BASE,
	.record = read_record,
	.finish = finish,
	.destroy = destroy,
};

static enum kt_status check_pattern(const char *text, struct kt_error *err)
{
	regex_t regex;
	int result = regcomp(&regex, text, REG_EXTENDED | REG_NOSUB);
	if (!result) {
		regfree(&regex);
		return KT_OK;
	}
	char cause[128];
	regerror(result, &regex, cause, sizeof cause);
	return kt_fail(err, KT_USAGE, "--replay-marker: '%s' is no regular expression: %s", text,
		       cause);
}

enum kt_status kt_replay_add(struct kt_session *session, const struct kt_replay_request *request,
			     struct kt_error *err)
{
	if (request->marker) {
		KT_TRY(check_pattern(request->marker, err));
		kt_session_option(session, KT_OPTION_REPLAY_MARKER, "%s", request->marker);
	}
	kt_session_option(session, KT_OPTION_REPLAY_RANGES, "%d", request->ranges);
	kt_session_option(session, KT_OPTION_REPLAY_WHOLE, "%d", request->whole);
	if (request->room_bytes != KT_NULL)
		kt_session_option(session, KT_OPTION_REPLAY_ROOM, "%" PRId64, request->room_bytes);
	if (request->spill_bytes != KT_NULL)
		kt_session_option(session, KT_OPTION_REPLAY_SPILL, "%" PRId64,
				  request->spill_bytes);
	struct replays *replays = calloc(1, sizeof *replays);
	return replays ? kt_session_add_probe(session, &ops, replays, err) : kt_fail_memory(err);
}
