/*
 * Growable arrays. A zeroed one is empty.
 *
 *	KT_AUTO(kt_vec_free) KT_VEC(struct span) spans = { 0 };
 *	KT_TRY(kt_vec_push(&spans, span, err));
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define KT_VEC(type)                    \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

KT_MUST_CHECK enum kt_status kt_vec_grow(void *vec, size_t capacity, size_t item_bytes,
					 struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_vec_set_count(void *vec, size_t count, size_t item_bytes,
					      struct kt_error *err);
void kt_vec_free(void *vec);

/* Makes room for `wanted` items in all. */
#define kt_vec_reserve(vec, wanted, err)             \
	((vec)->items && (wanted) <= (vec)->capacity \
		 ? KT_OK                             \
		 : kt_vec_grow(vec, wanted, sizeof *(vec)->items, err))

/* For a large array that will be used in full: it asks for huge pages, which take fewer faults. */
void kt_vec_advise_dense(void *vec, size_t item_bytes);
#define kt_vec_will_fill(vec) kt_vec_advise_dense(vec, sizeof *(vec)->items)

/* Sets the count; new items are zero. */
#define kt_vec_resize(vec, count, err) kt_vec_set_count(vec, count, sizeof *(vec)->items, err)

#define kt_vec_push(vec, item, err)                                                  \
	({                                                                           \
		enum kt_status pushed_ = kt_vec_reserve(vec, (vec)->count + 1, err); \
		if (pushed_ == KT_OK)                                                \
			(vec)->items[(vec)->count++] = (item);                       \
		pushed_;                                                             \
	})

#define kt_vec_sort(vec, compare) kt_sort((vec)->items, (vec)->count, sizeof *(vec)->items, compare)

/* As qsort, but quick on what is in order already, as events mostly are. */
void kt_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* Comparisons for plain arrays of int64_t and of double. */
int kt_integers_ascending(const void *left, const void *right);
int kt_reals_ascending(const void *left, const void *right);

/* `item` points to each `type` in turn. The loop may add items, as one over an index may. */
#define KT_EACH_ITEM(type, item, vec)                                                     \
	for (size_t item##_at = 0, item##_once = 1; item##_once; item##_once = 0)         \
		for (type * item;                                                         \
		     item##_at < (vec)->count && (item = &(vec)->items[item##_at], true); \
		     item##_at++)

/*
 * Binary search: how many indexes below `count` meet a condition that holds up to some index and
 * not from there on.
 *
 *	size_t begun = KT_PARTITION_POINT(i, spans.count, spans.items[i].start_ns <= now_ns);
 */
#define KT_PARTITION_POINT(index, count, condition)               \
	({                                                        \
		size_t low_ = 0;                                  \
		for (size_t high_ = (count); low_ < high_;) {     \
			size_t index = low_ + (high_ - low_) / 2; \
			if (condition)                            \
				low_ = index + 1;                 \
			else                                      \
				high_ = index;                    \
		}                                                 \
		low_;                                             \
	})

/* It sorts them. */
int64_t kt_median_of(int64_t *values, size_t count);
