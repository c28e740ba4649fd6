/* Applies a plan: maps its stubs within a jump's reach of the object, and writes the jumps. */
#include <string.h>
#include <sys/mman.h>

#include "agent/host/objects.h"
#include "agent/host/returns.h"
#include "base/scope.h"

#ifdef __x86_64__

#define PAGE_BYTES ((uintptr_t)4096)
#define STEP_BYTES ((uintptr_t)1 << 20)
#define REACH_BYTES ((uintptr_t)INT32_MAX)

static uint8_t *map_at(const struct kt_loaded *object, uintptr_t hint, size_t bytes)
{
	uint8_t *memory = mmap((void *)(hint & -PAGE_BYTES), bytes, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return NULL;
	uintptr_t start = (uintptr_t)memory;
	if (KT_MAX(start + bytes, object->end) - KT_MIN(start, object->start) < REACH_BYTES)
		return memory;
	munmap(memory, bytes);
	errno = ENOMEM;
	return NULL;
}

/* Below the object if possible; if above, then far above, since the heap grows there. */
static uint8_t *map_near(const struct kt_loaded *object, size_t bytes)
{
	uint8_t *memory = NULL;
	for (uintptr_t away = bytes; !memory && away < KT_MIN(REACH_BYTES, object->start);
	     away += STEP_BYTES)
		memory = map_at(object, object->start - away, bytes);
	for (uintptr_t away = REACH_BYTES - bytes; !memory && away > STEP_BYTES; away -= STEP_BYTES)
		memory = map_at(object, object->start + away, bytes);
	return memory;
}

static void add_to_displacement(uint8_t *place, uintptr_t amount)
{
	uint32_t displacement;
	memcpy(&displacement, place, sizeof displacement);
	displacement += (uint32_t)amount;
	memcpy(place, &displacement, sizeof displacement);
}

static bool write_jumps(const struct kt_loaded *object, const struct kt_wire_site *sites,
			size_t count, const uint8_t *stubs, int protection)
{
	uintptr_t first = (object->bias + sites[0].address) & -PAGE_BYTES;
	size_t bytes = object->bias + sites[count - 1].address + KT_PATCH_BYTES - first;
	/* It stays executable, since it may be the loader or the C library that is running now. */
	if (mprotect((void *)first, bytes, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
		return false;
	int64_t changed = 0;
	for (size_t i = 0; i < count; i++) {
		uint8_t *site = (uint8_t *)(object->bias + sites[i].address);
		uint8_t jump[KT_PATCH_BYTES] = { 0xe9 };
		add_to_displacement(jump + 1,
				    (uintptr_t)(stubs + sites[i].stub - site) - sizeof jump);
		if (memcmp(site, sites[i].original, sizeof jump) == 0)
			memcpy(site, jump, sizeof jump);
		else
			changed++;
	}
	mprotect((void *)first, bytes, protection);
	if (changed)
		kt_agent_loss(
			"functions", changed,
			"their code differs from the file's: another tool has patched it, or the file has changed");
	return true;
}

/* A segment at a time, since data may lie between two of code, as it does after BOLT. */
static bool write_segments(const struct kt_loaded *object, const struct kt_wire_site *sites,
			   size_t count, const uint8_t *stubs)
{
	const struct kt_wire_site *next = sites, *end = sites + count;
	for (size_t i = 0; i < object->segment_count; i++) {
		const ElfW(Phdr) *segment = &object->segments[i];
		if (segment->p_type != PT_LOAD)
			continue;
		const struct kt_wire_site *first = next;
		while (next < end && next->address < segment->p_vaddr + segment->p_memsz)
			next++;
		int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				 (segment->p_flags & PF_X ? PROT_EXEC : 0);
		if (next > first &&
		    !write_jumps(object, first, (size_t)(next - first), stubs, protection))
			return false;
	}
	return true;
}

bool kt_patch(const struct kt_loaded *object, const struct kt_wire_plan *plan, void **stubs,
	      size_t *stub_bytes)
{
	static int failure = -1;
	if (failure < 0)
		failure = kt_returns_prepare() ? 0 : errno;
	errno = failure;
	const struct kt_wire_site *sites = (const struct kt_wire_site *)(plan + 1);
	const uint32_t *fixups = (const uint32_t *)(sites + plan->site_count);
	uint8_t *code = failure ? NULL : map_near(object, plan->code_bytes);
	if (!code)
		return false;
	*stubs = code;
	*stub_bytes = plan->code_bytes;
	memcpy(code, fixups + plan->fixup_count, plan->code_bytes);
	*(uintptr_t *)code = (uintptr_t)kt_patched_entry;
	for (size_t i = 0; i < plan->fixup_count; i++)
		add_to_displacement(code + fixups[i], object->bias - (uintptr_t)code);
	return mprotect(code, plan->code_bytes, PROT_READ | PROT_EXEC) == 0 &&
	       write_segments(object, sites, plan->site_count, code);
}

#else

bool kt_patch(const struct kt_loaded *object, const struct kt_wire_plan *plan, void **stubs,
	      size_t *stub_bytes)
{
	(void)object, (void)plan, (void)stubs, (void)stub_bytes;
	errno = ENOTSUP;
	return false;
}

#endif
