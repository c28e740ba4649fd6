#include "analyze/events.h"

#include <pthread.h>
#include <signal.h>

#include "analyze/role.h"
#include "analyze/tally.h"
#include "capture/ordered.h"

enum { BLOCK_EVENTS = 2048, BLOCKS = 32, THREADED_ROWS = 1 << 19 };

struct stream { /* a table in order of time */
	const struct kt_tally_source *source;
	struct kt_ordered *ordered;
	uint64_t rows_read;
	struct kt_tallier tallier;
	KT_VEC(uint32_t) indexes;	   /* the tally of each row of the batch */
	KT_VEC(uint8_t) roles;		   /* by tally: an activity for kernels, a role for calls */
	KT_VEC(struct kt_event) batch;	   /* and after it, a start that none exceeds */
	const struct kt_event *next, *end; /* equal only when the table has ended */
};

struct block {
	size_t count;
	struct kt_event events[BLOCK_EVENTS];
};

struct kt_events {
	struct kt_summary *summary;
	struct stream kernels, copies, calls;
	int64_t to_device, to_host; /* cells */
	struct block *blocks;	    /* a ring; only the first if there is no thread */

	bool threaded;
	pthread_t thread;
	pthread_mutex_t lock;	/* over the rest */
	pthread_cond_t changed; /* signalled only when there is half a ring to do: waking is slow */
	size_t filled, taken;	/* the caller holds block `taken` - 1 */
	bool ended;		/* set by either side */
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

static void convert_kernels(const struct stream *stream, struct kt_kernel_columns kernels,
			    size_t rows)
{
	struct kt_event *events = stream->batch.items;
	const uint32_t *indexes = stream->indexes.items;
	const uint8_t *roles = stream->roles.items;
	for (size_t row = 0; row < rows; row++)
		events[row] = (struct kt_event){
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

static void convert_calls(const struct stream *stream, struct kt_call_columns calls, size_t rows)
{
	struct kt_event *events = stream->batch.items;
	const uint32_t *indexes = stream->indexes.items;
	const uint8_t *roles = stream->roles.items;
	for (size_t row = 0; row < rows; row++)
		events[row] = (struct kt_event){
			calls.start_ns[row],	  calls.end_ns[row],
			calls.pid[row],		  calls.correlation_id[row],
			.tid = calls.tid[row],	  .name = calls.name[row],
			.activity = KT_HOST_CALL, .role = roles[indexes[row]],
		};
}

static void convert_copies(const struct kt_events *events, struct kt_copy_columns copies,
			   size_t rows)
{
	for (size_t row = 0; row < rows; row++) {
		struct kt_event *event = &events->copies.batch.items[row];
		*event = (struct kt_event){
			copies.start_ns[row],
			copies.end_ns[row],
			copies.pid[row],
			copies.correlation_id[row],
			.device = copies.device[row],
			.bytes = copies.bytes[row],
			.activity = KT_COPY,
			.to_host = copies.kind[row] == events->to_host,
		};
		if (event->to_host || copies.kind[row] == events->to_device)
			event->host_memory = copies.pageable[row] == 1	 ? KT_MEMORY_PAGEABLE
					     : copies.pageable[row] == 0 ? KT_MEMORY_PINNED
									 : KT_MEMORY_UNKNOWN;
	}
}

static enum kt_status refill(const struct kt_events *events, struct stream *stream,
			     struct kt_error *err)
{
	struct kt_batch batch;
	KT_TRY(kt_ordered_next(stream->ordered, &batch, err));
	stream->rows_read += batch.rows;
	KT_TRY(kt_vec_reserve(&stream->indexes, batch.rows, err));
	KT_TRY(kt_vec_reserve(&stream->batch, batch.rows + 1, err));
	KT_TRY(kt_tallier_add(&stream->tallier, stream->source, &batch, stream->indexes.items,
			      err));
	KT_TRY(learn_roles(stream, err));
	if (stream == &events->kernels)
		convert_kernels(stream, batch.kernels, batch.rows);
	else if (stream == &events->calls)
		convert_calls(stream, batch.calls, batch.rows);
	else
		convert_copies(events, batch.copies, batch.rows);
	stream->next = stream->batch.items;
	stream->end = stream->next + batch.rows;
	stream->batch.items[batch.rows].start_ns = INT64_MAX;
	return KT_OK;
}

static enum kt_status stream_open(const struct kt_events *events, struct stream *stream,
				  const struct kt_tally_source *source, uint64_t more_columns,
				  struct kt_tallies *tallies, struct kt_error *err)
{
	const struct kt_capture *capture = events->summary->capture;
	stream->source = source;
	stream->tallier = (struct kt_tallier){ capture, tallies };
	KT_TRY(kt_ordered_open(capture, source->table, kt_tally_columns(source) | more_columns,
			       &stream->ordered, err));
	return refill(events, stream, err);
}

static void stream_close(struct stream *stream)
{
	kt_ordered_close(stream->ordered);
	kt_tallier_free(&stream->tallier);
	kt_vec_free(&stream->indexes);
	kt_vec_free(&stream->roles);
	kt_vec_free(&stream->batch);
}

static enum kt_status stream_finish(struct stream *stream, struct kt_summary *summary,
				    struct kt_error *err)
{
	kt_ordered_close(KT_TAKE(stream->ordered));
	if (stream->rows_read < kt_capture_rows(summary->capture, stream->source->table))
		KT_TRY(kt_tallier_scan(&stream->tallier, stream->source, true, err));
	return kt_tallies_finish(stream->tallier.tallies, summary, err);
}

/* Merges until the block is full or a stream's batch runs out. Returns that stream, or NULL. */
static struct stream *merge(struct kt_events *events, struct block *block)
{
	const struct kt_event *call = events->calls.next, *calls_end = events->calls.end;
	const struct kt_event *kernel = events->kernels.next, *kernels_end = events->kernels.end;
	const struct kt_event *copy = events->copies.next, *copies_end = events->copies.end;
	struct stream *spent = NULL;
	struct kt_event *out = block->events + block->count;
	while (!spent && out < block->events + BLOCK_EVENTS) {
		if (call < calls_end &&
		    call->start_ns <= KT_MIN(kernel->start_ns, copy->start_ns)) {
			*out++ = *call++;
			spent = call == calls_end ? &events->calls : NULL;
		} else if (kernel < kernels_end && kernel->start_ns <= copy->start_ns) {
			*out++ = *kernel++;
			spent = kernel == kernels_end ? &events->kernels : NULL;
		} else if (copy < copies_end) {
			*out++ = *copy++;
			spent = copy == copies_end ? &events->copies : NULL;
		} else {
			break;
		}
	}
	events->calls.next = call;
	events->kernels.next = kernel;
	events->copies.next = copy;
	block->count = (size_t)(out - block->events);
	return spent;
}

static enum kt_status fill(struct kt_events *events, struct block *block, struct kt_error *err)
{
	block->count = 0;
	for (struct stream *spent; (spent = merge(events, block));)
		KT_TRY(refill(events, spent, err));
	return KT_OK;
}

static void *read_ahead(void *argument)
{
	struct kt_events *events = argument;
	for (bool ended = false; !ended;) {
		struct block *block = &events->blocks[events->filled % BLOCKS];
		enum kt_status status = fill(events, block, &events->error);
		pthread_mutex_lock(&events->lock);
		events->status = status;
		events->ended |= status || !block->count;
		events->filled += !events->ended;
		if (events->ended || events->filled - events->taken >= BLOCKS / 2)
			pthread_cond_signal(&events->changed);
		while (!events->ended && events->filled - events->taken >= BLOCKS - 1)
			pthread_cond_wait(&events->changed, &events->lock);
		ended = events->ended;
		pthread_mutex_unlock(&events->lock);
	}
	return NULL;
}

/* Without a thread, the caller fills each block itself. */
static void start_thread(struct kt_events *events)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	events->threaded = pthread_create(&events->thread, NULL, read_ahead, events) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

KT_DEFINE_DROP(events_drop, struct kt_events, kt_events_close)

enum kt_status kt_events_open(struct kt_summary *summary, struct kt_events **out,
			      struct kt_error *err)
{
	const struct kt_capture *capture = summary->capture;
	KT_AUTO(events_drop) struct kt_events *events = malloc(sizeof *events);
	if (!events)
		return kt_fail_memory(err);
	bool large = kt_capture_rows(capture, KT_TABLE_kernels) +
			     kt_capture_rows(capture, KT_TABLE_calls) >=
		     THREADED_ROWS;
	*events = (struct kt_events){
		.summary = summary,
		.to_device = kt_capture_find_text(capture, "host_to_device"),
		.to_host = kt_capture_find_text(capture, "device_to_host"),
		.blocks = calloc(large ? BLOCKS : 1, sizeof *events->blocks),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	if (!events->blocks)
		return kt_fail_memory(err);
	KT_TRY(stream_open(events, &events->kernels, &kt_tally_kernels,
			   KT_BIT(kernel, pid) | KT_BIT(kernel, device) |
				   KT_BIT(kernel, correlation_id),
			   &summary->kernels, err));
	KT_TRY(stream_open(events, &events->copies, &kt_tally_copies,
			   KT_BIT(copy, pid) | KT_BIT(copy, device) | KT_BIT(copy, correlation_id) |
				   KT_BIT(copy, pageable),
			   &summary->copies, err));
	KT_TRY(stream_open(events, &events->calls, &kt_tally_calls,
			   KT_BIT(call, pid) | KT_BIT(call, tid) | KT_BIT(call, correlation_id),
			   &summary->calls, err));
	if (large)
		start_thread(events);
	*out = KT_TAKE(events);
	return KT_OK;
}

void kt_events_close(struct kt_events *events)
{
	if (!events)
		return;
	if (events->threaded) {
		pthread_mutex_lock(&events->lock);
		events->ended = true;
		pthread_cond_signal(&events->changed);
		pthread_mutex_unlock(&events->lock);
		pthread_join(events->thread, NULL);
	}
	stream_close(&events->kernels);
	stream_close(&events->copies);
	stream_close(&events->calls);
	free(events->blocks);
	free(events);
}

/* Leaves `*block` alone at the end. */
static enum kt_status take_block(struct kt_events *events, const struct block **block,
				 struct kt_error *err)
{
	pthread_mutex_lock(&events->lock);
	while (!events->ended && events->taken == events->filled)
		pthread_cond_wait(&events->changed, &events->lock);
	if (events->taken < events->filled)
		*block = &events->blocks[events->taken++ % BLOCKS];
	if (events->filled - events->taken <= BLOCKS / 2)
		pthread_cond_signal(&events->changed);
	enum kt_status status = events->status;
	pthread_mutex_unlock(&events->lock);
	if (status && err)
		*err = events->error;
	return status;
}

enum kt_status kt_events_next(struct kt_events *events, const struct kt_event **first,
			      size_t *count, struct kt_error *err)
{
	const struct block *block = events->threaded ? NULL : events->blocks;
	KT_TRY(events->threaded ? take_block(events, &block, err)
				: fill(events, events->blocks, err));
	*count = block ? block->count : 0;
	if (*count) {
		*first = block->events;
		return KT_OK;
	}
	KT_TRY(stream_finish(&events->kernels, events->summary, err));
	KT_TRY(stream_finish(&events->copies, events->summary, err));
	return stream_finish(&events->calls, events->summary, err);
}
