/* Registers with the SDK, and follows pauses. */
#include <pthread.h>

#include "agent/rocm/backend.h"
#include "base/clock.h"
#include "base/scope.h"

#define TICK_NS (100 * KT_MS)

struct kt_rocm_tool kt_rocm_tool;
__thread struct kt_rocm_caller kt_rocm_caller;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool following;
static bool attached, started;

static enum kt_status follow(enum kt_state state, struct kt_error *err)
{
	bool wanted = state == KT_STATE_RECORDING, changes = wanted != started;
	started = wanted;
	rocprofiler_status_t status = ROCPROFILER_STATUS_SUCCESS;
	if (changes)
		status = (wanted ? kt_rocm.rocprofiler_start_context
				 : kt_rocm.rocprofiler_stop_context)(kt_rocm_tool.recording);
	return kt_rocm_check(status, "start or stop tracing", err);
}

static void publish(enum kt_state state)
{
	if (atomic_exchange(&kt_agent_page->applied, state + 1) != state + 1)
		kt_futex_wake(&kt_agent_page->applied);
}

static void report(const struct kt_error *err)
{
	kt_agent_loss("kernels", KT_WIRE_NULL, "ROCm is not recorded: %s; %s", err->what,
		      err->hint);
}

static bool tick(enum kt_state state)
{
	pthread_mutex_lock(&lock);
	bool goes_on = attached;
	struct kt_error err = { 0 };
	if (attached) {
		if (follow(state, &err) != KT_OK)
			report(&err);
		kt_rocm_clock_match();
		kt_rocm_memory_flush();
		kt_rocm_work_release(state == KT_STATE_RECORDING ? kt_now_ns() - KT_SECOND
								 : INT64_MAX);
		publish(state);
	}
	pthread_mutex_unlock(&lock);
	return goes_on && state != KT_STATE_STOPPED;
}

static enum kt_state state_reached(void)
{
	return started ? KT_STATE_RECORDING : KT_STATE_PAUSED;
}

static void *keep_ticking(void *unused)
{
	enum kt_state state = state_reached();
	do {
		kt_futex_wait(&kt_agent_page->state, state, TICK_NS);
		state = kt_agent_state();
	} while (tick(state));
	return unused;
}

void kt_rocm_keep_following(void)
{
	if (following || atomic_exchange(&following, true) || !kt_agent_start())
		return;
	publish(state_reached());
	if (kt_agent_spawn(keep_ticking, "kerntap"))
		return;
	kt_agent_page->applied = 0;
	kt_agent_loss("pauses", KT_WIRE_NULL,
		      "no thread could be started, so ROCm is neither paused nor resumed; "
		      "raise the limit on threads (ulimit -u)");
}

/* A framework loads HIP on import, and may then fork workers that each start a GPU. */
static void after_fork(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	following = false;
}

static enum kt_status attach(struct kt_error *err)
{
	kt_rocm_clock_match();
	kt_rocm_tool.correlation_base = kt_agent_reserve_correlations(INT64_C(1) << 40);
	kt_rocm_tool.dispatch_base = kt_agent_reserve_dispatches(INT64_C(1) << 40);
	KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_create_context(&kt_rocm_tool.always),
			     "create a context", err));
	KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_create_context(&kt_rocm_tool.recording),
			     "create a context", err));
	KT_TRY(kt_rocm_devices_find(true, err));
	KT_TRY(kt_rocm_symbols_subscribe(err));
	KT_TRY(kt_rocm_roctx_subscribe(err));
	KT_TRY(kt_rocm_counters_subscribe(err));
	bool traces = kt_agent_option_int("trace", 1);
	if (traces || kt_rocm_plan)
		KT_TRY(kt_rocm_work_subscribe(!traces, err));
	if (traces) {
		KT_TRY(kt_rocm_calls_subscribe(err));
		KT_TRY(kt_rocm_memory_subscribe(err));
	}
	if (pthread_atfork(NULL, NULL, after_fork) != 0)
		return kt_fail_memory(err);
	KT_TRY(kt_rocm_check(kt_rocm.rocprofiler_start_context(kt_rocm_tool.always), "start", err));
	KT_TRY(follow(kt_agent_state(), err));
	attached = true;
	kt_rocm_keep_following();
	return KT_OK;
}

static int initialize(rocprofiler_client_finalize_t finalize_early, void *unused)
{
	(void)finalize_early, (void)unused;
	KT_AUTO(kt_rocm_restore) int saved_errno = errno;
	struct kt_error err = { 0 };
	if (attach(&err) == KT_OK)
		return 0;
	report(&err);
	return -1;
}

/* The SDK has waited for the work in flight. A child that never used the GPU has nothing to add. */
static void finalize(void *unused)
{
	(void)unused;
	KT_AUTO(kt_rocm_restore) int saved_errno = errno;
	pthread_mutex_lock(&lock);
	if (attached && following) {
		kt_rocm_memory_flush();
		kt_rocm_work_release(INT64_MAX);
		kt_agent_page->applied = 0;
	}
	attached = false;
	pthread_mutex_unlock(&lock);
}

static bool is_loaded(const char *file)
{
	void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
	return library && dlclose(library) == 0;
}

/* AMD's OpenCL runs on HSA, and the OpenCL back end has its kernels already. */
static bool serves_opencl(void)
{
	return (is_loaded("libamdocl64.so") || is_loaded("libamdocl64.so.2")) &&
	       !kt_agent_option("pmc.rocm");
}

KT_EXPORT rocprofiler_tool_configure_result_t *
rocprofiler_configure(uint32_t version, const char *runtime_version, uint32_t priority,
		      rocprofiler_client_id_t *client_id)
{
	(void)runtime_version, (void)priority;
	static rocprofiler_tool_configure_result_t tool = { sizeof tool, initialize, finalize };
	KT_AUTO(kt_rocm_restore) int saved_errno = errno;
	if (!kt_agent_start() || serves_opencl())
		return NULL;
	struct kt_error err = { 0 };
	if (kt_rocm_load(__builtin_return_address(0), version, &err) != KT_OK) {
		report(&err);
		return NULL;
	}
	client_id->name = "kerntap";
	return &tool;
}
