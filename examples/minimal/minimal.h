/* What keeps the compiler from changing the calls that these programs make. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define CALLED __attribute__((noinline, used))
#else
#define CALLED __attribute__((noipa))
#endif

/* After a call, it keeps that from becoming a jump. */
#define KEEP() __asm__ volatile("" : : : "memory")

#define ARGUMENT(place, otherwise) (argc > (place) ? strtol(argv[place], NULL, 10) : (otherwise))
