#include "collect/probes/python/reader.h"

#include <string.h>

#include "base/scope.h"

enum { MOST_KNOWN = 1 << 16, MOST_THREADS = 1 << 12, TRIES = 4 };

struct kt_python_label {
	const char *text; /* NULL if it could not be read */
	enum kt_cpython_source origin;
	const char *activity; /* that begins with this frame */
};

/* Their stacks are deep and never the same twice, and say no more than these frames do. */
static const struct {
	const char *function, *file, *activity;
} activities[] = {
	{ "_find_and_load", "<frozen importlib._bootstrap>", "importing" },
	{ "_compile", "torch/_dynamo/convert_frame.py", "compiling" },
	{ "compile_fx_inner", "torch/_inductor/compile_fx.py", "compiling" },
	{ "compile", "triton/compiler/compiler.py", "compiling" },
	{ "compile_or_get_cached", "jax/_src/compiler.py", "compiling" },
};

static void empty_pool(struct kt_pool *pool)
{
	kt_pool_free(pool);
	*pool = (struct kt_pool){ 0 };
}

void kt_python_reader_free(struct kt_python_reader *reader)
{
	kt_vec_free(&reader->readings);
	kt_vec_free(&reader->known);
	kt_pool_free(&reader->stacks);
	kt_pool_free(&reader->identities);
	kt_pool_free(&reader->labels);
	kt_buffer_free(&reader->text);
}

void kt_python_reader_clear(struct kt_python_reader *reader)
{
	reader->readings.count = 0;
	empty_pool(&reader->stacks);
	if (reader->known.count < MOST_KNOWN)
		return;
	reader->known.count = 0;
	empty_pool(&reader->identities);
	empty_pool(&reader->labels);
}

static enum kt_status describe(struct kt_python_reader *reader, const struct kt_cpython *python,
			       const struct kt_cpython_frame *frame, struct kt_python_label *label,
			       struct kt_error *err)
{
	struct kt_cpython_place place;
	if (!kt_cpython_place(python, frame, &place))
		return KT_OK;
	const char *file = kt_cpython_shorten(place.path, &label->origin);
	for (size_t i = 0; i < KT_COUNT(activities); i++)
		if (!strcmp(place.function, activities[i].function) &&
		    !strcmp(file, activities[i].file))
			label->activity = activities[i].activity;
	for (char *at = place.path; (at = strchr(at, ';'));)
		*at = ',';
	for (char *at = place.function; (at = strchr(at, ';'));)
		*at = ',';
	return kt_pool_printf(&reader->labels, &label->text, err, "%s (%s:%d)", place.function,
			      file, place.line);
}

/* Fills `numbers`, and sets *count to -1 if a frame has gone. */
static enum kt_status number_frames(struct kt_python_reader *reader,
				    const struct kt_cpython *python, int *count,
				    struct kt_error *err)
{
	for (int i = 0; i < *count; i++) {
		struct kt_cpython_identity identity =
			kt_cpython_identify(python, &reader->frames[i]);
		uint32_t *number = &reader->numbers[i];
		KT_TRY(kt_pool_add(&reader->identities, &identity, sizeof identity, number, err));
		KT_TRY(kt_vec_resize(&reader->known, reader->identities.list.count, err));
		struct kt_python_label *label = &reader->known.items[*number];
		if (!label->text)
			KT_TRY(describe(reader, python, &reader->frames[i], label, err));
		if (!label->text)
			*count = -1;
	}
	return KT_OK;
}

static const struct kt_python_label *label_at(const struct kt_python_reader *reader, int depth)
{
	return &reader->known.items[reader->numbers[depth]];
}

/* The innermost of the program's frames, or `count`. Only `python -c` has no file of its own. */
static int find_own(const struct kt_python_reader *reader, int count)
{
	for (int depth = 0; depth < count; depth++)
		if (label_at(reader, depth)->origin == KT_CPYTHON_OWN)
			return depth;
	int depth = 0;
	while (depth < count && (label_at(reader, depth)->origin != KT_CPYTHON_NO_FILE ||
				 label_at(reader, count - 1)->origin != KT_CPYTHON_NO_FILE))
		depth++;
	return depth;
}

static enum kt_status join_frames(struct kt_python_reader *reader, int count,
				  struct kt_python_reading *reading, struct kt_error *err)
{
	struct kt_buffer *text = &reader->text;
	text->size = 0;
	if (count == KT_PYTHON_MOST_FRAMES)
		kt_buffer_printf(text, "[truncated];");
	int own = find_own(reader, count);
	size_t own_at = 0, last_at = 0;
	for (int depth = count; depth-- && !reading->activity;) {
		const struct kt_python_label *label = label_at(reader, depth);
		last_at = text->size;
		kt_buffer_add(text, label->text, strlen(label->text));
		if (depth == own) {
			own_at = last_at;
			reading->own_frame_size = text->size - own_at;
		}
		kt_buffer_add(text, ";", 1);
		if (depth < own)
			reading->activity = label->activity;
	}
	KT_TRY(kt_buffer_status(text, err));
	KT_TRY(kt_pool_keep(&reader->stacks, text->data, text->size - 1, &reading->stack, err));
	reading->function = reading->stack + last_at;
	reading->own_frame = own < count ? reading->stack + own_at : NULL;
	return KT_OK;
}

static enum kt_status read_thread(struct kt_python_reader *reader, const struct kt_cpython *python,
				  uint64_t thread, struct kt_python_reading reading, bool collects,
				  struct kt_error *err)
{
	int count = -1;
	for (int tries = 0; count < 0 && tries < TRIES; tries++) {
		if (tries)
			kt_remote_reset(&reader->remote, (pid_t)reading.pid);
		count = kt_cpython_frames(python, thread, reader->frames, KT_PYTHON_MOST_FRAMES);
		KT_TRY(number_frames(reader, python, &count, err));
	}
	if (count > 0)
		KT_TRY(join_frames(reader, count, &reading, err));
	if (collects && !reading.activity) {
		/* It may have ended before the frames were read, which are then a later line's. */
		kt_remote_reset(&reader->remote, (pid_t)reading.pid);
		if (kt_cpython_collecting_thread(python) == thread)
			reading.activity = "garbage_collection";
	}
	return count ? kt_vec_push(&reader->readings, reading, err) : KT_OK;
}

enum kt_status kt_python_read(struct kt_python_reader *reader, pid_t pid,
			      const struct kt_cpython *python, int64_t time_ns,
			      struct kt_error *err)
{
	kt_remote_reset(&reader->remote, pid);
	uint64_t collector = kt_cpython_collecting_thread(python);
	uint64_t thread = kt_cpython_next_thread(python, 0);
	for (int i = 0; thread && i < MOST_THREADS; i++) {
		struct kt_python_reading reading = { pid,
						     (pid_t)kt_cpython_thread_id(python, thread),
						     time_ns };
		uint64_t next = kt_cpython_next_thread(python, thread);
		KT_TRY(read_thread(reader, python, thread, reading, thread == collector, err));
		thread = next;
	}
	return KT_OK;
}
