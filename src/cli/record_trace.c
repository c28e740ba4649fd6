/* The options of `record` that choose what is traced, and when. */
#include "base/clock.h"
#include "cli/record.h"

const struct kt_option_group kt_record_options_trace = {
	"What to trace, and when",
	(const struct kt_option[]){
		{ "all-calls", 0, NULL,
		  "record every API call, not only launches, copies, allocations and waits" },
		{ "no-trace", 0, NULL,
		  "record no kernels, copies or calls but those that other options ask for" },
		{ "delay", 0, "TIME",
		  "start recording this long after the program starts (seconds, or 200ms, 5m)" },
		{ "duration", 0, "TIME",
		  "finish the capture this long after recording starts; the program runs on" },
		{ "start-paused", 0, NULL,
		  "wait for 'kerntap control FILE resume' or cudaProfilerStart" },
		{ 0 },
	},
};

enum kt_status kt_record_configure_trace(const struct kt_arguments *arguments,
					 struct kt_session *session, struct kt_error *err)
{
	session->start_paused = kt_arguments_has(arguments, "start-paused");
	KT_TRY(kt_arguments_duration(arguments, "delay", KT_SECOND, &session->delay_ns, err));
	KT_TRY(kt_arguments_duration(arguments, "duration", KT_SECOND, &session->duration_ns, err));
	if (kt_arguments_has(arguments, "duration") && !session->duration_ns)
		return kt_fail(err, KT_USAGE, "--duration must be more than 0");
	if (session->start_paused && session->delay_ns)
		return kt_fail(err, KT_USAGE,
			       "--start-paused and --delay both say when to start; choose one");
	if (kt_arguments_has(arguments, "all-calls") && kt_arguments_has(arguments, "no-trace"))
		return kt_fail(err, KT_USAGE, "--all-calls and --no-trace contradict each other");
	kt_session_option(session, "all_calls", "%d", kt_arguments_has(arguments, "all-calls"));
	kt_session_option(session, "trace", "%d", !kt_arguments_has(arguments, "no-trace"));
	return KT_OK;
}
