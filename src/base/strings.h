/* What <string.h> lacks. A list of words ends in NULL, and a NULL text matches nothing. */
#pragma once

#include <string.h>

#include "base/error.h"

#define KT_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static inline bool kt_text_equals(const char *text, const char *wanted)
{
	return text && strcmp(text, wanted) == 0;
}

static inline bool kt_starts_with(const char *text, const char *prefix)
{
	return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Each gives the first word that matches, or NULL. */
const char *kt_equals_any(const char *text, const char *const *words);
const char *kt_starts_with_any(const char *text, const char *const *words);
const char *kt_contains_any(const char *text, const char *const *words);
const char *kt_mentions_any(const char *text, const char *const *words); /* contains, in any case */

/* A new string, which the caller frees; NULL without memory. */
KT_PRINTF(1) char *kt_asprintf(const char *format, ...);
#define KT_TRY_PRINTF(err, ...) KT_TRY_ALLOC(kt_asprintf(__VA_ARGS__), err)

/* By a shell pattern, with its extensions and in any letter case. NULL matches none. */
bool kt_text_matches(const char *text, const char *pattern);
