#include "analyze/host_names.h"

#include <string.h>

#include "base/scope.h"

static const struct {
	const char *words;
	enum kt_host_activity activity;
} activities[] = {
	{ "DataLoader", KT_HOST_LOADING },	 { "dataloader.py", KT_HOST_LOADING },
	{ "IteratorGetNext", KT_HOST_LOADING },	 { "Python GC", KT_HOST_COLLECTING_GARBAGE },
	{ "dynamo_timed", KT_HOST_COMPILING },	 { "backend_compile", KT_HOST_COMPILING },
	{ "XlaCompile", KT_HOST_COMPILING },	 { "rtcCompileProgram", KT_HOST_COMPILING },
	{ "clBuildProgram", KT_HOST_COMPILING }, { "clCompileProgram", KT_HOST_COMPILING },
};

/* A loader calls the program's own data set, but the line to change is the one that called it. */
static const struct {
	const char *path, *name;
} loaders[] = {
	{ "/data/dataloader.py:", "DataLoader.__next__" },
	{ "accelerate/data_loader.py:", "DataLoader.__next__" },
	{ "/ops/iterator_ops.py:", "tf.data.Iterator.__next__" },
};

static const struct {
	const char *key, *name;
	enum kt_host_activity activity;
} python_activities[] = {
	{ "garbage_collection", "garbage collection", KT_HOST_COLLECTING_GARBAGE },
	{ "compiling", "compilation", KT_HOST_COMPILING },
	{ "importing", "import", KT_HOST_OTHER },
};

/* Parts of the names of functions that only pass a call on; a decorator's is a local one. */
static const char *const wrappers[] = { "_call_impl", "<locals>", "torch_function",
					"OptimizedModule.__call__" };

enum kt_host_activity kt_host_activity_of(const char *name)
{
	for (size_t i = 0; i < KT_COUNT(activities); i++)
		if (strstr(name, activities[i].words))
			return activities[i].activity;
	return KT_HOST_OTHER;
}

bool kt_host_awaits_workers(const char *name_or_stack)
{
	return strstr(name_or_stack, "_MultiProcessingDataLoaderIter");
}

struct part {
	const char *text;
	int size;
};

struct frame {
	struct part function, where; /* the second is " (train.py:31)", or empty */
};

static struct frame split_frame(const char *text, size_t size)
{
	const char *where = memmem(text, size, " (", 2) ?: text + size;
	return (struct frame){ { text, (int)(where - text) },
			       { where, (int)(text + size - where) } };
}

static bool is_own(const struct frame *frame)
{
	return frame->where.size > 2 && frame->where.text[2] != '<' &&
	       !memchr(frame->where.text, '/', (size_t)frame->where.size);
}

static bool is_wrapper(const struct frame *frame)
{
	for (size_t i = 0; i < KT_COUNT(wrappers); i++)
		if (memmem(frame->function.text, (size_t)frame->function.size, wrappers[i],
			   strlen(wrappers[i])))
			return true;
	return false;
}

static const char *loader_of(const struct frame *frame)
{
	for (size_t i = 0; i < KT_COUNT(loaders); i++)
		if (memmem(frame->where.text, (size_t)frame->where.size, loaders[i].path,
			   strlen(loaders[i].path)))
			return loaders[i].name;
	return NULL;
}

enum kt_host_activity kt_python_stack_name(const char *stack, const char *activity,
					   struct kt_buffer *name)
{
	/* The program's innermost line and what it called; with no such line, the innermost frame.
	 */
	struct frame chosen = { { "", 0 }, { "", 0 } };
	const char *what = NULL;
	bool has_own = false, after_own = false;
	for (const char *text = stack; *text && !what; text += *text == ';') {
		size_t size = strcspn(text, ";");
		struct frame frame = split_frame(text, size);
		text += size;
		what = loader_of(&frame);
		if (has_own && !is_own(&frame) && is_wrapper(&frame))
			continue;
		if (is_own(&frame) || !has_own)
			chosen = frame;
		else if (after_own)
			chosen.function = frame.function;
		after_own = is_own(&frame);
		has_own |= after_own;
	}
	enum kt_host_activity found = what ? KT_HOST_LOADING : KT_HOST_OTHER;
	for (size_t i = 0; activity && i < KT_COUNT(python_activities); i++)
		if (strcmp(activity, python_activities[i].key) == 0) {
			what = python_activities[i].name;
			found = python_activities[i].activity;
		}
	if (what)
		chosen.function = (struct part){ what, (int)strlen(what) };
	if (found == KT_HOST_COLLECTING_GARBAGE) /* whichever line happened to set it off */
		chosen.where.size = 0;
	kt_buffer_printf(name, "%.*s%.*s", chosen.function.size, chosen.function.text,
			 chosen.where.size, chosen.where.text);
	return found;
}
