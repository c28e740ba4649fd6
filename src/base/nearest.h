/* Finds the few names that are most like a misspelt one. */
#pragma once

#include <stddef.h>

enum { KT_NEAREST_COUNT = 3, KT_NEAREST_BYTES = 80 };

struct kt_nearest { /* set `wanted`, and zero the rest */
	const char *wanted;
	size_t count, distances[KT_NEAREST_COUNT];
	char names[KT_NEAREST_COUNT][KT_NEAREST_BYTES]; /* the nearest first */
};

struct kt_nearest_list {
	char text[KT_NEAREST_COUNT * (KT_NEAREST_BYTES + 4)];
};

void kt_nearest_consider(struct kt_nearest *nearest, const char *name);
/* "a, b or c". */
struct kt_nearest_list kt_nearest_list(const struct kt_nearest *nearest);
