#include "base/hash.h"

/* Compiled in, because the agent may depend on libc alone. */
#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

uint64_t kt_hash(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}
