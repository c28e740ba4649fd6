/*
 * Announces a platform's devices, in its order, once the program uses one. Not when they are only
 * listed: hwloc does that in any MPI job, whose GPUs would then be known as OpenCL's.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "agent/opencl/layer.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/scope.h"
#include "vendor/uuid.h"

enum { NVIDIA_VENDOR_ID = 0x10de, MOST_DEVICES = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kt_map numbers; /* by handle */

static int64_t number_of(cl_device_id device, cl_device_info name)
{
	uint64_t value = 0; /* little-endian, so it serves for 32 bits too */
	return kt_cl.clGetDeviceInfo(device, name, sizeof value, &value, NULL) == CL_SUCCESS
		       ? (int64_t)value
		       : KT_WIRE_NULL;
}

static cl_uint list_siblings(cl_device_id device, cl_device_id siblings[static MOST_DEVICES])
{
	cl_uint count = 0;
	cl_platform_id platform = NULL;
	kt_cl.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
	kt_cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, siblings, &count);
	return KT_MIN(count, MOST_DEVICES);
}

/* Without cl_khr_device_uuid, a device is known by its name and its place in its platform. */
static void identify(cl_device_id device, struct kt_wire_device *facts)
{
	unsigned char uuid[CL_UUID_SIZE_KHR];
	if (kt_cl.clGetDeviceInfo(device, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) ==
	    CL_SUCCESS) {
		kt_uuid_format(facts->uuid, sizeof facts->uuid,
			       number_of(device, CL_DEVICE_VENDOR_ID) == NVIDIA_VENDOR_ID ? "GPU-"
											  : "",
			       uuid);
		return;
	}
	cl_device_id siblings[MOST_DEVICES];
	cl_uint count = list_siblings(device, siblings), place = 0;
	while (place < count && siblings[place] != device)
		place++;
	snprintf(facts->uuid, sizeof facts->uuid, "opencl-%016llx-%u",
		 (unsigned long long)kt_hash(facts->name, sizeof facts->name), place);
}

static int64_t announce(cl_device_id device)
{
	struct kt_wire_device facts = kt_wire_device_unknown;
	int64_t type = number_of(device, CL_DEVICE_TYPE),
		megahertz = number_of(device, CL_DEVICE_MAX_CLOCK_FREQUENCY);
	char name[4096] = ""; /* a name that does not fit is refused, not cut */
	kt_cl.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
	memcpy(facts.name, name, strnlen(name, sizeof facts.name - 1));
	identify(device, &facts);
	snprintf(facts.backend, sizeof facts.backend, "opencl");
	snprintf(facts.kind, sizeof facts.kind,
		 type & CL_DEVICE_TYPE_GPU   ? "gpu"
		 : type & CL_DEVICE_TYPE_CPU ? "cpu"
					     : "other");
	facts.compute_units = number_of(device, CL_DEVICE_MAX_COMPUTE_UNITS);
	facts.memory_bytes = number_of(device, CL_DEVICE_GLOBAL_MEM_SIZE);
	facts.clock_khz = megahertz > 0 ? megahertz * 1000 : KT_WIRE_NULL;
	return kt_agent_device(&facts);
}

cl_device_id kt_cl_whole_device(cl_device_id device)
{
	for (cl_device_id parent = device; parent;) {
		device = parent;
		if (kt_cl.clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof parent, &parent,
					  NULL) != CL_SUCCESS)
			break;
	}
	return device;
}

static int64_t find_or_announce(cl_device_id device)
{
	const uint64_t *known = kt_map_find(&numbers, (uintptr_t)device);
	int64_t number = known ? (int64_t)*known : announce(device);
	if (!known && kt_map_put(&numbers, (uintptr_t)device, (uint64_t)number, NULL) != KT_OK)
		kt_map_clear(&numbers);
	return number;
}

int64_t kt_cl_device_number(cl_device_id device)
{
	if (!(device = kt_cl_whole_device(device)))
		return KT_WIRE_NULL;
	cl_device_id siblings[MOST_DEVICES];
	pthread_mutex_lock(&lock);
	cl_uint count =
		kt_map_find(&numbers, (uintptr_t)device) ? 0 : list_siblings(device, siblings);
	for (cl_uint i = 0; i < count; i++)
		find_or_announce(siblings[i]);
	int64_t number = find_or_announce(device);
	pthread_mutex_unlock(&lock);
	return number;
}
