/*
 * The shortest list that is sure to hold a faulting kernel.
 *
 * A fault loses the times of all the work since the runtime last collected them, so the first
 * kernel without any may be innocent. But work has completed if later work of its queue has times,
 * or if a wait for it succeeded; and what was launched after the fault came to light is innocent.
 */
#include "analyze/failure/evidence.h"
#include "model/each.h"
#include "model/launches.h"
#include "model/waits.h"

struct untimed {
	struct kt_candidate kernel; /* a copy's `name` is its kind */
	bool is_copy, holds_host, to_host;
	int64_t device, queue;
	int64_t launch_ns, launched_ns; /* its call's, or KT_NULL */
	int64_t tid;
	bool by_driver; /* that call is no runtime's */
};

struct search {
	struct kt_evidence *evidence;
	int64_t pid;
	KT_VEC(struct untimed) work;
	struct kt_map last_timed; /* by queue: the greatest correlation id that has times */
	struct kt_map done_ns;	  /* by queue: what was launched before this has completed */
	int64_t first_ns;
};

static void search_free(struct search *search)
{
	kt_vec_free(&search->work);
	kt_map_free(&search->last_timed);
	kt_map_free(&search->done_ns);
}

/* With no queue, it stands for the whole device. */
static uint64_t key_of(int64_t device, int64_t queue)
{
	return (uint64_t)queue * 1021 + (uint64_t)(queue == KT_NULL) * 509 + (uint64_t)device;
}

static int64_t value_of(const struct kt_map *map, uint64_t key)
{
	return (int64_t)kt_map_get(map, key, KT_NULL);
}

static enum kt_status raise_to(struct kt_map *map, uint64_t key, int64_t value,
			       struct kt_error *err)
{
	return value > value_of(map, key) ? kt_map_put(map, key, (uint64_t)value, err) : KT_OK;
}

static enum kt_status add_work(struct search *search, struct untimed work, int64_t end_ns,
			       struct kt_error *err)
{
	return end_ns == KT_NULL ? kt_vec_push(&search->work, work, err)
				 : raise_to(&search->last_timed, key_of(work.device, work.queue),
					    work.kernel.correlation_id, err);
}

static enum kt_status read_work(struct search *search, struct kt_error *err)
{
	const struct kt_capture *capture = search->evidence->capture;
	int64_t to_host = kt_capture_find_text(capture, "device_to_host");
	KT_EACH_ROW (struct kt_kernel, row, capture, KT_WHOLE_TABLE(kernels), err) {
		struct untimed work = {
			{ row->name, row->correlation_id, row->dispatch_id, row->graph_id },
			.device = row->device,
			.queue = row->stream == KT_NULL ? row->queue : row->stream
		};
		if (row->pid == search->pid)
			KT_TRY(add_work(search, work, row->end_ns, err));
	}
	KT_EACH_ROW (struct kt_copy, row, capture, KT_WHOLE_TABLE(copies), err) {
		struct untimed work = { { row->kind, row->correlation_id },
					true,
					row->kind == to_host && row->pageable == 1 &&
						row->graph_id == KT_NULL,
					row->kind == to_host,
					row->device,
					row->stream == KT_NULL ? row->queue : row->stream };
		if (row->pid == search->pid)
			KT_TRY(add_work(search, work, row->end_ns, err));
	}
	return KT_OK;
}

/* Keeps the work after the last of its queue that has times. OpenCL's queues need keep no order. */
static enum kt_status find_launches(struct search *search, bool in_order, struct kt_error *err)
{
	KT_AUTO(kt_launches_free)
	struct kt_launches launches = { search->evidence->capture, KT_RECENT_CALLS };
	size_t kept = 0;
	for (size_t i = 0; i < search->work.count; i++) {
		struct untimed work = search->work.items[i];
		int64_t id = work.kernel.correlation_id;
		if (in_order && id != KT_NULL &&
		    id < value_of(&search->last_timed, key_of(work.device, work.queue)))
			continue;
		const struct kt_launch *launch = NULL;
		if (id != KT_NULL)
			KT_TRY(kt_launches_look_up(&launches, search->pid, id, INT64_MAX, &launch,
						   err));
		work.launch_ns = launch ? launch->start_ns : KT_NULL;
		work.launched_ns = launch ? launch->end_ns : KT_NULL;
		work.tid = launch ? launches.threads.items[launch->thread].tid : KT_NULL;
		work.by_driver =
			launch && kt_evidence_is(search->evidence, launch->name, "cu!(da*)");
		work.holds_host |=
			work.to_host && launch &&
			kt_evidence_is(search->evidence, launch->name, "cu?(da)Memcpy?(DtoH)");
		if (launch)
			search->first_ns = KT_MIN(search->first_ns, launch->start_ns);
		search->work.items[kept++] = work;
	}
	search->work.count = kept;
	return KT_OK;
}

/* `waits` has only those that succeeded. */
static enum kt_status apply_waits(struct search *search, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_waits waits = { 0 };
	KT_AUTO(kt_map_free) struct kt_map records = { 0 }; /* by event: the place of its latest */
	KT_TRY(kt_waits_read(search->evidence->capture, search->pid, search->first_ns, INT64_MAX,
			     &waits, err));
	for (size_t i = 0; i < waits.count; i++) {
		const struct kt_wait *row = &waits.items[i].row;
		enum kt_wait_kind kind = waits.items[i].kind;
		const uint64_t *record = kt_map_find(&records, (uint64_t)row->event);
		if (kind == KT_WAIT_RECORD)
			KT_TRY(kt_map_put(&records, (uint64_t)row->event, i, err));
		if (kind == KT_WAIT_EVENT_SYNC && record)
			row = &waits.items[*record].row;
		else if (kind != KT_WAIT_QUEUE_SYNC && kind != KT_WAIT_DEVICE_SYNC)
			continue;
		if (kind == KT_WAIT_DEVICE_SYNC || row->queue != KT_NULL)
			KT_TRY(raise_to(&search->done_ns, key_of(row->device, row->queue),
					row->time_ns, err));
	}
	return KT_OK;
}

/* A copy to pageable memory, or a blocking one to the host, returns only once it is done. */
static enum kt_status apply_copies(struct search *search, int64_t failed_ns, struct kt_error *err)
{
	KT_EACH_ITEM (const struct untimed, work, &search->work)
		if (work->holds_host && work->launched_ns != KT_NULL &&
		    work->launched_ns < failed_ns)
			KT_TRY(raise_to(&search->done_ns, key_of(work->device, work->queue),
					work->launch_ns, err));
	return KT_OK;
}

/*
 * Under --sync-launches, a launch that returned before the failing one began was waited for. The
 * driver's own calls may be timed as ending before that wait, so another thread's prove nothing.
 */
static enum kt_status apply_synced_launches(struct search *search, int64_t failed_id,
					    struct kt_error *err)
{
	const struct untimed *failed = NULL;
	KT_EACH_ITEM (const struct untimed, work, &search->work)
		failed = work->kernel.correlation_id == failed_id ? work : failed;
	KT_EACH_ITEM (const struct untimed, work, &search->work)
		if (failed && !work->is_copy && work->launched_ns != KT_NULL &&
		    work->launched_ns < failed->launch_ns &&
		    (work->tid == failed->tid || !work->by_driver))
			KT_TRY(raise_to(&search->done_ns, key_of(work->device, work->queue),
					work->launched_ns, err));
	return KT_OK;
}

/*
 * Without errors or `waits`: no launch succeeds once a call has returned a fault, so a wait that
 * one followed succeeded, and one after the last launch did not. A stream's wait does not say which
 * stream, so it counts only where all the work is on one.
 */
static enum kt_status apply_calls(struct search *search, struct kt_call *failed,
				  struct kt_error *err)
{
	struct kt_evidence *evidence = search->evidence;
	const struct untimed *first = search->work.items;
	int64_t last_launch_ns = KT_NULL;
	bool one_device = true, one_queue = true;
	for (const struct untimed *work = first; work < first + search->work.count; work++) {
		one_device &= work->device == first->device;
		one_queue &= one_device && work->queue == first->queue;
		if (!work->is_copy)
			last_launch_ns = KT_MAX(last_launch_ns, work->launch_ns);
	}
	struct kt_cursor_options calls = {
		KT_TABLE_calls, { true, search->first_ns, INT64_MAX, true, search->pid }
	};
	KT_EACH_ROW (struct kt_call, call, evidence->capture, calls, err) {
		const char *name = kt_evidence_text(evidence, call->name);
		if (call->end_ns == KT_NULL || call->start_ns < search->first_ns ||
		    !((one_device && kt_text_matches(name, "cu@(daDevice|Ctx)Synchronize")) ||
		      (one_queue && kt_text_matches(name, "cu?(da)@(StreamSynchronize|Memcpy)"))))
			continue;
		bool is_wait = kt_text_matches(name, "*Synchronize");
		if (call->end_ns <= last_launch_ns && is_wait)
			KT_TRY(raise_to(&search->done_ns, key_of(first->device, KT_NULL),
					call->start_ns, err));
		else if (call->end_ns > last_launch_ns &&
			 (failed->name == KT_NULL || call->start_ns < failed->start_ns))
			*failed = *call;
	}
	return apply_copies(search, last_launch_ns, err);
}

static int by_launch(const void *left, const void *right)
{
	const struct kt_candidate *a = left, *b = right;
	return KT_ORDER(a->correlation_id, b->correlation_id)
		       ?: KT_ORDER(a->dispatch_id, b->dispatch_id);
}

static enum kt_status list_candidates(const struct search *search, int64_t noticed_ns,
				      kt_candidates *candidates, struct kt_error *err)
{
	KT_EACH_ITEM (const struct untimed, work, &search->work) {
		int64_t done_ns =
			KT_MAX(value_of(&search->done_ns, key_of(work->device, work->queue)),
			       value_of(&search->done_ns, key_of(work->device, KT_NULL)));
		bool is_cleared = work->launched_ns != KT_NULL &&
				  (work->launched_ns <= done_ns ||
				   (noticed_ns != KT_NULL && work->launch_ns > noticed_ns));
		if (!work->is_copy && !is_cleared)
			KT_TRY(kt_vec_push(candidates, work->kernel, err));
	}
	kt_vec_sort(candidates, by_launch);
	return KT_OK;
}

enum kt_status kt_unfinished_find(struct kt_evidence *evidence, int64_t pid, int64_t failed_ns,
				  int64_t noticed_ns, int64_t synced_id, kt_candidates *candidates,
				  struct kt_call *wait, struct kt_error *err)
{
	KT_AUTO(search_free) struct search search = { evidence, pid, .first_ns = INT64_MAX };
	bool in_order = kt_capture_find_text(evidence->capture, "OPENCL_API") < 0;
	*wait = kt_call_null;
	KT_TRY(read_work(&search, err));
	KT_TRY(find_launches(&search, in_order, err));
	if (search.first_ns != INT64_MAX && in_order) {
		KT_TRY(apply_waits(&search, err));
		if (synced_id != KT_NULL)
			KT_TRY(apply_synced_launches(&search, synced_id, err));
		KT_TRY(failed_ns == KT_NULL ? apply_calls(&search, wait, err)
					    : apply_copies(&search, failed_ns, err));
	}
	return list_candidates(&search, noticed_ns, candidates, err);
}

enum kt_status kt_unfinished_among(struct kt_evidence *evidence, const struct kt_incident *stall,
				   kt_candidates *candidates, struct kt_error *err)
{
	KT_AUTO(search_free) struct search search = { evidence, stall->pid, .first_ns = INT64_MAX };
	KT_EACH_OF_INCIDENT (row, evidence->pending, stall) {
		struct untimed work = { { row->name, row->correlation_id, KT_NULL, row->graph_id },
					kt_evidence_is(evidence, row->kind, "copy"),
					.device = row->device,
					.queue = row->queue };
		work.to_host =
			work.is_copy && kt_evidence_is(evidence, row->name, "device_to_host");
		if (work.is_copy || kt_evidence_is(evidence, row->kind, "kernel"))
			KT_TRY(kt_vec_push(&search.work, work, err));
	}
	KT_TRY(find_launches(&search, true, err));
	if (search.first_ns != INT64_MAX) {
		KT_TRY(apply_waits(&search, err));
		KT_TRY(apply_copies(&search, stall->end_ns, err));
	}
	return list_candidates(&search, KT_NULL, candidates, err);
}
