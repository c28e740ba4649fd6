#include "base/install.h"

#include <string.h>

#include "base/buffer.h"
#include "base/scope.h"

enum kt_status kt_launch_library(const char *file, char **path, struct kt_error *err)
{
	KT_AUTOFREE char *self = realpath("/proc/self/exe", NULL);
	if (!self)
		return kt_fail_errno(err, "cannot find kerntap's own file");
	KT_AUTO(kt_buffer_free) struct kt_buffer wanted = { 0 };
	kt_buffer_printf(&wanted, "%.*s/../lib/kerntap/%s", (int)(strrchr(self, '/') - self), self,
			 file);
	KT_TRY(kt_buffer_status(&wanted, err));
	if ((*path = realpath((const char *)wanted.data, NULL)))
		return KT_OK;
	if (errno != ENOENT)
		return kt_fail_errno(err, "%s", wanted.data);
	return kt_fail_hint(err, KT_UNAVAILABLE,
			    "keep kerntap's bin and lib folders together, or install it again",
			    "%s is missing", wanted.data);
}
