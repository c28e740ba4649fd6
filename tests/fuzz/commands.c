#include "commands.h"

#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "fuzz.h"

enum { MOST_WORDS = 16 };

extern const struct kt_command kt_command_report, kt_command_diff, kt_command_window,
	kt_command_query, kt_command_import, kt_command_export, kt_command_check;

static const struct kt_command *find_command(const char *name)
{
	static const struct kt_command *const commands[] = {
		&kt_command_report, &kt_command_diff,	&kt_command_window, &kt_command_query,
		&kt_command_import, &kt_command_export, &kt_command_check,
	};
	for (size_t i = 0; i < KT_COUNT(commands); i++)
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
	fuzz_fail(__FILE__, __LINE__, name);
}

static enum kt_status run_words(int count, char **words, FILE *out)
{
	FILE *real_out = stdout, *real_err = stderr;
	stdout = out;
	REQUIRE(stderr = fopen("/dev/null", "we"));
	optind = 0;
	enum kt_status status =
		kt_command_run(find_command(*words), count, words, &(int){ 0 }, &fuzz_error);
	fclose(stderr);
	stdout = real_out;
	stderr = real_err;
	return status;
}

void fuzz_run(const char *line)
{
	KT_AUTOFREE char *copy = strdup(line), *printed = NULL;
	char *words[MOST_WORDS + 1] = { 0 }, *paths[MOST_WORDS] = { 0 };
	int count = 0;
	for (char *rest = copy; rest && count < MOST_WORDS; count++) {
		char *word = strsep(&rest, " ");
		words[count] = *word == '@' ? paths[count] = fuzz_path(word + 1) : word;
	}
	size_t size;
	FILE *out = open_memstream(&printed, &size);
	enum kt_status status = run_words(count, words, out);
	REQUIRE(fclose(out) == 0);
	for (int i = 0; i < count; i++)
		free(paths[i]);
	if (!fuzz_accepted(status))
		return;
	REQUIRE(kt_text_is_utf8(printed, size));
	if (strstr(line, "--format json"))
		fuzz_require_json(printed, size);
	else if (!strstr(line, "--format csv"))
		REQUIRE(!memchr(printed, '\x1b', size));
}
