#pragma once

#include <stddef.h>
#include <stdint.h>

/* XXH3, 64 bits, seed 0. Captures store it, so it never changes. */
uint64_t kt_hash(const void *data, size_t size);
