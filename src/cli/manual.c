/* The manual page, from the commands' own tables. */
#include <stdio.h>
#include <string.h>

#include "cli/command.h"

static void print_roff(const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		static const char special[] = "\\-'`^~";
		static const char *const escapes[] = { "\\e",	"\\-",	 "\\(aq",
						       "\\(ga", "\\(ha", "\\(ti" };
		const char *found = strchr(special, text[i]);
		if (found)
			fputs(escapes[found - special], stdout);
		else
			putchar(text[i]);
	}
}

static void print_between(const char *before, const char *text, const char *after)
{
	fputs(before, stdout);
	print_roff(text, strlen(text));
	fputs(after, stdout);
}

/* Indented lines are examples. */
static void print_description(const char *text)
{
	for (bool in_example = false;;) {
		size_t length = strcspn(text, "\n");
		if (in_example != (*text == ' '))
			puts((in_example = !in_example) ? ".EX" : ".EE");
		if (!*text)
			return;
		fputs(length ? "\\&" : ".PP", stdout);
		print_roff(text, length);
		putchar('\n');
		text += length + (text[length] != '\0');
	}
}

static void print_option(const struct kt_option *option)
{
	puts(".TP");
	if (option->letter)
		printf("\\fB\\-%c\\fR, ", option->letter);
	print_between("\\fB\\-\\-", option->name, "\\fR");
	if (option->value && *option->value == '[')
		print_between("[=\\fI", option->value + 1, "\\fR");
	else if (option->value)
		print_between(" \\fI", option->value, "\\fR");
	print_between("\n\\&", option->help, "\n");
}

static void print_command(const struct kt_command *command)
{
	print_between(".SS kerntap ", command->name, command->groups ? " [options] " : " ");
	print_between("", command->operands ?: "", "\n");
	print_between("\\&", command->summary, ".\n");
	if (command->description) {
		puts(".PP");
		print_description(command->description);
	}
	for (size_t i = 0; command->groups && command->groups[i]; i++) {
		print_between(".PP\n\\fI", command->groups[i]->title, "\\fR\n");
		for (const struct kt_option *option = command->groups[i]->options; option->name;
		     option++)
			print_option(option);
	}
}

static enum kt_status run(struct kt_arguments *arguments, struct kt_error *err)
{
	(void)arguments, (void)err;
	puts(".TH KERNTAP 1 \"\" \"kerntap " KT_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
	     ".SH NAME\nkerntap \\- profile CUDA, ROCm and OpenCL programs and their CPU side\n"
	     ".SH SYNOPSIS\n.B kerntap\n.I COMMAND\n[options]\n"
	     ".SH DESCRIPTION\nOne command records a program into a capture; the others read it.\n"
	     "Results go to standard output, and messages to standard error.\n"
	     ".SH COMMANDS");
	for (const struct kt_command *const *command = kt_commands; *command; command++)
		print_command(*command);
	puts(".SH EXIT STATUS\n0 when done, 1 after a failure, 2 for wrong usage, and 3 when\n"
	     ".B diff\nfinds a regression.\n.B record\nexits as the program did.\n"
	     ".SH SEE ALSO\nThe pages in\n.I share/doc/kerntap\nof the installation.");
	return KT_OK;
}

const struct kt_command kt_command_manual = {
	.name = "manual",
	.operands = "",
	.summary = "Print the manual page",
	.description = "  kerntap manual | man -l -",
	.run = run,
};
