/* Replay on OpenCL. It sees each call before the trace does, so its own time is in no call. */
#pragma once

#include "agent/opencl/counters.h"
#include "agent/replay/replay.h"
#include "base/map.h"

/* replay_calls.c */
/* Puts replay in front of the table's functions, if it is wanted. */
void kt_cl_hook_replay(cl_icd_dispatch *table);
/* Of the kernel that this thread is enqueuing, if replay has numbered it; otherwise 0. */
extern __thread int64_t kt_cl_replay_dispatch_id;

/* replay_memory.c: what the program holds. It follows these calls whether or not it is idle. */
void kt_cl_replay_hook_memory(cl_icd_dispatch *table);
/*
 * Lists the context's buffers. Those that are mapped or lie in the program's own memory are put in
 * `set_aside` instead: the host may be using them, so only a command that names one may list it.
 */
KT_MUST_CHECK enum kt_status kt_cl_replay_list(cl_context context, kt_replay_regions *regions,
					       struct kt_map *set_aside, struct kt_error *err);
/* A command names this, which may be no memory object. Fails if it cannot be saved. */
KT_MUST_CHECK enum kt_status kt_cl_replay_reach(cl_mem memory, kt_replay_regions *regions,
						struct kt_map *set_aside, struct kt_error *err);
/* The memory object that is this argument of the kernel, or NULL. */
cl_mem kt_cl_replay_argument(cl_kernel kernel, cl_uint index);
/* A kernel with the same arguments, for replay's own use. */
cl_kernel kt_cl_replay_clone(cl_kernel kernel, cl_int *result);
/* Fails if kernels may reach memory unseen, or if the host may act unseen. */
KT_MUST_CHECK enum kt_status kt_cl_replay_check_host(struct kt_error *err);

/* replay_programs.c */
struct kt_cl_verdicts {	 /* of one device; zero it at first */
	uint64_t builds; /* in the process; another one may change what a handle stands for */
	struct kt_map obstacles; /* a text or NULL, by program */
};

void kt_cl_replay_hook_programs(cl_icd_dispatch *table);
/* Fails if the kernel cannot be replayed. */
KT_MUST_CHECK enum kt_status kt_cl_replay_vet(cl_kernel kernel, cl_device_id device,
					      struct kt_cl_verdicts *verdicts,
					      struct kt_error *err);

/* replay_device.c */
KT_MUST_CHECK enum kt_status kt_cl_replay_status(cl_int result, const char *what,
						 struct kt_error *err);
/* In a function that has `err`. */
#define KT_CL_CALL(function, ...) kt_cl_replay_status(kt_cl.function(__VA_ARGS__), #function, err)
extern const struct kt_replay_ops kt_cl_replay_ops;
/* The queue's context and device, as those operations take them; NULL if it is no queue. */
void *kt_cl_replay_device(cl_command_queue queue, const struct kt_pmc_plan *plan);

struct kt_cl_kept { /* a command */
	enum { KT_CL_KERNEL, KT_CL_WRITE, KT_CL_COPY, KT_CL_FILL } kind;
	cl_kernel kernel;
	cl_uint dimensions;
	size_t offset[3], global[3], local[3]; /* `local` is zero if the runtime chooses */
	cl_mem to, from;
	size_t to_offset, from_offset, bytes;
	const void *data; /* what is written, or the pattern */
	size_t data_bytes;
};

/* The `keep` of a call whose `arguments` are a struct kt_cl_kept that borrows from the program. */
enum kt_status kt_cl_replay_keep(const struct kt_replay_call *call, void **command, size_t *bytes,
				 struct kt_error *err);
