/*
 * Allocators for libraries that use what they allocate without a check, as yajl and Capstone do.
 * Inside kt_run_unchecked a failure leaves the work at once, so the work may hold nothing that it
 * must release, and what the library had half built leaks. Elsewhere a failure gives NULL.
 */
#pragma once

#include <stddef.h>

#include "base/task.h"

KT_MUST_CHECK enum kt_status kt_run_unchecked(kt_task_work *work, void *self, struct kt_error *err);

void *kt_unchecked_malloc(size_t bytes);
void *kt_unchecked_calloc(size_t count, size_t bytes);
void *kt_unchecked_realloc(void *memory, size_t bytes);
