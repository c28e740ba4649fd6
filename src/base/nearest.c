#include "base/nearest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/scope.h"

/* Levenshtein's, whatever the case. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[KT_NEAREST_BYTES + 1], length = strnlen(b, KT_NEAREST_BYTES);
	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; a[i] && i < KT_NEAREST_BYTES; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 1; j <= length; j++) {
			size_t changed = diagonal + (tolower((unsigned char)a[i]) !=
						     tolower((unsigned char)b[j - 1]));
			diagonal = row[j];
			row[j] = KT_MIN(changed, KT_MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void kt_nearest_consider(struct kt_nearest *nearest, const char *name)
{
	for (size_t i = 0; i < nearest->count; i++)
		if (strcmp(nearest->names[i], name) == 0)
			return;
	size_t distance = edit_distance(nearest->wanted, name), place = nearest->count;
	if (strcasestr(name, nearest->wanted))
		distance = 1 + distance / 4;
	for (; place && distance < nearest->distances[place - 1]; place--) {
		if (place == KT_NEAREST_COUNT)
			continue;
		nearest->distances[place] = nearest->distances[place - 1];
		memcpy(nearest->names[place], nearest->names[place - 1], KT_NEAREST_BYTES);
	}
	if (place == KT_NEAREST_COUNT)
		return;
	nearest->distances[place] = distance;
	snprintf(nearest->names[place], KT_NEAREST_BYTES, "%s", name);
	nearest->count = KT_MIN(nearest->count + 1, (size_t)KT_NEAREST_COUNT);
}

struct kt_nearest_list kt_nearest_list(const struct kt_nearest *nearest)
{
	struct kt_nearest_list list = { "" };
	char *end = list.text;
	for (size_t i = 0; i < nearest->count; i++) {
		if (i)
			end = stpcpy(end, i + 1 < nearest->count ? ", " : " or ");
		end = stpcpy(end, nearest->names[i]);
	}
	return list;
}
