#include "cli/inputs.h"

#include <sys/stat.h>

#include "cli/console.h"
#include "import/import.h"

enum kt_status kt_inputs_open(const struct kt_arguments *arguments, struct kt_inputs *inputs,
			      struct kt_capture **capture, struct kt_error *err)
{
	const char *const *paths = (const char *const *)arguments->operands;
	size_t count = (size_t)arguments->operand_count;
	if (!count) {
		static const char *const usual[] = { KT_DEFAULT_CAPTURE };
		if (access(KT_DEFAULT_CAPTURE, F_OK) != 0)
			return kt_fail_hint(err, KT_IO,
					    "name a file, or make one: kerntap record -- PROGRAM",
					    "there is no " KT_DEFAULT_CAPTURE " in this folder");
		paths = usual;
		count = 1;
	}
	KT_TRY(kt_open_any(paths, count, &kt_console, capture, err));
	inputs->first = paths[0];
	inputs->imported = count > 1 || access(kt_capture_path(*capture), F_OK) != 0;
	return KT_OK;
}

enum kt_status kt_inputs_protect(const struct kt_arguments *arguments, const char *output,
				 struct kt_error *err)
{
	struct stat written, read;
	if (stat(output, &written) != 0 || !S_ISREG(written.st_mode))
		return KT_OK;
	for (int i = 0; i < KT_MAX(arguments->operand_count, 1); i++)
		if (stat(arguments->operands[i] ?: KT_DEFAULT_CAPTURE, &read) == 0 &&
		    read.st_dev == written.st_dev && read.st_ino == written.st_ino)
			return kt_fail(err, KT_USAGE, "%s is an input, so it cannot be the output",
				       output);
	return KT_OK;
}
