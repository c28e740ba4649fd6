/*
 * The CUDA back end. The driver loads it (CUDA_INJECTION64_PATH) inside cuInit.
 *
 * CUPTI fills buffers on the program's threads; a thread of the agent's fetches them, and does all
 * the work of turning them into records. The functions here belong to that thread, or to whoever
 * holds its lock, unless they say otherwise.
 */
#pragma once

#include "agent/core/thread.h"
#include "vendor/cuda_driver.h"
#include "vendor/cupti_library.h"

/*
 * inject.c, on a thread that is not inside CUDA.
 *
 * Attaching subscribes to CUPTI and follows the page's state; it may be done again after leaving.
 * `late` says that the program may have used CUDA already. On failure nothing stays attached.
 * Leaving hands over what CUPTI holds and finalizes it, so that it costs nothing more. A late
 * attachment leaves by itself once the state is "stopped". Each time leaks GPU memory inside
 * CUPTI, so after KT_MOST_CUPTI_CYCLES it is only disabled, as it is where graphs would fault.
 */
KT_MUST_CHECK enum kt_status kt_cuda_attach(bool late, struct kt_error *err);
void kt_cuda_leave(void);

/* entry_hooks.c. `late` is as for attaching. */
void kt_cuda_hooks_start(bool late);
void kt_cuda_hooks_renew(void);
bool kt_cuda_hooks_work(void); /* without CUPTI */

/* launch_gate.c. The first four are for the hooks, on the program's threads. */
void kt_launch_gate_enter(void);
void kt_launch_gate_leave(void);
void kt_launch_gate_note_capture(bool begins);
bool kt_launch_gate_capturing(void);
/* Returns once no launch or capture is under way. If one takes long it fails, and stays open. */
bool kt_launch_gate_close(void);
/* From now on each held thread keeps calling CUDA, which gives CUPTI a place to be finalized.
 * False if one has gone through since the closing. */
bool kt_launch_gate_lock(void);
bool kt_launch_gate_is_locked(void);
void kt_launch_gate_open(void);

/* devices.c, on any thread */
bool kt_cuda_devices_synchronize(void); /* their primary contexts */
bool kt_cuda_devices_announce(void);	/* false until cuInit has succeeded */
void kt_cuda_devices_forget(void);	/* for another collector */
int64_t kt_cuda_device_number(uint32_t ordinal);

/* kinds.c, on any thread */
CUptiResult kt_cuda_kinds_enable(bool on);
bool kt_cuda_kinds_spare_graphs(void); /* whether finalizing would */
void kt_cuda_kinds_forget(void);       /* once it has */
/* `noted` is the meter's own, and starts false. */
void kt_cuda_kinds_note_meter(bool *noted, bool running);
/* Whether a context's next launch has no meter to time it. `noted` is the context's own. */
void kt_cuda_kinds_note_untimed(bool *noted, bool untimed);
/* No thread of the program may launch while it runs. */
void kt_cuda_kinds_note_replay(bool running);

/* buffers.c */
CUptiResult kt_cuda_buffers_register(void);
/* Hands each buffer that CUPTI has returned to `read`, and reuses it. */
void kt_cuda_buffers_drain(void (*read)(uint8_t *data, size_t bytes, int64_t seen_ns));
/* Sizes the next buffers by how much was completed over the last interval between flushes. */
void kt_cuda_buffers_adapt(void);
void kt_cuda_buffers_forget(void); /* once CUPTI is finalized */
void kt_cuda_buffers_mark(void);
/* Those that CUPTI still holds, oldest first. It may be writing to them. */
void kt_cuda_buffers_each_withheld(void (*visit)(const uint8_t *data, size_t bytes,
						 int64_t lent_ns));
/* Grows as CUPTI returns buffers, and as they are read. On any thread. */
size_t kt_cuda_buffers_progress(void);
/* Whether a buffer that was lent before the last mark is still unread. */
bool kt_cuda_buffers_withheld(void);

/* calls.c */
struct kt_cuda_api {
	char *name; /* without its version; NULL if the call is not recorded */
	bool waits_for_context;
};
bool kt_cuda_calls_choose(bool all);
/* Calls that are enabled only once the program runs give no records, so they stay enabled through
 * pauses, and those outside the recorded periods are dropped when they are read. */
CUptiResult kt_cuda_calls_enable(bool on);
/* Whether they are switched as whole kinds, which does work at any time. */
bool kt_cuda_calls_are_switched(void);
void kt_cuda_calls_period(bool begins);
bool kt_cuda_calls_in_period(int64_t start_ns, int64_t end_ns);
const struct kt_cuda_api *kt_cuda_calls_find(bool runtime, uint32_t id);

/* local_memory.c */
void kt_cuda_local_memory_attach(void);
/* A thread's, by the kernel's mangled name. On any thread. */
int64_t kt_cuda_local_bytes(const char *name, uint32_t registers);

/* graph_launches.c */
void kt_cuda_graph_launches_switch(bool tracing);
/* The id of the launch that a graph's node ran in, where CUPTI gave it `correlation`; 0 if none. */
uint32_t kt_cuda_graph_launch_of(uint32_t graph, uint64_t node, uint32_t correlation,
				 int64_t start_ns);

/* turns.c */
void kt_cuda_turns_note_kernel(const char *name, const struct kt_wire_kernel *kernel);

/* own_calls.c: stretches in which a thread of the program works for the agent. On any thread. */
size_t kt_cuda_own_calls_begin(bool allocates); /* returns what ends it */
void kt_cuda_own_calls_end(size_t stretch);
bool kt_cuda_is_own_call(pid_t tid, int64_t time_ns);
bool kt_cuda_is_own_allocation(int64_t time_ns);

/* activity.c */
extern struct kt_cuda_activity {
	int64_t correlation_base;
	_Atomic int64_t
		latest_correlation; /* less the base; both start afresh with a subscription */
	_Atomic bool has_graphs;    /* the process has been seen to make or launch one */
	bool is_inherited; /* another profiler left CUPTI running, and graphs may depend on it */
	bool late;	   /* this subscription began after the program used CUDA */
	pid_t own_thread, canary_thread; /* whose calls are the agent's, not the program's */
	int64_t canaries_seen;
	bool forced;	 /* the flush returned unfinished records too */
	bool faulted;	 /* a call has returned the failure of work on the device */
	int64_t untimed; /* kernels and copies, since the last flush */
	_Atomic int context_count;
} kt_cuda_activity;
/* CUPTI's correlation id as the capture has it. On any thread. */
int64_t kt_cuda_correlation(uint32_t id);
void kt_cuda_activity_read(uint8_t *data, size_t bytes, int64_t seen_ns);
/* What a record that CUPTI still holds is known by. All 0 unless it is a call or timed work. */
struct kt_cuda_outline {
	uint64_t key; /* which its times are no part of */
	uint64_t start_ns, end_ns;
	bool is_work;
};
struct kt_cuda_outline kt_cuda_activity_outline(const CUpti_Activity *record);
/* With a list, the record only goes onto that. */
struct kt_pending_list;
void kt_cuda_activity_read_one(const CUpti_Activity *record, int64_t seen_ns,
			       struct kt_pending_list *list);
