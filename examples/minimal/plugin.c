/* The library that dlopen.c loads. */
#include "minimal.h"

static int base;

CALLED __attribute__((constructor)) static void on_load(void)
{
	base = 40;
}

CALLED __attribute__((visibility("default"))) int plugin_add(int value)
{
	return base + value;
}
