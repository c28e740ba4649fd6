/* Opening a capture, and its report. */
#include <string.h>

#include "analyze/ranks/compare.h"
#include "analyze/sweep.h"
#include "api/library/handle.h"
#include "api/open.h"
#include "report/json.h"
#include "view/report.h"

KT_DEFINE_DROP(handle_drop, struct kerntap_capture, kerntap_close)

const char *kerntap_version(void)
{
	return KT_VERSION;
}

static void keep_warning(void *self, const char *message)
{
	struct kerntap_capture *handle = self;
	uint32_t number;
	handle->warning_lost |=
		kt_pool_add(&handle->warnings, message, strlen(message), &number, NULL) != KT_OK;
}

enum kt_status kerntap_open(const char *const *paths, size_t count, struct kerntap_capture **out,
			    struct kt_error *err)
{
	if (!count)
		return kt_fail(err, KT_INVALID, "no file was named");
	KT_AUTO(handle_drop)
	struct kerntap_capture *handle = KT_TRY_ALLOC(malloc(sizeof *handle), err);
	*handle = (struct kerntap_capture){ 1, .title = strdup(paths[0]),
					    .lock = PTHREAD_MUTEX_INITIALIZER };
	struct kt_listener listener = { keep_warning, .self = handle };
	KT_TRY(kt_open_job(paths, count, KT_JOB_WHOLE, kt_capture_open, &listener, &handle->capture,
			   err));
	if (!handle->title || handle->warning_lost)
		return kt_fail_memory(err);
	*out = KT_TAKE(handle);
	return KT_OK;
}

void kerntap_close(struct kerntap_capture *capture)
{
	if (!capture || --capture->references)
		return;
	kt_summary_free(&capture->summary);
	kt_vec_free(&capture->findings);
	kt_pool_free(&capture->warnings);
	kt_capture_drop(&capture->capture);
	free(capture->json);
	free(capture->title);
	free(capture);
}

struct kerntap_capture *kerntap_retain(struct kerntap_capture *capture)
{
	capture->references++;
	return capture;
}

const char *kerntap_warning(const struct kerntap_capture *capture, size_t index)
{
	return index < capture->warnings.list.count ? capture->warnings.list.items[index].data
						    : NULL;
}

typedef enum kt_status json_writer(const void *self, struct kt_json *json, struct kt_error *err);

/* The caller frees *out. */
static enum kt_status json_text(json_writer *write, const void *self, char **out,
				struct kt_error *err)
{
	KT_AUTOFREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);
	if (!stream)
		return kt_fail_memory(err);
	struct kt_json json = { 0 };
	enum kt_status status = kt_json_open(&json, stream, false, err) ?: write(self, &json, err);
	kt_json_close(&json);
	bool failed = ferror(stream);
	if (fclose(stream) != 0 || failed || !text)
		return kt_fail_memory(err);
	if (status == KT_OK)
		*out = KT_TAKE(text);
	return status;
}

static enum kt_status write_summary(const void *self, struct kt_json *json, struct kt_error *err)
{
	return kt_summary_write_json(self, json, NULL, err);
}

static enum kt_status make_report(struct kerntap_capture *handle, struct kt_error *err)
{
	handle->summary.run.options.list_steps = true; /* for the page's chart */
	KT_TRY(kt_summary_read(&handle->summary, handle->capture, err));
	KT_TRY(kt_vec_resize(&handle->findings, handle->summary.findings.count, err));
	for (size_t i = 0; i < handle->findings.count; i++) {
		const struct kt_finding *own = &handle->summary.findings.items[i];
		handle->findings.items[i] =
			(struct kerntap_finding){ own->kind,	  own->subject,
						  own->evidence,  own->remedy,
						  own->saving_ns, own->saving_per_step_ns };
	}
	return json_text(write_summary, &handle->summary, &handle->json, err);
}

static enum kt_status need_report(struct kerntap_capture *handle, struct kt_error *err)
{
	pthread_mutex_lock(&handle->lock);
	enum kt_status status = handle->json ? KT_OK : make_report(handle, err);
	pthread_mutex_unlock(&handle->lock);
	return status;
}

enum kt_status kerntap_summary_json(struct kerntap_capture *capture, const char **json,
				    struct kt_error *err)
{
	KT_TRY(need_report(capture, err));
	*json = capture->json;
	return KT_OK;
}

enum kt_status kerntap_save_html(struct kerntap_capture *capture, const char *path,
				 struct kt_error *err)
{
	KT_TRY(need_report(capture, err));
	return kt_report_save_html(&capture->summary, capture->title, path, err);
}

enum kt_status kerntap_get_finding(struct kerntap_capture *capture, size_t index,
				   const struct kerntap_finding **finding, struct kt_error *err)
{
	KT_TRY(need_report(capture, err));
	*finding = index < capture->findings.count ? &capture->findings.items[index] : NULL;
	return KT_OK;
}

enum kt_status kerntap_ranks_digest(const char *path, void **digest, size_t *bytes,
				    struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_digests digests = { 0 };
	KT_TRY(kt_digests_add_file(&digests, path, err));
	*bytes = digests.count * sizeof *digests.items;
	*digest = KT_TAKE(digests.items);
	return KT_OK;
}

static enum kt_status write_ranks(const void *self, struct kt_json *json, struct kt_error *err)
{
	(void)err;
	kt_ranks_write_json(self, json, NULL);
	return KT_OK;
}

enum kt_status kerntap_ranks_compare(const void *digests, size_t bytes, char **json,
				     struct kt_error *err)
{
	KT_AUTO(kt_vec_free) kt_digests own = { 0 };
	KT_AUTO(kt_ranks_free) struct kt_ranks ranks = { 0 };
	KT_TRY(kt_digests_add_bytes(&own, digests, bytes, err));
	KT_TRY(kt_ranks_compare(&ranks, &own, NULL, err));
	return json_text(write_ranks, &ranks, json, err);
}
