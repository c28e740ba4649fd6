#include "agent/opencl/queues.h"

#include <string.h>

#include "base/clock.h"
#include "base/scope.h"

static pthread_mutex_t adopt_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct kt_cl_queue *) queues;
static int64_t last_number;

struct kt_cl_queue *kt_cl_queue_list(void)
{
	return queues;
}

cl_command_queue kt_cl_queue_retain(struct kt_cl_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	cl_command_queue handle = queue->handle;
	if (handle)
		kt_cl.clRetainCommandQueue(handle);
	pthread_mutex_unlock(&queue->lock);
	return handle;
}

static struct kt_cl_queue *find_known(cl_command_queue handle)
{
	struct kt_cl_queue *queue = handle ? queues : NULL;
	while (queue && queue->handle != handle)
		queue = queue->next;
	return queue;
}

static struct kt_cl_queue *vacant_queue(void)
{
	for (struct kt_cl_queue *queue = queues; queue; queue = queue->next)
		if (!queue->handle && !queue->waiting)
			return queue;
	struct kt_cl_queue *queue = calloc(1, sizeof *queue);
	if (queue) {
		queue->lock = queue->collect_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
		queue->next = queues;
		queues = queue;
	}
	return queue;
}

struct kt_cl_queue *kt_cl_queue_find(cl_command_queue handle)
{
	struct kt_cl_queue *queue = find_known(handle);
	cl_device_id device;
	cl_command_queue_properties properties;
	if (queue ||
	    kt_cl.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof device, &device, NULL) !=
		    CL_SUCCESS ||
	    kt_cl.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof properties, &properties,
					NULL) != CL_SUCCESS)
		return queue;

	int64_t device_number = kt_cl_device_number(device);
	pthread_mutex_lock(&adopt_lock);
	if (!(queue = find_known(handle)) && (queue = vacant_queue())) {
		queue->references = 1;
		queue->device = device;
		queue->device_number = device_number;
		queue->number = ++last_number;
		queue->out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
		queue->profiling_hidden = queue->clock_known = false;
		queue->asked_properties.count = 0;
		queue->handle = handle;
	}
	pthread_mutex_unlock(&adopt_lock);
	kt_cl_pending_start();
	return queue;
}

const char *kt_cl_kernel_name(struct kt_cl_queue *queue, cl_kernel kernel)
{
	char brief[256];
	KT_AUTOFREE char *lengthy = NULL;
	size_t size = 0;
	if (kt_cl.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof brief, brief, NULL) !=
		    CL_SUCCESS &&
	    (kt_cl.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size) != CL_SUCCESS ||
	     !(lengthy = calloc(1, size + 1)) ||
	     kt_cl.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, lengthy, NULL) !=
		     CL_SUCCESS))
		return NULL;
	const char *name = lengthy ? lengthy : brief;
	uint32_t number;
	pthread_mutex_lock(&queue->lock);
	name = kt_pool_add(&queue->names, name, strlen(name), &number, NULL) == KT_OK
		       ? queue->names.list.items[number].data
		       : NULL;
	pthread_mutex_unlock(&queue->lock);
	return name;
}

static cl_command_queue adopt(cl_command_queue handle, cl_command_queue_properties asked,
			      const cl_queue_properties *list, size_t list_count)
{
	struct kt_cl_queue *queue = handle ? kt_cl_queue_find(handle) : NULL;
	if (!queue)
		return handle;
	queue->profiling_hidden = !(asked & CL_QUEUE_PROFILING_ENABLE);
	if (list && kt_vec_resize(&queue->asked_properties, list_count, NULL) == KT_OK)
		memcpy(queue->asked_properties.items, list, list_count * sizeof *list);
	return handle;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
				     cl_command_queue_properties asked, cl_int *result)
{
	return adopt(kt_cl.clCreateCommandQueue(context, device, asked | CL_QUEUE_PROFILING_ENABLE,
						result),
		     asked, NULL, 0);
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
						     const cl_queue_properties *list,
						     cl_int *result)
{
	cl_queue_properties changed[64] = { CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE },
			    asked = 0;
	size_t count = 0, used = 2;
	for (; list && list[count]; count += 2) {
		if (list[count] == CL_QUEUE_PROPERTIES) {
			changed[1] |= asked = list[count + 1];
		} else if (used + 3 <= KT_COUNT(changed)) {
			changed[used++] = list[count];
			changed[used++] = list[count + 1];
		} else {
			return kt_cl.clCreateCommandQueueWithProperties(context, device, list,
									result);
		}
	}
	if (asked & CL_QUEUE_ON_DEVICE) /* the host enqueues nothing there */
		return kt_cl.clCreateCommandQueueWithProperties(context, device, list, result);
	return adopt(kt_cl.clCreateCommandQueueWithProperties(context, device, changed, result),
		     asked, list, count + 1);
}

static cl_int retain_queue(cl_command_queue handle)
{
	struct kt_cl_queue *queue = find_known(handle);
	if (queue)
		queue->references++;
	return kt_cl.clRetainCommandQueue(handle);
}

static cl_int release_queue(cl_command_queue handle)
{
	struct kt_cl_queue *queue = find_known(handle);
	if (queue && --queue->references == 0) {
		kt_cl_pending_collect(queue);
		pthread_mutex_lock(&queue->lock);
		queue->handle = NULL;
		pthread_mutex_unlock(&queue->lock);
	}
	return kt_cl.clReleaseCommandQueue(handle);
}

static cl_int get_queue_info(cl_command_queue handle, cl_command_queue_info name, size_t room,
			     void *value, size_t *size)
{
	const struct kt_cl_queue *queue = find_known(handle);
	if (queue && name == CL_QUEUE_PROPERTIES_ARRAY &&
	    kt_cl.clGetCommandQueueInfo(handle, name, 0, NULL, &(size_t){ 0 }) == CL_SUCCESS) {
		size_t bytes = queue->asked_properties.count * sizeof(cl_queue_properties);
		if (value && room < bytes)
			return CL_INVALID_VALUE;
		if (value && bytes)
			memcpy(value, queue->asked_properties.items, bytes);
		if (size)
			*size = bytes;
		return CL_SUCCESS;
	}
	cl_int result = kt_cl.clGetCommandQueueInfo(handle, name, room, value, size);
	if (result == CL_SUCCESS && queue && queue->profiling_hidden &&
	    name == CL_QUEUE_PROPERTIES && value)
		*(cl_command_queue_properties *)value &=
			~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
	return result;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t room, void *value,
				 size_t *size)
{
	cl_command_queue handle = NULL;
	kt_cl.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof handle, &handle, NULL);
	const struct kt_cl_queue *queue = find_known(handle);
	if (queue && queue->profiling_hidden)
		return CL_PROFILING_INFO_NOT_AVAILABLE;
	return kt_cl.clGetEventProfilingInfo(event, name, room, value, size);
}

static cl_int after_wait(cl_int result, struct kt_cl_queue *queue)
{
	struct kt_cl_call *call = kt_cl_current_call();
	if (call)
		call->end_ns = kt_now_ns();
	kt_cl_pending_collect(queue);
	return result;
}

static cl_int finish(cl_command_queue handle)
{
	return after_wait(kt_cl.clFinish(handle), find_known(handle));
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
	return after_wait(kt_cl.clWaitForEvents(count, events), NULL);
}

/* The parent's commands are the parent's to record. */
static void forget_parent(void)
{
	queues = NULL;
	adopt_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void kt_cl_hook_queues(cl_icd_dispatch *hooks)
{
	pthread_atfork(NULL, NULL, forget_parent);
	hooks->clCreateCommandQueue = create_queue;
	hooks->clCreateCommandQueueWithProperties = create_queue_with_properties;
	hooks->clRetainCommandQueue = retain_queue;
	hooks->clReleaseCommandQueue = release_queue;
	hooks->clGetCommandQueueInfo = get_queue_info;
	hooks->clGetEventProfilingInfo = get_profiling_info;
	hooks->clFinish = finish;
	hooks->clWaitForEvents = wait_for_events;
}
