/* What the `kind` of a row of `losses` tells its readers. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Opens the kind of what takes no information away, such as a second copy of a run. */
#define KT_REDUNDANT "redundant "

static inline bool kt_loss_is_redundant(const char *kind)
{
	return kind && strncmp(kind, KT_REDUNDANT, strlen(KT_REDUNDANT)) == 0;
}
