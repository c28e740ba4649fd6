/*
 * What every format's reader writes through. Readers use the ids of their files; the importer keeps
 * the processes, devices and regions of different runs apart, and fills `processes`, `threads` and
 * `devices` with whatever the rows mention.
 *
 * A run is the inputs that one profiler wrote together. Runs are read one after another.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/pool.h"
#include "capture/losses.h"
#include "capture/writer.h"
#include "import/counters.h"
#include "import/csv/table.h"
#include "import/placing.h"
#include "import/sorter.h"
#include "import/times.h"
#include "import/words.h"

enum {
	KT_FIRST_NAMED_ID = 1 << 30
}; /* for a process or thread that has a name in place of a number */

struct kt_importer_input {
	struct kt_placing placing;
	const char *path;
	const struct kt_import_format *format;
	struct kt_source *source;
	struct kt_table_reader *table; /* if it is one */
	const char *backend;
	bool named;
	int64_t named_pid;
	bool is_rocprof;
	size_t rows;
	bool repeated; /* its run was read in another format; the failure that this comes with is
			  none */
	bool declined; /* set by a reader that finds the file not to be a profile after all */
};

/* A device as one run knows it. */
struct kt_run_device {
	struct kt_device row;
	int64_t place; /* among the capture's devices; KT_NULL until a row has used it */
	int64_t major, minor, warps_per_unit; /* 0 if not known */
};

struct kt_run {
	int64_t host, rank; /* a text and a number; set them before the first row if possible */
	int64_t world_size;
	struct kt_map process_places, device_places; /* the files' id -> its place below */
	struct kt_pool thread_keys;
	struct kt_map thread_pids; /* tid -> the files' pid */
	KT_VEC(struct kt_process) processes;
	KT_VEC(struct kt_thread) threads;
	KT_VEC(struct kt_run_device) devices;
	KT_VEC(struct kt_device_property) properties;
	int64_t only_pid; /* as the files have it, while there is one process */
	struct kt_thread *last_thread;
	int64_t last_pid; /* the files' pid of that thread */
	struct kt_counters counters;
	struct kt_sorter regions; /* they get their depths when the run ends */
	struct kt_times times[KT_TABLE_COUNT];
	struct kt_map resumed_ns;	  /* the files' pid -> the end of its latest gap */
	struct kt_map earliest_ns;	  /* by table and domain; see repeats.h */
	struct kt_map sampled_dispatches; /* a dispatch's id -> its place below */
	struct kt_pool sampled_kernels;
};

/* A device as the capture knows it. */
struct kt_capture_device {
	struct kt_device row;
	int64_t own_number, host, rank;
	size_t run;	     /* the last that it stood for, from 1 */
	size_t described_by; /* the run that gave its properties */
};

struct kt_import_meta {
	struct kt_meta row;
	size_t run;
};

struct kt_import_loss {
	int64_t kind, reason, count;
	const char *first_path, *last_path;
	size_t paths;
};

struct kt_importer {
	struct kt_writer *writer;
	const struct kt_listener *listener;
	struct kt_importer_input input;
	struct kt_run run;

	size_t runs;
	bool expects_pc_samples; /* which name their kernels only by dispatch */
	struct kt_map pids;	 /* those of the capture */
	KT_VEC(struct kt_capture_device) devices;
	int64_t next_region_id;
	int64_t next_rank;	 /* for processes that their file gives none */
	int64_t newest_argument; /* a text */
	size_t argument_bytes;
	struct kt_map secret_names; /* an argument's name -> whether its value may be a secret */
	struct kt_map meta_places;  /* a name -> its place below */
	KT_VEC(struct kt_import_meta) meta;
	struct kt_map counter_units; /* a name in `counter_info` -> its unit */
	struct kt_pool loss_keys;
	KT_VEC(struct kt_import_loss) losses;
	struct kt_import_word {
		const char *text;
		size_t size;
		int64_t cell;
	} words[251];
	struct kt_map landmarks; /* see repeats.h */
	struct kt_id_columns {
		int pid, tid, start, end, domain, devices[3];
	} id_columns[KT_TABLE_COUNT];
};

void kt_importer_init(struct kt_importer *importer, struct kt_writer *writer,
		      const struct kt_listener *listener);
void kt_importer_free(struct kt_importer *importer);
KT_MUST_CHECK enum kt_status kt_importer_end_run(struct kt_importer *importer,
						 struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_importer_finish(struct kt_importer *importer, struct kt_error *err);

/* Changes the ids in a row of `table` to the capture's. A missing pid is filled in if it is known.
 */
KT_MUST_CHECK enum kt_status kt_importer_translate(struct kt_importer *importer,
						   enum kt_table table, void *row,
						   struct kt_error *err);
/* Translates a row and writes it. One that describes a process, thread or device adds to what is
 * known of that, which is written last. */
KT_MUST_CHECK enum kt_status kt_importer_add(struct kt_importer *importer, enum kt_table table,
					     void *row, struct kt_error *err);
/* What a reader does with each row of a table, where kt_importer_add alone will not do. */
typedef enum kt_status kt_row_adder(struct kt_importer *importer, void *row, struct kt_error *err);
/* Gives the region its depth, and an id unless it has taken `next_region_id` for its arguments. */
KT_MUST_CHECK enum kt_status kt_importer_add_region(struct kt_importer *importer,
						    struct kt_region *region, struct kt_error *err);
/* `cell`, unless NULL, gets the value's text, or KT_NULL if that was left out. */
KT_MUST_CHECK enum kt_status kt_importer_add_argument(struct kt_importer *importer,
						      int64_t region_id, int64_t name,
						      struct kt_bytes value, int64_t *cell,
						      struct kt_error *err);

/* kt_writer_text_sized for a text that recurs, such as a kind or a key. */
static inline enum kt_status kt_importer_word(struct kt_importer *importer, const char *text,
					      size_t size, int64_t *cell, struct kt_error *err)
{
	size_t place = size ? (size * 31 + (uint8_t)text[0] * 7U + (uint8_t)text[size - 1]) %
				       KT_COUNT(importer->words)
			    : 0;
	struct kt_import_word *word = &importer->words[place];
	if (!word->text || word->size != size || __builtin_memcmp(word->text, text, size) != 0) {
		KT_TRY(kt_writer_text_sized(importer->writer, text, size, &word->cell, err));
		word->text = kt_writer_text_of(importer->writer, word->cell);
		word->size = __builtin_strlen(word->text);
	}
	*cell = word->cell;
	return KT_OK;
}

/* Each gives a row to fill in, all but its ids, until the importer is next called. */
KT_MUST_CHECK enum kt_status kt_importer_process(struct kt_importer *importer, int64_t pid,
						 struct kt_process **row, struct kt_error *err);

KT_MUST_CHECK enum kt_status kt_importer_device(struct kt_importer *importer, int64_t device,
						struct kt_device **row, struct kt_error *err);
/* Names a thread, or with no tid a process, if it has rows, and says whether. `name` is a text. */
bool kt_importer_name(struct kt_importer *importer, int64_t pid, int64_t tid, int64_t name);
/* Keeps a property under the source's name, and in `devices` too if a column there is for it. */
KT_MUST_CHECK enum kt_status kt_importer_device_property(struct kt_importer *importer,
							 int64_t device, const char *name,
							 const char *value, struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_devices_find(struct kt_importer *importer, int64_t device,
					     struct kt_run_device **out, struct kt_error *err);
/* Changes a run's device number to the capture's. */
KT_MUST_CHECK enum kt_status kt_devices_translate(struct kt_importer *importer, int64_t *device,
						  struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_devices_end_run(struct kt_importer *importer, struct kt_error *err);

/* Of several runs' values for a name the first stands; `start_ns` and `end_ns` span them all. */
KT_MUST_CHECK enum kt_status kt_importer_meta(struct kt_importer *importer, const char *name,
					      const char *value, struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_importer_meta_int(struct kt_importer *importer, const char *name,
						  int64_t value, struct kt_error *err);

/* Names the run's machine; an empty name does nothing. */
KT_MUST_CHECK enum kt_status kt_importer_host(struct kt_importer *importer, const char *name,
					      struct kt_error *err);
/* Adds a row to `counter_info` unless the name has one. All three are texts. */
KT_MUST_CHECK enum kt_status kt_importer_describe_counter(struct kt_importer *importer,
							  int64_t name, int64_t unit,
							  int64_t description,
							  struct kt_error *err);

/* Counts `count` things of a `kind`, in the plural, as left out. One warning covers each reason. */
KT_MUST_CHECK enum kt_status kt_importer_lose(struct kt_importer *importer, const char *kind,
					      int64_t count, const char *reason,
					      struct kt_error *err);
/* Counts an event or a track that looks like a device's, and that no reader took as such. */
KT_MUST_CHECK enum kt_status kt_importer_lose_device_work(struct kt_importer *importer,
							  struct kt_error *err);
/* Warns of a loss whose size is not known, and notes it in `losses`. */
KT_MUST_CHECK enum kt_status kt_importer_doubt(struct kt_importer *importer, const char *kind,
					       const char *reason, struct kt_error *err);
