/*
 * Writes the one HTML page that the viewer and the reports share: styles, the plotting library,
 * kerntap's script, and a JSON object for that script to start from.
 *
 * Users' text reaches the page only inside the JSON, and the script puts it into text nodes. The
 * page's security policy allows its own script and styles, and nothing from anywhere else.
 */
#pragma once

#include <stdio.h>

#include "base/json.h"

struct kt_secret {
	char text[33]; /* 128 random bits, in hex */
};

KT_MUST_CHECK enum kt_status kt_secret_make(struct kt_secret *secret, struct kt_error *err);

/* Fails, saying what to install, if this build has no pages. */
KT_MUST_CHECK enum kt_status kt_page_check(struct kt_error *err);

/*
 *	KT_AUTO(kt_page_free) struct kt_page page = { 0 };
 *	KT_TRY(kt_page_begin(&page, "report", err));
 *	... add members to page.json ...
 *	return kt_page_save(&page, path, err);
 */
struct kt_page {
	struct kt_json json;
	FILE *data_stream;
	char *data;
	size_t data_size;
	char policy[320]; /* once it is written: its content security policy */
};

/* `kind` is "viewer", "report" or "window". */
KT_MUST_CHECK enum kt_status kt_page_begin(struct kt_page *page, const char *kind,
					   struct kt_error *err);
void kt_page_free(struct kt_page *page);

/* Each ends the page. Only a served one may make requests. Write errors stay in `out`, for its
 * owner to find. */
KT_MUST_CHECK enum kt_status kt_page_write(struct kt_page *page, bool served, FILE *out,
					   struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_page_save(struct kt_page *page, const char *path,
					  struct kt_error *err);
