#include "analyze/summary_json.h"

/* The head of a member that cannot fail. */
#define WRITER(name)                                                                 \
	enum kt_status kt_summary_json_##name(const struct kt_summary *summary,      \
					      struct kt_json *json, const char *key, \
					      __attribute__((unused)) struct kt_error *err)
/* Most keys are the names of the struct's members. */
#define INT(owner, member) kt_json_int(json, #member, (int64_t)(owner)->member)
#define TEXT(owner, member) kt_json_text(json, #member, (owner)->member)

/* Writes null for KT_NOWHERE. */
static void write_place(const struct kt_place *place, struct kt_json *json, const char *key)
{
	if (place->start_ns == KT_NULL) {
		kt_json_text(json, key, NULL);
		return;
	}
	kt_json_object(json, key);
	INT(place, start_ns);
	INT(place, end_ns);
	INT(place, device);
	INT(place, pid);
	INT(place, tid);
	kt_json_object_end(json);
}

WRITER(program)
{
	const struct kt_program *program = &summary->program;
	kt_json_object(json, key);
	TEXT(program, command);
	TEXT(program, source);
	TEXT(program, host);
	INT(program, start_ns);
	INT(program, end_ns);
	INT(program, duration_ns);
	TEXT(program, ending);
	INT(program, exit_status);
	INT(program, signal);
	INT(program, processes);
	kt_json_object_end(json);
	return KT_OK;
}

WRITER(capture)
{
	const struct kt_capture_health *health = &summary->health;
	kt_json_object(json, key);
	INT(health, version);
	INT(health, file_bytes);
	kt_json_int(json, "dispatches", summary->kernels.count);
	kt_json_bool(json, "finished", health->finished);
	kt_json_bool(json, "recording", health->recording);
	INT(health, cut_bytes);
	INT(health, damaged_places);
	INT(health, unknown_chunks);
	kt_json_object_end(json);
	return KT_OK;
}

static void write_device_times(const struct kt_device_time *device, struct kt_json *json)
{
	bool timed = device->start_ns != KT_NULL;
#define TIME(member) kt_json_int(json, #member, timed ? device->member : KT_NULL)
	TIME(start_ns);
	TIME(end_ns);
	TIME(busy_ns);
	TIME(idle_ns);
	TIME(compute_ns);
	TIME(copy_ns);
	TIME(collective_ns);
	TIME(copy_overlap_ns);
	TIME(collective_overlap_ns);
#undef TIME
	kt_json_array(json, "idle");
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++) {
		const struct kt_idle *idle = &device->idle[cause];
		if (!idle->total_ns)
			continue;
		kt_json_object(json, NULL);
		kt_json_text(json, "cause", kt_cause_names[cause].key);
		kt_json_text(json, "waiting_for", kt_cause_names[cause].words);
		INT(idle, total_ns);
		write_place(&idle->longest, json, "place");
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
}

WRITER(devices)
{
	kt_json_array(json, key);
	for (size_t i = 0; i < summary->devices.count; i++) {
		const struct kt_device_time *device = &summary->devices.items[i];
		kt_json_object(json, NULL);
		INT(device, device);
		TEXT(device, name);
		INT(device, rank);
		INT(device, dispatches);
		INT(device, counted);
		INT(device, copies);
		kt_json_bool(json, "disturbed", device->disturbed);
		write_device_times(device, json);
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	return KT_OK;
}

WRITER(host_work)
{
	kt_json_array(json, key);
	for (size_t i = 0; i < summary->host_work.count; i++) {
		const struct kt_host_work *work = &summary->host_work.items[i];
		kt_json_object(json, NULL);
		TEXT(work, name);
		TEXT(work, kind);
		INT(work, total_ns);
		write_place(&work->longest, json, "place");
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	return KT_OK;
}

static void write_step(const struct kt_step *step, struct kt_json *json, const char *key)
{
	kt_json_object(json, key);
	INT(step, number);
	INT(step, duration_ns);
	INT(step, dispatches);
	INT(step, busy_ns);
	kt_json_object(json, "idle_ns");
	for (int cause = 0; cause < KT_CAUSE_COUNT; cause++)
		kt_json_int(json, kt_cause_names[cause].key, step->idle_ns[cause]);
	kt_json_object_end(json);
	TEXT(step, difference);
	write_place(&step->place, json, "place");
	kt_json_object_end(json);
}

WRITER(steps)
{
	const struct kt_steps *steps = &summary->steps;
	if (!steps->count) {
		kt_json_text(json, key, NULL);
		return KT_OK;
	}
	kt_json_object(json, key);
	INT(steps, count);
	TEXT(steps, source);
	TEXT(steps, name);
	INT(steps, warm_up_count);
	INT(steps, warm_up_ns);
	write_place(&steps->steady, json, "steady");
	write_step(&steps->typical, json, "typical");
	INT(steps, low_ns);
	INT(steps, high_ns);
	INT(steps, slow_count);
	kt_json_array(json, "slowest");
	for (size_t i = 0; i < steps->slowest.count; i++)
		write_step(&steps->slowest.items[i], json, NULL);
	kt_json_array_end(json);
	kt_json_object_end(json);
	return KT_OK;
}

WRITER(findings)
{
	kt_json_array(json, key);
	for (size_t i = 0; i < summary->findings.count; i++) {
		const struct kt_finding *finding = &summary->findings.items[i];
		kt_json_object(json, NULL);
		TEXT(finding, kind);
		TEXT(finding, subject);
		TEXT(finding, evidence);
		TEXT(finding, remedy);
		INT(finding, saving_ns);
		write_place(&finding->place, json, "place");
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	return KT_OK;
}

static enum kt_status write_tallies(const struct kt_summary *summary,
				    const struct kt_tallies *tallies, struct kt_json *json,
				    const char *key)
{
	kt_json_array(json, key);
	for (size_t i = 0; i < tallies->list.count; i++) {
		const struct kt_tally *tally = &tallies->list.items[i];
		kt_json_object(json, NULL);
		TEXT(tally, name);
		TEXT(tally, short_name);
		TEXT(tally, kind);
		INT(tally, count);
		INT(tally, timed);
		INT(tally, total_ns);
		kt_json_real(json, "mean_ns",
			     tally->timed ? (double)tally->total_ns / (double)tally->timed : NAN);
		INT(tally, min_ns);
		INT(tally, max_ns);
		INT(tally, longest_start_ns);
		if (tallies == &summary->kernels) {
			INT(tally, counted);
			kt_json_int(json, "counted_ns", tally->counted_ns ?: KT_NULL);
		}
		if (tallies == &summary->copies)
			INT(tally, bytes);
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	return KT_OK;
}

WRITER(kernels)
{
	return write_tallies(summary, &summary->kernels, json, key);
}

WRITER(copies)
{
	return write_tallies(summary, &summary->copies, json, key);
}

WRITER(calls)
{
	return write_tallies(summary, &summary->calls, json, key);
}

WRITER(regions)
{
	return write_tallies(summary, &summary->regions, json, key);
}

WRITER(replays)
{
	kt_json_array(json, key);
	for (size_t i = 0; i < summary->replays.count; i++) {
		const struct kt_replay_total *total = &summary->replays.items[i];
		kt_json_object(json, NULL);
		TEXT(total, kind);
		TEXT(total, status);
		TEXT(total, reason);
		INT(total, count);
		INT(total, dispatches);
		INT(total, most_passes);
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	return KT_OK;
}

WRITER(losses)
{
	kt_json_array(json, key);
	for (size_t i = 0; i < summary->losses.count; i++) {
		const struct kt_loss_total *loss = &summary->losses.items[i];
		kt_json_object(json, NULL);
		TEXT(loss, kind);
		INT(loss, count);
		TEXT(loss, reason);
		INT(loss, pid);
		kt_json_bool(json, "repair", loss->repair);
		kt_json_object_end(json);
	}
	kt_json_array_end(json);
	return KT_OK;
}

enum kt_status kt_summary_write_json(const struct kt_summary *summary, struct kt_json *json,
				     const char *key, struct kt_error *err)
{
	kt_json_object(json, key);
#define MEMBER(name) KT_TRY(kt_summary_json_##name(summary, json, #name, err));
#include "analyze/members.def"
#undef MEMBER
	kt_json_object_end(json);
	return KT_OK;
}
