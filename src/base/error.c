#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *remedy_for(int errnum)
{
	switch (errnum) {
	case ENOENT:
	case ENOTDIR:
		return "check the path";
	case EISDIR:
		return "name a file, not a folder";
	case EACCES:
	case EROFS:
		return "check the permissions, or choose another path";
	case ENOSPC:
	case EDQUOT:
		return "free some space, or write to another disk";
	case EFBIG:
		return "raise the limit on file size (ulimit -f)";
	case EMFILE:
		return "raise the limit on open files (ulimit -n)";
	default:
		return "";
	}
}

void kt_error_set(struct kt_error *err, enum kt_status status, int errnum, const char *format, ...)
{
	if (!err)
		return;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(err->what, sizeof err->what, format, arguments);
	va_end(arguments);

	size_t used = strlen(err->what);
	if (errnum)
		snprintf(err->what + used, sizeof err->what - used, ": %s", strerror(errnum));
	err->status = status;
	err->native = errnum;
	kt_error_hint(err, "%s", remedy_for(errnum));
}

void kt_error_hint(struct kt_error *err, const char *format, ...)
{
	if (!err)
		return;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(err->hint, sizeof err->hint, format, arguments);
	va_end(arguments);
}

void kt_error_prefix(struct kt_error *err, const char *format, ...)
{
	if (!err)
		return;
	struct kt_error inner = *err;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(err->what, sizeof err->what, format, arguments);
	va_end(arguments);

	size_t used = strlen(err->what);
	snprintf(err->what + used, sizeof err->what - used, ": %s", inner.what);
}

bool kt_error_is_shortage(const struct kt_error *err)
{
	int cause = err->status == KT_IO ? err->native : 0;
	return err->status == KT_NOMEM || cause == ENOMEM || cause == EMFILE || cause == ENFILE ||
	       cause == EIO || cause == ENOSPC || cause == EDQUOT;
}
