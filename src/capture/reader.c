#include "capture/reader.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/strings.h"
#include "base/text.h"
#include "capture/index.h"
#include "capture/scan.h"
#include "capture/stacks.h"
#include "capture/texts.h"

/* Of the file. A deep recursion fills a chunk of stacks that is little more than its header. */
enum { MOST_TEXTS_PER_BYTE = 16, MOST_STACKS_PER_BYTE = 256 };

struct kt_capture {
	char *path;
	int fd;
	struct kt_capture_health health;
	struct kt_texts texts;
	KT_VEC(struct kt_chunk) chunks[KT_TABLE_COUNT];
	KT_VEC(struct kt_meta) meta;
};

bool kt_capture_recognise(const void *head, size_t size)
{
	return size >= strlen(KT_FILE_MAGIC) &&
	       memcmp(head, KT_FILE_MAGIC, strlen(KT_FILE_MAGIC)) == 0;
}

static enum kt_status check_file_header(struct kt_capture *capture, struct kt_error *err)
{
	struct stat info;
	if (fstat(capture->fd, &info) != 0)
		return kt_fail_errno(err, "%s", capture->path);
	capture->health.file_bytes = (uint64_t)info.st_size;

	struct kt_file_header header;
	bool is_read = kt_read_all_at(capture->fd, &header, sizeof header, 0);
	if (!is_read && errno != ENODATA && S_ISREG(info.st_mode))
		return kt_fail_errno(err, "cannot read %s", capture->path);
	if (!is_read || !kt_capture_recognise(&header, sizeof header))
		return kt_fail_hint(err, KT_CORRUPT,
				    "make one with 'kerntap record' or 'kerntap import'",
				    "%s is not a kerntap capture%s", capture->path,
				    S_ISDIR(info.st_mode)		     ? ": it is a folder"
				    : S_ISREG(info.st_mode) && !info.st_size ? ": it is empty"
									     : "");
	capture->health.version = header.version;
	capture->texts.are_masked =
		header.version == ~header.version_inverted && header.version > 1;
	if (header.version != ~header.version_inverted) {
		capture->health.version = KT_FORMAT_VERSION;
		capture->health.damaged_places++;
	} else if (header.version > KT_FORMAT_VERSION) {
		return kt_fail_hint(err, KT_UNAVAILABLE, "upgrade kerntap",
				    "%s has format version %u, and this kerntap reads up to %d",
				    capture->path, header.version, KT_FORMAT_VERSION);
	}
	return KT_OK;
}

enum kt_status kt_capture_payload(const struct kt_capture *capture, const struct kt_chunk *chunk,
				  struct kt_buffer *out, struct kt_error *err)
{
	out->size = 0;
	uint8_t *room = kt_buffer_room(out, chunk->payload_bytes);
	if (!room)
		return kt_fail_memory(err);
	if (!kt_read_all_at(capture->fd, room, chunk->payload_bytes, (off_t)chunk->offset))
		return kt_fail_errno(err, "cannot read %s", capture->path);
	out->size = chunk->payload_bytes;
	if ((uint32_t)kt_hash(room, out->size) != chunk->payload_check)
		return kt_fail(err, KT_CORRUPT, "%s: the chunk at byte %llu fails its checksum",
			       capture->path, (unsigned long long)chunk->offset);
	return KT_OK;
}

static struct kt_chunk chunk_at(const struct kt_chunk_header *header, uint64_t offset,
				uint32_t segment)
{
	return (struct kt_chunk){ .first_row = header->first_row,
				  .rows = header->rows,
				  .segment = segment,
				  .min_ns = header->min_ns,
				  .max_ns = header->max_ns,
				  .offset = offset + sizeof *header,
				  .payload_bytes = header->payload_bytes,
				  .payload_check = header->payload_check };
}

static bool header_is_sound(const struct kt_chunk_header *header)
{
	return header->magic == KT_CHUNK_MAGIC &&
	       header->header_check == kt_chunk_header_check(header) &&
	       header->payload_bytes <= KT_MOST_PAYLOAD_BYTES &&
	       (!kt_chunk_has_rows(header) || (header->rows && header->rows <= KT_CHUNK_ROWS));
}

/* Moves *offset to the next sound header, or to the end of the file. */
static enum kt_status find_header(const struct kt_capture *capture, uint64_t *offset,
				  struct kt_chunk_header *header, struct kt_error *err)
{
	uint8_t window[16 << 10];
	uint64_t end = capture->health.file_bytes;
	for (size_t wanted = sizeof *header; end - *offset >= sizeof *header;
	     wanted = sizeof window) {
		size_t bytes = KT_MIN(wanted, end - *offset);
		if (!kt_read_all_at(capture->fd, window, bytes, (off_t)*offset))
			return kt_fail_errno(err, "cannot read %s", capture->path);
		for (size_t at = 0; at + sizeof *header <= bytes; at++, ++*offset) {
			memcpy(header, window + at, sizeof *header);
			if (header_is_sound(header))
				return KT_OK;
		}
	}
	*offset = end;
	return KT_OK;
}

/* Fails with KT_CORRUPT, and no message, for a chunk that should be skipped. */
static enum kt_status note_entries(const struct kt_capture *capture, struct kt_stored_list *stored,
				   struct kt_chunk chunk, uint64_t most_per_byte,
				   struct kt_error *err)
{
	/* Entries lost before these get a placeholder each; no file holds many more than it has
	 * bytes. */
	struct kt_places *places = &stored->segments.items[chunk.segment];
	uint64_t most =
		KT_MIN(capture->health.file_bytes * most_per_byte + KT_CHUNK_ROWS, INT32_MAX);
	if (chunk.first_row > most || chunk.rows > most || places->first + chunk.first_row > most)
		return KT_CORRUPT;
	places->count = KT_MAX(places->count, chunk.first_row + chunk.rows);
	stored->count = places->first + places->count;
	chunk.first_row += places->first;
	return kt_vec_push(&stored->chunks, chunk, err);
}

struct walk {
	struct kt_index index;
	KT_VEC(uint32_t) segments;	 /* by entry of the index */
	struct kt_chunk_header previous; /* the last sound one */
	uint64_t seen;			 /* chunks of this segment */
};

static void walk_free(struct walk *walk)
{
	kt_index_free(&walk->index);
	kt_vec_free(&walk->segments);
}

/* Finds whole chunks and segments that are missing, which leave no failed checksum behind. */
static enum kt_status follow_segments(struct kt_capture *capture, struct walk *walk,
				      const struct kt_chunk_header *header, struct kt_error *err)
{
	struct kt_capture_health *health = &capture->health;
	bool is_whole = true;
	if (!health->segments || header->segment != walk->previous.segment) {
		if (health->segments++)
			is_whole =
				kt_chunk_ends_segment(&walk->previous) &&
				header->segment == ((walk->previous.segment + 1) & KT_SEGMENT_MASK);
		else
			health->dropped_segments = header->segment;
		struct kt_stored_list *lists[] = { &capture->texts.stored_texts,
						   &capture->texts.stored_stacks };
		for (size_t i = 0; i < KT_COUNT(lists); i++)
			KT_TRY(kt_vec_push(&lists[i]->segments,
					   (struct kt_places){ .first = lists[i]->count }, err));
		walk->seen = 0;
	}
	is_whole &= !kt_chunk_ends_segment(header) || header->first_row == walk->seen;
	health->damaged_places += !is_whole && !health->damaged_places;
	walk->seen++;
	walk->previous = *header;
	return KT_OK;
}

static enum kt_status note_chunk(struct kt_capture *capture, struct walk *walk,
				 const struct kt_chunk_header *header, uint64_t offset,
				 struct kt_buffer *payload, struct kt_error *err)
{
	struct kt_chunk chunk = chunk_at(header, offset, (uint32_t)capture->health.segments - 1);
	KT_TRY(kt_capture_payload(capture, &chunk, payload, err));
	if (header->kind == KT_CHUNK_TEXT)
		return note_entries(capture, &capture->texts.stored_texts, chunk,
				    MOST_TEXTS_PER_BYTE, err);
	if (header->kind == KT_CHUNK_STACKS)
		return note_entries(capture, &capture->texts.stored_stacks, chunk,
				    MOST_STACKS_PER_BYTE, err);
	if (!kt_chunk_has_rows(header))
		return KT_OK;
	KT_TRY(kt_vec_push(&walk->segments, chunk.segment, err));
	return kt_index_add(&walk->index, header, offset, err);
}

static enum kt_status walk_chunks(struct kt_capture *capture, struct walk *walk,
				  struct kt_error *err)
{
	struct kt_capture_health *health = &capture->health;
	KT_AUTO(kt_buffer_free) struct kt_buffer payload = { 0 };
	uint64_t offset = sizeof(struct kt_file_header);
	while (!health->finished) {
		struct kt_chunk_header header = { 0 };
		uint64_t found = offset;
		KT_TRY(find_header(capture, &found, &header, err));
		if (kt_chunk_bytes(&header) > health->file_bytes - found)
			break;
		health->damaged_places += found != offset;
		offset = found + kt_chunk_bytes(&header);

		KT_TRY(follow_segments(capture, walk, &header, err));
		enum kt_status status = note_chunk(capture, walk, &header, found, &payload, err);
		if (status != KT_OK && status != KT_CORRUPT)
			return status;
		health->damaged_places += status == KT_CORRUPT;
		health->finished = header.kind == KT_CHUNK_END;
	}
	health->cut_bytes = health->file_bytes - offset;
	if (!health->finished && flock(capture->fd, LOCK_SH | LOCK_NB) != 0)
		health->recording = errno == EWOULDBLOCK;
	flock(capture->fd, LOCK_UN);
	return KT_OK;
}

static enum kt_status sort_into_tables(struct kt_capture *capture, const struct walk *walk,
				       struct kt_error *err)
{
	for (size_t i = 0; i < walk->index.entries.count; i++) {
		const struct kt_index_entry *entry = &walk->index.entries.items[i];
		uint32_t segment = walk->segments.items[i];
		if (entry->replaced || (entry->header.kind == KT_CHUNK_OPENING && segment) ||
		    (entry->header.kind == KT_CHUNK_CLOSING &&
		     segment + 1 < capture->health.segments))
			continue;
		int table = 0;
		while (table < KT_TABLE_COUNT &&
		       kt_schema_id(kt_schema[table].name) != entry->header.table)
			table++;
		if (table == KT_TABLE_COUNT) {
			capture->health.unknown_chunks++;
			continue;
		}
		struct kt_chunk chunk = chunk_at(&entry->header, entry->offset, segment);
		chunk.first_row = kt_capture_rows(capture, table);
		KT_TRY(kt_vec_push(&capture->chunks[table], chunk, err));
	}
	return KT_OK;
}

static enum kt_status open_capture(const char *path, bool fold, struct kt_capture **out,
				   struct kt_error *err)
{
	KT_AUTO(kt_capture_drop) struct kt_capture *capture = KT_TRY_NEW(struct kt_capture, err);
	capture->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (capture->fd < 0)
		return kt_fail_errno(err, "%s", path);
	capture->path = KT_TRY_ALLOC(strdup(path), err);

	KT_AUTO(walk_free) struct walk walk = { 0 };
	KT_TRY(check_file_header(capture, err));
	KT_TRY(walk_chunks(capture, &walk, err));
	KT_TRY(sort_into_tables(capture, &walk, err));
	KT_TRY(kt_texts_load(&capture->texts, capture, fold, err));
	capture->health.damaged_places += capture->texts.damaged_chunks;
	KT_TRY(kt_scan_load(capture, KT_TABLE_meta, &capture->meta, err));
	*out = KT_TAKE(capture);
	return KT_OK;
}

enum kt_status kt_capture_open(const char *path, struct kt_capture **out, struct kt_error *err)
{
	return open_capture(path, false, out, err);
}

enum kt_status kt_capture_open_folded(const char *path, struct kt_capture **out,
				      struct kt_error *err)
{
	return open_capture(path, true, out, err);
}

void kt_capture_close(struct kt_capture *capture)
{
	if (!capture)
		return;
	for (int table = 0; table < KT_TABLE_COUNT; table++)
		kt_vec_free(&capture->chunks[table]);
	kt_texts_free(&capture->texts);
	kt_vec_free(&capture->meta);
	kt_close_slot(&capture->fd);
	free(capture->path);
	free(capture);
}

const char *kt_capture_path(const struct kt_capture *capture)
{
	return capture->path;
}

bool kt_capture_is_temporary(const struct kt_capture *capture)
{
	return access(capture->path, F_OK) != 0;
}

const struct kt_capture_health *kt_capture_health(const struct kt_capture *capture)
{
	return &capture->health;
}

void kt_capture_warn(const struct kt_capture *capture, const struct kt_listener *listener)
{
	const struct kt_capture_health *health = &capture->health;
	if (health->recording)
		kt_warn(listener, "%s is still being recorded; this is what it holds so far",
			capture->path);
	else if (!health->finished)
		kt_warn(listener, "%s was cut short; it is read up to its last whole chunk",
			capture->path);
	else if (health->cut_bytes)
		kt_warn(listener, "%s has %s after its end, which are ignored", capture->path,
			kt_text_bytes((double)health->cut_bytes).text);
	if (health->dropped_segments)
		kt_warn(listener,
			"%s lacks its first %llu segment(s), and with them the start of the run",
			capture->path, (unsigned long long)health->dropped_segments);
	if (health->damaged_places)
		kt_warn(listener,
			"%s is damaged, so rows may be missing; 'kerntap check' says what it still holds",
			capture->path);
}

const struct kt_texts *kt_capture_texts(const struct kt_capture *capture)
{
	return &capture->texts;
}

const char *kt_capture_text(const struct kt_capture *capture, int64_t cell)
{
	uint32_t node;
	if ((uint64_t)cell < capture->texts.list.count)
		return capture->texts.list.items[cell];
	if (kt_texts_find_stack(&capture->texts, cell, &node))
		return kt_texts_spell(capture, cell, node);
	return cell == KT_NULL ? NULL : KT_LOST_TEXT;
}

const char *kt_capture_text_in(const struct kt_capture *capture, int64_t cell,
			       struct kt_buffer *room)
{
	uint32_t node;
	return kt_texts_find_stack(&capture->texts, cell, &node)
		       ? kt_texts_spell_in(capture, cell, room)
		       : kt_capture_text(capture, cell);
}

/* One more than the file has: scans give that last number to a cell whose text was lost. */
size_t kt_capture_text_count(const struct kt_capture *capture)
{
	return capture->texts.lost + 1;
}

int64_t kt_capture_cell(const struct kt_capture *capture, const struct kt_chunk *chunk,
			int64_t stored)
{
	return kt_texts_cell(&capture->texts, chunk->segment, stored);
}

int64_t kt_capture_find_text(const struct kt_capture *capture, const char *text)
{
	for (size_t i = 0; i < capture->texts.list.count; i++)
		if (strcmp(capture->texts.list.items[i], text) == 0)
			return (int64_t)i;
	return -1;
}

const char *kt_capture_meta(const struct kt_capture *capture, const char *name)
{
	for (size_t i = capture->meta.count; i--;) {
		const char *found = kt_capture_text(capture, capture->meta.items[i].name);
		if (kt_text_equals(found, name))
			return kt_capture_text(capture, capture->meta.items[i].value);
	}
	return NULL;
}

int64_t kt_capture_meta_int(const struct kt_capture *capture, const char *name)
{
	const char *value = kt_capture_meta(capture, name);
	return value ? strtoll(value, NULL, 10) : KT_NULL;
}

const struct kt_chunk *kt_capture_chunks(const struct kt_capture *capture, enum kt_table table,
					 size_t *count)
{
	*count = capture->chunks[table].count;
	return capture->chunks[table].items;
}

uint64_t kt_capture_rows(const struct kt_capture *capture, enum kt_table table)
{
	size_t count;
	const struct kt_chunk *chunks = kt_capture_chunks(capture, table, &count);
	return count ? chunks[count - 1].first_row + chunks[count - 1].rows : 0;
}

void kt_capture_time_range(const struct kt_capture *capture, enum kt_table table, int64_t *min_ns,
			   int64_t *max_ns)
{
	size_t count;
	const struct kt_chunk *chunks = kt_capture_chunks(capture, table, &count);
	for (size_t i = 0; i < count; i++) {
		*min_ns = KT_MIN(*min_ns, chunks[i].min_ns);
		*max_ns = KT_MAX(*max_ns, chunks[i].max_ns);
	}
}
