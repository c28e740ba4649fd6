/*
 * Kernels and copies. The SDK reports each as its completion is seen, before it retires the
 * correlation id, so the time of that callback bounds the work for clock repair.
 */
#include <pthread.h>

#include "agent/launch_stack.h"
#include "agent/rocm/backend.h"
#include "base/clock.h"
#include "base/scope.h"

/*
 * What only the launching thread knows travels in the external correlation id: the HIP stream plus
 * 1 in the low bits, and above them the low bits of the launch time, which span almost five hours.
 */
enum { STREAM_BITS = 20, MOST_UNNAMED = 4096 };

#define REPEATED UINT64_MAX /* in place of those: a replay, which stays out of the trace */

static __thread uint64_t stream_plus_1;
static bool only_counted;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kt_wire_kernel unnamed[MOST_UNNAMED];
static _Atomic size_t unnamed_count;

static void on_stream(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *outer,
		      void *unused)
{
	(void)unused;
	const struct {
		uint64_t size, stream_id;
	} *stream = record.payload;
	if (record.phase == ROCPROFILER_CALLBACK_PHASE_ENTER) {
		outer->value = stream_plus_1;
		stream_plus_1 = KT_ROCM_HAS(stream, stream_id) ? stream->stream_id + 1 : 0;
	} else if (record.phase == ROCPROFILER_CALLBACK_PHASE_EXIT) {
		stream_plus_1 = outer->value;
	}
}

static int on_launch(rocprofiler_thread_id_t thread, rocprofiler_context_id_t context,
		     rocprofiler_external_correlation_id_request_kind_t kind,
		     rocprofiler_tracing_operation_t operation, uint64_t correlation_id,
		     rocprofiler_user_data_t *external, void *unused)
{
	(void)thread, (void)context, (void)operation, (void)unused;
	external->value = REPEATED;
	if (kt_rocm_is_repeating)
		return 0;
	if (kind == ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH)
		kt_launch_stack_record(kt_rocm_correlation(correlation_id));
	external->value = (uint64_t)(kt_rocm_call_start_ns ?: kt_now_ns()) << STREAM_BITS |
			  (stream_plus_1 >> STREAM_BITS ? 0 : stream_plus_1);
	if (kind == ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH)
		atomic_fetch_add_explicit(&kt_agent_page->in_flight, 1, memory_order_relaxed);
	return 0;
}

static struct kt_wire_work work_of(const rocprofiler_callback_tracing_record_t *record,
				   rocprofiler_timestamp_t start, rocprofiler_timestamp_t end)
{
	uint64_t external = record->correlation_id.external.value;
	uint64_t stream = external & ((UINT64_C(1) << STREAM_BITS) - 1);
	int64_t seen_ns = kt_now_ns();
	int64_t waited_ns = (int64_t)((((uint64_t)seen_ns << STREAM_BITS) - (external - stream)) >>
				      STREAM_BITS);
	bool timed = start && end;
	if (!timed)
		kt_agent_loss("times", 1, "rocprofiler-sdk gave no times for the work");
	return (struct kt_wire_work){
		.start_ns = timed ? kt_rocm_time(start) : KT_WIRE_NULL,
		.end_ns = timed ? kt_rocm_time(end) : KT_WIRE_NULL,
		.launch_ns = external ? seen_ns - waited_ns : KT_WIRE_NULL,
		.tid = (int64_t)record->thread_id,
		.seen_ns = seen_ns,
		.correlation_id = kt_rocm_correlation(record->correlation_id.internal),
		.queue = KT_WIRE_NULL,
		.stream = stream ? (int64_t)stream - 1 : KT_WIRE_NULL,
		.graph_id = KT_WIRE_NULL,
		.graph_node_id = KT_WIRE_NULL,
	};
}

static void write_kernel(struct kt_wire_kernel *kernel, const struct kt_rocm_symbol *symbol)
{
	if (!symbol)
		kt_agent_loss("names", 1,
			      "rocprofiler-sdk never reported the kernel's code object");
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	if (thread) {
		kernel->head.value = symbol ? kt_thread_name(thread, &symbol->name) : 0;
		kernel->registers = symbol ? symbol->registers : KT_WIRE_NULL;
		kernel->accum_registers = symbol ? symbol->accum_registers : KT_WIRE_NULL;
		kernel->scalar_registers = symbol ? symbol->scalar_registers : KT_WIRE_NULL;
		kt_thread_write(thread, KT_WIRE_KERNEL, kernel, sizeof *kernel);
	}
	atomic_fetch_sub_explicit(&kt_agent_page->in_flight, 1, memory_order_relaxed);
}

void kt_rocm_work_release(int64_t before_ns)
{
	if (!unnamed_count)
		return;
	pthread_mutex_lock(&lock);
	size_t kept = 0;
	for (size_t i = 0; i < unnamed_count; i++) {
		const struct kt_rocm_symbol *symbol =
			kt_rocm_symbol((uint64_t)unnamed[i].kernel_id);
		if (symbol || unnamed[i].work.seen_ns < before_ns)
			write_kernel(&unnamed[i], symbol);
		else
			unnamed[kept++] = unnamed[i];
	}
	unnamed_count = kept;
	pthread_mutex_unlock(&lock);
}

static bool wait_for_name(const struct kt_wire_kernel *kernel)
{
	pthread_mutex_lock(&lock);
	bool room = unnamed_count < MOST_UNNAMED;
	if (room)
		unnamed[unnamed_count++] = *kernel;
	pthread_mutex_unlock(&lock);
	return room;
}

static void report_short_record(void)
{
	kt_agent_loss("records", 1, "rocprofiler-sdk gave a record too short to read");
}

static void on_dispatch(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *data,
			void *unused)
{
	(void)data, (void)unused;
	const rocprofiler_callback_tracing_kernel_dispatch_data_t *from = record.payload;
	if (record.correlation_id.external.value == REPEATED)
		return;
	bool readable = KT_ROCM_HAS(from, dispatch_info.grid_size);
	bool counted =
		readable && kt_rocm_plan && kt_rocm_was_counted(from->dispatch_info.dispatch_id);
	if (!readable)
		report_short_record();
	if (!readable || (only_counted && !counted)) {
		kt_agent_page->in_flight--;
		return;
	}
	const rocprofiler_kernel_dispatch_info_t *info = &from->dispatch_info;
	struct kt_wire_kernel kernel = {
		.work = work_of(&record, from->start_timestamp, from->end_timestamp),
		.dispatch_id = kt_rocm_tool.dispatch_base + (int64_t)info->dispatch_id,
		.global = { info->grid_size.x, info->grid_size.y, info->grid_size.z },
		.block = { info->workgroup_size.x, info->workgroup_size.y, info->workgroup_size.z },
		.shared_bytes = info->group_segment_size,
		.scratch_bytes = info->private_segment_size,
		.kernel_id = (int64_t)info->kernel_id,
		.counted = counted ? 1 : KT_WIRE_NULL,
	};
	kernel.work.device = kt_rocm_device_number(info->agent_id);
	kernel.work.queue = (int64_t)info->queue_id.handle;
	const struct kt_rocm_symbol *symbol = kt_rocm_symbol(info->kernel_id);
	if (symbol || !wait_for_name(&kernel))
		write_kernel(&kernel, symbol);
}

static enum kt_wire_copy_kind copy_kind(rocprofiler_tracing_operation_t operation, bool same_agent)
{
	switch (operation) {
	case ROCPROFILER_MEMORY_COPY_HOST_TO_HOST:
		return KT_COPY_HOST_TO_HOST;
	case ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE:
		return KT_COPY_HOST_TO_DEVICE;
	case ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST:
		return KT_COPY_DEVICE_TO_HOST;
	case ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE:
		return same_agent ? KT_COPY_DEVICE_TO_DEVICE : KT_COPY_PEER_TO_PEER;
	default:
		return KT_COPY_OTHER;
	}
}

static void on_copy(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *data,
		    void *unused)
{
	(void)data, (void)unused;
	const rocprofiler_callback_tracing_memory_copy_data_t *from = record.payload;
	if (record.phase != ROCPROFILER_CALLBACK_PHASE_EXIT || only_counted ||
	    record.correlation_id.external.value == REPEATED)
		return;
	if (!KT_ROCM_HAS(from, src_agent_id)) {
		report_short_record();
		return;
	}
	struct kt_wire_copy copy = {
		.head.value = copy_kind(record.operation,
					from->src_agent_id.handle == from->dst_agent_id.handle),
		.work = work_of(&record, from->start_timestamp, from->end_timestamp),
		.bytes = KT_ROCM_HAS(from, bytes) ? (int64_t)from->bytes : KT_WIRE_NULL,
		.pageable = KT_WIRE_NULL,
		.source_device = kt_rocm_device_number(from->src_agent_id),
		.target_device = kt_rocm_device_number(from->dst_agent_id),
	};
	copy.work.device =
		copy.head.value == KT_COPY_HOST_TO_DEVICE ? copy.target_device : copy.source_device;
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	if (thread)
		kt_thread_write(thread, KT_WIRE_COPY, &copy, sizeof copy);
}

enum kt_status kt_rocm_work_subscribe(bool counted_only, struct kt_error *err)
{
	only_counted = counted_only;
	rocprofiler_context_id_t context = kt_rocm_tool.recording;
	rocprofiler_tracing_operation_t complete = ROCPROFILER_KERNEL_DISPATCH_COMPLETE;
	KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_configure_callback_tracing_service(
				     context, ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH,
				     &complete, 1, on_dispatch, NULL),
			     "trace kernels", err));
	KT_TRY(kt_rocm_check(
		kt_rocm.rocprofiler_configure_callback_tracing_service(
			context, ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, NULL, 0, on_copy, NULL),
		"trace copies", err));
	rocprofiler_callback_tracing_kind_t streams = kt_rocm_kind("HIP_STREAM");
	if (streams)
		KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_configure_callback_tracing_service(
					     context, streams, NULL, 0, on_stream, NULL),
				     "trace streams", err));
	rocprofiler_external_correlation_id_request_kind_t launches[] = {
		ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH,
		ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY,
	};
	return kt_rocm_check(kt_rocm.rocprofiler_configure_external_correlation_id_request_service(
				     context, launches, KT_COUNT(launches), on_launch, NULL),
			     "report launches", err);
}
