#include "base/yajl.h"

#include <stdlib.h>

#include "base/unchecked.h"

static void *allocate(void *unused, size_t bytes)
{
	(void)unused;
	return kt_unchecked_malloc(bytes);
}

static void *resize(void *unused, void *memory, size_t bytes)
{
	(void)unused;
	return kt_unchecked_realloc(memory, bytes);
}

static void release(void *unused, void *memory)
{
	(void)unused;
	free(memory);
}

yajl_alloc_funcs kt_yajl_allocator = { allocate, resize, release };

static enum kt_status make_generator(void *generator, struct kt_error *err)
{
	(void)err;
	*(yajl_gen *)generator = yajl_gen_alloc(&kt_yajl_allocator);
	return KT_OK;
}

yajl_gen kt_yajl_generator(yajl_print_t print, void *sink)
{
	yajl_gen generator;
	if (kt_run_unchecked(make_generator, &generator, NULL) != KT_OK)
		return NULL;
	yajl_gen_config(generator, yajl_gen_print_callback, print, sink);
	return generator;
}
