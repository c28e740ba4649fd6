#include "analyze/sweep.h"

#include <string.h>

#include "analyze/pass.h"
#include "analyze/ranks/unmerged.h"

#define ANALYSIS(name, type, free) extern const struct kt_pass kt_pass_##name;
#define FINDING(name) extern const struct kt_pass kt_find_##name;
#include "analyze/passes.def"

static const struct {
	const struct kt_pass *pass;
	size_t result_offset; /* in the summary */
} passes[] = {
#define ANALYSIS(name, type, free) { &kt_pass_##name, offsetof(struct kt_summary, name) },
#define FINDING(name) { &kt_find_##name, 0 },
#include "analyze/passes.def"
};

struct reading {
	struct kt_sweep sweep;
	struct kt_device_clock clock;
	bool scoped;
	int64_t host_to_host;
	void *states[KT_COUNT(passes)];
	struct watcher {
		enum kt_status (*add_work)(void *self, const struct kt_work *work,
					   struct kt_error *err);
		void *state;
	} watchers[KT_COUNT(passes)];
	size_t watcher_count;
};

static void reading_free(struct reading *reading)
{
	for (size_t i = 0; i < KT_COUNT(passes) && reading->states[i]; i++) {
		if (passes[i].pass->close)
			passes[i].pass->close(reading->states[i]);
		free(reading->states[i]);
	}
	kt_device_clock_close(&reading->clock);
	kt_launches_free(&reading->sweep.launches);
	kt_scopes_free(&reading->sweep.scopes);
}

static enum kt_status open_passes(struct reading *reading, struct kt_error *err)
{
	for (size_t i = 0; i < KT_COUNT(passes); i++) {
		const struct kt_pass *pass = passes[i].pass;
		bool watching = pass->add_work;
		reading->states[i] = KT_TRY_ALLOC(calloc(1, pass->state_bytes + 1), err);
		if (pass->open)
			KT_TRY(pass->open(reading->states[i], &reading->sweep, &watching, err));
		if (watching)
			reading->watchers[reading->watcher_count++] =
				(struct watcher){ pass->add_work, reading->states[i] };
	}
	return KT_OK;
}

static enum kt_status add_event(struct reading *reading, const struct kt_event *event,
				struct kt_error *err)
{
	struct kt_sweep *sweep = &reading->sweep;
	if (event->table == KT_TABLE_regions)
		return kt_scopes_add(&sweep->scopes, event, err);
	if (event->table == KT_TABLE_calls) {
		uint32_t scope = 0;
		if (reading->scoped)
			KT_TRY(kt_scopes_find(&sweep->scopes, event, &scope, err));
		return kt_span_is_sound(event->start_ns, event->end_ns)
			       ? kt_launches_add(&sweep->launches, event, scope, err)
			       : KT_OK;
	}
	if (event->activity == KT_COPY && event->name == reading->host_to_host)
		return KT_OK; /* the runtime records it, but no device takes part */
	KT_TRY(kt_device_clock_place(&reading->clock, event, err));
	for (size_t i = 0; i < reading->watcher_count; i++)
		KT_TRY(reading->watchers[i].add_work(reading->watchers[i].state,
						     &reading->clock.work, err));
	kt_device_clock_book(&reading->clock);
	return KT_OK;
}

static enum kt_status add_events(struct reading *reading, struct kt_overruns *overruns,
				 struct kt_error *err)
{
	struct kt_run *run = reading->sweep.run;
	const struct kt_event_table tables[] = {
		{ KT_TABLE_regions },
		{ KT_TABLE_calls, .tallies = &run->calls },
		{ KT_TABLE_kernels, .tallies = &run->kernels, .overruns = overruns },
		{ KT_TABLE_copies, .tallies = &run->copies },
	};
	size_t first = !reading->scoped;
	KT_EACH_EVENT (event, run->capture, tables + first, KT_COUNT(tables) - first, err)
		KT_TRY(add_event(reading, event, err));
	return KT_OK;
}

static enum kt_status note_overruns(struct kt_run *run, const struct kt_overruns *overruns,
				    struct kt_error *err)
{
	kt_run_settle_duration(run);
	const struct kt_overrun *first = overruns->found.items;
	const struct kt_tally *tally = kt_tallies_named(&run->kernels, first->name);
	struct kt_loss_total loss = { "times of kernels", NULL, (int64_t)overruns->found.count,
				      KT_NULL };
	KT_TRY(kt_pool_printf(
		&run->texts, &loss.reason, err,
		"%s runs past %lld later kernels of its stream, so its end cannot be true and is not used%s",
		tally ? tally->label : "a kernel", (long long)first->passed,
		loss.count > 1 ? "; the others are alike" : ""));
	return kt_vec_push(&run->losses, loss, err);
}

/* Should a runtime withhold its kernels in silence, its device would only look idle. */
static enum kt_status note_missing_kernels(struct kt_run *run, struct kt_error *err)
{
	enum { LEAST_LAUNCHES = 16 };
	if (run->kernels.count || run->program.source || run->program.scope ||
	    kt_run_is_incomplete(run))
		return KT_OK;
	int64_t launches = 0;
	KT_EACH_ITEM (const struct kt_tally, call, &run->calls.list)
		launches += kt_call_kind_of(call->name ?: "") == KT_CALL_LAUNCH ? call->count : 0;
	struct kt_loss_total loss = {
		"kernels", "the program's launches were recorded, but no kernel of theirs", KT_NULL,
		KT_NULL
	};
	return launches < LEAST_LAUNCHES ? KT_OK : kt_vec_push(&run->losses, loss, err);
}

static int by_number(const void *left, const void *right)
{
	const struct kt_device_time *a = left, *b = right;
	return KT_ORDER(a->device, b->device);
}

static int largest_first(const void *left, const void *right)
{
	const struct kt_finding *a = left, *b = right;
	return KT_ORDER(b->urgent, a->urgent) ?: KT_ORDER(b->saving_ns, a->saving_ns) ?: strcmp(a->evidence, b->evidence);
}

/*
 * Two rare things show only once they have been got wrong, and then the capture is read `again`: a
 * false end, and a launch so far ahead of its work that its scope was not at hand.
 */
static enum kt_status read_once(struct kt_summary *summary, const struct kt_capture *capture,
				struct kt_overruns *overruns, size_t *recent_calls, bool *again,
				struct kt_error *err)
{
	struct kt_run *run = &summary->run;
	KT_TRY(kt_run_open(run, capture, err));
	KT_AUTO(reading_free)
	struct reading reading = {
		{ run, { capture, *recent_calls }, { kt_capture_find_text(capture, "operator") } },
		{ &run->devices, &reading.sweep.launches, &run->periods },
		kt_tallies_have_kind(&run->regions, "operator") &&
			kt_capture_rows(capture, KT_TABLE_calls),
	};
	reading.host_to_host = kt_capture_find_text(capture, "host_to_host");
	reading.sweep.steps = &summary->steps;
	KT_TRY(kt_device_clock_open(&reading.clock, err));
	KT_TRY(open_passes(&reading, err));
	KT_TRY(add_events(&reading, overruns, err));
	KT_TRY(note_missing_kernels(run, err));
	bool settled = overruns->settled,
	     short_of_calls = reading.scoped && reading.sweep.launches.looked_up;
	KT_TRY(kt_overruns_settle(overruns, capture, err));
	*recent_calls *= short_of_calls ? 8 : 1;
	if ((*again = short_of_calls || (!settled && overruns->found.count)))
		return KT_OK;

	bool stretched = kt_capture_meta(capture, "sync_launches");
	for (size_t i = 0; i < run->replays.count; i++)
		stretched |= run->replays.items[i].most_passes > 1;
	kt_device_clock_finish(&reading.clock, stretched);
	for (size_t i = 0; i < KT_COUNT(passes); i++)
		KT_TRY(passes[i].pass->finish(reading.states[i], run,
					      (char *)summary + passes[i].result_offset, err));
	kt_origins_free(&run->origins);
	kt_vec_sort(&summary->findings, largest_first);
	kt_vec_sort(&run->devices, by_number);
	return overruns->found.count ? note_overruns(run, overruns, err) : KT_OK;
}

enum kt_status kt_summary_read(struct kt_summary *summary, const struct kt_capture *capture,
			       struct kt_error *err)
{
	KT_AUTO(kt_overruns_free) struct kt_overruns overruns = { 0 };
	size_t recent_calls = KT_RECENT_CALLS;
	/* Ranks' calls lie among each other, and a gap whose calls are not at hand is slow to read.
	 */
	for (int64_t ranks = KT_MIN(kt_capture_rows(capture, KT_TABLE_ranks), 16); ranks > 1;
	     ranks /= 2)
		recent_calls *= 2;
	for (bool again = true; again;) {
		kt_summary_free(summary);
		KT_TRY(read_once(summary, capture, &overruns, &recent_calls, &again, err));
	}
	return summary->run.options.totals_every_rank
		       ? kt_unmerged_ranks_add(&summary->ranks, &summary->run,
					       &summary->steps.profile, err)
		       : KT_OK;
}

void kt_summary_free(struct kt_summary *summary)
{
#define ANALYSIS(name, type, free) free(&summary->name);
#define FINDING(name)
#include "analyze/passes.def"
	kt_failure_free(&summary->failure);
	kt_what_if_free(&summary->what_if);
	kt_vec_free(&summary->critical_path.segments);
	kt_vec_free(&summary->findings);
	kt_run_free(&summary->run);
	*summary = (struct kt_summary){ .run.options = summary->run.options };
}
