#include "cli/inputs.h"

#include <glob.h>
#include <sys/stat.h>

#include "api/open.h"
#include "cli/console.h"

#define RANKS_CAPTURES "kerntap.rank*.ktap"

/* Whether the ranks' default captures are there, and later than any other default capture. */
static bool find_ranks(glob_t *found)
{
	struct stat single, rank;
	return glob(RANKS_CAPTURES, 0, NULL, found) == 0 &&
	       (stat(KT_DEFAULT_CAPTURE, &single) != 0 ||
		(stat(found->gl_pathv[0], &rank) == 0 && rank.st_mtime > single.st_mtime));
}

enum kt_status kt_inputs_open(const struct kt_arguments *arguments, struct kt_inputs *inputs,
			      struct kt_capture **capture, struct kt_error *err)
{
	const char *const *paths = (const char *const *)arguments->operands;
	size_t count = (size_t)arguments->operand_count;
	KT_AUTO(globfree) glob_t ranks = { 0 };
	const char *first = paths[0];
	if (!count && find_ranks(&ranks)) {
		paths = (const char *const *)ranks.gl_pathv;
		count = ranks.gl_pathc;
		first = RANKS_CAPTURES;
	} else if (!count) {
		static const char *const usual[] = { KT_DEFAULT_CAPTURE };
		if (access(KT_DEFAULT_CAPTURE, F_OK) != 0)
			return kt_fail_hint(err, KT_IO,
					    "name a file, or make one: kerntap record -- PROGRAM",
					    "there is no " KT_DEFAULT_CAPTURE " in this folder");
		paths = usual;
		count = 1;
	}
	/* A pattern must meet the names as they were. */
	bool matched = kt_arguments_has(arguments, "marker");
	KT_TRY(kt_open_job(paths, count, KT_JOB_BOUNDED,
			   matched ? kt_capture_open : kt_capture_open_folded, &kt_console, capture,
			   err));
	inputs->first = first ?: KT_DEFAULT_CAPTURE;
	inputs->imported = count > 1 || kt_capture_is_temporary(*capture);
	return KT_OK;
}
