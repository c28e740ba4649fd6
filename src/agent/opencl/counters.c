/* Runs each counted kernel alone, between the start and the end of its device's meter. */
#include "agent/opencl/counters.h"

#include "base/map.h"
#include "base/scope.h"

bool kt_cl_counts;

static const struct kt_pmc_plan *plan;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* from `before` to `after` */
static struct kt_map rotations;				 /* by device number */
static _Atomic int64_t open_user_events;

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
	if (!obstacle && open_user_events)
		obstacle =
			"a user event was not yet set, so waiting for them could have hung the program";
	if (obstacle) {
		kt_agent_loss("counters", 1, "dispatches ran uncounted: %s", obstacle);
		return;
	}
	for (struct kt_cl_queue *other = kt_cl_queue_list(); other; other = other->next)
		kt_cl_pending_wait(other);
	struct kt_rotation *rotation = rotation_of(queue);
	if (rotation && kt_rotation_before(rotation, &counted->dispatch))
		counted->rotation = rotation;
}

void kt_cl_counting_after(struct kt_cl_counted *counted, cl_int result, cl_event event)
{
	if (counted->rotation) {
		bool ran = result == CL_SUCCESS && kt_cl.clWaitForEvents(1, &event) == CL_SUCCESS;
		kt_rotation_after(counted->rotation, &counted->dispatch, ran);
	}
	if (counted->locked)
		pthread_mutex_unlock(&lock);
}

static cl_event create_user_event(cl_context context, cl_int *result)
{
	cl_event event = kt_cl.clCreateUserEvent(context, result);
	open_user_events += event != NULL;
	return event;
}

static cl_int set_user_event_status(cl_event event, cl_int status)
{
	cl_int result = kt_cl.clSetUserEventStatus(event, status);
	open_user_events -= result == CL_SUCCESS;
	return result;
}

static __thread int callback_depth;

bool kt_cl_in_callback(void)
{
	return callback_depth;
}

struct callback {
	void (*function)(cl_event event, cl_int status, void *data);
	void *data;
};

static void run_callback(cl_event event, cl_int status, void *data)
{
	KT_AUTOFREE struct callback *callback = data;
	callback_depth++;
	callback->function(event, status, callback->data);
	callback_depth--;
}

static cl_int set_event_callback(cl_event event, cl_int when,
				 void (*function)(cl_event, cl_int, void *), void *data)
{
	struct callback *callback = function ? malloc(sizeof *callback) : NULL;
	if (!callback)
		return function ? CL_OUT_OF_HOST_MEMORY : CL_INVALID_VALUE;
	*callback = (struct callback){ function, data };
	cl_int result = kt_cl.clSetEventCallback(event, when, run_callback, callback);
	if (result != CL_SUCCESS)
		free(callback);
	return result;
}

void kt_cl_hook_counters(cl_icd_dispatch *hooks)
{
	if (kt_counting_mode() == KT_PASSES_REPLAY || !(plan = kt_counting_plan("perf")))
		return;
	kt_cl_counts = true;
	hooks->clCreateUserEvent = create_user_event;
	hooks->clSetUserEventStatus = set_user_event_status;
	hooks->clSetEventCallback = set_event_callback;
}
