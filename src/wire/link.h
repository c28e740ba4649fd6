/*
 * How a process reaches the collector: by connecting to the abstract socket that KERNTAP_SOCKET
 * names, sending one request, perhaps reading one answer, and closing. The agent so keeps no
 * descriptor that the program could close or miss. Shared memory travels as a sealed memfd.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define KT_SOCKET_VARIABLE "KERNTAP_SOCKET" /* "kerntap-PID-TOKEN", with the collector's pid */
/* Abstract names end at a network namespace's border, so the collector listens here too. */
#define KT_SOCKET_FOLDER "/tmp/"
/*
 * What children must have in their environment: a line for each, of a separator and NAME=value.
 * With a separator other than '=' the value is one item of a list.
 */
#define KT_INHERITED_VARIABLE "KERNTAP_INHERITED"
/* The program queues this to the collector, with the number of a signal that it has handled. */
#define KT_HANDLED_SIGNAL SIGURG

enum { KT_REQUEST_MOST_BYTES = 1 << 20 };

enum kt_request_kind {
	KT_REQUEST_HELLO,  /* with the page; the answer is the options, each "name=value" and a NUL
			    */
	KT_REQUEST_RING,   /* with the ring; no answer */
	KT_REQUEST_DEVICE, /* struct kt_wire_device; the answer's value is its number */
	KT_REQUEST_STEER,  /* from `kerntap control`; its value is an enum kt_state */
	KT_REQUEST_SNAPSHOT, /* likewise; it ends a segment */
	/* Features number their own requests from the bases of enum kt_wire_kind. */
};

/* Precedes a request's or an answer's bytes. */
struct kt_message {
	uint32_t kind;
	uint32_t bytes;
	int64_t value;
};

enum kt_state { KT_STATE_RECORDING, KT_STATE_PAUSED, KT_STATE_STOPPED };

/* What a vendor's library holds, which the end of the process or the recording would lose. */
enum kt_buffering { KT_BUFFERING_NOTHING, KT_BUFFERING_RECENT, KT_BUFFERING_UNFINISHED };

/* The addresses of _PyRuntime and PyCode_Type, and the value of Py_Version; 0 where there is none.
 */
struct kt_wire_python {
	uint64_t runtime, code_type, version;
};

enum {
	KT_PAGE_SWITCHES = 256,
	KT_MOST_CUPTI_CYCLES = 100, /* in a process's life; each leaks 0.6 MB of GPU memory */
};

/* The step clock (agent/core/step_clock.h). The collector sets all but the last four. */
struct kt_wire_step_control {
	_Atomic uint64_t anchor; /* the token that ends each step; 0 while none is known */
	/* A window begins at the first boundary that has reached both, and takes `steps` steps but
	 * at most `most_ns`. The process clears `steps` as it begins one. */
	_Atomic int64_t from_boundary, from_ns, most_ns, steps;
	_Atomic uint32_t leaves; /* CUPTI is to be finalized at a pause */
	_Atomic uint32_t
		cycle_count;	     /* how often it was, plus 1; 0 if windows need no such thing */
	_Atomic uint32_t has_graphs; /* so CUPTI, if it stays once, stays for good */
	_Atomic int64_t launches, wait_ns;
};

/* Shared between the collector and one process. What changes often has its own cache line. */
struct kt_wire_page {		/* NOLINT(clang-analyzer-optin.performance.Padding) */
	_Atomic uint32_t state; /* an enum kt_state and a futex; either side may change it */
	/* The state that a back end which switches on a thread of its own has reached, plus 1. */
	_Atomic uint32_t applied;
	_Atomic uint32_t exit_status; /* plus 1; 0 until the process calls exit() */
	_Atomic uint32_t buffering;   /* an enum kt_buffering */
	_Atomic uint32_t has_hooks;   /* libkerntap-host.so has started */
	_Atomic uint32_t cupti_stays; /* it can no longer be shut down */
	struct kt_wire_python python;
	/* The collector sets these to have launches observed: once more, and until then. */
	_Atomic int64_t observe_asked_ns, observe_until_ns;
	_Alignas(64) _Atomic int64_t heartbeat_ns;
	_Alignas(64) _Atomic int64_t dropped; /* records that reached no ring */
	_Atomic int64_t in_flight;	      /* commands launched and not yet recorded */
	_Atomic int64_t in_batch;	      /* dispatches whose counters are not yet read */
	_Atomic uint32_t pending_asked;	      /* raised for a list of unfinished work: failure.h */
	/* A ring of the times when the process steered itself, doubled, plus 1 if it resumed. The
	 * process counts first and then fills a place; the collector clears each that it reads. */
	_Alignas(64) _Atomic uint32_t switch_count, switches_read;
	_Atomic int64_t switches[KT_PAGE_SWITCHES];
	struct kt_wire_step_control steps;
};

struct kt_wire_device {
	char uuid[64]; /* or whatever else tells it from every other device of this machine */
	char name[128], backend[16], kind[16], architecture[64];
	int64_t compute_units, memory_bytes, clock_khz, memory_bytes_per_second, warp_size;
	int64_t threads_per_unit, blocks_per_unit, registers_per_unit, shared_bytes_per_unit;
};

/* Its texts are empty and its numbers KT_WIRE_NULL. */
extern const struct kt_wire_device kt_wire_device_unknown;

/* These return -1 or false with errno set. None raises SIGPIPE. */
socklen_t kt_link_address(const char *name, bool abstract, struct sockaddr_un *address);
bool kt_link_set_timeout(int socket, int64_t timeout_ns);
int kt_link_connect(const char *name, int64_t timeout_ns);
/* `passed` is a descriptor to send along, or -1. */
bool kt_link_send(int socket, struct kt_message message, const void *data, int passed);
/* `passed`, unless NULL, gets the descriptor that came along, or -1. */
bool kt_link_receive(int socket, void *data, size_t bytes, int *passed);

/* Searches "name=value" texts that lie end to end, as options and environments do. NULL if absent.
 */
const char *kt_list_value(const void *list, size_t bytes, const char *name);

void kt_futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_ns);
void kt_futex_wake(_Atomic uint32_t *word);
