/* The parsing library alone: `tokenise csv|json FILE` counts a file's values and does no more. */
#include <csv.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

static size_t values;

static void on_cell(void *text, size_t size, void *self)
{
	(void)text, (void)size, (void)self;
	values++;
}

static int on_number(void *self, const char *text, size_t size)
{
	on_cell((void *)text, size, self);
	return 1;
}

static int on_text(void *self, const unsigned char *text, size_t size)
{
	return on_number(self, (const char *)text, size);
}

int main(int argc, char **argv)
{
	static unsigned char block[128 << 10];
	static const yajl_callbacks callbacks = { .yajl_number = on_number,
						  .yajl_string = on_text };
	int fd = argc == 3 ? open(argv[2], O_RDONLY) : -1;
	if (fd < 0) {
		fputs("usage: tokenise csv|json FILE\n", stderr);
		return 2;
	}
	bool is_csv = strcmp(argv[1], "csv") == 0;
	struct csv_parser csv;
	csv_init(&csv, 0);
	yajl_handle json = yajl_alloc(&callbacks, NULL, NULL);
	yajl_config(json, yajl_dont_validate_strings,
		    1); /* its fastest setting, as in the importer */
	for (ssize_t size; (size = read(fd, block, sizeof block)) != 0;) {
		if (size < 0 || (is_csv ? csv_parse(&csv, block, (size_t)size, on_cell, NULL,
						    NULL) != (size_t)size
					: yajl_parse(json, block, (size_t)size) != yajl_status_ok))
			return 1;
	}
	printf("%zu\n", values);
	return 0;
}
