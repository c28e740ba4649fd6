/* Matching names against kerntap's own patterns, which cannot fail for want of memory. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>

/* As fnmatch, with choices that are not nested, as in "*.@(db|rocpd)". */
bool kt_glob_matches(const char *glob, const char *text, int flags);
