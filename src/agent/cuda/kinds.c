/*
 * Switches the tracing of GPU work.
 *
 * CUPTI times concurrent kernels by adding instructions to them. Counters would count those, and
 * the ones that patch the kernel themselves would read 0. Its other way leaves their code alone and
 * runs them one at a time, but still adds a microsecond and some traffic to their counters. So
 * while a meter runs, kernels are not traced, and it times them itself. Only if some context has
 * launches that no meter times are they traced, in that other way.
 *
 * A replay's kernels are not traced at all: the program's own run has their times.
 */
#include <pthread.h>

#include "agent/cuda/backend.h"
#include "base/scope.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool enabled, replaying;
static _Atomic bool graphs_missed; /* some may have run while kernels were no longer traced */
static int running_meters, untimed_contexts;
static CUpti_ActivityKind kernel_kind = CUPTI_ACTIVITY_KIND_INVALID;

static CUptiResult choose_kernel_kind(void)
{
	CUpti_ActivityKind wanted = !enabled || replaying ? CUPTI_ACTIVITY_KIND_INVALID
				    : !running_meters	  ? CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
				    : untimed_contexts	  ? CUPTI_ACTIVITY_KIND_KERNEL
							  : CUPTI_ACTIVITY_KIND_INVALID;
	if (wanted == kernel_kind)
		return CUPTI_SUCCESS;
	if (kernel_kind != CUPTI_ACTIVITY_KIND_INVALID) {
		graphs_missed = true;
		kt_cupti.cuptiActivityDisable(kernel_kind);
	}
	kernel_kind = wanted;
	if (wanted == CUPTI_ACTIVITY_KIND_INVALID)
		return CUPTI_SUCCESS;
	CUptiResult result = kt_cupti.cuptiActivityEnable(wanted);
	if (result == CUPTI_SUCCESS && !kt_cuda_activity.has_graphs)
		graphs_missed = false;
	return result;
}

/*
 * With CUDA 13.0, a graph that is launched or uploaded after the tracing of kernels has been
 * switched off faults at its first launch after cuptiFinalize. While tracing is still on, it is
 * safe.
 */
bool kt_cuda_kinds_spare_graphs(void)
{
	return !kt_cuda_activity.is_inherited && !(graphs_missed && kt_cuda_activity.has_graphs);
}

void kt_cuda_kinds_forget(void)
{
	pthread_mutex_lock(&lock);
	enabled = false;
	graphs_missed = false;
	kernel_kind = CUPTI_ACTIVITY_KIND_INVALID;
	pthread_mutex_unlock(&lock);
}

CUptiResult kt_cuda_kinds_enable(bool on)
{
	static const CUpti_ActivityKind others[] = { CUPTI_ACTIVITY_KIND_MEMCPY,
						     CUPTI_ACTIVITY_KIND_MEMCPY2,
						     CUPTI_ACTIVITY_KIND_MEMSET,
						     CUPTI_ACTIVITY_KIND_MEMORY2 };
	pthread_mutex_lock(&lock);
	enabled = on;
	CUptiResult result = choose_kernel_kind();
	pthread_mutex_unlock(&lock);
	for (size_t i = 0; i < KT_COUNT(others) && result == CUPTI_SUCCESS; i++)
		result = (on ? kt_cupti.cuptiActivityEnable
			     : kt_cupti.cuptiActivityDisable)(others[i]);
	return result;
}

static void choose_and_unlock(void)
{
	CUptiResult result = choose_kernel_kind();
	pthread_mutex_unlock(&lock);
	if (result != CUPTI_SUCCESS)
		kt_agent_loss("kernels", KT_WIRE_NULL,
			      "CUPTI would not trace kernels beside their counters (%s)",
			      kt_cupti_message(result));
}

void kt_cuda_kinds_note_meter(bool *noted, bool running)
{
	pthread_mutex_lock(&lock);
	running_meters += running - *noted;
	*noted = running;
	choose_and_unlock();
}

void kt_cuda_kinds_note_untimed(bool *noted, bool untimed)
{
	if (*noted == untimed)
		return;
	pthread_mutex_lock(&lock);
	untimed_contexts += untimed - *noted;
	*noted = untimed;
	choose_and_unlock();
}

void kt_cuda_kinds_note_replay(bool running)
{
	pthread_mutex_lock(&lock);
	replaying = running;
	choose_and_unlock();
}
