#include "base/glob.h"

#include <stdio.h>
#include <string.h>

enum { MOST_GLOB_BYTES = 1024 };

bool kt_glob_matches(const char *glob, const char *text, int flags)
{
	const char *group = strstr(glob, "@(");
	if (!group)
		return fnmatch(glob, text, flags) == 0;
	const char *end = strchr(group, ')');
	for (const char *choice = group + 2; choice <= end; choice += strcspn(choice, "|)") + 1) {
		char chosen[MOST_GLOB_BYTES];
		snprintf(chosen, sizeof chosen, "%.*s%.*s%s", (int)(group - glob), glob,
			 (int)strcspn(choice, "|)"), choice, end + 1);
		if (kt_glob_matches(chosen, text, flags))
			return true;
	}
	return false;
}
