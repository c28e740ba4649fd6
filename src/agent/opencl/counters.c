/* Runs each counted kernel alone, between the start and the end of its device's meter. */
#include "agent/opencl/counters.h"

#include <string.h>

#include "agent/opencl/drain.h"
#include "base/map.h"
#include "base/scope.h"

bool kt_cl_counts;

static const struct kt_pmc_plan *plan;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* from `before` to `after` */
static struct kt_map rotations;				 /* by device number */

static cl_icd_dispatch next;
static _Atomic bool may_be_busy; /* a command was enqueued, and has not been waited for */
static _Atomic int enqueuing;	 /* calls for commands other than kernels that are under way */

static struct kt_rotation *rotation_of(struct kt_cl_queue *queue)
{
	const uint64_t *known = kt_map_find(&rotations, (uint64_t)queue->device_number);
	if (known)
		return (struct kt_rotation *)*known;
	KT_AUTOFREE struct kt_rotation *rotation = calloc(1, sizeof *rotation);
	if (!rotation || kt_map_put(&rotations, (uint64_t)queue->device_number, (uintptr_t)rotation,
				    NULL) != KT_OK)
		return NULL;
	struct kt_error err = { 0 };
	*rotation = (struct kt_rotation){
		&kt_cl_meter_ops, kt_cl_meter_create(queue->handle, queue->device, plan, &err), plan
	};
	if ((rotation->broken = !rotation->meter))
		kt_agent_loss("counters", KT_WIRE_NULL, "a device's kernels are not counted: %s",
			      err.what);
	return KT_TAKE(rotation);
}

void kt_cl_counting_before(struct kt_cl_counted *counted, struct kt_cl_queue *queue)
{
	/* Callbacks run on the driver's threads, which the holder of the lock may be waiting for.
	 */
	const char *obstacle =
		kt_cl_in_callback() ? "they were launched from an event's callback" : NULL;
	if ((counted->locked = !obstacle))
		pthread_mutex_lock(&lock);
	if (!kt_counting_select(&counted->dispatch))
		return;
	if (!obstacle && kt_cl_has_open_user_events())
		obstacle =
			"a user event was not yet set, so waiting for them could have hung the program";
	while (!obstacle && enqueuing)
		usleep(20);
	struct kt_error err = { 0 };
	if (!obstacle && atomic_exchange(&may_be_busy, false) &&
	    kt_cl_drain(KT_CL_FOR_EVER, &(bool){ false }, &err) != KT_OK) {
		may_be_busy = true;
		obstacle = err.what;
	}
	if (obstacle) {
		kt_agent_loss("counters", 1, "dispatches ran uncounted: %s", obstacle);
		return;
	}
	struct kt_rotation *rotation = rotation_of(queue);
	if (rotation && kt_rotation_before(rotation, &counted->dispatch))
		counted->rotation = rotation;
}

void kt_cl_counting_after(struct kt_cl_counted *counted, cl_int result, cl_event event)
{
	bool ran = counted->rotation && result == CL_SUCCESS &&
		   kt_cl.clWaitForEvents(1, &event) == CL_SUCCESS;
	if (counted->rotation)
		kt_rotation_after(counted->rotation, &counted->dispatch, ran);
	if (!ran) /* before another thread can begin to count */
		may_be_busy = true;
	if (counted->locked)
		pthread_mutex_unlock(&lock);
}

/* A copy runs on the same threads as kernels do, so it waits for one that is being counted. */
static intptr_t enqueue_other(kt_cl_function *function, KT_CL_WORDS(intptr_t))
{
	bool waits = !kt_cl_in_callback();
	if (waits) {
		pthread_mutex_lock(&lock);
		enqueuing++;
		pthread_mutex_unlock(&lock);
	}
	intptr_t result = function(KT_CL_WORDS());
	may_be_busy = true;
	enqueuing -= waits;
	return result;
}

#define USUAL(name)                                                                       \
	static intptr_t noted_##name(KT_CL_WORDS(intptr_t))                               \
	{                                                                                 \
		return enqueue_other((kt_cl_function *)(void *)next.name, KT_CL_WORDS()); \
	}
#define OTHER USUAL
#include "agent/opencl/calls.def"
#undef USUAL

static const struct {
	const char *name;
	size_t offset;
	kt_cl_function *noted;
} wrappers[] = {
#define USUAL(name) { #name, offsetof(cl_icd_dispatch, name), noted_##name },
#include "agent/opencl/calls.def" /* NOLINT(readability-duplicate-include) */
};

void kt_cl_hook_counters(cl_icd_dispatch *hooks)
{
	if (kt_counting_mode() == KT_PASSES_REPLAY || !(plan = kt_counting_plan("perf")))
		return;
	kt_cl_counts = true;
	kt_cl_hook_drain(hooks);
	next = *hooks;
	for (size_t i = 0; i < KT_COUNT(wrappers); i++)
		if (strstr(wrappers[i].name, "Enqueue"))
			memcpy((char *)hooks + wrappers[i].offset, &wrappers[i].noted,
			       sizeof wrappers[i].noted);
	hooks->clEnqueueNDRangeKernel = next.clEnqueueNDRangeKernel;
	hooks->clEnqueueTask = next.clEnqueueTask;
}
