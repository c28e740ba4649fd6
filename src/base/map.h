/* A hash map from one 64-bit number to another. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct kt_map_entry {
	uint64_t key, value;
	bool used;
};

struct kt_map {
	struct kt_map_entry *entries; /* to visit all, take the `used` ones below `capacity` */
	size_t count, capacity;
};

void kt_map_free(struct kt_map *map);
void kt_map_clear(struct kt_map *map);
/* The key's value, or NULL. The pointer holds until the map next changes. */
uint64_t *kt_map_find(const struct kt_map *map, uint64_t key);
KT_MUST_CHECK enum kt_status kt_map_put(struct kt_map *map, uint64_t key, uint64_t value,
					struct kt_error *err);
void kt_map_remove(struct kt_map *map, uint64_t key);
