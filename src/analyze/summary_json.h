/* The writers of a summary's JSON members. Each may read more from `summary->capture`. */
#pragma once

#include "analyze/summary.h"

typedef enum kt_status kt_summary_member(const struct kt_summary *summary, struct kt_json *json,
					 const char *key, struct kt_error *err);

#define MEMBER(name) kt_summary_member kt_summary_json_##name;
#include "analyze/members.def"
#undef MEMBER
