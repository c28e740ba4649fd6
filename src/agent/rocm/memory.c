/*
 * Allocations and scratch memory. Only the SDK's buffered records carry their times, so these go
 * through a buffer, which asks to be emptied after every record.
 */
#include <stdio.h>
#include <string.h>

#include "agent/rocm/backend.h"
#include "base/scope.h"

enum { BUFFER_BYTES = 64 << 10 };

static rocprofiler_buffer_id_t buffer;
static bool has_buffer;
static uint64_t drops_reported;

#define ALLOCATION_OF(from)                                        \
	((struct kt_wire_allocation){                              \
		.address = KT_WIRE_NULL,                           \
		.bytes = KT_WIRE_NULL,                             \
		.time_ns = kt_rocm_time((from)->start_timestamp),  \
		.end_ns = kt_rocm_time((from)->end_timestamp),     \
		.device = kt_rocm_device_number((from)->agent_id), \
		.tid = (int64_t)(from)->thread_id,                 \
		.queue = KT_WIRE_NULL,                             \
		.correlation_id = kt_rocm_correlation((from)->correlation_id.internal) })

static bool read_scratch(struct kt_thread *thread,
			 const rocprofiler_buffer_tracing_scratch_memory_record_t *from)
{
	if (!KT_ROCM_HAS(from, flags))
		return false;
	struct kt_wire_allocation allocation = ALLOCATION_OF(from);
	allocation.head.value = kt_thread_text(thread, "scratch");
	allocation.is_free = from->operation != ROCPROFILER_SCRATCH_MEMORY_ALLOC;
	allocation.queue = (int64_t)from->queue_id.handle;
	char flags[16];
	snprintf(flags, sizeof flags, "%u", (unsigned)from->flags);
	allocation.flags = kt_thread_text(thread, flags);
	/* Its size was added after the flags within version 1.0, so the headers may not name it. */
	size_t size_at = offsetof(__typeof__(*from), flags) + sizeof(uint64_t);
	if (!allocation.is_free && from->size >= size_at + sizeof allocation.bytes)
		memcpy(&allocation.bytes, (const char *)from + size_at, sizeof allocation.bytes);
	kt_thread_write(thread, KT_WIRE_ALLOCATION, &allocation, sizeof allocation);
	return true;
}

#if KT_ROCM_BUILT_FOR >= 6
static bool read_allocation(struct kt_thread *thread,
			    const rocprofiler_buffer_tracing_memory_allocation_record_t *from)
{
	if (!KT_ROCM_HAS(from, allocation_size))
		return false;
	struct kt_wire_allocation allocation = ALLOCATION_OF(from);
	bool is_virtual = from->operation == ROCPROFILER_MEMORY_ALLOCATION_VMEM_ALLOCATE ||
			  from->operation == ROCPROFILER_MEMORY_ALLOCATION_VMEM_FREE;
	allocation.is_free = from->operation == ROCPROFILER_MEMORY_ALLOCATION_FREE ||
			     from->operation == ROCPROFILER_MEMORY_ALLOCATION_VMEM_FREE;
	/* A release names neither its agent nor its size. */
	const struct kt_rocm_device *device = kt_rocm_device(from->agent_id);
	allocation.head.value = kt_thread_text(thread, is_virtual	? "virtual"
						       : !device	? NULL
						       : device->is_gpu ? "device"
									: "pinned");
	memcpy(&allocation.address, &from->address, sizeof allocation.address);
	if (!allocation.is_free)
		allocation.bytes = (int64_t)from->allocation_size;
	kt_thread_write(thread, KT_WIRE_ALLOCATION, &allocation, sizeof allocation);
	return true;
}
#endif

static bool read_record(const rocprofiler_record_header_t *header)
{
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	if (!thread || header->category != ROCPROFILER_BUFFER_CATEGORY_TRACING)
		return true;
#if KT_ROCM_BUILT_FOR >= 6
	if (header->kind == ROCPROFILER_BUFFER_TRACING_MEMORY_ALLOCATION)
		return read_allocation(thread, header->payload);
#endif
	return header->kind != ROCPROFILER_BUFFER_TRACING_SCRATCH_MEMORY ||
	       read_scratch(thread, header->payload);
}

/* The SDK empties one buffer at a time. Its count of drops is the total since the start. */
static void on_records(rocprofiler_context_id_t context, rocprofiler_buffer_id_t from,
		       rocprofiler_record_header_t **headers, size_t count, void *unused,
		       uint64_t drops)
{
	(void)context, (void)from, (void)unused;
	int64_t unreadable = 0;
	for (size_t i = 0; i < count; i++)
		unreadable += !read_record(headers[i]);
	if (unreadable)
		kt_agent_loss("allocations", unreadable,
			      "rocprofiler-sdk gave a record too short to read");
	if (drops > drops_reported)
		kt_agent_loss("allocations", (int64_t)(drops - drops_reported),
			      "rocprofiler-sdk dropped them for lack of buffer space");
	drops_reported = drops;
}

enum kt_status kt_rocm_memory_subscribe(struct kt_error *err)
{
	static const rocprofiler_buffer_tracing_kind_t kinds[] = {
		ROCPROFILER_BUFFER_TRACING_SCRATCH_MEMORY,
#if KT_ROCM_BUILT_FOR >= 6
		ROCPROFILER_BUFFER_TRACING_MEMORY_ALLOCATION,
#endif
	};
	KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_create_buffer(
				     kt_rocm_tool.recording, BUFFER_BYTES, 1,
				     ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_records, NULL, &buffer),
			     "create a buffer", err));
	has_buffer = true;
	for (size_t i = 0; i < KT_COUNT(kinds); i++)
		KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_configure_buffer_tracing_service(
					     kt_rocm_tool.recording, kinds[i], NULL, 0, buffer),
				     "trace allocations", err));
	return KT_OK;
}

void kt_rocm_memory_flush(void)
{
	if (has_buffer)
		kt_rocm.rocprofiler_flush_buffer(buffer);
}
