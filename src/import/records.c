#include "import/records.h"

#include <ctype.h>
#include <yajl/yajl_parse.h>

enum { SHORT_BYTES = 32, MOST_PATH_BYTES = 160, MOST_RECORD_BYTES = 2 * KT_MOST_LINE_BYTES };

/* An array or object that is being walked on the way to records. */
struct level {
	size_t path_size;
	bool is_array;
};

struct reader {
	struct kt_importer *importer;
	const struct kt_route *routes;
	void *self;
	uint64_t found;
	struct kt_error *err;
	enum kt_status status;
	yajl_handle parser;

	char path[MOST_PATH_BYTES + 1];
	size_t path_size, key_at;
	const struct kt_route *route; /* of the path */
	bool leads_on;		      /* a route lies below the path */
	struct level levels[KT_MOST_JSON_DEPTH];
	size_t depth, skipped_depth;

	/* The record so far. Its texts have a fixed home, so that nodes can point to them. */
	KT_VEC(struct kt_node) nodes;
	char *texts;
	size_t text_size;
	const char *piece; /* what yajl is reading */
	size_t piece_safe_bytes;
	const char *key;
	uint32_t key_size;
	uint32_t open[KT_MOST_JSON_DEPTH];
	size_t open_count;

	uint64_t records, tokens, lines, bytes;
};

static void reader_free(struct reader *reader)
{
	if (reader->parser)
		yajl_free(reader->parser);
	kt_vec_free(&reader->nodes);
	free(reader->texts);
}

/* Callbacks return 0 to stop yajl. */
static int stop(struct reader *reader, const char *limit, int most)
{
	reader->status = kt_fail(reader->err, KT_CORRUPT, "past the limit of %d %s", most, limit);
	return 0;
}

static void find_route(struct reader *reader, size_t parent_size)
{
	size_t size = reader->path_size;
	reader->path[size] = '\0';
	reader->route = NULL;
	reader->leads_on = false;
	for (const struct kt_route *route = reader->routes; route->path && !reader->route;
	     route++) {
		size_t stem = parent_size + (parent_size != 0);
		if (strncmp(route->path, reader->path, stem) != 0)
			continue;
		if (strcmp(route->path, reader->path) == 0 ||
		    strcmp(route->path + stem, "*") == 0) {
			reader->route = route;
			reader->found |= UINT64_C(1) << (route - reader->routes);
		} else if (strncmp(route->path, reader->path, size) == 0 &&
			   route->path[size] == '/') {
			reader->leads_on = true;
		}
	}
}

static void enter_path(struct reader *reader, size_t parent_size, const char *key, size_t size)
{
	reader->path_size = parent_size;
	if (parent_size && parent_size < MOST_PATH_BYTES)
		reader->path[reader->path_size++] = '/';
	reader->key_at = reader->path_size;
	size = KT_MIN(strnlen(key, size), MOST_PATH_BYTES - reader->path_size);
	memcpy(reader->path + reader->path_size, key, size);
	reader->path_size += size;
	find_route(reader, parent_size);
}

static inline const char *keep_text(struct reader *reader, const void *text, size_t size)
{
	if (size >= MOST_RECORD_BYTES - reader->text_size)
		return NULL;
	char *kept = reader->texts + reader->text_size;
	/* A copy of fixed size needs no call, and is safe well inside the piece. */
	uintptr_t offset = (uintptr_t)text - (uintptr_t)reader->piece;
	if (size <= SHORT_BYTES && offset < reader->piece_safe_bytes)
		memcpy(kept, reader->piece + offset, SHORT_BYTES);
	else
		memcpy(kept, text, size);
	kept[size] = '\0';
	reader->text_size += size + 1;
	return kept;
}

static int deliver(struct reader *reader)
{
	struct kt_node *record = reader->nodes.items;
	record->key = reader->path + reader->key_at;
	record->key_size = (uint32_t)(reader->path + reader->path_size - record->key);
	reader->status = reader->route->handle(reader->self, record, reader->err);
	reader->nodes.count = reader->text_size = 0;
	reader->records++;
	return reader->status == KT_OK;
}

static inline int add_node(struct reader *reader, enum kt_node_type type, const void *text,
			   size_t size)
{
	if (reader->nodes.count == reader->nodes.capacity) {
		if (reader->nodes.count >= KT_MOST_RECORD_VALUES)
			return stop(reader, "values in one record", KT_MOST_RECORD_VALUES);
		reader->status =
			kt_vec_reserve(&reader->nodes, reader->nodes.count + 1, reader->err);
		if (reader->status != KT_OK)
			return 0;
	}
	bool is_literal = type != KT_NODE_NUMBER && type != KT_NODE_TEXT;
	const char *kept = is_literal ? text : keep_text(reader, text, size);
	if (!kept)
		return stop(reader, "MiB in one record", MOST_RECORD_BYTES >> 20);
	reader->nodes.items[reader->nodes.count++] =
		(struct kt_node){ reader->key, kept, reader->key_size, (uint32_t)size, 1, type };
	reader->key = "";
	reader->key_size = 0;
	return 1;
}

static inline int on_scalar(struct reader *reader, enum kt_node_type type, const void *text,
			    size_t size)
{
	reader->tokens++;
	if (reader->open_count)
		return add_node(reader, type, text, size);
	if (reader->skipped_depth || !reader->route)
		return 1;
	return add_node(reader, type, text, size) && deliver(reader);
}

static int on_null(void *self)
{
	return on_scalar(self, KT_NODE_NULL, "null", 4);
}

static int on_bool(void *self, int value)
{
	return on_scalar(self, KT_NODE_BOOL, value ? "true" : "false", value ? 4 : 5);
}

static int on_number(void *self, const char *text, size_t size)
{
	return on_scalar(self, KT_NODE_NUMBER, text, size);
}

static int on_text(void *self, const unsigned char *text, size_t size)
{
	return on_scalar(self, KT_NODE_TEXT, text, size);
}

static int on_key(void *self, const unsigned char *key, size_t size)
{
	struct reader *reader = self;
	reader->tokens++;
	if (reader->open_count) {
		reader->key_size = (uint32_t)size;
		if (!(reader->key = keep_text(reader, key, size)))
			return stop(reader, "MiB in one record", MOST_RECORD_BYTES >> 20);
	} else if (!reader->skipped_depth) {
		enter_path(reader, reader->levels[reader->depth - 1].path_size, (const char *)key,
			   size);
	}
	return 1;
}

static int on_open(struct reader *reader, enum kt_node_type type)
{
	reader->tokens++;
	if (reader->depth + reader->skipped_depth + reader->open_count >= KT_MOST_JSON_DEPTH)
		return stop(reader, "levels of nesting", KT_MOST_JSON_DEPTH);
	if (!reader->depth && type == KT_NODE_ARRAY)
		enter_path(reader, 0, "[]", 2);
	if (reader->open_count ||
	    (!reader->skipped_depth && reader->route && type == KT_NODE_OBJECT)) {
		reader->open[reader->open_count++] = (uint32_t)reader->nodes.count;
		return add_node(reader, type, "", 0);
	}
	if (reader->skipped_depth || (reader->depth && !reader->route && !reader->leads_on))
		reader->skipped_depth++;
	else
		reader->levels[reader->depth++] =
			(struct level){ reader->path_size, type == KT_NODE_ARRAY };
	return 1;
}

static int on_object(void *self)
{
	return on_open(self, KT_NODE_OBJECT);
}

static int on_array(void *self)
{
	return on_open(self, KT_NODE_ARRAY);
}

static int on_close(void *self)
{
	struct reader *reader = self;
	if (reader->open_count) {
		uint32_t first = reader->open[--reader->open_count];
		reader->nodes.items[first].span = (uint32_t)reader->nodes.count - first;
		return reader->open_count || deliver(reader);
	}
	if (reader->skipped_depth) {
		reader->skipped_depth--;
	} else if (!reader->levels[--reader->depth]
			    .is_array) { /* its keys have moved the path on */
		reader->path_size = reader->levels[reader->depth].path_size;
		reader->path[reader->path_size] = '\0';
		reader->route = NULL;
		reader->leads_on = true;
	}
	return 1;
}

static const yajl_callbacks callbacks = {
	.yajl_null = on_null,
	.yajl_boolean = on_bool,
	.yajl_number = on_number,
	.yajl_string = on_text,
	.yajl_start_map = on_object,
	.yajl_map_key = on_key,
	.yajl_end_map = on_close,
	.yajl_start_array = on_array,
	.yajl_end_array = on_close,
};

static void advance(struct reader *reader, const char *data, size_t size)
{
	for (size_t from = 0; from < size; from += 240) { /* a byte-wide sum vectorises best */
		uint8_t lines = 0;
		for (size_t i = from; i < KT_MIN(from + 240, size); i++)
			lines += data[i] == '\n';
		reader->lines += lines;
	}
	reader->bytes += size;
}

static enum kt_status report_cut(struct reader *reader, struct kt_error *err)
{
	struct kt_importer *importer = reader->importer;
	if (!reader->depth && !kt_source_is_cut(importer->input.source))
		return KT_OK;
	kt_warn(importer->listener,
		"%s: cut short at line %llu; read the %llu whole record(s) before it",
		importer->input.path, (unsigned long long)reader->lines + 1,
		(unsigned long long)reader->records);
	return kt_writer_loss(importer->writer, KT_NULL, "records", KT_NULL,
			      "an imported JSON file was cut short", err);
}

static enum kt_status explain(struct reader *reader, struct kt_bytes piece, struct kt_error *err)
{
	size_t used = KT_MIN(yajl_get_bytes_consumed(reader->parser), piece.size);
	advance(reader, piece.data, used);
	if (reader->status == KT_OK) {
		/* Writers that append events leave a comma before the last bracket. */
		if (reader->depth == 1 && reader->levels[0].is_array && !reader->open_count &&
		    used && piece.data[used - 1] == ']')
			return KT_OK;
		unsigned char *message = yajl_get_error(reader->parser, 0, NULL, 0);
		const char *cause = message ? (const char *)message : "not JSON";
		reader->status = kt_fail(err, KT_CORRUPT, "%.*s", (int)strcspn(cause, "\n"), cause);
		yajl_free_error(reader->parser, message);
	}
	if (reader->status == KT_CORRUPT) {
		kt_error_prefix(err, "%s: line %llu, byte %llu", reader->importer->input.path,
				(unsigned long long)reader->lines + 1,
				(unsigned long long)reader->bytes);
		kt_error_hint(
			err,
			"mend that place, or cut the file before it to import what precedes it");
	}
	return reader->status;
}

static enum kt_status read_all(struct reader *reader, struct kt_error *err)
{
	struct kt_source *source = reader->importer->input.source;
	for (size_t quiet_bytes = 0;;) {
		struct kt_bytes piece;
		KT_TRY(kt_source_peek(source, 1, &piece, err));
		/* A crash of the machine can leave zeros in place of the last blocks. */
		if (!(piece.size = strnlen(piece.data, piece.size)))
			return report_cut(reader, err);
		reader->piece = piece.data;
		reader->piece_safe_bytes = piece.size - KT_MIN(piece.size, SHORT_BYTES);
		uint64_t tokens = reader->tokens;
		if (yajl_parse(reader->parser, (const unsigned char *)piece.data, piece.size) !=
		    yajl_status_ok)
			return explain(reader, piece, err);
		quiet_bytes = tokens == reader->tokens ? quiet_bytes + piece.size : 0;
		if (quiet_bytes > KT_MOST_LINE_BYTES &&
		    !stop(reader, "MiB in one value", KT_MOST_LINE_BYTES >> 20))
			return explain(reader, piece, err);
		advance(reader, piece.data, piece.size);
		kt_source_skip(source, piece.size);
	}
}

enum kt_status kt_records_read(struct kt_importer *importer, const struct kt_route *routes,
			       void *self, uint64_t *found, struct kt_error *err)
{
	KT_AUTO(reader_free)
	struct reader reader = { importer, routes, self, .err = err, .key = "" };
	reader.parser = yajl_alloc(&callbacks, NULL, &reader);
	reader.texts =
		malloc(MOST_RECORD_BYTES + SHORT_BYTES); /* only the pages in use take memory */
	if (!reader.parser || !reader.texts)
		return kt_fail_memory(err);
	yajl_config(reader.parser, yajl_dont_validate_strings, 1); /* the writer mends them */
	enum kt_status status = read_all(&reader, err);
	*found = reader.found;
	return status;
}

bool kt_records_recognise(struct kt_bytes head)
{
	char first[3] = "";
	for (size_t i = 0, count = 0; i < head.size && count < 2; i++)
		if (!isspace((unsigned char)head.data[i]))
			first[count++] = head.data[i];
	return strcmp(first, "{\"") == 0 || strcmp(first, "[{") == 0;
}
