#include "symbols/demangle.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/scope.h"

/* From the C++ runtime; its header is C++. */
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

char *kt_demangle(const char *symbol)
{
	if (strncmp(symbol, "_Z", 2) != 0)
		return strdup(symbol);
	/* AMD names a kernel by its descriptor, "<symbol>.kd". */
	size_t size = strlen(symbol);
	bool descriptor = size > 3 && strcmp(symbol + size - 3, ".kd") == 0;
	KT_AUTOFREE char *bare = strndup(symbol, descriptor ? size - 3 : size);
	if (!bare)
		return NULL;
	int status;
	char *name = __cxa_demangle(bare, NULL, NULL, &status);
	return name ? name : strdup(symbol);
}

/* Cuts the last parenthesised list that follows a name directly, and all after it. */
static void drop_parameters(char *name)
{
	char *open = NULL;
	int depth = 0;
	for (char *at = name; *at; at++) {
		if (*at == '(' && depth == 0 && at > name && !strchr(" :", at[-1]))
			open = at;
		depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
	}
	if (open && depth == 0 && !strpbrk(strrchr(open, ')'), ">:"))
		*open = '\0';
}

static const char anonymous[] = "(anonymous namespace)::";

static void drop_scopes(char *name)
{
	char *to = name, *word = name;
	for (const char *from = name; *from;) {
		if (strncmp(from, anonymous, sizeof anonymous - 1) == 0) {
			from += sizeof anonymous - 1;
		} else if (from[0] == ':' && from[1] == ':' && to > word) {
			to = word;
			from += 2;
		} else {
			*to++ = *from;
			if (!isalnum((unsigned char)*from) && *from != '_')
				word = to;
			from++;
		}
	}
	*to = '\0';
}

char *kt_short_name(const char *symbol)
{
	char *name = kt_demangle(symbol);
	if (!name)
		return NULL;
	drop_parameters(name);
	drop_scopes(name);
	if (strncmp(name, "void ", 5) == 0 && name[5])
		memmove(name, name + 5, strlen(name + 5) + 1);
	return name;
}

static bool starts_operator(const char *name, const char *at)
{
	return strncmp(at, "operator", 8) == 0 && !isalnum((unsigned char)at[8]) && at[8] != '_' &&
	       (at == name || strchr(" :", at[-1]));
}

void kt_name_make_plain(char *name)
{
	drop_parameters(name);
	*strchrnul(name, '.') = '\0';
	char *to = name;
	const char *from = name;
	for (int depth = 0; *from && (depth || !starts_operator(name, from)); from++) {
		if (strncmp(from, anonymous, sizeof anonymous - 1) == 0)
			from += sizeof anonymous - 2;
		else if (strchr("<([", *from))
			depth++;
		else if (strchr(">)]", *from))
			depth -= depth > 0;
		else if (!depth && *from == ' ')
			to = name;
		else if (!depth)
			*to++ = *from;
	}
	memmove(to, from, strlen(from) + 1);
}
