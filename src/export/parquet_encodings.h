/* The encodings of Parquet's Encodings.md. Each appends to `out`, where a failure shows. */
#pragma once

#include "base/buffer.h"

/* RLE: runs and bit-packed groups of numbers below 2^bits, with no length before them. */
void kt_parquet_hybrid(struct kt_buffer *out, const uint64_t *numbers, size_t count, unsigned bits);
/* DELTA_BINARY_PACKED */
void kt_parquet_delta(struct kt_buffer *out, const uint64_t *values, size_t count);
/* BYTE_STREAM_SPLIT */
void kt_parquet_split(struct kt_buffer *out, const uint64_t *values, size_t count);

static inline unsigned kt_bits_for(uint64_t largest)
{
	return largest ? 64 - (unsigned)__builtin_clzll(largest) : 0;
}
