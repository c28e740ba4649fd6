/*
 * Lends CUPTI its buffers.
 *
 * CUPTI withholds a buffer while one record in it is unfinished, and a kill loses what it
 * withholds. So a buffer is sized to hold no more than completes between two flushes.
 */
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

#include "agent/cuda/backend.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/vec.h"

enum {
	LEAST_BYTES = 1 << 10,
	MOST_BYTES = 128 << 10,
	MOST_SPARE = 64,
	MOST_LENT_BYTES = 1 << 30, /* past this CUPTI is refused, and counts what it drops */
};

struct buffer {
	struct buffer *next;
	TAILQ_ENTRY(buffer) in_lent;
	size_t bytes, used_bytes;
	int64_t lent_ns, seen_ns;
	size_t marks; /* when it was lent */
	bool abandoned;
	_Alignas(16) uint8_t data[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *spare; /* zeroed, and of the largest size */
static size_t spare_count;
static struct buffer *returned, **returned_end = &returned;
static TAILQ_HEAD(, buffer) lent = TAILQ_HEAD_INITIALIZER(lent);
static _Atomic size_t next_bytes = LEAST_BYTES, lent_bytes, progress;
static size_t completed_bytes;
static size_t marks, unread_count, marked_count; /* buffers lent; those lent before the last mark */

/* On the program's threads. */
static void lend(uint8_t **data, size_t *bytes, size_t *most_records)
{
	size_t wanted = next_bytes;
	pthread_mutex_lock(&lock);
	struct buffer *buffer = wanted == MOST_BYTES ? spare : NULL;
	if (buffer) {
		spare = buffer->next;
		spare_count--;
	}
	pthread_mutex_unlock(&lock);
	if (!buffer && lent_bytes < MOST_LENT_BYTES &&
	    (buffer = calloc(1, sizeof *buffer + wanted)))
		buffer->bytes = wanted;
	if (buffer) {
		pthread_mutex_lock(&lock);
		buffer->marks = marks;
		buffer->lent_ns = kt_now_ns();
		unread_count++;
		TAILQ_INSERT_TAIL(&lent, buffer, in_lent);
		pthread_mutex_unlock(&lock);
	}
	*data = buffer ? buffer->data : NULL;
	*bytes = buffer ? wanted : 0;
	*most_records = 0;
	lent_bytes += *bytes;
}

/* On any thread. */
static void take_back(CUcontext context, uint32_t stream, uint8_t *data, size_t bytes,
		      size_t used_bytes)
{
	(void)context, (void)stream, (void)bytes;
	if (!data)
		return;
	struct buffer *buffer = (struct buffer *)(data - offsetof(struct buffer, data));
	buffer->used_bytes = used_bytes;
	buffer->seen_ns = kt_now_ns();
	buffer->next = NULL;
	progress++;
	pthread_mutex_lock(&lock);
	if (!buffer->abandoned) {
		TAILQ_REMOVE(&lent, buffer, in_lent);
		*returned_end = buffer;
		returned_end = &buffer->next;
	}
	pthread_mutex_unlock(&lock);
}

CUptiResult kt_cuda_buffers_register(void)
{
	/* Both only spare the program's threads work, so an older CUPTI may refuse them. */
	uint8_t on = 1;
	kt_cupti.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER,
					   &(size_t){ sizeof on }, &on);
	kt_cupti.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER,
					   &(size_t){ sizeof on }, &on);
	return kt_cupti.cuptiActivityRegisterCallbacks(lend, take_back);
}

static void recycle(struct buffer *buffer)
{
	lent_bytes -= buffer->bytes;
	pthread_mutex_lock(&lock);
	unread_count--;
	marked_count -= buffer->marks != marks;
	pthread_mutex_unlock(&lock);
	if (buffer->bytes == MOST_BYTES) {
		memset(buffer->data, 0, buffer->bytes);
		pthread_mutex_lock(&lock);
		if (spare_count < MOST_SPARE) {
			buffer->next = spare;
			spare = KT_TAKE(buffer);
			spare_count++;
		}
		pthread_mutex_unlock(&lock);
	}
	free(buffer);
}

void kt_cuda_buffers_drain(void (*read)(uint8_t *data, size_t bytes, int64_t seen_ns))
{
	pthread_mutex_lock(&lock);
	struct buffer *list = KT_TAKE(returned);
	returned_end = &returned;
	pthread_mutex_unlock(&lock);
	for (struct buffer *next; list; list = next) {
		next = list->next;
		read(list->data, list->used_bytes, list->seen_ns);
		completed_bytes += list->used_bytes;
		recycle(list);
		progress++;
	}
}

static void discard(KT_UNUSED uint8_t *data, KT_UNUSED size_t bytes, KT_UNUSED int64_t seen_ns)
{
}

/* CUPTI keeps one that holds unfinished work. Nothing says that it is done with it, so it leaks. */
void kt_cuda_buffers_forget(void)
{
	pthread_mutex_lock(&lock);
	for (struct buffer *buffer; (buffer = TAILQ_FIRST(&lent));) {
		TAILQ_REMOVE(&lent, buffer, in_lent);
		buffer->abandoned = true;
		unread_count--;
		marked_count -= buffer->marks != marks;
	}
	pthread_mutex_unlock(&lock);
	kt_cuda_buffers_drain(discard); /* their names were CUPTI's memory */
}

/* One that comes back meanwhile stays whole, since only this thread recycles them. */
void kt_cuda_buffers_each_withheld(void (*visit)(const uint8_t *data, size_t bytes,
						 int64_t lent_ns))
{
	KT_AUTO(kt_vec_free) KT_VEC(struct buffer *) buffers = { 0 };
	pthread_mutex_lock(&lock);
	struct buffer *buffer = TAILQ_FIRST(&lent);
	while (buffer && kt_vec_push(&buffers, buffer, NULL) == KT_OK)
		buffer = TAILQ_NEXT(buffer, in_lent);
	pthread_mutex_unlock(&lock);
	for (size_t i = 0; i < buffers.count; i++)
		visit(buffers.items[i]->data, buffers.items[i]->bytes, buffers.items[i]->lent_ns);
}

size_t kt_cuda_buffers_progress(void)
{
	return progress;
}

void kt_cuda_buffers_mark(void)
{
	pthread_mutex_lock(&lock);
	marks++;
	marked_count = unread_count;
	pthread_mutex_unlock(&lock);
}

bool kt_cuda_buffers_withheld(void)
{
	pthread_mutex_lock(&lock);
	bool withheld = marked_count;
	pthread_mutex_unlock(&lock);
	return withheld;
}

void kt_cuda_buffers_adapt(void)
{
	next_bytes = KT_CLAMP(completed_bytes & ~(size_t)7, LEAST_BYTES, MOST_BYTES);
	completed_bytes = 0;
}
