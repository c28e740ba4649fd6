#include "agent/rocm/sdk.h"

#include <string.h>

struct kt_rocm kt_rocm;

/* Before 1.0, minor versions too moved members and renumbered statuses. */
static enum kt_status check_version(uint32_t version, struct kt_error *err)
{
	uint32_t major = version / 10000, minor = version / 100 % 100;
	if (major == ROCPROFILER_VERSION_MAJOR && (major || minor == ROCPROFILER_VERSION_MINOR))
		return KT_OK;
	return kt_fail_hint(
		err, KT_UNAVAILABLE, "build kerntap again with ROCM_PATH set to the ROCm in use",
		"kerntap was built for rocprofiler-sdk %d.%d, and the program loaded %u.%u",
		ROCPROFILER_VERSION_MAJOR, ROCPROFILER_VERSION_MINOR, major, minor);
}

enum kt_status kt_rocm_load(const void *caller, uint32_t version, struct kt_error *err)
{
	KT_TRY(check_version(version, err));
	/* A machine can have several, and the one in use may have been loaded privately. */
	Dl_info info;
	void *library =
		dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	struct kt_rocm *table = &kt_rocm;
	table->library = library;
	KT_ROCM_FUNCTIONS(KT_SYMBOL_LOAD)
#define REQUIRE(name)                                                            \
	if (!table->name)                                                        \
		return kt_fail_hint(err, KT_UNAVAILABLE, "run 'kerntap doctor'", \
				    "rocprofiler-sdk lacks %s", KT_SYMBOL_TEXT(name));
	KT_ROCM_FUNCTIONS(REQUIRE)
	return KT_OK;
}

enum kt_status kt_rocm_check(rocprofiler_status_t status, const char *what, struct kt_error *err)
{
	if (status == ROCPROFILER_STATUS_SUCCESS)
		return KT_OK;
	return kt_fail_hint(err, KT_DRIVER, "run 'kerntap doctor', and run no other ROCm profiler",
			    "rocprofiler-sdk could not %s: %s", what,
			    kt_rocm.rocprofiler_get_status_string(status) ?: "unknown error");
}

rocprofiler_callback_tracing_kind_t kt_rocm_kind(const char *name)
{
	const char *known = NULL;
	for (unsigned kind = 1; kt_rocm.rocprofiler_query_callback_tracing_kind_name(
					kind, &known, NULL) == ROCPROFILER_STATUS_SUCCESS;
	     kind++)
		if (known && strcmp(known, name) == 0)
			return kind;
	return 0;
}

const char *kt_rocm_operation_name(rocprofiler_callback_tracing_kind_t kind,
				   rocprofiler_tracing_operation_t operation)
{
	const char *name = NULL;
	rocprofiler_status_t status =
		kt_rocm.rocprofiler_query_callback_tracing_kind_operation_name(kind, operation,
									       &name, NULL);
	return status == ROCPROFILER_STATUS_SUCCESS ? name : NULL;
}
