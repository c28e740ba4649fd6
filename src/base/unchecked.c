#include "base/unchecked.h"

#include <setjmp.h>
#include <stdlib.h>

static __thread jmp_buf *way_out;

enum kt_status kt_run_unchecked(kt_task_work *work, void *self, struct kt_error *err)
{
	jmp_buf here, *outer = way_out;
	if (setjmp(here)) {
		way_out = outer;
		return kt_fail_memory(err);
	}
	way_out = &here;
	enum kt_status status = work(self, err);
	way_out = outer;
	return status;
}

static void *or_leave(void *memory)
{
	if (!memory && way_out)
		longjmp(*way_out, 1);
	return memory;
}

void *kt_unchecked_malloc(size_t bytes)
{
	return or_leave(malloc(bytes));
}

void *kt_unchecked_calloc(size_t count, size_t bytes)
{
	return or_leave(calloc(count, bytes));
}

void *kt_unchecked_realloc(void *memory, size_t bytes)
{
	return or_leave(realloc(memory, bytes));
}
