#include "api/open.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "analyze/ranks/compare.h"
#include "api/files.h"
#include "base/output.h"
#include "base/strings.h"
#include "base/task.h"

enum { MOST_THREADS = 16 };

void kt_file_list_free(struct kt_file_list *list)
{
	kt_pool_free(&list->seen);
	kt_vec_free(&list->paths);
}

static enum kt_status add_path(struct kt_file_list *list, const char *folder, const char *name,
			       struct kt_error *err)
{
	KT_AUTOFREE char *path =
		KT_TRY_PRINTF(err, "%s%s%s", folder,
			      *folder && folder[strlen(folder) - 1] != '/' ? "/" : "", name);
	uint32_t number;
	KT_TRY(kt_pool_add(&list->seen, path, strlen(path), &number, err));
	return number < list->paths.count
		       ? KT_OK
		       : kt_vec_push(&list->paths, list->seen.list.items[number].data, err);
}

static int names_capture(const struct dirent *entry)
{
	return fnmatch("*.ktap", entry->d_name, FNM_PERIOD) == 0;
}

enum kt_status kt_file_list_add(struct kt_file_list *list, const char *const *paths, size_t count,
				struct kt_error *err)
{
	enum kt_status status = KT_OK;
	for (size_t i = 0; i < count && status == KT_OK; i++) {
		KT_AUTOFREE struct dirent **entries = NULL;
		int found = scandir(paths[i], &entries, names_capture, versionsort);
		if (found <= 0)
			status = add_path(list, "", paths[i], err);
		for (int at = 0; at < found; at++) {
			status = status ?: add_path(list, paths[i], entries[at]->d_name, err);
			free(entries[at]);
		}
	}
	return status;
}

/* A damaged or absent file is known by its name; a pipe is left unread. */
static bool may_be_rank(const char *path)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;
	if (exists && !S_ISREG(status.st_mode))
		return false;
	bool is_capture;
	return fnmatch("*.ktap", path, 0) == 0 ||
	       (kt_is_capture_file(path, &is_capture, NULL) == KT_OK && is_capture);
}

struct digesting {
	const struct kt_file_list *files;
	const struct kt_listener *listener;
	KT_VEC(kt_digests) by_file;
};

static void digesting_free(struct digesting *digesting)
{
	for (size_t i = 0; i < digesting->by_file.count; i++)
		kt_vec_free(&digesting->by_file.items[i]);
	kt_vec_free(&digesting->by_file);
}

static enum kt_status digest_file(void *self, size_t index, size_t worker, struct kt_error *err)
{
	struct digesting *digesting = self;
	if (!worker)
		kt_progress(digesting->listener, "ranks", index, digesting->by_file.count);
	return kt_digests_add_file(&digesting->by_file.items[index],
				   digesting->files->paths.items[index], err);
}

static enum kt_status digest_all(const struct kt_file_list *files,
				 const struct kt_listener *listener, kt_digests *digests,
				 struct kt_error *err)
{
	KT_AUTO(digesting_free) struct digesting digesting = { files, listener };
	KT_TRY(kt_vec_resize(&digesting.by_file, files->paths.count, err));
	KT_TRY(kt_task_for_each(files->paths.count, MOST_THREADS, digest_file, &digesting, err));
	KT_EACH_ITEM (kt_digests, own, &digesting.by_file) {
		KT_TRY(kt_digests_add_bytes(digests, own->items, own->count * sizeof *own->items,
					    err));
		free(KT_TAKE(own->items));
	}
	return KT_OK;
}

static bool is_job(const kt_digests *digests)
{
	int64_t first = KT_NULL;
	KT_EACH_ITEM (const struct kt_digest, digest, digests) {
		if (digest->rank == KT_NULL)
			continue;
		if (digest->world_size > 1 || (first != KT_NULL && digest->rank != first))
			return true;
		first = digest->rank;
	}
	return false;
}

struct choice {		     /* of the files to merge */
	struct kt_map files; /* those whose events are wanted */
	KT_VEC(const char *) paths;
	KT_VEC(struct kt_placing) placings;
};

static void choice_free(struct choice *choice)
{
	kt_map_free(&choice->files);
	kt_vec_free(&choice->paths);
	kt_vec_free(&choice->placings);
}

struct candidate {
	const struct kt_rank *row;
	int64_t urgency;
};

/* The straggler; then those that failed, of which the first to end often took the others along. */
static int64_t urgency_of(const struct kt_ranks *ranks, const struct kt_rank *row)
{
	return row->straggling != KT_NULL     ? INT64_MAX
	       : kt_rank_is(ranks, row, "ok") ? INT64_MIN
					      : -KT_MAX(row->duration_ns, 0);
}

static int most_urgent_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return KT_ORDER(b->urgency, a->urgency) ?: KT_ORDER(a->row, b->row);
}

/* Reading in time order holds a chunk of each rank, and looks at each for every row. */
static bool has_room(const struct choice *choice, enum kt_job_extent extent, int64_t dispatches)
{
	enum { LEAST_FILES = 16, MOST_FILES = 128, MOST_DISPATCHES = 1000000 };
	return extent == KT_JOB_WHOLE || choice->files.count < LEAST_FILES ||
	       (choice->files.count < MOST_FILES &&
		(extent == KT_JOB_COMPARABLE || dispatches <= MOST_DISPATCHES));
}

static enum kt_status choose_files(struct kt_ranks *ranks, enum kt_job_extent extent,
				   struct choice *choice, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) KT_VEC(struct candidate) candidates = { 0 };
	KT_EACH_ITEM (const struct kt_rank, row, &ranks->rows)
		if (kt_rank_is_measured(row))
			KT_TRY(kt_vec_push(&candidates,
					   ((struct candidate){ row, urgency_of(ranks, row) }),
					   err));
	kt_vec_sort(&candidates, most_urgent_first);
	int64_t dispatches = 0;
	KT_EACH_ITEM (const struct candidate, candidate, &candidates) {
		dispatches += candidate->row->dispatches;
		if (has_room(choice, extent, dispatches))
			KT_TRY(kt_map_put(&choice->files, (uint64_t)candidate->row->file, 0, err));
	}
	KT_AUTO(kt_map_free) struct kt_map listed = { 0 };
	KT_EACH_ITEM (struct kt_rank, row, &ranks->rows) {
		if (!kt_rank_is_measured(row))
			continue;
		row->merged = kt_map_find(&choice->files, (uint64_t)row->file) != NULL;
		if (kt_map_find(&listed, (uint64_t)row->file))
			continue;
		struct kt_placing placing = {
			row->clock_offset_ns == KT_NULL ? 0 : row->clock_offset_ns, !row->merged
		};
		KT_TRY(kt_map_put(&listed, (uint64_t)row->file, 0, err));
		KT_TRY(kt_vec_push(&choice->paths, kt_ranks_text(ranks, row->file), err));
		KT_TRY(kt_vec_push(&choice->placings, placing, err));
	}
	return KT_OK;
}

static enum kt_status store(const struct kt_ranks *ranks, struct kt_writer *writer,
			    struct kt_error *err)
{
	const struct kt_table_schema *schema = &kt_schema[KT_TABLE_ranks];
	for (size_t at = 0; at < ranks->rows.count; at++) {
		struct kt_rank row = ranks->rows.items[at];
		int64_t *cells = (int64_t *)&row;
		for (size_t i = 0; i < schema->column_count; i++)
			if (schema->columns[i].type == KT_TYPE_TEXT)
				KT_TRY(kt_writer_text(writer, kt_ranks_text(ranks, cells[i]),
						      &cells[i], err));
		KT_TRY(kt_writer_add(writer, KT_TABLE_ranks, &row, err));
	}
	return KT_OK;
}

/* The summary has these as losses; a command that prints no summary still has to tell. */
static void warn_of_strangers(const struct kt_ranks *ranks, const struct kt_listener *listener)
{
	size_t missing = 0;
	KT_EACH_ITEM (const struct kt_rank, row, &ranks->rows) {
		missing += kt_rank_is(ranks, row, "missing");
		if (kt_rank_is(ranks, row, "unreadable"))
			kt_warn(listener, "left out %s", kt_ranks_text(ranks, row->note));
		else if (kt_rank_is(ranks, row, "other_run"))
			kt_warn(listener, "left out %s: %s", kt_ranks_text(ranks, row->file),
				kt_ranks_text(ranks, row->note));
	}
	if (missing)
		kt_warn(listener, "%zu of the job's ranks %s missing", missing,
			missing > 1 ? "are" : "is");
}

static enum kt_status merge(struct kt_ranks *ranks, enum kt_job_extent extent,
			    kt_capture_opener *open_capture, const struct kt_listener *listener,
			    struct kt_capture **out, struct kt_error *err)
{
	KT_AUTO(choice_free) struct choice choice = { 0 };
	KT_AUTO(kt_temporary_drop) char *temporary = NULL;
	KT_AUTO(kt_writer_drop) struct kt_writer *writer = NULL;
	KT_TRY(choose_files(ranks, extent, &choice, err));
	if (choice.files.count < choice.paths.count)
		kt_warn(listener,
			"the job is large, so the events of %zu of its %zu files are merged",
			choice.files.count, choice.paths.count);
	KT_TRY(kt_temporary_create(&temporary, err));
	KT_TRY(kt_writer_open(temporary, KT_WRITE_WHOLE, &writer, err));
	KT_TRY(kt_import_placed(choice.paths.items, choice.placings.items, choice.paths.count,
				writer, listener, err));
	KT_TRY(store(ranks, writer, err));
	KT_TRY(kt_writer_finish(writer, err));
	return open_capture(temporary, out, err);
}

enum kt_status kt_open_job(const char *const *paths, size_t count, enum kt_job_extent extent,
			   kt_capture_opener *open_capture, const struct kt_listener *listener,
			   struct kt_capture **out, struct kt_error *err)
{
	KT_AUTO(kt_file_list_free) struct kt_file_list files = { 0 };
	KT_TRY(kt_file_list_add(&files, paths, count, err));
	for (size_t i = 0; i < files.paths.count; i++)
		KT_TRY(kt_outputs_spare(files.paths.items[i], err));
	bool all_captures = files.paths.count > 1;
	for (size_t i = 0; all_captures && i < files.paths.count; i++)
		all_captures = may_be_rank(files.paths.items[i]);
	KT_AUTO(kt_vec_free) kt_digests digests = { 0 };
	if (all_captures)
		KT_TRY(digest_all(&files, listener, &digests, err));
	if (!is_job(&digests))
		return kt_open_any(paths, count, open_capture, listener, out, err);

	KT_AUTO(kt_ranks_free) struct kt_ranks ranks = { 0 };
	KT_TRY(kt_ranks_compare(&ranks, &digests, NULL, err));
	free(KT_TAKE(digests.items));
	warn_of_strangers(&ranks, listener);
	return merge(&ranks, extent, open_capture, listener, out, err);
}
