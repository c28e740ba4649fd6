#include "requests.h"

#include <string.h>

#include "fuzz.h"
#include "view/viewer.h"

enum { MOST_REQUESTS = 12, MOST_PARAMETERS = 16 };

struct parameters {
	char *names[MOST_PARAMETERS], *values[MOST_PARAMETERS];
	int count;
	const char *lanes;
};

static const char *parameter(void *self, const char *name)
{
	const struct parameters *given = self;
	for (int i = 0; i < given->count; i++)
		if (strcmp(given->names[i], name) == 0)
			return given->values[i] && strcmp(given->values[i], "*") == 0
				       ? given->lanes
				       : given->values[i];
	return NULL;
}

static void note_lanes(const char *outline, struct kt_buffer *lanes)
{
	static const char member[] = "{\"id\":\"";
	lanes->size = 0;
	for (const char *id = outline; (id = strstr(id, member));) {
		id += strlen(member);
		kt_buffer_printf(lanes, "%s%.*s", lanes->size ? "." : "", (int)strcspn(id, "\""),
				 id);
	}
}

static void ask(struct kt_viewer *viewer, char *line, struct kt_buffer *lanes, bool sound)
{
	struct parameters given = { .lanes = (const char *)lanes->data };
	struct kt_request request = { strsep(&line, "?"), parameter, .self = &given };
	for (; line && given.count < MOST_PARAMETERS; given.count++) {
		given.values[given.count] = strsep(&line, "&");
		given.names[given.count] = strsep(&given.values[given.count], "=");
	}
	KT_AUTOFREE char *answer = NULL;
	size_t size;
	FILE *stream = open_memstream(&answer, &size);
	enum kt_status status = kt_viewer_answer(viewer, &request, stream, &fuzz_error);
	REQUIRE(fclose(stream) == 0);
	REQUIRE(status == KT_OK || status == KT_INVALID || !sound);
	if (!fuzz_accepted(status))
		return;
	fuzz_require_json(answer, size);
	if (strcmp(request.topic, "outline") == 0)
		note_lanes(answer, lanes);
}

void fuzz_ask(struct kt_capture *capture, const char *requests, bool sound)
{
	KT_AUTO(kt_viewer_drop) struct kt_viewer *viewer = NULL;
	if (!fuzz_accepted(kt_viewer_open(capture, "title", false, &viewer, &fuzz_error))) {
		REQUIRE(!sound);
		return;
	}
	KT_AUTOFREE char *lines = strdup(requests);
	KT_AUTO(kt_buffer_free) struct kt_buffer lanes = { 0 };
	char *rest = lines;
	for (int i = 0; rest && i < MOST_REQUESTS; i++)
		ask(viewer, strsep(&rest, "\n"), &lanes, sound);
}
