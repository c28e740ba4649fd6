#include <pthread.h>
#include <string.h>

#include "agent/cuda/counters.h"
#include "base/map.h"
#include "base/scope.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kt_map noted; /* correlation id -> twice the dispatch id, plus 1 if it was counted */
static _Atomic bool in_use;

struct kt_dispatch kt_cuda_dispatch_of(const CUpti_CallbackData *call,
				       const struct kt_cuda_launch *launch)
{
	uint32_t ordinal = UINT32_MAX;
	kt_cupti.cuptiGetDeviceId(call->context, &ordinal);
	kt_cuda_devices_announce();
	struct kt_dispatch dispatch = { call->symbolName ? call->symbolName : "(unnamed)",
					kt_agent_next_dispatch(), kt_cuda_device_number(ordinal) };
	for (int i = 0; i < 3; i++) {
		dispatch.global[i] = (int64_t)launch->grid[i] * launch->block[i];
		dispatch.block[i] = launch->block[i];
	}
	return dispatch;
}

void kt_cuda_launch_note(uint32_t correlation, int64_t dispatch_id, bool counted)
{
	in_use = true;
	pthread_mutex_lock(&lock);
	enum kt_status status =
		kt_map_put(&noted, correlation, (uint64_t)dispatch_id * 2 + counted, NULL);
	pthread_mutex_unlock(&lock);
	if (status != KT_OK)
		kt_agent_loss("counters", 1,
			      "a dispatch could not be tied to its counters: out of memory");
}

void kt_cuda_launch_write_untimed(const struct kt_dispatch *dispatch)
{
	KT_AUTO(kt_thread_leave) struct kt_thread *thread = kt_thread_enter();
	if (!thread)
		return;
	struct kt_wire_kernel kernel = { .head.value = kt_thread_text(thread, dispatch->name) };
	kt_wire_clear(&kernel, sizeof kernel);
	kernel.work.tid = thread->tid;
	kernel.work.device = dispatch->device;
	kernel.dispatch_id = dispatch->dispatch_id;
	kernel.counted = 1;
	memcpy(kernel.global, dispatch->global, sizeof kernel.global);
	memcpy(kernel.block, dispatch->block, sizeof kernel.block);
	kt_thread_write(thread, KT_WIRE_KERNEL, &kernel, sizeof kernel);
}

bool kt_cuda_launch_is_profilers(const char *name)
{
	return in_use && name && strcmp(name, "WaitNs") == 0;
}

void kt_cuda_launch_claim(uint32_t correlation, struct kt_wire_kernel *kernel)
{
	uint64_t note = 0;
	if (in_use) {
		pthread_mutex_lock(&lock);
		const uint64_t *found = kt_map_find(&noted, correlation);
		note = found ? *found : 0;
		kt_map_remove(&noted, correlation);
		pthread_mutex_unlock(&lock);
	}
	kernel->dispatch_id = note ? (int64_t)(note / 2) : kt_agent_next_dispatch();
	kernel->counted = note % 2 ? 1 : KT_WIRE_NULL;
}
