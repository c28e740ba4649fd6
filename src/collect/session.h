/*
 * One recording: a target (target.h), probes (probe.h), and the capture that they fill.
 *
 *	KT_AUTO(kt_session_free) struct kt_session session = { .path = ..., .target = ... };
 *	KT_TRY(kt_session_add_probe(&session, &ops, self, err));
 *	KT_TRY(kt_session_run(&session, err));
 */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/listener.h"
#include "base/map.h"
#include "base/pool.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "collect/opencl_loader.h"
#include "collect/pace.h"
#include "collect/periods.h"
#include "collect/regions.h"
#include "collect/running_totals.h"
#include "wire/link.h"
#include "wire/records.h"

/* The collector's side of one ring. */
struct kt_ring_source {
	struct kt_peer *process;
	struct kt_ring_reader reader;
	size_t mapped_bytes;
	struct kt_thread_row {
		int64_t tid, start_ns, name; /* tid is KT_NULL between threads */
	} thread;
	struct kt_region_stack regions;
	void *host;			      /* for the probe of the CPU side, which frees it */
	uint32_t texts[KT_WIRE_TEXT_NUMBERS]; /* passing cells, plus 1 */
};

/* A process of the program, while it lives. */
struct kt_peer {
	struct kt_writer *writer; /* the session's */
	pid_t pid;
	int pidfd;
	size_t counterpart; /* its number in every run of `--passes rerun`, from 1 */
	struct kt_peer_facts {
		int64_t parent_pid, command, rank, start_ns, world_size, job;
	} facts;
	bool is_attached;	      /* by --pid, which admits it whoever owns it */
	bool has_own_ids;	      /* for its threads, in a container: see kt_peer_thread */
	struct kt_map thread_ids;     /* its own -> kerntap's */
	struct kt_wire_python python; /* if it was found from outside */
	bool status_known;
	bool active; /* it has used a device or a marker, and not just loaded a library of hooks */
	int wait_status;
	struct kt_wire_page *page; /* NULL until it connects */
	KT_VEC(struct kt_ring_source *) sources;
	/* Added to the agent's ids, which start again after an exec. */
	int64_t dispatch_base, correlation_base, last_dispatch, last_correlation;
	struct kt_work_queue *work_queue;
	struct kt_open_ranges ranges;
	struct kt_pace pace;
	bool leads; /* it is active or has steered itself, so the capture's periods follow it */
	uint32_t switches_read;
	struct kt_history history;
};

/* A request, and its answer. */
struct kt_exchange {
	uint32_t kind;
	struct kt_byte_reader request; /* followed by a NUL */
	int64_t value;
	struct kt_buffer answer;
};

struct kt_probe {
	const struct kt_probe_ops *ops;
	void *self;
	int64_t due_ns;
};

struct kt_session {
	/* Set by the caller. */
	const char *path;
	const struct kt_target_ops *target;
	char *const *command; /* ends in NULL */
	const struct kt_listener *listener;
	int64_t delay_ns, duration_ns; /* 0 for none */
	bool start_paused;
	struct kt_attached *attached; /* NULL unless the target was already running */
	bool follows_children;	      /* of such a one */
	bool continuous;	      /* while it records, processes trace only in their windows */

	/* A probe's `prepare` may raise this. Only the first run's rows are written by the core. */
	int run_count, run;
	bool counts, samples; /* what else a probe has turned on, for `periods` */

	/* Results. */
	int wait_status;  /* of the program's last run */
	bool interrupted; /* by Ctrl-C at the terminal */
	bool failed;	  /* the capture could not be written to its end; the listener was told */
	bool empty;	  /* nothing was recorded */
	bool displaced_nothing; /* it was empty, and gave its place back to the earlier capture */
	struct kt_capture *withdrawn; /* that empty one, unless it failed */
	enum kt_whereabouts whereabouts;
	char *moved_to; /* NULL while the capture is at `path` */

	/* For probes. */
	struct kt_writer *writer;
	pid_t program;
	enum kt_state state;
	int64_t steered_ns; /* when it last changed */
	int64_t start_ns;
	struct kt_history history;	    /* a process may record whatever `state` says */
	struct kt_history steered;	    /* of `state` */
	struct kt_running_totals *totals;   /* NULL unless a probe wants them */
	KT_VEC(struct kt_peer *) processes; /* those that have not ended */
	struct kt_map finished;		    /* the ids of those whose rows are written */
	KT_VEC(struct kt_device) devices;   /* by number */
	size_t written_device_count;
	int64_t last_region_id;

	/* The collector's own. */
	struct kt_server *server;
	KT_VEC(struct kt_probe) probes;
	const struct kt_probe *probe_of_kind[KT_WIRE_KINDS];
	struct kt_buffer agent_options;
	KT_VEC(char *) variables;   /* "NAME=value" */
	struct kt_buffer inherited; /* kerntap's own parts of them, for KT_INHERITED_VARIABLE */
	bool active;		    /* one of its processes has been */
	struct kt_opencl_loader opencl_loader;
	struct rlimit descriptors; /* as kerntap was given it, for the program */
	int64_t busy_ns;	   /* when a ring last held much */
	struct kt_map demangled;   /* text cell -> text cell */
	struct kt_known_cells {
		int64_t copy_kinds[KT_COPY_KINDS], wait_kinds[KT_SYNC_KINDS];
		int64_t allocate, free, marker, range, mark, operator_kind;
	} cells;
};

/* Takes `self` over, even if it fails. */
KT_MUST_CHECK enum kt_status kt_session_add_probe(struct kt_session *session,
						  const struct kt_probe_ops *ops, void *self,
						  struct kt_error *err);
/* Sets what kt_agent_option returns in the program. The first setting of a name counts. */
KT_PRINTF(3)
void kt_session_option(struct kt_session *session, const char *name, const char *format, ...);
/* Sets a variable in the program's environment. With a separator, what it held follows the value.
 */
KT_MUST_CHECK enum kt_status kt_session_variable(struct kt_session *session, const char *name,
						 const char *value, const char *separator,
						 struct kt_error *err);

/* Fails only if the program could not be started. */
KT_MUST_CHECK enum kt_status kt_session_run(struct kt_session *session, struct kt_error *err);
void kt_session_free(struct kt_session *session);

/* The number of a device that the program may yet use through any back end. Its row waits for that,
 * or for kt_session_write_devices. */
KT_MUST_CHECK enum kt_status kt_session_reserve_device(struct kt_session *session,
						       const struct kt_wire_device *device,
						       int64_t *number, struct kt_error *err);
KT_MUST_CHECK enum kt_status kt_session_write_devices(struct kt_session *session, size_t count,
						      struct kt_error *err);
/* The number of a device, which gets its row in `devices` when its UUID is first seen. */
KT_MUST_CHECK enum kt_status kt_session_device(struct kt_session *session,
					       const struct kt_wire_device *device, int64_t *number,
					       struct kt_error *err);

/* The state that the session gives to its processes. */
static inline enum kt_state kt_session_tracing(const struct kt_session *session)
{
	return session->continuous && session->state == KT_STATE_RECORDING ? KT_STATE_PAUSED
									   : session->state;
}

/* Pauses, resumes or stops every process. */
KT_MUST_CHECK enum kt_status kt_session_steer(struct kt_session *session, enum kt_state state,
					      struct kt_error *err);

/* The cell for a number of this ring, for the name of a region: see segments.h. */
static inline int64_t kt_ring_source_passing_text(const struct kt_ring_source *source,
						  uint32_t number)
{
	return number < KT_WIRE_TEXT_NUMBERS && source->texts[number] ? source->texts[number] - 1
								      : KT_NULL;
}

/* The same as a cell that lasts. */
static inline int64_t kt_ring_source_text(const struct kt_ring_source *source, uint32_t number)
{
	int64_t cell = kt_ring_source_passing_text(source, number);
	kt_writer_keep(source->process->writer, cell);
	return cell;
}

/* The cell of the demangled name, which is the same cell if it is not mangled. */
KT_MUST_CHECK enum kt_status kt_session_demangle(struct kt_session *session, int64_t symbol,
						 int64_t *name, struct kt_error *err);

/* An agent's ids as the capture has them. */
int64_t kt_peer_thread(struct kt_peer *process, int64_t tid);
int64_t kt_peer_dispatch_id(struct kt_peer *process, int64_t id);
int64_t kt_peer_correlation_id(struct kt_peer *process, int64_t id);
