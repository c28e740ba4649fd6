/*
 * Stops one thread for a moment, and can have it start another.
 *
 * The thread never depends on its tracer. What it needs is first written where nothing of the
 * program's lies: the stub after the end of a library's code, and its registers below its stack.
 * One call then changes its registers, and the stub can put everything back by itself.
 */
#pragma once

#include <sys/user.h>

#include "collect/attach/image.h"

#ifdef __x86_64__
#define KT_CAN_STOP_THREADS 1
#else
#define KT_CAN_STOP_THREADS 0
#endif

struct kt_stopped {
	pid_t tid;
	uint64_t registers[KT_REGISTERS]; /* as DWARF numbers them */
	long call;			  /* the system call that it was in, or -1 */
	uint64_t arguments[6];
	bool was_waiting; /* that call had not ended */
	struct user_regs_struct raw;
};

/* False with errno set: EAGAIN if a signal came first, and is passed on. Else resume it. */
bool kt_thread_stop(pid_t tid, struct kt_stopped *thread);

/*
 * Lets it go on, with its system call made whole. With a token other than 0 it first starts the
 * loader's thread, which it can only where it may call malloc. Returns whether it will.
 */
bool kt_thread_resume(const struct kt_image *image, struct kt_stopped *thread, uint64_t token);

/* What the stub's handlers of fork share with kerntap. */
struct kt_gate {
	/* While this is the process's id, a fork waits, for at most a second: a child that was made
	 * during a dlopen could never load a library. */
	int32_t pid;
	int32_t has_handlers;
	int32_t forks; /* that are waiting or under way */
};

/* The stub's data, which follows its code. */
struct kt_stub_data {
	uint64_t pthread_create, errno_location, gate;
};

extern const uint8_t kt_stub_code[], kt_stub_code_end[];

/* Where one of its labels lies in the process. */
static inline uint64_t kt_stub_address(const struct kt_image *image, const uint8_t *label)
{
	return image->stub + ((uintptr_t)label - (uintptr_t)kt_stub_code);
}

/* For pthread_atfork. */
extern const uint8_t kt_stub_before_fork[], kt_stub_in_parent[], kt_stub_in_child[];

/*
 * The loader's thread connects to the abstract socket KT_LOADER_NAME followed by the low four bytes
 * of the token. It sends the address of its kt_loader_call, and then makes each call that it is
 * sent and sends the result, until the socket closes.
 */
#define KT_LOADER_NAME "ktap-"

struct kt_loader_call {
	uint64_t token, function, arguments[4];
	char text[4048];
};
