#include "import/nesting.h"

#include <string.h>

#include "base/fuzzing.h"
#include "base/pool.h"

enum { BATCH_ROWS = KT_UNLESS_FUZZING(1 << 17, 4), PAGE_ROWS = KT_UNLESS_FUZZING(128, 2) };

void kt_nesting_free(struct kt_nesting *nesting)
{
	kt_vec_free(&nesting->batch);
	kt_spool_free(&nesting->spool);
}

/* A region comes before those that it encloses. */
static int outer_first(const void *left, const void *right)
{
	const struct kt_region *a = left, *b = right;
	return KT_ORDER(a->start_ns, b->start_ns) ?: KT_ORDER(b->end_ns, a->end_ns) ?: KT_ORDER(a->id, b->id);
}

static void sort_batch(struct kt_nesting *nesting)
{
	const struct kt_region *rows = nesting->batch.items;
	size_t in_order = 1;
	while (in_order < nesting->batch.count &&
	       outer_first(&rows[in_order - 1], &rows[in_order]) < 0)
		in_order++;
	if (in_order < nesting->batch.count)
		kt_vec_sort(&nesting->batch, outer_first);
}

enum kt_status kt_nesting_add(struct kt_nesting *nesting, const struct kt_region *region,
			      struct kt_error *err)
{
	if (nesting->batch.count == BATCH_ROWS) {
		sort_batch(nesting);
		KT_TRY(kt_spool_add(&nesting->spool, nesting->batch.items,
				    BATCH_ROWS * sizeof *region, err));
		nesting->batch.count = 0;
	}
	return kt_vec_push(&nesting->batch, *region, err);
}

/* The part of a sorted batch that is still to be merged. */
struct stream {
	struct kt_region *at, *end, *page;
	size_t offset, left_rows; /* in the spool */
};

struct stack {
	KT_VEC(int64_t) ends_ns; /* of a thread's open regions, outermost first */
};

struct merge {
	KT_VEC(struct stream) heap;
	KT_VEC(struct kt_region) pages;
	struct kt_pool threads;
	KT_VEC(struct stack) stacks;
	int64_t range_kind;
};

static void merge_free(struct merge *merge)
{
	for (size_t i = 0; i < merge->stacks.count; i++)
		kt_vec_free(&merge->stacks.items[i].ends_ns);
	kt_vec_free(&merge->stacks);
	kt_vec_free(&merge->heap);
	kt_vec_free(&merge->pages);
	kt_pool_free(&merge->threads);
}

static enum kt_status turn_page(struct stream *stream, struct kt_spool *spool, struct kt_error *err)
{
	size_t bytes = PAGE_ROWS * sizeof *stream->page;
	KT_TRY(kt_spool_read(spool, stream->offset, stream->page, bytes, err));
	stream->offset += bytes;
	stream->left_rows -= PAGE_ROWS;
	stream->at = stream->page;
	stream->end = stream->page + PAGE_ROWS;
	return KT_OK;
}

static void sift_down(struct merge *merge, size_t at)
{
	struct stream *heap = merge->heap.items;
	for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		child += child + 1 < merge->heap.count &&
			 outer_first(heap[child + 1].at, heap[child].at) < 0;
		if (outer_first(heap[at].at, heap[child].at) < 0)
			return;
		struct stream moved = heap[at];
		heap[at] = heap[child];
		heap[child] = moved;
	}
}

static enum kt_status set_depth(struct merge *merge, struct kt_region *region, struct kt_error *err)
{
	uint32_t thread;
	KT_TRY(kt_pool_add(&merge->threads, (int64_t[]){ region->pid, region->tid },
			   2 * sizeof region->pid, &thread, err));
	if (thread == merge->stacks.count)
		KT_TRY(kt_vec_resize(&merge->stacks, thread + 1, err));
	struct stack *stack = &merge->stacks.items[thread];
	size_t *depth = &stack->ends_ns.count;
	while (*depth && stack->ends_ns.items[*depth - 1] <= region->start_ns)
		--*depth;
	region->depth = (int64_t)*depth;
	return region->kind == merge->range_kind
		       ? KT_OK
		       : kt_vec_push(&stack->ends_ns, region->end_ns, err);
}

static enum kt_status start_merge(struct merge *merge, struct kt_nesting *nesting,
				  struct kt_error *err)
{
	size_t batch_bytes = BATCH_ROWS * sizeof(struct kt_region);
	size_t batches = nesting->spool.bytes / batch_bytes;
	KT_TRY(kt_vec_resize(&merge->pages, batches * PAGE_ROWS, err));
	for (size_t i = 0; i < batches; i++) {
		struct stream stream = { .page = merge->pages.items + i * PAGE_ROWS,
					 .offset = i * batch_bytes,
					 .left_rows = BATCH_ROWS };
		KT_TRY(turn_page(&stream, &nesting->spool, err));
		KT_TRY(kt_vec_push(&merge->heap, stream, err));
	}
	sort_batch(nesting);
	struct stream last = { nesting->batch.items, nesting->batch.items + nesting->batch.count };
	KT_TRY(kt_vec_push(&merge->heap, last, err));
	for (size_t i = merge->heap.count; i--;)
		sift_down(merge, i);
	return KT_OK;
}

enum kt_status kt_nesting_write(struct kt_nesting *nesting, struct kt_writer *writer,
				struct kt_error *err)
{
	if (!nesting->batch.count)
		return KT_OK;
	KT_AUTO(merge_free) struct merge merge = { 0 };
	KT_TRY(kt_writer_text(writer, "range", &merge.range_kind, err));
	KT_TRY(start_merge(&merge, nesting, err));
	while (merge.heap.count) {
		struct stream *first = merge.heap.items;
		KT_TRY(set_depth(&merge, first->at, err));
		KT_TRY(kt_writer_add(writer, KT_TABLE_regions, first->at++, err));
		if (first->at == first->end && first->left_rows)
			KT_TRY(turn_page(first, &nesting->spool, err));
		else if (first->at == first->end)
			*first = merge.heap.items[--merge.heap.count];
		sift_down(&merge, 0);
	}
	return KT_OK;
}
