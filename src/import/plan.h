/*
 * Turns the paths that the user gave into inputs in the order to read them: walks folders,
 * recognises formats, groups the files of each run and sets aside what would be counted twice.
 */
#pragma once

#include <sys/stat.h>

#include "import/format.h"
#include "import/placing.h"

#define KT_READ_ELSEWHERE "the same run is read from its database or JSON file"

struct kt_input {
	char *path;
	struct stat status;
	bool in_folder;			       /* found by a walk, so it need not be a profile */
	const struct kt_import_format *format; /* NULL if it is none that kerntap reads */
	struct kt_source *source; /* stays open for a pipe, which cannot be read twice */
	size_t run, order;
	bool named;	   /* its name, not just its format, puts it in that run */
	int64_t named_pid; /* the process id in its name */
	struct kt_placing placing;
	const char *skipped; /* why it is not read; NULL if it is */
	bool redundant;	     /* skipped, since another input holds the same */
};

static inline void kt_input_skip_repeat(struct kt_input *input, const char *reason)
{
	input->skipped = reason;
	input->redundant = true;
}

struct kt_plan { /* zeroed is empty */
	KT_VEC(struct kt_input) inputs;
};

KT_MUST_CHECK enum kt_status kt_plan_make(struct kt_plan *plan, const char *const *paths,
					  size_t count, const struct kt_listener *listener,
					  struct kt_error *err);
void kt_plan_free(struct kt_plan *plan);

/* Sets aside each input that, by its name, is a copy of another beside it. */
KT_MUST_CHECK enum kt_status kt_plan_skip_siblings(struct kt_plan *plan, struct kt_error *err);
/* Of a name, without ".gz" or ".zst". */
size_t kt_plan_uncompressed_length(const char *name);

/* Opens the table in a source, if it holds one of a known format. */
KT_MUST_CHECK enum kt_status kt_plan_open_table(struct kt_source *source,
						const struct kt_listener *listener,
						const struct kt_import_format **format,
						struct kt_table_reader **table,
						struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_plan_refuse(const char *path, struct kt_error *err);
