#include "agent/cuda/counting.h"

#include <string.h>

#include "base/clock.h"
#include "base/scope.h"

enum { LEAST_REGISTERS = 16 }; /* that a thread is given, and that CUPTI's records show */

/*
 * The meter has times on the GPU's clock. A counted kernel runs within the call that launches it,
 * so that clock is set halfway between the earliest and the latest that fit all their calls.
 */
static void place_rows(struct kt_cuda_counting *counting)
{
	int64_t least_ns = INT64_MIN, most_ns = INT64_MAX, duration_ns;
	for (size_t i = 0; i < counting->rows.count; i++) {
		struct kt_wire_work *work = &counting->rows.items[i].work;
		if (!counting->rows.items[i].dispatch_id ||
		    !kt_cuda_meter_read_times(counting->rotation.meter, i, &work->start_ns,
					      &duration_ns))
			continue;
		work->end_ns = work->start_ns + duration_ns;
		least_ns = KT_MAX(least_ns, work->launch_ns - work->start_ns);
		most_ns = KT_MIN(most_ns, work->seen_ns - work->end_ns);
	}
	for (size_t i = 0; i < counting->rows.count; i++) {
		struct kt_wire_work *work = &counting->rows.items[i].work;
		if (work->start_ns == KT_WIRE_NULL)
			continue;
		int64_t offset_ns = least_ns + KT_MAX(most_ns - least_ns, 0) / 2;
		work->start_ns += offset_ns;
		work->end_ns += offset_ns;
	}
}

static void count_untimed(const struct kt_cuda_counting *counting)
{
	int64_t count = 0;
	for (size_t i = 0; i < counting->rows.count; i++)
		count += counting->rows.items[i].dispatch_id != 0;
	if (count)
		kt_agent_loss(
			"times", count,
			"a graph's kernels cannot be timed while they are counted with CUDA 12, or with counters that patch them");
}

static void write_rows(struct kt_rotation *rotation, bool measured)
{
	struct kt_cuda_counting *counting = (struct kt_cuda_counting *)rotation;
	if (measured && counting->traces)
		place_rows(counting);
	if (measured && counting->traces && !kt_cuda_meter_has_times(rotation->meter))
		count_untimed(counting);
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	for (size_t i = 0; thread && i < counting->rows.count; i++) {
		struct kt_wire_kernel *row = &counting->rows.items[i];
		if (!row->dispatch_id)
			continue;
		row->head.value = kt_thread_text(thread, rotation->batch.items[i].name);
		row->work.seen_ns = kt_now_ns();
		kt_thread_write(thread, KT_WIRE_KERNEL, row, sizeof *row);
	}
	counting->rows.count = 0;
}

void kt_cuda_counting_open(struct kt_cuda_counting *counting, CUcontext context,
			   const struct kt_pmc_plan *plan)
{
	*counting = (struct kt_cuda_counting){
		{ &kt_cuda_meter_ops, NULL, plan, write_rows },
		context,
		kt_agent_option_int("trace", 1),
	};
	if (plan && kt_vec_reserve(&counting->rows, kt_cuda_meter_ops.most_batch, NULL) == KT_OK)
		counting->rotation.meter = kt_cuda_meter_create(context, plan);
	counting->rotation.broken = !counting->rotation.meter;
	if (counting->rotation.meter && counting->traces)
		kt_cuda_meter_add_times(counting->rotation.meter);
}

void kt_cuda_counting_close(struct kt_cuda_counting *counting)
{
	kt_cuda_kinds_note_untimed(&counting->untimed, false);
	kt_rotation_free(&counting->rotation);
	kt_vec_free(&counting->rows);
	kt_vec_free(&counting->nodes);
	*counting = (struct kt_cuda_counting){ 0 };
}

void kt_cuda_counting_stand_aside(struct kt_cuda_counting *counting)
{
	kt_rotation_flush(&counting->rotation);
	kt_cuda_kinds_note_untimed(&counting->untimed, true);
}

void kt_cuda_counting_before(struct kt_cuda_counting *counting, const struct kt_cuda_work *work)
{
	struct kt_rotation *rotation = &counting->rotation;
	const struct kt_dispatch *dispatch = &work->dispatch;
	if (rotation->meter && kt_cuda_meter_is_whole(rotation->meter) != work->whole &&
	    (dispatch->wanted || dispatch->metered)) {
		kt_rotation_reset(rotation);
		kt_cuda_meter_set_whole(rotation->meter, work->whole);
	}
	counting->work = *work;
	counting->metered = rotation->plan && kt_rotation_before(rotation, dispatch);
	/* The records of a graph's nodes could not be tied to their counters. */
	counting->needs_row =
		counting->metered &&
		(counting->traces ? work->graph_id || kt_cuda_meter_has_times(rotation->meter)
				  : dispatch->wanted);
	kt_cuda_kinds_note_untimed(&counting->untimed, !counting->needs_row);
	if (counting->traces && !counting->needs_row && !work->graph_id && kt_agent_recording())
		kt_cuda_launch_note(work->correlation, dispatch->dispatch_id, counting->metered);
	counting->launch_ns = kt_now_ns();
	if (counting->metered)
		rotation->ops->before_launch(rotation->meter);
}

static int64_t attribute_of(CUfunction function, CUfunction_attribute name)
{
	int value;
	return kt_cuda.cuFuncGetAttribute(&value, name, function) == CUDA_SUCCESS ? value
										  : KT_WIRE_NULL;
}

static void describe_code(struct kt_wire_kernel *row, const struct kt_cuda_launch *launch)
{
	/* A launch takes a CUkernel too, which belongs to no context. */
	CUfunction function;
	if (kt_cuda.cuKernelGetFunction(&function, (CUkernel)launch->function) != CUDA_SUCCESS)
		function = launch->function;
	int64_t registers = attribute_of(function, CU_FUNC_ATTRIBUTE_NUM_REGS);
	if (registers == KT_WIRE_NULL)
		return;
	row->registers = KT_MAX(registers, LEAST_REGISTERS);
	row->shared_bytes =
		attribute_of(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + launch->shared_bytes;
	row->scratch_bytes = attribute_of(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
}

static void describe(struct kt_wire_kernel *row, const struct kt_cuda_counting *counting,
		     const struct kt_cuda_launch *launch)
{
	const struct kt_cuda_work *work = &counting->work;
	row->dispatch_id = work->dispatch.dispatch_id;
	row->counted = 1;
	memcpy(row->global, work->dispatch.global, sizeof row->global);
	memcpy(row->block, work->dispatch.block, sizeof row->block);
	row->work.tid = kt_thread_id();
	row->work.device = work->dispatch.device;
	row->work.launch_ns = counting->launch_ns;
	row->work.seen_ns = kt_now_ns();
	row->work.correlation_id = kt_cuda_correlation(work->correlation);
	if (work->graph_id)
		row->work.graph_id = work->graph_id;
	if (work->graph_node_id)
		row->work.graph_node_id = (int64_t)work->graph_node_id;
	uint32_t queue;
	bool per_thread = launch->stream == CU_STREAM_PER_THREAD;
	if (kt_cupti.cuptiGetStreamIdEx(
		    counting->context,
		    per_thread || launch->stream == CU_STREAM_LEGACY ? NULL : launch->stream,
		    per_thread, &queue) == CUPTI_SUCCESS)
		row->work.queue = queue;
	if (launch->function)
		describe_code(row, launch);
}

void kt_cuda_counting_after(struct kt_cuda_counting *counting, const struct kt_cuda_launch *launch,
			    bool launched)
{
	if (!counting->metered)
		return;
	counting->metered = false;
	bool goes_on = kt_cuda_meter_ops.after_launch(counting->rotation.meter, launched);
	if (launched) {
		struct kt_wire_kernel *row = &counting->rows.items[counting->rows.count++];
		*row = (struct kt_wire_kernel){ 0 };
		kt_wire_clear(row, sizeof *row);
		row->dispatch_id = 0;
		if (counting->needs_row)
			describe(row, counting, launch);
	}
	kt_rotation_after(&counting->rotation, &counting->work.dispatch, launched);
	if (counting->work.whole || !goes_on)
		kt_rotation_flush(&counting->rotation);
}
