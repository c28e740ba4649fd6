#include "base/clock.h"
#include "cli/record.h"
#include "collect/monitor.h"

const struct kt_option_group kt_record_options_monitor = {
	"The machine",
	(const struct kt_option[]){
		{ "monitor", 0, "[SECONDS]",
		  "sample CPUs, memory, network, disks, power, GPUs and the program (default: every 1 s)" },
		{ 0 },
	},
};

enum kt_status kt_record_configure_monitor(const struct kt_arguments *arguments,
					   struct kt_session *session, struct kt_error *err)
{
	if (!kt_arguments_has(arguments, "monitor"))
		return KT_OK;
	int64_t interval_ns = KT_SECOND;
	KT_TRY(kt_arguments_duration(arguments, "monitor", KT_SECOND, &interval_ns, err));
	if (interval_ns < 10 * KT_MS)
		return kt_fail(
			err, KT_USAGE,
			"--monitor takes 10ms or more, which is how finely the kernel counts CPU time");
	return kt_monitor_add(session, interval_ns, err);
}
