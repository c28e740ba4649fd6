#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "base/scope.h"

/* Appends one zstd frame. *context is made at the first call; ZSTD_freeCCtx frees it. A failure,
 * which can only be for want of memory, shows in `out`. */
static inline void kt_compress(ZSTD_CCtx **context, int level, const void *data, size_t size,
			       struct kt_buffer *out)
{
	size_t most = ZSTD_compressBound(size);
	uint8_t *room = kt_buffer_room(out, most);
	if (!*context)
		*context = ZSTD_createCCtx();
	size_t used =
		room && *context ? ZSTD_compressCCtx(*context, room, most, data, size, level) : 0;
	if (!used || ZSTD_isError(used))
		out->failed = true;
	else
		out->size += used;
}
