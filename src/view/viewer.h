/*
 * Answers a page's requests about one capture, in JSON. It knows nothing of HTTP.
 *
 * Threads: any number may ask at once. A long answer never holds up a frame.
 * Trust:   a request may hold anything; a wrong one fails with KT_INVALID.
 */
#pragma once

#include <stdio.h>

#include "capture/reader.h"

struct kt_viewer;

/*
 * Takes over the capture, even if it fails. `title` is borrowed. With `follow`, the capture's path
 * is opened again whenever a page asks for the outline and the file has changed.
 */
KT_MUST_CHECK enum kt_status kt_viewer_open(struct kt_capture *capture, const char *title,
					    bool follow, struct kt_viewer **out,
					    struct kt_error *err);
void kt_viewer_close(struct kt_viewer *viewer);
KT_DEFINE_DROP(kt_viewer_drop, struct kt_viewer, kt_viewer_close)

struct kt_request {
	const char *topic;					/* "frame" */
	const char *(*parameter)(void *self, const char *name); /* NULL if it is not given */
	bool (*abandoned)(void *self);				/* may be NULL */
	void *self;
};

bool kt_viewer_has_topic(const char *topic);
/* After a failure, what was written to `out` is of no use. */
KT_MUST_CHECK enum kt_status kt_viewer_answer(struct kt_viewer *viewer,
					      const struct kt_request *request, FILE *out,
					      struct kt_error *err);
