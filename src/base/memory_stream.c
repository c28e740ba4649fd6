#include "base/memory_stream.h"

#include <stdlib.h>

#include "base/buffer.h"

struct sink {
	char **text;
	size_t *size;
	struct kt_buffer buffer;
};

static ssize_t take(void *self, const char *data, size_t bytes)
{
	struct sink *sink = self;
	kt_buffer_add(&sink->buffer, data, bytes);
	uint8_t *end = kt_buffer_room(&sink->buffer, 1);
	*sink->text = (char *)sink->buffer.data;
	if (!end)
		return 0;
	*end = '\0';
	*sink->size = sink->buffer.size;
	return (ssize_t)bytes;
}

static int finish(void *self)
{
	bool failed = ((struct sink *)self)->buffer.failed;
	free(self);
	return failed ? EOF : 0;
}

FILE *kt_memory_stream(char **text, size_t *size)
{
	struct sink *sink = malloc(sizeof *sink);
	if (!sink)
		return NULL;
	*sink = (struct sink){ text, size };
	take(sink, "", 0);
	cookie_io_functions_t functions = { .write = take, .close = finish };
	FILE *stream = sink->buffer.failed ? NULL : fopencookie(sink, "w", functions);
	if (!stream) {
		kt_buffer_free(&sink->buffer);
		free(sink);
		*text = NULL;
	}
	return stream;
}
