/* Announces the CUDA devices that the program can see. */
#include <pthread.h>

#include "agent/cuda/backend.h"
#include "base/scope.h"
#include "vendor/uuid.h"

enum { MOST_DEVICES = 256 };

static int64_t numbers[MOST_DEVICES];
static _Atomic int announced;

static int64_t attribute(CUdevice device, CUdevice_attribute name)
{
	int value;
	return kt_cuda.cuDeviceGetAttribute(&value, name, device) == CUDA_SUCCESS ? value
										  : KT_WIRE_NULL;
}

static int64_t announce(int ordinal)
{
	CUdevice device;
	CUuuid uuid;
	size_t bytes;
	if (kt_cuda.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
	    kt_cuda.cuDeviceGetUuid(&uuid, device) != CUDA_SUCCESS)
		return KT_WIRE_NULL;
	struct kt_wire_device facts = kt_wire_device_unknown;
	kt_uuid_format(facts.uuid, sizeof facts.uuid, "GPU-", (const unsigned char *)uuid.bytes);
	kt_cuda.cuDeviceGetName(facts.name, sizeof facts.name, device);
	snprintf(facts.backend, sizeof facts.backend, "cuda");
	snprintf(facts.kind, sizeof facts.kind, "gpu");
	snprintf(facts.architecture, sizeof facts.architecture, "sm_%d%d",
		 (int)attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
		 (int)attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
	if (kt_cuda.cuDeviceTotalMem(&bytes, device) == CUDA_SUCCESS)
		facts.memory_bytes = (int64_t)bytes;
	facts.compute_units = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
	facts.clock_khz = attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
	facts.warp_size = attribute(device, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
	facts.threads_per_unit =
		attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
	facts.blocks_per_unit =
		attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
	facts.registers_per_unit =
		attribute(device, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
	facts.shared_bytes_per_unit =
		attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
	int64_t memory_khz = attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
	int64_t bus_bits = attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
	if (memory_khz > 0 && bus_bits > 0) /* two transfers a cycle */
		facts.memory_bytes_per_second = memory_khz * 1000 * 2 * bus_bits / 8;
	return kt_agent_device(&facts);
}

bool kt_cuda_devices_announce(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int count;
	if (announced || kt_cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS)
		return announced;
	count = KT_MIN(count, MOST_DEVICES);
	pthread_mutex_lock(&lock);
	for (int i = 0; i < count && !announced; i++)
		numbers[i] = announce(i);
	announced = count;
	pthread_mutex_unlock(&lock);
	return announced;
}

int64_t kt_cuda_device_number(uint32_t ordinal)
{
	return ordinal < (uint32_t)announced ? numbers[ordinal] : KT_WIRE_NULL;
}
