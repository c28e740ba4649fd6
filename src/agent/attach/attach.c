#include "agent/attach/attach.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "agent/core/thread.h"
#include "agent/origins/observing.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/strings.h"
#include "base/task.h"
#include "wire/attach.h"

#define LOOK_EVERY_NS (50 * KT_MS)
#define QUIET_COLLECTOR_NS (50 * KT_MS)

static _Atomic bool is_attached;
static pthread_mutex_t fork_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static __thread bool holds_fork_lock;

void kt_attach_hold_forks(bool held)
{
	(held ? pthread_mutex_lock : pthread_mutex_unlock)(&fork_lock);
}

/* Not for ever: a library's constructor may fork, and holds the lock that a dlopen waits for. */
static void before_fork(void)
{
	struct timespec until = kt_timespec(kt_clock_ns(CLOCK_REALTIME) + KT_SECOND);
	holds_fork_lock = pthread_mutex_timedlock(&fork_lock, &until) == 0;
}

static void after_fork_in_parent(void)
{
	if (holds_fork_lock)
		pthread_mutex_unlock(&fork_lock);
}

static void after_fork_in_child(void)
{
	fork_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	is_attached = false;
}

void *kt_attach_open(const char *path, int flags)
{
	kt_attach_hold_forks(true);
	void *library = dlopen(path, flags);
	kt_attach_hold_forks(false);
	return library;
}

void kt_attach_close(void *library)
{
	kt_attach_hold_forks(true);
	dlclose(library);
	kt_attach_hold_forks(false);
}

int kt_attach_each_library(int (*visit)(struct dl_phdr_info *, size_t, void *), void *self)
{
	kt_attach_hold_forks(true);
	int result = dl_iterate_phdr(visit, self);
	kt_attach_hold_forks(false);
	return result;
}

static int has_prefix(struct dl_phdr_info *info, size_t size, void *prefix)
{
	(void)size;
	return kt_starts_with(basename(info->dlpi_name), prefix);
}

bool kt_attach_is_loaded(const char *prefix)
{
	return kt_attach_each_library(has_prefix, (void *)prefix);
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *count)
{
	(void)size;
	*(unsigned long long *)count = info->dlpi_adds;
	return 1;
}

/* A layer can join OpenCL's loader only as that starts. */
static bool note_opencl(bool libraries_changed)
{
	/* Many programs link the loader and never use it; it loads these when it is used. */
	static const char *const drivers[] = { "libnvidia-opencl", "libamdocl",	       "libigdrcl",
					       "libintelocl",	   "libRusticlOpenCL", "libpocl" };
	bool is_used = false;
	for (size_t i = 0; libraries_changed && i < KT_COUNT(drivers); i++)
		is_used |= kt_attach_is_loaded(drivers[i]);
	if (!is_used)
		return false;
	kt_agent_loss(
		"commands", KT_WIRE_NULL,
		"OpenCL takes no profiler once it has started, so of its work only the CPU side is recorded; "
		"start the program under 'kerntap record' to have its kernels");
	return true;
}

static const struct {
	bool (*join)(bool libraries_changed);
	void (*leave)(void);
} back_ends[] = {
#ifdef KT_HAVE_CUDA
	{ kt_nvtx_join_late },
	{ kt_cuda_join_late, kt_cuda_leave_late },
#endif
	{ kt_rocm_join_late, kt_rocm_leave_late },
	{ note_opencl },
};

struct progress {
	unsigned long long load_count;
	bool joined[KT_COUNT(back_ends)];
};

static void join_back_ends(struct progress *progress)
{
	unsigned long long before = progress->load_count;
	kt_attach_each_library(count_loads, &progress->load_count);
	for (size_t i = 0; i < KT_COUNT(back_ends); i++)
		if (!progress->joined[i])
			progress->joined[i] = back_ends[i].join(progress->load_count != before);
}

static enum kt_status serve(KT_UNUSED void *unused, KT_UNUSED struct kt_error *err)
{
	struct progress progress = { 0 };
	prctl(PR_SET_NAME, "kerntap");
	kt_observing_forget();
	join_back_ends(&progress);
	KT_AUTO(kt_agent_answer_free) struct kt_agent_answer answer;
	kt_agent_ask(KT_REQUEST_ATTACHED, &(int64_t){ gettid() }, sizeof(int64_t), KT_SECOND,
		     &answer);
	for (enum kt_state state; (state = kt_agent_state()) != KT_STATE_STOPPED;) {
		kt_futex_wait(&kt_agent_page->state, state, LOOK_EVERY_NS);
		if (kt_now_ns() - kt_agent_page->heartbeat_ns > QUIET_COLLECTOR_NS &&
		    kt_agent_collector_is_gone()) {
			kt_agent_page->state = KT_STATE_STOPPED;
			kt_futex_wake(&kt_agent_page->state);
		} else if (kt_agent_state() == state) {
			join_back_ends(&progress);
		}
	}
	for (size_t i = 0; i < KT_COUNT(back_ends); i++)
		if (back_ends[i].leave)
			back_ends[i].leave();
	return KT_OK;
}

/* Its name marks the process. A runtime's threads would inherit that, so it calls none. */
static void *stay(void *unused)
{
	struct kt_task task = { 0 };
	prctl(PR_SET_NAME, KT_ATTACH_THREAD);
	kt_task_start(&task, serve, NULL, true);
	kt_task_join(&task);
	is_attached = false;
	return unused;
}

KT_EXPORT kt_watch_forks_entry kerntap_watch_forks;

void kerntap_watch_forks(void)
{
	static _Atomic bool is_watching;
	if (!atomic_exchange(&is_watching, true) && kt_agent_watch_forks())
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

KT_EXPORT kt_attach_entry kerntap_attach;

const char *kerntap_attach(const char *socket_name, uint64_t build)
{
	static _Atomic uint64_t first_build;
	prctl(PR_SET_NAME, "kerntap");
	if (!atomic_compare_exchange_strong(&first_build, &(uint64_t){ 0 }, build) &&
	    first_build != build)
		return "it holds the agent of another version of kerntap; use that version, or restart it";
	if (atomic_exchange(&is_attached, true))
		return "another kerntap is recording it";
	const char *failure = NULL;
	kt_attach_hold_forks(true);
	bool is_connected = kt_agent_connect_late(socket_name);
	kt_attach_hold_forks(false);
	if (!is_connected)
		failure = "the agent could not reach kerntap, or share memory with it";
	else if (!kt_agent_spawn(stay, KT_ATTACH_THREAD))
		failure = "it may start no more threads";
	if (failure) {
		kt_agent_page->state = KT_STATE_STOPPED;
		is_attached = false;
	}
	return failure;
}
