/* Single HTML files that hold their data, script and styles, and fetch nothing. */
#pragma once

#include "analyze/summary.h"

/* The summary, with pictures of the whole timeline, the typical step and each finding's place. */
KT_MUST_CHECK enum kt_status kt_report_save_html(const struct kt_summary *summary,
						 const char *title, const char *path,
						 struct kt_error *err);
