#include "base/strings.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

bool kt_text_matches(const char *text, const char *pattern)
{
	return text && fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

const char *kt_equals_any(const char *text, const char *const *words)
{
	while (*words && !kt_text_equals(text, *words))
		words++;
	return *words;
}

const char *kt_starts_with_any(const char *text, const char *const *words)
{
	while (*words && !kt_starts_with(text, *words))
		words++;
	return *words;
}

const char *kt_contains_any(const char *text, const char *const *words)
{
	while (*words && !(text && strstr(text, *words)))
		words++;
	return *words;
}

const char *kt_mentions_any(const char *text, const char *const *words)
{
	if (!text || !*text)
		return NULL;
	while (*words && !strcasestr(text, *words))
		words++;
	return *words;
}

char *kt_asprintf(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *made;
	int size = vasprintf(&made, format, arguments);
	va_end(arguments);
	return size < 0 ? NULL : made;
}
