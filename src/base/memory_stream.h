#pragma once

#include <stdio.h>

/*
 * As open_memstream, but a write that finds no memory shows in ferror and fails fclose. glibc's
 * drops the bytes, goes on, and reports nothing.
 */
FILE *kt_memory_stream(char **text, size_t *size);
