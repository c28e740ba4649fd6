#include "agent/opencl/layer.h"

#include <CL/cl_layer.h>

#include "agent/core/step_clock.h"
#include "agent/opencl/drain.h"
#include "agent/opencl/replay.h"
#include "agent/origins/origin.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/scope.h"
#include "base/strings.h"

cl_icd_dispatch kt_cl;
bool kt_cl_syncs_launches;
static cl_icd_dispatch hooks, outer;
static __thread struct kt_cl_call *current_call;
static bool times_steps;

struct kt_cl_call *kt_cl_current_call(void)
{
	return current_call;
}

static void write_call(const char *name, const struct kt_cl_call *call, const char *error)
{
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	if (!thread)
		return;
	struct kt_wire_call record = { .head.value = kt_thread_text(thread, name),
				       .start_ns = call->start_ns,
				       .end_ns = call->end_ns,
				       .tid = thread->tid,
				       .correlation_id = call->correlation_id };
	record.domain = kt_thread_text(thread, "OPENCL_API");
	record.error = (uint16_t)kt_thread_text(thread, error);
	kt_thread_write(thread, KT_WIRE_CALL, &record, sizeof record);
}

/* By name, since some programs make a new handle for each launch. */
static void note_launch(cl_kernel kernel)
{
	char name[256];
	size_t size = 0;
	bool named = kt_cl.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name,
					   &size) == CL_SUCCESS;
	kt_step_clock_launch(named ? kt_hash(name, size) : (uintptr_t)kernel);
}

static bool waits_for_device(size_t slot, intptr_t third_argument)
{
	bool may_block = slot == KT_CL_SLOT(clEnqueueReadBuffer) ||
			 slot == KT_CL_SLOT(clEnqueueReadBufferRect) ||
			 slot == KT_CL_SLOT(clEnqueueReadImage) ||
			 slot == KT_CL_SLOT(clEnqueueMapBuffer) ||
			 slot == KT_CL_SLOT(clEnqueueMapImage);
	return slot == KT_CL_SLOT(clFinish) || slot == KT_CL_SLOT(clWaitForEvents) ||
	       (may_block && (cl_bool)third_argument);
}

static intptr_t time_call(const char *name, size_t slot, KT_CL_WORDS(intptr_t))
{
	struct kt_cl_call call = { 0 }, *enclosing = current_call;
	if (times_steps && kt_agent_start() &&
	    (slot == KT_CL_SLOT(clEnqueueNDRangeKernel) || slot == KT_CL_SLOT(clEnqueueTask)))
		note_launch((cl_kernel)b);
	int64_t wait_ns = times_steps && waits_for_device(slot, c) ? kt_now_ns() : 0;
	current_call = kt_agent_start() && kt_agent_recording() ? &call : NULL;
	if (current_call) {
		call.correlation_id = kt_agent_next_correlation();
		call.start_ns = kt_now_ns();
		if (slot != KT_CL_SLOT(clEnqueueNDRangeKernel) || kt_cl_syncs_launches)
			kt_open_call_begin(name, "OPENCL_API", call.start_ns, call.correlation_id);
	}
	intptr_t result = ((kt_cl_function **)(void *)&hooks)[slot](KT_CL_WORDS());
	const intptr_t words[] = { KT_CL_WORDS() };
	if (current_call) {
		kt_open_call_end();
		call.end_ns = call.end_ns ? call.end_ns : kt_now_ns();
		write_call(name, &call, kt_cl_error_of(name, slot, words, result));
	}
	if ((cl_int)result == CL_MEM_OBJECT_ALLOCATION_FAILURE && kt_starts_with(name, "clEnqueue"))
		kt_cl_note_shortage(name, (cl_command_queue)a);
	kt_cl_waits_note(slot, current_call, words, result);
	current_call = enclosing;
	if (wait_ns)
		kt_step_clock_wait(wait_ns);
	return result;
}

#define USUAL(name)                                                       \
	static intptr_t timed_##name(KT_CL_WORDS(intptr_t))               \
	{                                                                 \
		return time_call(#name, KT_CL_SLOT(name), KT_CL_WORDS()); \
	}
#define OTHER USUAL
#include "agent/opencl/calls.def"
#undef USUAL
#undef OTHER

static const struct {
	size_t offset;
	kt_cl_function *timed;
	bool usual;
} wrappers[] = {
#define USUAL(name) { offsetof(cl_icd_dispatch, name), timed_##name, true },
#define OTHER(name) { offsetof(cl_icd_dispatch, name), timed_##name, false },
#include "agent/opencl/calls.def" /* NOLINT(readability-duplicate-include) */
};

static bool launches_kernel(size_t offset)
{
	return offset == offsetof(cl_icd_dispatch, clEnqueueNDRangeKernel) ||
	       offset == offsetof(cl_icd_dispatch, clEnqueueTask);
}

/* An extension's functions go straight to the driver. Others than this one launch no kernels. */
static void *note_extension(const char *name, void *function)
{
	static _Atomic bool noted;
	if (function && strcmp(name, "clEnqueueCommandBufferKHR") == 0 &&
	    !atomic_exchange(&noted, true))
		kt_agent_loss(
			"commands", KT_WIRE_NULL,
			"the program may use OpenCL's command buffers, whose work is not recorded");
	return function;
}

static void *find_extension(const char *name)
{
	return note_extension(name, kt_cl.clGetExtensionFunctionAddress(name));
}

static void *find_platform_extension(cl_platform_id platform, const char *name)
{
	return note_extension(name, kt_cl.clGetExtensionFunctionAddressForPlatform(platform, name));
}

static void install(void)
{
	hooks = kt_cl;
	hooks.clGetExtensionFunctionAddress = find_extension;
	hooks.clGetExtensionFunctionAddressForPlatform = find_platform_extension;
	kt_cl_hook_queues(&hooks);
	kt_cl_hook_commands(&hooks);
	kt_cl_hook_memory(&hooks);
	kt_cl_hook_counters(&hooks);
	if ((kt_cl_syncs_launches = kt_syncs_launches()))
		kt_cl_hook_drain(&hooks);
	kt_cl_hook_inside(&hooks);

	outer = hooks;
	bool traced = kt_agent_option_int("trace", 1), all = kt_agent_option_int("all_calls", 0);
	times_steps = kt_step_clock_wanted();
	if (traced)
		kt_cl_waits_start();
	for (size_t i = 0; i < KT_COUNT(wrappers); i++)
		if (traced ? wrappers[i].usual || all
			   : kt_cl_counts && launches_kernel(wrappers[i].offset))
			memcpy((char *)&outer + wrappers[i].offset, &wrappers[i].timed,
			       sizeof wrappers[i].timed);
	kt_cl_hook_replay(&outer);
}

KT_EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
			     cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
	enum { ENTRIES = sizeof(cl_icd_dispatch) / sizeof(void *) };
	if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret || !kt_agent_start())
		return CL_INVALID_VALUE;
	if (kt_cl.clFinish) {
		kt_agent_loss(
			"commands", KT_WIRE_NULL,
			"the program uses two copies of the OpenCL loader, and only the first is recorded");
		return CL_INVALID_VALUE;
	}
	*num_entries_ret = KT_MIN(num_entries, ENTRIES);
	memcpy(&kt_cl, target_dispatch, *num_entries_ret * sizeof(void *));
	install();
	kt_origins_start();
	*layer_dispatch_ret = &outer;
	return CL_SUCCESS;
}

/* Newer loaders reject a layer without this. It knows no properties. */
KT_EXPORT cl_int clInitLayerWithProperties(cl_uint num_entries,
					   const cl_icd_dispatch *target_dispatch,
					   cl_uint *num_entries_ret,
					   const cl_icd_dispatch **layer_dispatch_ret,
					   const cl_properties *properties)
{
	return properties && *properties ? CL_INVALID_PROPERTY
					 : clInitLayer(num_entries, target_dispatch,
						       num_entries_ret, layer_dispatch_ret);
}

KT_EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
				void *param_value, size_t *param_value_size_ret)
{
	const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
	if (param_name != CL_LAYER_API_VERSION ||
	    (param_value && param_value_size < sizeof version))
		return CL_INVALID_VALUE;
	if (param_value)
		memcpy(param_value, &version, sizeof version);
	if (param_value_size_ret)
		*param_value_size_ret = sizeof version;
	return CL_SUCCESS;
}
