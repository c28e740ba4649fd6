/*
 * Reads the buffers that CUPTI withholds while work in them is unfinished.
 *
 * A forced flush would hand them over, but that work would then never get its times, and it may
 * only be long. Besides, no flush returns while a blocking copy holds the driver's lock. The
 * buffers are the agent's own memory, zeroed before they are lent, so they are read where they lie.
 * A record has all but its times from the start, and a flag in its kind until it is complete.
 *
 * CUPTI promises nothing about them. So they are read only once the collector has seen a stall,
 * from copies, and a record counts only if its name can be read and its times are of this run.
 *
 * Threads: the agent's; and one that stands in for it, under `lock`, while it is held in a flush.
 */
#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "agent/cuda/failure.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/scope.h"

#define HELD_NS (150 * KT_MS)
#define SETTLED_NS (100 * KT_MS)       /* after which CUPTI is no longer writing a record */
#define INCOMPLETE (UINT32_C(1) << 31) /* as CUPTI 13.0 has it */

enum { MOST_KINDS = 128, MOST_RECORD_BYTES = 1024, MOST_BLOCK_THREADS = 1024, MOST_DEVICES = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t flushing_ns; /* since when; 0 outside a flush */
static bool has_stand_in;

static struct kt_pending_list list;
static struct kt_map read_early;	  /* records, by their keys */
static uint16_t record_bytes[MOST_KINDS]; /* by kind; 0 if not known */
static int probe[2];			  /* a pipe, while the buffers are read */

bool kt_cuda_pending_was_read(const CUpti_Activity *record)
{
	uint64_t key = read_early.count ? kt_cuda_activity_outline(record).key : 0;
	if (!key || !kt_map_find(&read_early, key))
		return false;
	kt_map_remove(&read_early, key);
	return true;
}

/* Each release has its own sizes. They show in where it looks for the record after one. */
static void measure_records(void)
{
	static const uint32_t kinds[] = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
					  CUPTI_ACTIVITY_KIND_KERNEL,
					  CUPTI_ACTIVITY_KIND_MEMCPY,
					  CUPTI_ACTIVITY_KIND_MEMCPY2,
					  CUPTI_ACTIVITY_KIND_MEMSET,
					  CUPTI_ACTIVITY_KIND_MEMORY2,
					  CUPTI_ACTIVITY_KIND_MEMORY_POOL,
					  CUPTI_ACTIVITY_KIND_RUNTIME,
					  CUPTI_ACTIVITY_KIND_DRIVER };
	for (size_t at = 0; at < KT_COUNT(kinds); at++) {
		uint32_t kind = kinds[at];
		uint64_t words[2 * MOST_RECORD_BYTES / 8];
		for (size_t i = 0; i < KT_COUNT(words); i++)
			words[i] = kind;
		CUpti_Activity *record = (CUpti_Activity *)words;
		if (kt_cupti.cuptiActivityGetNextRecord((uint8_t *)words, sizeof words, &record) ==
		    CUPTI_SUCCESS)
			record_bytes[kind] = (uint16_t)((uint8_t *)record - (uint8_t *)words);
	}
}

/* The address may be anything. The system refuses to copy from a page that cannot be read. */
static bool is_name(const char *name)
{
	enum { LEAST_PAGE_BYTES = 4096 };
	for (const char *at = name;; at++) {
		if ((at == name || (uintptr_t)at % LEAST_PAGE_BYTES == 0) &&
		    (write(probe[1], at, 1) != 1 || read(probe[0], &(char){ 0 }, 1) != 1))
			return false;
		if (!isgraph((unsigned char)*at))
			return !*at && at > name;
	}
}

static bool is_kernel(const CUpti_ActivityKernel9 *kernel)
{
	int64_t threads = (int64_t)(uint16_t)kernel->blockX * (uint16_t)kernel->blockY *
			  (uint16_t)kernel->blockZ;
	return kernel->deviceId < MOST_DEVICES && kernel->gridX > 0 && kernel->gridY > 0 &&
	       kernel->gridZ > 0 && threads > 0 && threads <= MOST_BLOCK_THREADS && kernel->name &&
	       is_name(kernel->name);
}

static void read_record(const CUpti_Activity *record, bool is_complete, int64_t lent_ns)
{
	struct kt_cuda_outline outline = kt_cuda_activity_outline(record);
	int64_t now_ns = kt_now_ns(), end_ns = (int64_t)outline.end_ns;
	if (outline.is_work && !end_ns)
		kt_cuda_activity_read_one(record, lent_ns, &list);
	else if (is_complete && outline.start_ns && outline.start_ns <= outline.end_ns &&
		 end_ns > lent_ns - KT_SECOND && end_ns < now_ns - SETTLED_NS &&
		 !kt_map_find(&read_early, outline.key) &&
		 kt_map_put(&read_early, outline.key, 0, NULL) == KT_OK)
		kt_cuda_activity_read_one(record, now_ns, NULL);
}

static void read_buffer(const uint8_t *data, size_t bytes, int64_t lent_ns)
{
	if (!record_bytes[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL])
		measure_records();
	for (size_t at = 0, size; at + sizeof(CUpti_Activity) <= bytes; at += size) {
		uint32_t given = __atomic_load_n((const uint32_t *)(data + at), __ATOMIC_ACQUIRE),
			 kind = given & ~INCOMPLETE;
		size = kind < MOST_KINDS ? record_bytes[kind] : 0;
		if (!size || size > MOST_RECORD_BYTES || at + size > bytes)
			return;
		union {
			CUpti_Activity record;
			CUpti_ActivityKernel9 kernel;
			uint8_t bytes[MOST_RECORD_BYTES];
		} copy;
		memcpy(copy.bytes, data + at, size);
		copy.record.kind = kind;
		if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && !is_kernel(&copy.kernel))
			return;
		read_record(&copy.record, given == kind, lent_ns);
	}
}

static void read_withheld(void)
{
	if (pipe2(probe, O_CLOEXEC) != 0)
		return;
	kt_cuda_buffers_each_withheld(read_buffer);
	close(probe[0]);
	close(probe[1]);
}

static void read_forced(uint8_t *data, size_t bytes, int64_t seen_ns)
{
	for (CUpti_Activity *record = NULL;
	     bytes && kt_cupti.cuptiActivityGetNextRecord(data, bytes, &record) == CUPTI_SUCCESS;) {
		struct kt_cuda_outline outline = kt_cuda_activity_outline(record);
		if (outline.is_work && !outline.end_ns)
			kt_cuda_activity_read_one(record, KT_WIRE_NULL, &list);
	}
	kt_cuda_activity_read(data, bytes, seen_ns);
}

static void count_untimed(const char *reason)
{
	if (kt_cuda_activity.untimed)
		kt_agent_loss("times", kt_cuda_activity.untimed, "%s",
			      kt_cuda_activity.faulted
				      ? "they were lost when work on the GPU failed"
				      : reason);
	kt_cuda_activity.untimed = 0;
}

static void *stand_in(void *unused)
{
	for (bool goes_on = true; goes_on;) {
		kt_futex_wait(&kt_agent_page->state, kt_agent_state(), HELD_NS);
		pthread_mutex_lock(&lock);
		if (flushing_ns && kt_now_ns() - flushing_ns > HELD_NS &&
		    kt_pending_effort_of(kt_agent_page->pending_asked) != KT_PENDING_ROUTINE &&
		    kt_pending_begin(&list)) {
			list.standing = KT_PENDING_UNCOLLECTED;
			kt_cuda_buffers_drain(kt_cuda_activity_read);
			read_withheld();
			kt_pending_end(&list);
		}
		goes_on = has_stand_in = kt_agent_state() != KT_STATE_STOPPED;
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

void kt_cuda_pending_note_flush(bool begins)
{
	pthread_mutex_lock(&lock);
	flushing_ns = begins && !kt_cuda_activity.forced ? kt_now_ns() : 0;
	if (flushing_ns && !has_stand_in && kt_agent_recording())
		has_stand_in = kt_agent_spawn(stand_in, KT_WATCH_THREAD);
	pthread_mutex_unlock(&lock);
}

void kt_cuda_pending_after_flush(void)
{
	count_untimed(
		kt_cuda_activity.forced
			? "GPU work had not finished when the process ended; synchronise before exiting"
			: "CUPTI did not time this GPU work, as happens when the GPU's memory is full");
	if (!kt_pending_begin(&list))
		return;
	enum kt_pending_effort effort = kt_pending_effort_of(list.number);
	if (effort == KT_PENDING_LOOKS) {
		read_withheld();
	} else if (effort == KT_PENDING_INSISTS) {
		list.standing = KT_PENDING_WRITTEN;
		kt_cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
		kt_cuda_buffers_drain(read_forced);
		count_untimed(
			"this GPU work was unfinished at a stall or a crash, and CUPTI gave up "
			"its times to name it");
	}
	kt_pending_end(&list);
}
