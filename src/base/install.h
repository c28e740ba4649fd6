/* Where kerntap's own files are. */
#pragma once

#include "base/error.h"

#define KT_AGENT_FILE "libkerntap-agent.so"

/* The path of one of kerntap's own libraries, in lib/kerntap beside its bin. The caller frees it.
 */
KT_MUST_CHECK enum kt_status kt_launch_library(const char *file, char **path, struct kt_error *err);
