/*
 * Command queues, and the commands that wait in each for their times.
 *
 * Every queue is created with profiling on, which a program that did not ask for it is not shown.
 * Commands are collected when the program waits for them, and by a thread of the agent's otherwise.
 */
#pragma once

#include <pthread.h>

#include "agent/opencl/layer.h"
#include "base/pool.h"

struct kt_cl_command {
	cl_event event;
	int64_t returned_ns; /* when the call that enqueued it returned */
	const char *name;    /* a kernel's; NULL for a copy */
	union {
		struct {
			struct kt_wire_head head;
			struct kt_wire_work work;
		};
		struct kt_wire_kernel kernel;
		struct kt_wire_copy copy;
	};
};

struct kt_cl_queue { /* never freed, only reused, so a pointer to one is always safe */
	_Atomic(cl_command_queue) handle; /* NULL once the program has released it */
	_Atomic int references;
	struct kt_cl_queue *next;
	cl_device_id device;
	int64_t number, device_number;
	bool out_of_order;
	bool profiling_hidden;
	KT_VEC(cl_queue_properties) asked_properties;

	/* No driver call that could call back into the program is made under `lock`. */
	pthread_mutex_t lock;
	KT_VEC(struct kt_cl_command) arrived;
	struct kt_pool names;

	pthread_mutex_t collect_lock;
	KT_VEC(struct kt_cl_command) pending;
	size_t first_pending;
	bool clock_known;
	int64_t clock_offset_ns, last_device_end_ns;
	_Atomic size_t waiting; /* in both lists */
};

/* NULL for a handle that is no queue. */
struct kt_cl_queue *kt_cl_queue_find(cl_command_queue handle);
struct kt_cl_queue *kt_cl_queue_list(void);
/* A reference to its handle for the caller to release, or NULL if the program has released it. */
cl_command_queue kt_cl_queue_retain(struct kt_cl_queue *queue);

/* The kernel's name, in memory that lasts; NULL if there is none. */
const char *kt_cl_kernel_name(struct kt_cl_queue *queue, cl_kernel kernel);

/* Takes over one reference to the command's event. */
void kt_cl_pending_add(struct kt_cl_queue *queue, const struct kt_cl_command *command);
/* Records the commands that are complete: of one queue, or with NULL of all. */
void kt_cl_pending_collect(struct kt_cl_queue *queue);
/* Starts the thread, once in each process. */
void kt_cl_pending_start(void);
