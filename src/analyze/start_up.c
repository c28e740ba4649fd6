#include "analyze/start_up.h"

#include <string.h>

enum { MOST_EVENTS = 1 << 20 };

const struct kt_cause_name kt_start_cause_names[KT_START_CAUSE_COUNT] = {
	[KT_START_UNWATCHED] = { "before_calls", "reaching the first recorded call" },
	[KT_START_IMPORTING] = { "importing", "importing" },
	[KT_START_COMPILING] = { "compiling", "compiling" },
	[KT_START_LOADING] = { "loading", "waiting for kernels to load" },
	[KT_START_ALLOCATING] = { "allocating", "allocating" },
	[KT_START_COPYING] = { "copying", "copying" },
	[KT_START_KERNELS] = { "kernels", "running kernels" },
};

static const struct {
	const char *word; /* in the name of a call or a marker */
	enum kt_start_cause cause;
} words[] = {
	{ "BuildProgram", KT_START_COMPILING }, { "CompileProgram", KT_START_COMPILING },
	{ "LinkProgram", KT_START_COMPILING },	{ "XlaCompile", KT_START_COMPILING },
	{ "ModuleLoad", KT_START_LOADING },	{ "LibraryLoad", KT_START_LOADING },
};

/* -1 if it has none. */
static int cause_of(const struct kt_capture *capture, const struct kt_events *events,
		    const struct kt_event *event)
{
	if (event->table == KT_TABLE_python_stacks) {
		const struct kt_python_stack *row = kt_events_row(events);
		const char *activity = kt_capture_text(capture, row->activity) ?: "";
		for (int cause = KT_START_IMPORTING; cause <= KT_START_COMPILING; cause++)
			if (strcmp(activity, kt_start_cause_names[cause].key) == 0)
				return cause;
		return -1;
	}
	if (event->table == KT_TABLE_calls && event->role == KT_CALL_ALLOCATE)
		return KT_START_ALLOCATING;
	if (event->end_ns - event->start_ns < KT_HOST_WORK_NS)
		return -1;
	const char *name = kt_capture_text(capture, event->name) ?: "";
	for (size_t i = 0; i < KT_COUNT(words); i++)
		if (strstr(name, words[i].word))
			return (int)words[i].cause;
	return -1;
}

enum kt_status kt_start_up_read(struct kt_start_up *start_up, const struct kt_run *run,
				const struct kt_place *steady, struct kt_error *err)
{
	int64_t from_ns = run->program.start_ns, to_ns = steady->start_ns;
	start_up->duration_ns = kt_span_is_sound(from_ns, to_ns) ? to_ns - from_ns : KT_NULL;
	if (start_up->duration_ns == KT_NULL)
		return KT_OK;
	const struct kt_event_table tables[] = {
		{ KT_TABLE_python_stacks, KT_BIT(python_stack, activity), .narrowed = true,
		  .from_ns = from_ns, .to_ns = to_ns },
		{ KT_TABLE_calls, .narrowed = true, .from_ns = from_ns, .to_ns = to_ns },
		{ KT_TABLE_regions, .narrowed = true, .from_ns = from_ns, .to_ns = to_ns },
	};
	KT_AUTO(kt_events_close) struct kt_events events = { 0 };
	KT_TRY(kt_events_open(&events, run->capture, tables, KT_COUNT(tables), err));
	struct kt_cover covers[KT_START_CAUSE_COUNT] = { 0 };
	bool is_first =
		!run->program.source && !run->program.unrecorded_ns && !kt_run_lacks_start(run);
	for (int read = 0; read < MOST_EVENTS; read++) {
		const struct kt_event *event;
		KT_TRY(kt_events_next(&events, &event, err));
		if (!event || event->start_ns >= to_ns)
			break;
		if (!kt_span_is_sound(event->start_ns, event->end_ns) ||
		    (event->pid != steady->pid && steady->pid != KT_NULL))
			continue;
		if (is_first && event->table != KT_TABLE_regions) {
			kt_cover_add(&covers[KT_START_UNWATCHED], from_ns, event->start_ns);
			is_first = false;
		}
		int cause = cause_of(run->capture, &events, event);
		if (cause >= 0)
			kt_cover_add(&covers[cause], event->start_ns, KT_MIN(event->end_ns, to_ns));
	}
	for (int cause = 0; cause < KT_START_CAUSE_COUNT; cause++)
		start_up->cause_ns[cause] = KT_MAX(start_up->cause_ns[cause], covers[cause].ns);
	return KT_OK;
}
