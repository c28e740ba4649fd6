#include "analyze/run.h"

#include <string.h>

#include "base/strings.h"
#include "capture/losses.h"
#include "model/totals.h"

/* More than this are read again when asked for. */
enum { MOST_KEPT_REGIONS = 1 << 17 };

void kt_program_read_duration(struct kt_program *program, const struct kt_capture *capture,
			      int64_t work_end_ns)
{
	int64_t min_ns = INT64_MAX, max_ns = work_end_ns, unused_ns = INT64_MIN;
	for (int table = 0; table < KT_TABLE_COUNT; table++)
		kt_capture_time_range(
			capture, table, &min_ns,
			table == KT_TABLE_kernels && work_end_ns != KT_NULL ? &unused_ns : &max_ns);
	program->start_ns = kt_capture_meta_int(capture, "start_ns");
	program->end_ns = kt_capture_meta_int(capture, "end_ns");
	if (program->start_ns == KT_NULL && min_ns <= max_ns)
		program->start_ns = min_ns;
	if (program->end_ns == KT_NULL)
		program->end_ns = max_ns;
	program->duration_ns = kt_span_is_sound(program->start_ns, program->end_ns)
				       ? program->end_ns - program->start_ns
				       : KT_NULL;
}

void kt_run_settle_duration(struct kt_run *run)
{
	int64_t end_ns = KT_NULL;
	for (size_t i = 0; i < run->devices.count; i++)
		end_ns = KT_MAX(end_ns, run->devices.items[i].end_ns);
	kt_program_read_duration(&run->program, run->capture, end_ns);
}

static enum kt_status read_program(struct kt_run *run, struct kt_error *err)
{
	const struct kt_capture *capture = run->capture;
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_process) processes = { 0 };
	KT_TRY(kt_scan_load(capture, KT_TABLE_processes, &processes, err));
	const struct kt_process *first = &kt_process_null;
	const struct kt_process *failed = NULL; /* a job has a program for each rank */
	for (size_t i = processes.count; i--;) {
		if (processes.items[i].parent_pid != KT_NULL)
			continue;
		first = &processes.items[i];
		if (first->exit_status > 0 || first->signal > 0)
			failed = first;
	}
	first = failed ?: first;
	run->program = (struct kt_program){
		.command = kt_capture_meta(capture, "command")
				   ?: kt_capture_text(capture, first->command),
		.source = kt_capture_meta(capture, "source"),
		.scope = kt_capture_meta(capture, "scope"),
		.host = kt_capture_meta(capture, "host") ?: kt_capture_text(capture, first->host),
		.ending = kt_capture_text(capture, first->ending),
		.exit_status = first->exit_status,
		.signal = first->signal,
		.processes = processes.count ? (int64_t)processes.count : KT_NULL,
	};
	for (size_t i = 0; i < processes.count; i++) {
		const char *ending = kt_capture_text(capture, processes.items[i].ending);
		run->program.abrupt_processes += ending && processes.items[i].exit_status &&
						 strcmp(ending, "still running") != 0;
		/* A shell or a linker that was only sampled has no ending. */
		run->program.processes -=
			!ending && !run->program.source && processes.items[i].parent_pid != KT_NULL;
	}
	kt_program_read_duration(&run->program, capture, KT_NULL);
	if (run->program.duration_ns != KT_NULL)
		run->program.unrecorded_ns = kt_gaps_cover_ns(
			kt_periods_gaps(&run->periods,
					run->program.processes == 1 ? first->pid : KT_NULL),
			run->program.start_ns, run->program.end_ns);
	return KT_OK;
}

static enum kt_status read_losses(struct kt_run *run, struct kt_error *err)
{
	const struct kt_capture *capture = run->capture;
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_loss) rows = { 0 };
	KT_AUTO(kt_pool_free) struct kt_pool keys = { 0 };
	KT_TRY(kt_scan_load(capture, KT_TABLE_losses, &rows, err));
	KT_EACH_ITEM (const struct kt_loss, row, &rows) {
		if (kt_loss_is_redundant(kt_capture_text(capture, row->kind)))
			continue;
		int64_t key[] = { row->kind, row->reason, row->count == KT_NULL };
		const char *kind = kt_capture_text(capture, row->kind) ?: "records";
		struct kt_loss_total *loss =
			KT_ITEM_BY_KEY(&run->losses, &keys, key, err,
				       { kind, kt_capture_text(capture, row->reason), 0, row->pid,
					 strstr(kind, "repair") != NULL });
		loss->count = row->count == KT_NULL ? KT_NULL : loss->count + row->count;
		loss->pid = loss->pid == row->pid ? row->pid : KT_NULL;
	}
	return KT_OK;
}

static enum kt_status scan_regions(const struct kt_run *run, struct kt_tallier *tallier,
				   kt_region_visitor *visit, void *self, struct kt_error *err)
{
	const struct kt_capture *capture = run->capture;
	int64_t lock = kt_capture_find_text(capture, "lock"),
		marker = kt_capture_find_text(capture, "marker"),
		range = kt_capture_find_text(capture, "range"),
		mark = kt_capture_find_text(capture, "mark");
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(
		capture, KT_TABLE_regions,
		kt_tally_columns(KT_TABLE_regions) | KT_BIT(region, tid) |
			(lock < 0 ? 0 : KT_BIT(region, id) | KT_BIT(region, unfinished)),
		&scan, err));
	for (struct kt_batch batch = { 1 }; batch.rows;) {
		KT_TRY(kt_scan_next(scan, &batch, err));
		if (tallier)
			KT_TRY(kt_tallier_add(tallier, &batch, err));
		const struct kt_region_columns *rows = &batch.regions;
		for (size_t row = 0; row < batch.rows; row++) {
			int64_t kind = rows->kind[row], start_ns = rows->start_ns[row],
				end_ns = rows->end_ns[row];
			if (!run->options.step && kind != lock && kind != marker && kind != range &&
			    kind != mark &&
			    !(kt_span_is_sound(start_ns, end_ns) &&
			      end_ns - start_ns >= KT_HOST_WORK_NS / 2))
				continue;
			struct kt_region region = { .name = rows->name[row],
						    .kind = kind,
						    .start_ns = start_ns,
						    .end_ns = end_ns,
						    .pid = rows->pid[row],
						    .tid = rows->tid[row],
						    .id = kind == lock ? rows->id[row] : KT_NULL,
						    .unfinished = kind == lock
									  ? rows->unfinished[row]
									  : KT_NULL };
			KT_TRY(visit(self, &region, err));
		}
	}
	return KT_OK;
}

static enum kt_status keep_region(void *self, const struct kt_region *region, struct kt_error *err)
{
	struct kt_run *run = self;
	return run->kept_regions.count < MOST_KEPT_REGIONS
		       ? kt_vec_push(&run->kept_regions, *region, err)
		       : KT_OK;
}

enum kt_status kt_run_each_region(const struct kt_run *run, kt_region_visitor *visit, void *self,
				  struct kt_error *err)
{
	if (run->kept_regions.count == MOST_KEPT_REGIONS)
		return scan_regions(run, NULL, visit, self, err);
	for (size_t i = 0; i < run->kept_regions.count; i++)
		KT_TRY(visit(self, &run->kept_regions.items[i], err));
	return KT_OK;
}

static const char *trouble(const struct kt_capture_health *health)
{
	if (health->damaged_places || (health->finished && health->cut_bytes))
		return "The capture is damaged, and this report covers only its sound parts: see kerntap check.";
	if (health->dropped_segments && !health->finished && !health->recording)
		return "The start of the run was dropped, and the capture was cut short; this report covers what lies between.";
	if (health->dropped_segments)
		return "The start of the run was dropped from the capture; this report covers the rest.";
	if (health->recording)
		return "The capture is still being recorded; this report covers what it holds so far.";
	if (!health->finished)
		return "The capture was cut short; this report covers what it holds up to the cut.";
	return health->unknown_chunks ? "The capture has tables that only a later kerntap can read."
				      : NULL;
}

bool kt_run_lacks_start(const struct kt_run *run)
{
	return run->program.scope || kt_capture_meta(run->capture, "attached_pid");
}

bool kt_run_has_lost(const struct kt_run *run, const char *kinds)
{
	KT_EACH_ITEM (const struct kt_loss_total, loss, &run->losses)
		if (kt_text_matches(loss->kind, kinds))
			return true;
	return false;
}

bool kt_run_is_incomplete(const struct kt_run *run)
{
	bool lost = run->trouble;
	for (size_t i = 0; i < run->losses.count; i++)
		lost |= !run->losses.items[i].repair;
	return lost;
}

enum kt_status kt_run_open(struct kt_run *run, const struct kt_capture *capture,
			   struct kt_error *err)
{
	run->origins.capture = run->capture = capture;
	run->health = *kt_capture_health(capture);
	run->trouble = trouble(&run->health);
	KT_TRY(kt_periods_read(capture, &run->periods, err));
	KT_TRY(read_program(run, err));
	KT_TRY(read_losses(run, err));
	KT_TRY(kt_replay_totals_read(capture, &run->replays, err));
	KT_AUTO(kt_tallier_free)
	struct kt_tallier tallier = { capture, KT_TABLE_regions, &run->regions,
				      .periods = run->periods.gaps.count ? &run->periods : NULL };
	KT_TRY(scan_regions(run, &tallier, keep_region, run, err));
	return kt_tallier_finish(&tallier, false, err);
}

void kt_run_free(struct kt_run *run)
{
	kt_origins_free(&run->origins);
	kt_periods_free(&run->periods);
	kt_vec_free(&run->replays);
	kt_vec_free(&run->losses);
	kt_vec_free(&run->devices);
	kt_tallies_free(&run->kernels);
	kt_tallies_free(&run->copies);
	kt_tallies_free(&run->calls);
	kt_tallies_free(&run->regions);
	kt_vec_free(&run->kept_regions);
	kt_pool_free(&run->texts);
}
