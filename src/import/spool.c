#include "import/spool.h"

#include "base/file.h"
#include "base/scope.h"

void kt_spool_free(struct kt_spool *spool)
{
	if (spool->stream)
		fclose(spool->stream);
	*spool = (struct kt_spool){ 0 };
}

static enum kt_status fail(struct kt_error *err)
{
	enum kt_status status = kt_fail_errno(err, "cannot use a temporary file");
	kt_error_hint(err, "set TMPDIR to a folder with room");
	return status;
}

enum kt_status kt_spool_add(struct kt_spool *spool, const void *data, size_t bytes,
			    struct kt_error *err)
{
	if (!spool->stream) {
		KT_AUTO(kt_temporary_drop) char *path = NULL;
		KT_TRY(kt_temporary_create(&path, err));
		spool->stream = fopen(path, "w+e");
	}
	if (!spool->stream || fwrite(data, 1, bytes, spool->stream) != bytes)
		return fail(err);
	spool->bytes += bytes;
	return KT_OK;
}

enum kt_status kt_spool_read(struct kt_spool *spool, size_t offset, void *data, size_t bytes,
			     struct kt_error *err)
{
	if (fflush(spool->stream) != 0 ||
	    !kt_read_all_at(fileno(spool->stream), data, bytes, (off_t)offset))
		return fail(err);
	return KT_OK;
}
