#include "import/sorter.h"

#include <string.h>

#include "base/scope.h"

enum { PAGE_ROWS = 128 };

void kt_sorter_free(struct kt_sorter *sorter)
{
	kt_vec_free(&sorter->batch);
	kt_spool_free(&sorter->spool);
}

static void sort_batch(struct kt_sorter *sorter)
{
	kt_sort(sorter->batch.items, sorter->batch.count / sorter->row_bytes, sorter->row_bytes,
		sorter->order);
}

enum kt_status kt_sorter_add(struct kt_sorter *sorter, const void *row, struct kt_error *err)
{
	if (sorter->batch.count == sorter->batch_rows * sorter->row_bytes) {
		sort_batch(sorter);
		KT_TRY(kt_spool_add(&sorter->spool, sorter->batch.items, sorter->batch.count, err));
		sorter->batch.count = 0;
	}
	KT_TRY(kt_vec_reserve(&sorter->batch, sorter->batch.count + sorter->row_bytes, err));
	memcpy(sorter->batch.items + sorter->batch.count, row, sorter->row_bytes);
	sorter->batch.count += sorter->row_bytes;
	return KT_OK;
}

/* The part of a sorted batch that is still to be merged. */
struct stream {
	char *at, *end, *page;
	size_t offset, left_bytes; /* in the spool */
};

struct merge {
	struct kt_sorter *sorter;
	KT_VEC(struct stream) heap;
	KT_VEC(char) pages;
};

static void merge_free(struct merge *merge)
{
	kt_vec_free(&merge->heap);
	kt_vec_free(&merge->pages);
}

static enum kt_status turn_page(struct stream *stream, struct kt_sorter *sorter,
				struct kt_error *err)
{
	size_t bytes = KT_MIN(PAGE_ROWS * sorter->row_bytes, stream->left_bytes);
	KT_TRY(kt_spool_read(&sorter->spool, stream->offset, stream->page, bytes, err));
	stream->offset += bytes;
	stream->left_bytes -= bytes;
	stream->at = stream->page;
	stream->end = stream->page + bytes;
	return KT_OK;
}

static void sift_down(struct merge *merge, size_t at)
{
	struct stream *heap = merge->heap.items;
	for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		child += child + 1 < merge->heap.count &&
			 merge->sorter->order(heap[child + 1].at, heap[child].at) < 0;
		if (merge->sorter->order(heap[at].at, heap[child].at) < 0)
			return;
		struct stream moved = heap[at];
		heap[at] = heap[child];
		heap[child] = moved;
	}
}

static enum kt_status start_merge(struct merge *merge, struct kt_error *err)
{
	struct kt_sorter *sorter = merge->sorter;
	size_t batch_bytes = sorter->batch_rows * sorter->row_bytes,
	       page_bytes = PAGE_ROWS * sorter->row_bytes,
	       batches = sorter->spool.bytes / batch_bytes;
	KT_TRY(kt_vec_resize(&merge->pages, batches * page_bytes, err));
	for (size_t i = 0; i < batches; i++) {
		struct stream stream = { .page = merge->pages.items + i * page_bytes,
					 .offset = i * batch_bytes,
					 .left_bytes = batch_bytes };
		KT_TRY(turn_page(&stream, sorter, err));
		KT_TRY(kt_vec_push(&merge->heap, stream, err));
	}
	sort_batch(sorter);
	struct stream last = { sorter->batch.items, sorter->batch.items + sorter->batch.count };
	KT_TRY(kt_vec_push(&merge->heap, last, err));
	for (size_t i = merge->heap.count; i--;)
		sift_down(merge, i);
	return KT_OK;
}

enum kt_status kt_sorter_each(struct kt_sorter *sorter, kt_sorted_visitor *visit, void *self,
			      struct kt_error *err)
{
	if (kt_sorter_is_empty(sorter))
		return KT_OK;
	KT_AUTO(merge_free) struct merge merge = { sorter };
	KT_TRY(start_merge(&merge, err));
	while (merge.heap.count) {
		struct stream *first = merge.heap.items;
		KT_TRY(visit(self, first->at, err));
		first->at += sorter->row_bytes;
		if (first->at == first->end && first->left_bytes)
			KT_TRY(turn_page(first, sorter, err));
		else if (first->at == first->end)
			*first = merge.heap.items[--merge.heap.count];
		sift_down(&merge, 0);
	}
	return KT_OK;
}
