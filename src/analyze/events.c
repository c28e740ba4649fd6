#include "analyze/events.h"

#include <pthread.h>
#include <signal.h>

#include "analyze/role.h"
#include "analyze/tally.h"
#include "capture/ordered.h"

enum { CALLS, KERNELS, COPIES };
enum { RING_BATCHES = 16, THREADED_ROWS = 1 << 19 };

struct stream { /* a table in order of time */
	const struct kt_tally_source *source;
	struct kt_ordered *ordered;
	uint64_t rows_read;
	int64_t last_ns; /* the last start in its latest batch */
	bool ended;
	struct kt_tallier tallier;
	KT_VEC(uint8_t) roles; /* by tally: an activity for kernels, a role for calls */
};

struct batch {
	int table;
	KT_VEC(struct kt_event) events; /* none at the table's end */
};

struct kt_events {
	struct kt_summary *summary;
	struct batch
		held[KT_EVENT_TABLES]; /* the caller's; it trades a spent one for the ring's next */

	/* The reader's. */
	struct stream streams[KT_EVENT_TABLES];
	int64_t to_device, to_host; /* cells */
	KT_VEC(uint32_t) indexes;   /* the tally of each row of a batch */

	bool threaded;
	pthread_t thread;
	pthread_mutex_t lock;	/* over the rest, but for the batch that is being filled */
	pthread_cond_t changed; /* signalled only when there is half a ring to do: waking is slow */
	struct batch ring[RING_BATCHES];
	size_t filled, taken;
	bool ended; /* set by either side */
	enum kt_status status;
	struct kt_error error;
};

static enum kt_status learn_roles(struct stream *stream, struct kt_error *err)
{
	while (stream->roles.count < stream->tallier.tallies->list.count) {
		struct kt_tally *tally = &stream->tallier.tallies->list.items[stream->roles.count];
		uint8_t role = KT_COMPUTE;
		if (stream->source == &kt_tally_calls) {
			role = kt_role_of_call(tally->name);
		} else if (stream->source == &kt_tally_kernels &&
			   kt_role_is_communication(tally->name)) {
			role = KT_COLLECTIVE;
			tally->kind = "collective";
		}
		KT_TRY(kt_vec_push(&stream->roles, role, err));
	}
	return KT_OK;
}

static void convert_kernels(struct kt_kernel_columns kernels, size_t rows, const uint32_t *indexes,
			    const uint8_t *roles, struct kt_event *out)
{
	for (size_t row = 0; row < rows; row++)
		out[row] = (struct kt_event){
			kernels.start_ns[row],
			kernels.end_ns[row],
			kernels.pid[row],
			kernels.correlation_id[row],
			.device = kernels.device[row],
			.name = kernels.name[row],
			.activity = roles[indexes[row]],
			.counted = kernels.counted[row] == 1,
		};
}

static void convert_calls(struct kt_call_columns calls, size_t rows, const uint32_t *indexes,
			  const uint8_t *roles, struct kt_event *out)
{
	for (size_t row = 0; row < rows; row++)
		out[row] = (struct kt_event){
			calls.start_ns[row],	  calls.end_ns[row],
			calls.pid[row],		  calls.correlation_id[row],
			.tid = calls.tid[row],	  .name = calls.name[row],
			.activity = KT_HOST_CALL, .role = roles[indexes[row]],
		};
}

static void convert_copies(const struct kt_events *events, struct kt_copy_columns copies,
			   size_t rows, struct kt_event *out)
{
	for (size_t row = 0; row < rows; row++) {
		out[row] = (struct kt_event){
			copies.start_ns[row],
			copies.end_ns[row],
			copies.pid[row],
			copies.correlation_id[row],
			.device = copies.device[row],
			.bytes = copies.bytes[row],
			.activity = KT_COPY,
			.to_host = copies.kind[row] == events->to_host,
		};
		if (out[row].to_host || copies.kind[row] == events->to_device)
			out[row].host_memory = copies.pageable[row] == 1   ? KT_MEMORY_PAGEABLE
					       : copies.pageable[row] == 0 ? KT_MEMORY_PINNED
									   : KT_MEMORY_UNKNOWN;
	}
}

static enum kt_status read_batch(struct kt_events *events, int table, struct batch *out,
				 struct kt_error *err)
{
	struct stream *stream = &events->streams[table];
	struct kt_batch batch;
	KT_TRY(kt_ordered_next(stream->ordered, &batch, err));
	KT_TRY(kt_vec_reserve(&events->indexes, batch.rows, err));
	KT_TRY(kt_vec_reserve(&out->events, batch.rows + 1, err));
	KT_TRY(kt_tallier_add(&stream->tallier, stream->source, &batch, events->indexes.items,
			      err));
	KT_TRY(learn_roles(stream, err));
	struct kt_event *items = out->events.items;
	if (table == KERNELS)
		convert_kernels(batch.kernels, batch.rows, events->indexes.items,
				stream->roles.items, items);
	else if (table == CALLS)
		convert_calls(batch.calls, batch.rows, events->indexes.items, stream->roles.items,
			      items);
	else
		convert_copies(events, batch.copies, batch.rows, items);
	items[batch.rows].start_ns = INT64_MAX;
	out->table = table;
	out->events.count = batch.rows;
	stream->rows_read += batch.rows;
	stream->ended = !batch.rows;
	stream->last_ns = items[batch.rows - !stream->ended].start_ns;
	return KT_OK;
}

/* The table whose latest batch the caller will spend first, or -1 when all have ended. */
static int next_table(const struct kt_events *events)
{
	int first = -1;
	for (int table = 0; table < KT_EVENT_TABLES; table++)
		if (!events->streams[table].ended &&
		    (first < 0 || events->streams[table].last_ns < events->streams[first].last_ns))
			first = table;
	return first;
}

static void point_at(struct kt_event_cursor *cursor, const struct batch *batch)
{
	cursor->next[batch->table] = batch->events.items;
	cursor->end[batch->table] = batch->events.items + batch->events.count;
	cursor->spent = false;
}

static enum kt_status stream_open(struct kt_events *events, int table,
				  const struct kt_tally_source *source, uint64_t more_columns,
				  struct kt_tallies *tallies, struct kt_error *err)
{
	const struct kt_capture *capture = events->summary->capture;
	struct stream *stream = &events->streams[table];
	stream->source = source;
	stream->tallier = (struct kt_tallier){ capture, tallies };
	KT_TRY(kt_ordered_open(capture, source->table, kt_tally_columns(source) | more_columns,
			       &stream->ordered, err));
	return read_batch(events, table, &events->held[table], err);
}

static void stream_close(struct stream *stream)
{
	kt_ordered_close(stream->ordered);
	kt_tallier_free(&stream->tallier);
	kt_vec_free(&stream->roles);
}

static enum kt_status stream_finish(struct stream *stream, struct kt_summary *summary,
				    struct kt_error *err)
{
	kt_ordered_close(KT_TAKE(stream->ordered));
	if (stream->rows_read < kt_capture_rows(summary->capture, stream->source->table))
		KT_TRY(kt_tallier_scan(&stream->tallier, stream->source, true, err));
	return kt_tallies_finish(stream->tallier.tallies, summary, err);
}

static void *read_ahead(void *argument)
{
	struct kt_events *events = argument;
	for (bool ended = false; !ended;) {
		int table = next_table(events);
		struct batch *batch = &events->ring[events->filled % RING_BATCHES];
		enum kt_status status =
			table < 0 ? KT_OK : read_batch(events, table, batch, &events->error);
		pthread_mutex_lock(&events->lock);
		events->status = status;
		events->ended |= status || table < 0;
		events->filled += !events->ended;
		if (events->ended || events->filled - events->taken >= RING_BATCHES / 2)
			pthread_cond_signal(&events->changed);
		while (!events->ended && events->filled - events->taken == RING_BATCHES)
			pthread_cond_wait(&events->changed, &events->lock);
		ended = events->ended;
		pthread_mutex_unlock(&events->lock);
	}
	return NULL;
}

/* If it cannot be started, the caller reads each batch itself. */
static void start_thread(struct kt_events *events)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	events->threaded = pthread_create(&events->thread, NULL, read_ahead, events) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void stop_thread(struct kt_events *events)
{
	if (!events->threaded)
		return;
	pthread_mutex_lock(&events->lock);
	events->ended = true;
	pthread_cond_signal(&events->changed);
	pthread_mutex_unlock(&events->lock);
	pthread_join(events->thread, NULL);
	events->threaded = false;
}

enum kt_status kt_events_open(struct kt_summary *summary, struct kt_events **out,
			      struct kt_event_cursor *cursor, struct kt_error *err)
{
	const struct kt_capture *capture = summary->capture;
	KT_AUTO(kt_events_drop) struct kt_events *events = malloc(sizeof *events);
	if (!events)
		return kt_fail_memory(err);
	*events = (struct kt_events){
		.summary = summary,
		.to_device = kt_capture_find_text(capture, "host_to_device"),
		.to_host = kt_capture_find_text(capture, "device_to_host"),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	KT_TRY(stream_open(events, CALLS, &kt_tally_calls,
			   KT_BIT(call, pid) | KT_BIT(call, tid) | KT_BIT(call, correlation_id),
			   &summary->calls, err));
	KT_TRY(stream_open(events, KERNELS, &kt_tally_kernels,
			   KT_BIT(kernel, pid) | KT_BIT(kernel, device) |
				   KT_BIT(kernel, correlation_id),
			   &summary->kernels, err));
	KT_TRY(stream_open(events, COPIES, &kt_tally_copies,
			   KT_BIT(copy, pid) | KT_BIT(copy, device) | KT_BIT(copy, correlation_id) |
				   KT_BIT(copy, pageable),
			   &summary->copies, err));
	for (int table = 0; table < KT_EVENT_TABLES; table++)
		point_at(cursor, &events->held[table]);
	if (kt_capture_rows(capture, KT_TABLE_kernels) + kt_capture_rows(capture, KT_TABLE_calls) >=
	    THREADED_ROWS)
		start_thread(events);
	*out = KT_TAKE(events);
	return KT_OK;
}

void kt_events_close(struct kt_events *events)
{
	if (!events)
		return;
	stop_thread(events);
	for (int table = 0; table < KT_EVENT_TABLES; table++) {
		stream_close(&events->streams[table]);
		kt_vec_free(&events->held[table].events);
	}
	for (size_t i = 0; i < RING_BATCHES; i++)
		kt_vec_free(&events->ring[i].events);
	kt_vec_free(&events->indexes);
	free(events);
}

/* The reader ends before the caller's last batch only if it fails. */
static enum kt_status trade_batch(struct kt_events *events, struct kt_event_cursor *cursor,
				  struct kt_error *err)
{
	pthread_mutex_lock(&events->lock);
	while (!events->ended && events->taken == events->filled)
		pthread_cond_wait(&events->changed, &events->lock);
	enum kt_status status = events->status;
	if (!status) {
		struct batch *slot = &events->ring[events->taken++ % RING_BATCHES], fresh = *slot;
		*slot = events->held[fresh.table];
		events->held[fresh.table] = fresh;
		point_at(cursor, &fresh);
	}
	if (events->filled - events->taken <= RING_BATCHES / 2)
		pthread_cond_signal(&events->changed);
	pthread_mutex_unlock(&events->lock);
	if (status && err)
		*err = events->error;
	return status;
}

enum kt_status kt_events_refill(struct kt_events *events, struct kt_event_cursor *cursor,
				struct kt_error *err)
{
	if (events->threaded)
		return trade_batch(events, cursor, err);
	int table = next_table(events);
	KT_TRY(read_batch(events, table, &events->held[table], err));
	point_at(cursor, &events->held[table]);
	return KT_OK;
}

enum kt_status kt_events_finish(struct kt_events *events, struct kt_error *err)
{
	stop_thread(events);
	for (int table = 0; table < KT_EVENT_TABLES; table++)
		KT_TRY(stream_finish(&events->streams[table], events->summary, err));
	return KT_OK;
}
