#include "base/vec.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/scope.h"

struct any_vec {
	char *items;
	size_t count, capacity;
};

enum kt_status kt_vec_grow(void *vec, size_t capacity, size_t item_bytes, struct kt_error *err)
{
	struct any_vec *any = vec;
	if (any->items && capacity <= any->capacity)
		return KT_OK;
	capacity = KT_MAX(capacity, KT_MAX(any->capacity * 2, 8));
	char *items = reallocarray(any->items, capacity, item_bytes);
	if (!items)
		return kt_fail_memory(err);
	any->items = items;
	any->capacity = capacity;
	return KT_OK;
}

void kt_vec_advise_dense(void *vec, size_t item_bytes)
{
	enum { LEAST_BYTES = 4 << 20 };
	const struct any_vec *any = vec;
	size_t bytes = any->capacity * item_bytes,
	       skew = (uintptr_t)any->items % (size_t)getpagesize();
	if (bytes >= LEAST_BYTES)
		madvise(any->items - skew, bytes + skew, MADV_HUGEPAGE);
}

enum kt_status kt_vec_set_count(void *vec, size_t count, size_t item_bytes, struct kt_error *err)
{
	struct any_vec *any = vec;
	KT_TRY(kt_vec_grow(vec, count, item_bytes, err));
	if (count > any->count)
		memset(any->items + any->count * item_bytes, 0, (count - any->count) * item_bytes);
	any->count = count;
	return KT_OK;
}

void kt_vec_free(void *vec)
{
	struct any_vec *any = vec;
	free(any->items);
	*any = (struct any_vec){ 0 };
}

void kt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	for (size_t i = 1; i < count; i++)
		if (compare((char *)items + (i - 1) * size, (char *)items + i * size) > 0) {
			qsort(items, count, size, compare);
			return;
		}
}

int kt_integers_ascending(const void *left, const void *right)
{
	return KT_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

int kt_reals_ascending(const void *left, const void *right)
{
	return KT_ORDER(*(const double *)left, *(const double *)right);
}

int64_t kt_median_of(int64_t *values, size_t count)
{
	qsort(values, count, sizeof *values, kt_integers_ascending);
	return values[(count - 1) / 2];
}
