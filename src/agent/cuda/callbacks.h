/* CUPTI has one subscriber, whose callbacks the features of the agent share. */
#pragma once

#include "agent/cuda/backend.h"

enum { KT_CBID_CONTEXT_SYNCHRONIZE_V2 = 800 /* which came with CUDA 13 */ };

/* It gets every callback that any feature has enabled, on the program's thread. Those caused by a
 * listener's own calls to CUDA are not passed on, except a module's loading and CUPTI's failure. It
 * must last for ever.
 */
struct kt_cuda_listener {
	void (*call)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
	/* May be NULL. On the agent's side: after each subscription, and before CUPTI is finalized,
	 * which forgets all that it was told. Callbacks are enabled again without it. */
	void (*subscribed)(bool on);
	/* May be NULL. Before a stream's capture begins, and once it has ended or failed to begin.
	 * kt_cuda_captures has changed by then. */
	void (*captures)(CUcontext context, bool begins);
	struct kt_cuda_listener *next;
};

/* For inject.c. A subscription enables each callback that is on. */
CUptiResult kt_cuda_subscribe(bool late);
void kt_cuda_tell_subscribed(bool on);
/* Finalizes CUPTI as the next call to CUDA returns; the gate must be closed. False if it stays. */
bool kt_cuda_finalize(void);
/* Only while attaching (inject.c). */
void kt_cuda_listen(struct kt_cuda_listener *listener);

/* Counted, so each "on" needs its own "off". A callback that is off costs nothing. */
void kt_cuda_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on);
/* The same for the driver's calls that launch one kernel; the runtime's go through them. */
void kt_cuda_launch_callbacks(bool on);
void kt_cuda_graph_launch_callbacks(bool on);

/* While it is raised, this thread's calls to CUDA reach no listener. */
extern __thread int kt_cuda_muted;

struct kt_cuda_launch {
	CUfunction function;
	CUstream stream; /* never 0: the default stream is CU_STREAM_LEGACY or CU_STREAM_PER_THREAD
			  */
	unsigned grid[3], block[3], shared_bytes;
	void **arguments, **extra;
	const CUlaunchAttribute *attributes;
	unsigned attribute_count;
};

/* Whether the callback is such a launch. */
bool kt_cuda_launch_of(CUpti_CallbackDomain domain, CUpti_CallbackId id,
		       const CUpti_CallbackData *call, struct kt_cuda_launch *launch);

/* The stream of a graph's launch, given as above; NULL if the callback is none. */
CUstream kt_cuda_graph_launch_stream(CUpti_CallbackDomain domain, CUpti_CallbackId id,
				     const CUpti_CallbackData *call);

/* How many captures of streams are open. A wait for the device would spoil them. */
extern _Atomic int kt_cuda_captures;
/* Whether what is put into the stream only becomes a node. Asking spoils no capture. */
bool kt_cuda_is_captured(CUstream stream);
/* By the result of cuStreamEndCapture. */
bool kt_cuda_capture_ended(CUresult result);

/* graph_launches.c */
void kt_cuda_graph_launches_attach(void);
/* memory.c */
void kt_cuda_memory_attach(void);
/* launch_stacks.c */
void kt_cuda_launch_stacks_attach(void);
/* origins.c */
void kt_cuda_origins_attach(void);
/* waits.c */
void kt_cuda_waits_attach(void);
