/*
 * Follows the memory that a kernel could reach.
 *
 * Device memory is saved and restored. Pinned host memory is not, since any thread may be using it
 * without a call to CUDA; it is hashed instead, and a batch during which it changed is declined.
 */
#include <pthread.h>
#include <sys/mman.h>

#include "agent/cuda/replay.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/scope.h"

#define MANAGED "managed memory cannot be saved, since the host may use it at any time"

struct region {
	enum kt_cuda_memory kind;
	CUcontext context;
	uint64_t address, bytes;
	uint64_t addition, listed_in, hash;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static KT_VEC(struct region) regions;
static struct kt_map places; /* in that list, by address */
static _Atomic(const char *) lasting_obstacle;
static _Atomic uint64_t addition_count;
static uint64_t batch;
static bool all_listed, pinned_changed;

static void unlock(pthread_mutex_t **held)
{
	pthread_mutex_unlock(*held);
}

#define LOCKED KT_AUTO(unlock) pthread_mutex_t *held_ = (pthread_mutex_lock(&lock), &lock)

void kt_cuda_memory_give_up(const char *reason)
{
	lasting_obstacle = reason;
}

static void remove_at(size_t place)
{
	kt_map_remove(&places, regions.items[place].address);
	regions.items[place] = regions.items[--regions.count];
	if (place < regions.count)
		*kt_map_find(&places, regions.items[place].address) = place;
}

void kt_cuda_memory_add(enum kt_cuda_memory kind, CUcontext context, uint64_t address,
			uint64_t bytes)
{
	LOCKED;
	const uint64_t *known = kt_map_find(&places, address);
	if (known && kind == KT_CUDA_VARIABLE && regions.items[*known].kind == kind &&
	    bytes <= regions.items[*known].bytes)
		return;
	if (known)
		remove_at(*known);
	all_listed = false;
	if (kt_vec_reserve(&regions, regions.count + 1, NULL) == KT_OK &&
	    kt_map_put(&places, address, regions.count, NULL) == KT_OK)
		regions.items[regions.count++] =
			(struct region){ kind, context, address, bytes, addition_count++ };
	else
		lasting_obstacle = "an allocation could not be followed: out of memory";
}

uint64_t kt_cuda_memory_additions(void)
{
	return addition_count;
}

void kt_cuda_memory_remove(uint64_t address, uint64_t bytes, uint64_t additions)
{
	LOCKED;
	const uint64_t *known = kt_map_find(&places, address);
	if (known && regions.items[*known].addition < additions)
		remove_at(*known);
	for (size_t i = regions.count; bytes && i--;)
		if (regions.items[i].address - address < bytes &&
		    regions.items[i].addition < additions)
			remove_at(i);
}

/* Pooled and virtual memory belongs to a device, and outlives any context. */
static bool belongs_to_device(const struct region *region)
{
	return region->kind == KT_CUDA_POOLED || region->kind == KT_CUDA_VIRTUAL;
}

void kt_cuda_memory_remove_context(CUcontext context)
{
	LOCKED;
	for (size_t i = regions.count; i--;)
		if (regions.items[i].context == context && !belongs_to_device(&regions.items[i]))
			remove_at(i);
}

static int attribute_of(uint64_t address, CUpointer_attribute name)
{
	int value = -1;
	return kt_cuda.cuPointerGetAttribute(&value, name, address) == CUDA_SUCCESS ? value : -1;
}

static bool is_on_device(uint64_t address)
{
	return attribute_of(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_DEVICE;
}

void kt_cuda_memory_remove_unloaded(void)
{
	LOCKED;
	for (size_t i = regions.count; i--;)
		if (regions.items[i].kind == KT_CUDA_VARIABLE &&
		    !is_on_device(regions.items[i].address))
			remove_at(i);
}

static struct region *region_around(uint64_t address)
{
	for (size_t i = 0; i < regions.count; i++)
		if (address - regions.items[i].address < regions.items[i].bytes)
			return &regions.items[i];
	return NULL;
}

bool kt_cuda_memory_covers(CUcontext context, uint64_t address, uint64_t bytes)
{
	LOCKED;
	for (uint64_t end = address + bytes; address < end;) {
		const struct region *region = region_around(address);
		if (!region || region->kind > KT_CUDA_VIRTUAL || region->context != context)
			return false;
		address = region->address + region->bytes;
	}
	return true;
}

static bool is_pinned(const struct region *region)
{
	return region && (region->kind == KT_CUDA_PINNED || region->kind == KT_CUDA_REGISTERED);
}

static uint64_t hash_of(const struct region *region)
{
	/* A program may free memory that it has registered and not yet unregistered. */
	uint64_t offset = region->address % (uint64_t)getpagesize();
	if (region->kind == KT_CUDA_REGISTERED &&
	    msync((void *)(region->address - offset), region->bytes + offset, MS_ASYNC) != 0)
		return 0;
	return kt_hash((const void *)region->address, region->bytes);
}

static enum kt_status check_obstacles(struct kt_error *err)
{
	const char *obstacle =
		kt_cuda_replay_capturing() ? KT_CUDA_REASON_CAPTURE : lasting_obstacle;
	return obstacle ? kt_fail(err, KT_UNAVAILABLE, "%s", obstacle) : KT_OK;
}

enum kt_status kt_cuda_memory_open(struct kt_error *err)
{
	LOCKED;
	batch++;
	all_listed = pinned_changed = false;
	return check_obstacles(err);
}

/* Whether a kernel of the current context can write it. */
static enum kt_status reach(const struct region *region, CUcontext context, bool *writable,
			    struct kt_error *err)
{
	*writable = region->context == context;
	if (!belongs_to_device(region))
		return KT_OK;
	unsigned managed = 0; /* as a pool's memory can be */
	kt_cuda.cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, region->address);
	if (managed)
		return kt_fail(err, KT_UNAVAILABLE, MANAGED);
	CUmemLocation here = { CU_MEM_LOCATION_TYPE_DEVICE };
	KT_TRY(KT_CUDA_CALL(cuCtxGetDevice, &here.id));
	bool on_device = is_on_device(region->address);
	bool local = attribute_of(region->address, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) == here.id;
	*writable = local || !on_device;
	if (region->kind == KT_CUDA_VIRTUAL) {
		unsigned long long access = 0;
		KT_TRY(KT_CUDA_CALL(cuMemGetAccess, &access, &here, region->address));
		*writable = access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	}
	return *writable && !(local && on_device)
		       ? kt_fail(err, KT_UNAVAILABLE,
				 "memory of the host or of a second GPU is mapped into this one")
		       : KT_OK;
}

enum kt_status kt_cuda_memory_list(CUcontext context, kt_replay_regions *list, struct kt_error *err)
{
	static const char *const obstacles[] = {
		[KT_CUDA_MANAGED] = MANAGED,
		[KT_CUDA_SURFACE] =
			"an array that kernels can write through a surface cannot be saved",
	};
	LOCKED;
	for (size_t i = 0; i < regions.count && !all_listed; i++)
		if (obstacles[regions.items[i].kind])
			return kt_fail(err, KT_UNAVAILABLE, "%s", obstacles[regions.items[i].kind]);
	for (size_t i = 0; i < regions.count && !all_listed; i++) {
		struct region *region = &regions.items[i];
		bool writable = false;
		if (region->listed_in == batch)
			continue;
		region->listed_in = batch;
		if (is_pinned(region))
			region->hash = hash_of(region);
		else
			KT_TRY(reach(region, context, &writable, err));
		struct kt_replay_region listed = { { NULL, region->address }, region->bytes };
		if (writable)
			KT_TRY(kt_vec_push(list, listed, err));
	}
	all_listed = true;
	return KT_OK;
}

enum kt_status kt_cuda_memory_check(struct kt_error *err)
{
	LOCKED;
	for (size_t i = 0; i < regions.count && !pinned_changed; i++)
		pinned_changed = is_pinned(&regions.items[i]) &&
				 regions.items[i].hash != hash_of(&regions.items[i]);
	if (pinned_changed)
		return kt_fail(err, KT_UNAVAILABLE,
			       "pinned host memory changed, and a kernel may have been the cause");
	return check_obstacles(err);
}

bool kt_cuda_memory_is_pinned(uint64_t address)
{
	LOCKED;
	return is_pinned(region_around(address));
}

void kt_cuda_memory_note_copy(uint64_t address, bool done)
{
	LOCKED;
	struct region *region = region_around(address);
	uint64_t hash = hash_of(region);
	pinned_changed |= !done && hash != region->hash;
	region->hash = hash;
}

void kt_cuda_memory_note_change(void)
{
	LOCKED;
	pinned_changed = true;
}
