/*
 * Follows the program's memory objects, and whatever lets the host act on them unseen.
 *
 * It counts the program's own references: the driver's count includes commands in flight, and falls
 * to zero on threads that replay cannot hold back.
 */
#include <string.h>

#include "agent/opencl/replay.h"
#include "base/map.h"
#include "base/scope.h"

static cl_icd_dispatch next;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kt_map references; /* by cl_mem; a view holds one to its buffer */
static kt_cl_events orphans;
static _Atomic int64_t shared_allocations, open_user_events, open_callbacks;
static _Atomic(const char *) lasting_obstacle;

#define MEMORY_INFO(memory, name, type)                                             \
	({                                                                          \
		type info_ = 0;                                                     \
		kt_cl.clGetMemObjectInfo(memory, name, sizeof(type), &info_, NULL); \
		info_;                                                              \
	})

static void count_reference(cl_mem memory, int change)
{
	uint64_t *count = kt_map_find(&references, (uintptr_t)memory);
	if (!count || (*count += (uint64_t)(int64_t)change))
		return;
	kt_map_remove(&references, (uintptr_t)memory);
	count_reference(MEMORY_INFO(memory, CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem), -1);
}

static intptr_t created(intptr_t memory)
{
	if (!memory)
		return memory;
	pthread_mutex_lock(&lock);
	if (kt_map_put(&references, (uint64_t)memory, 1, NULL) != KT_OK)
		lasting_obstacle = "a buffer could not be followed: out of memory";
	count_reference(MEMORY_INFO((cl_mem)memory, CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem), 1);
	pthread_mutex_unlock(&lock);
	return memory;
}

#define CREATORS(X)                     \
	X(clCreateBuffer)               \
	X(clCreateBufferWithProperties) \
	X(clCreateSubBuffer)            \
	X(clCreateImage)                \
	X(clCreateImageWithProperties)  \
	X(clCreateImage2D)              \
	X(clCreateImage3D)              \
	X(clCreatePipe)

#define DEFINE_CREATOR(name)                                                          \
	static intptr_t follow_##name(KT_CL_WORDS(intptr_t))                          \
	{                                                                             \
		return created(((kt_cl_function *)(void *)next.name)(KT_CL_WORDS())); \
	}
CREATORS(DEFINE_CREATOR)

static cl_int retain_memory(cl_mem memory)
{
	pthread_mutex_lock(&lock);
	count_reference(memory, 1);
	pthread_mutex_unlock(&lock);
	return next.clRetainMemObject(memory);
}

static cl_int release_memory(cl_mem memory)
{
	pthread_mutex_lock(&lock);
	count_reference(memory, -1);
	pthread_mutex_unlock(&lock);
	return next.clReleaseMemObject(memory);
}

static enum kt_status list_one(cl_mem memory, kt_replay_regions *regions, struct kt_error *err)
{
	if (MEMORY_INFO(memory, CL_MEM_MAP_COUNT, cl_uint))
		return kt_fail(err, KT_UNAVAILABLE,
			       "a buffer is mapped, so the host may change it");
	if (MEMORY_INFO(memory, CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem))
		return KT_OK;
	if (MEMORY_INFO(memory, CL_MEM_TYPE, cl_mem_object_type) == CL_MEM_OBJECT_BUFFER)
		return kt_vec_push(regions,
				   ((struct kt_replay_region){
					   { memory }, MEMORY_INFO(memory, CL_MEM_SIZE, size_t) }),
				   err);
	return MEMORY_INFO(memory, CL_MEM_FLAGS, cl_mem_flags) & CL_MEM_READ_ONLY
		       ? KT_OK
		       : kt_fail(err, KT_UNAVAILABLE,
				 "an image or a pipe that kernels can write cannot be saved");
}

enum kt_status kt_cl_replay_list(cl_context context, kt_replay_regions *regions,
				 struct kt_error *err)
{
	enum kt_status status = KT_OK;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < references.capacity && status == KT_OK; i++) {
		cl_mem memory = (cl_mem)references.entries[i].key;
		if (references.entries[i].used &&
		    MEMORY_INFO(memory, CL_MEM_CONTEXT, cl_context) == context)
			status = list_one(memory, regions, err);
	}
	pthread_mutex_unlock(&lock);
	return status;
}

enum kt_status kt_cl_replay_check_host(struct kt_error *err)
{
	const char *obstacle = lasting_obstacle;
	if (shared_allocations > 0)
		obstacle = "shared virtual memory cannot be saved";
	else if (open_user_events > 0)
		obstacle = "a user event was not yet set";
	else if (open_callbacks > 0)
		obstacle = KT_REASON_CALLBACK;
	return obstacle ? kt_fail(err, KT_UNAVAILABLE, "%s", obstacle) : KT_OK;
}

static void *allocate_shared(cl_context context, cl_svm_mem_flags flags, size_t bytes,
			     unsigned alignment)
{
	void *address = next.clSVMAlloc(context, flags, bytes, alignment);
	shared_allocations += address != NULL;
	return address;
}

static void free_shared(cl_context context, void *address)
{
	next.clSVMFree(context, address);
	shared_allocations -= address != NULL;
}

static cl_event create_user_event(cl_context context, cl_int *result)
{
	cl_event event = next.clCreateUserEvent(context, result);
	open_user_events += event != NULL;
	return event;
}

static cl_int set_user_event(cl_event event, cl_int status)
{
	cl_int result = next.clSetUserEventStatus(event, status);
	open_user_events -= result == CL_SUCCESS;
	return result;
}

typedef void event_callback(cl_event event, cl_int status, void *data);

struct callback {
	event_callback *function;
	void *data;
};

static void run_callback(cl_event event, cl_int status, void *data)
{
	KT_AUTOFREE struct callback *callback = data;
	callback->function(event, status, callback->data);
	open_callbacks--;
}

static cl_int set_event_callback(cl_event event, cl_int when, event_callback *function, void *data)
{
	struct callback *callback = function ? malloc(sizeof *callback) : NULL;
	if (!callback)
		return function ? CL_OUT_OF_HOST_MEMORY : CL_INVALID_VALUE;
	*callback = (struct callback){ function, data };
	open_callbacks++;
	cl_int result = next.clSetEventCallback(event, when, run_callback, callback);
	if (result != CL_SUCCESS) {
		open_callbacks--;
		free(callback);
	}
	return result;
}

/* An extension's functions go straight to the driver. */
static void *extension_found(const char *name, void *function)
{
	if (function && (strstr(name, "Enqueue") || strstr(name, "Alloc")))
		lasting_obstacle =
			"the program uses an extension, such as command buffers, whose work cannot be watched";
	return function;
}

static void *find_extension(const char *name)
{
	return extension_found(name, next.clGetExtensionFunctionAddress(name));
}

static void *find_platform_extension(cl_platform_id platform, const char *name)
{
	return extension_found(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void kt_cl_replay_add_orphan(cl_event event)
{
	pthread_mutex_lock(&lock);
	for (size_t i = orphans.count; i--;) {
		if (!kt_cl_is_pending(orphans.items[i])) {
			kt_cl.clReleaseEvent(orphans.items[i]);
			orphans.items[i] = orphans.items[--orphans.count];
		}
	}
	if (kt_vec_push(&orphans, event, NULL) != KT_OK)
		lasting_obstacle = "a queue could not be followed: out of memory";
	pthread_mutex_unlock(&lock);
}

kt_cl_events kt_cl_replay_take_orphans(void)
{
	pthread_mutex_lock(&lock);
	kt_cl_events taken = orphans;
	orphans = (kt_cl_events){ 0 };
	pthread_mutex_unlock(&lock);
	return taken;
}

static cl_int release_queue(cl_command_queue queue)
{
	cl_event event;
	if (kt_cl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &event) == CL_SUCCESS)
		kt_cl_replay_add_orphan(event);
	return next.clReleaseCommandQueue(queue);
}

void kt_cl_replay_hook_memory(cl_icd_dispatch *table)
{
	next = *table;
#define HOOK_CREATOR(name) table->name = (__typeof__(table->name))(void *)follow_##name;
	CREATORS(HOOK_CREATOR)
	table->clRetainMemObject = retain_memory;
	table->clReleaseMemObject = release_memory;
	table->clSVMAlloc = allocate_shared;
	table->clSVMFree = free_shared;
	table->clCreateUserEvent = create_user_event;
	table->clSetUserEventStatus = set_user_event;
	table->clSetEventCallback = set_event_callback;
	table->clGetExtensionFunctionAddress = find_extension;
	table->clGetExtensionFunctionAddressForPlatform = find_platform_extension;
	table->clReleaseCommandQueue = release_queue;
}
