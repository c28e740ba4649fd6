/* yajl, safe from a lack of memory. */
#pragma once

#include <yajl/yajl_gen.h>

/* For a parser, whose calls must all be made inside kt_run_unchecked. */
extern yajl_alloc_funcs kt_yajl_allocator;

/* A generator that hands its text to `print`, and allocates nothing more. NULL without memory. */
yajl_gen kt_yajl_generator(yajl_print_t print, void *sink);
