/* Attaches to CUPTI, follows pauses, and keeps fetching its buffers. */
#include <pthread.h>

#include "agent/cuda/failure.h"
#include "agent/cuda/pc_sampling.h"
#include "agent/cuda/replay.h"
#include "agent/origins/observing.h"
#include "base/clock.h"
#include "base/scope.h"

#define FLUSH_EVERY_NS (50 * KT_MS)

enum {
	MOST_MISSED_CANARIES = 10,
	/* CUDA 12.6. Before it, a graph's launch crashes once CUPTI has been finalized and started
	 * again. */
	FIRST_RESTARTING_VERSION = 24,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t attached_pid; /* CUDA does not survive a fork, so a child leaves CUPTI alone */
static bool traces, tracing, detached = true;
static bool subscribed, following;
static int cycles;	  /* of subscribing and finalizing */
static int64_t traced_ns; /* when tracing was last on in this subscription, or 0 */
static int missed_canaries;
static _Atomic bool
	shut_down; /* CUPTI must be left alone: it has failed, or the process is ending */

static uint64_t timestamp(void)
{
	return (uint64_t)kt_now_ns();
}

static CUptiResult switch_tracing(bool on)
{
	if (!traces || on == tracing)
		return CUPTI_SUCCESS;
	tracing = on;
	if (on)
		kt_agent_page->buffering = KT_BUFFERING_RECENT;
	/* The period opens first and closes last, so that no kernel is recorded without its launch.
	 */
	if (on)
		kt_cuda_calls_period(true);
	CUptiResult result = CUPTI_SUCCESS;
	if (subscribed && kt_cuda_calls_are_switched())
		result = kt_cuda_calls_enable(on);
	kt_cuda_graph_launches_switch(on);
	if (subscribed) /* any call would bring CUPTI back */
		result = kt_cuda_kinds_enable(on) ?: result;
	if (!on) {
		kt_cuda_calls_period(false);
		kt_cuda_buffers_mark();
	}
	return result;
}

static void detach(void)
{
	detached = true;
	kt_agent_page->buffering = KT_BUFFERING_NOTHING;
	kt_agent_page->applied = 0;
}

static bool is_attached(void)
{
	if (shut_down && !detached) {
		kt_cuda_devices_announce();
		kt_cuda_buffers_drain(kt_cuda_activity_read);
		detach();
	}
	return !detached;
}

/*
 * Another profiler in the process can take CUPTI's buffers at any time, and nobody is told. So each
 * flush is preceded by a call of the agent's own, whose record must come back.
 */
static void flush(bool last)
{
	bool has_devices = kt_cuda_devices_announce();
	int version;
	int64_t seen_before = kt_cuda_activity.canaries_seen;
	kt_cuda_activity.canary_thread = gettid();
	kt_cuda_activity.forced = last;
	kt_cuda_pending_note_flush(true);
	bool sent = tracing && has_devices && kt_cuda.cuDriverGetVersion(&version) == CUDA_SUCCESS;

	kt_cupti.cuptiActivityFlushAll(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
	kt_cuda_pending_note_flush(false);
	if (!is_attached())
		return;
	kt_cuda_buffers_drain(kt_cuda_activity_read);
	kt_cuda_buffers_adapt();
	kt_cuda_pending_after_flush();
	size_t dropped = 0;
	if (kt_cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS &&
	    dropped)
		kt_agent_loss("records", (int64_t)dropped,
			      "CUPTI dropped them for lack of buffers");

	missed_canaries =
		sent && kt_cuda_activity.canaries_seen == seen_before ? missed_canaries + 1 : 0;
	if (missed_canaries >= (last ? 1 : MOST_MISSED_CANARIES)) {
		kt_agent_loss(
			"kernels", KT_WIRE_NULL,
			"another profiler in the program (torch.profiler, JAX's or another) took over CUPTI, "
			"so later GPU work is missing; turn that profiler off while recording");
		detach();
	}
}

static enum kt_status check(CUptiResult result, const char *what, struct kt_error *err)
{
	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
		return kt_fail_hint(
			err, KT_UNAVAILABLE,
			"run without the other one (Nsight, torch.profiler, a debugger)",
			"another profiler holds CUPTI, which takes only one");
	if (result != CUPTI_SUCCESS)
		return kt_fail_hint(err, KT_DRIVER, "run 'kerntap doctor'", "%s could not %s: %s",
				    kt_cupti.path, what, kt_cupti_message(result));
	return KT_OK;
}

static enum kt_status subscribe(bool late, struct kt_error *err)
{
	KT_TRY(check(kt_cuda_subscribe(late), "subscribe", err));
	subscribed = true;
	kt_cuda_activity.late = late;
	kt_cuda_activity.latest_correlation = 0;
	kt_cuda_activity.correlation_base = kt_agent_reserve_correlations(INT64_C(1) << 40);
	KT_TRY(check(kt_cupti.cuptiActivityRegisterTimestampCallback(timestamp),
		     "use the monotonic clock", err));
	KT_TRY(check(kt_cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
		     "use the system's thread ids", err));
	return check(kt_cuda_buffers_register(), "take buffers", err);
}

static bool can_finalize(void)
{
	return kt_cuda_hooks_work() && kt_cupti.version >= FIRST_RESTARTING_VERSION &&
	       cycles < KT_MOST_CUPTI_CYCLES && kt_cuda_kinds_spare_graphs();
}

static void acknowledge(enum kt_state state)
{
	kt_agent_page->buffering = state == KT_STATE_RECORDING && tracing ? KT_BUFFERING_RECENT
				   : kt_cuda_buffers_withheld()		  ? KT_BUFFERING_UNFINISHED
									  : KT_BUFFERING_NOTHING;
	kt_agent_page->cupti_stays = subscribed && !can_finalize();
	if (atomic_exchange(&kt_agent_page->applied, state + 1) != state + 1)
		kt_futex_wake(&kt_agent_page->applied);
}

/* The gate is closed, and no buffer is withheld. It reads all records, even if CUPTI then stays. */
static void finalize_and_open_gate(void)
{
	kt_cuda_muted++;
	bool idle = kt_cuda_devices_synchronize();
	kt_cuda_muted--;
	/* While tracing, what is unfinished came after the end, as another thread's copy may. */
	flush(!tracing);
	idle &= can_finalize() && is_attached() && !missed_canaries;
	if (idle && tracing) {
		kt_cuda_calls_enable(false);
		acknowledge(KT_STATE_PAUSED); /* the thread that waits for this is to finalize */
	}
	if (idle) {
		kt_cuda_tell_subscribed(false);
		subscribed = !kt_cuda_finalize();
	}
	kt_launch_gate_open();
	cycles += !subscribed;
	if (idle && subscribed)
		kt_cuda_tell_subscribed(true);
	if (subscribed)
		return;
	kt_cuda_buffers_forget();
	kt_cuda_kinds_forget();
	switch_tracing(false);
}

/* Tracing is off. Returns whether it tried, in which case all records have been read. */
static bool finalize(void)
{
	if (!subscribed || !can_finalize() || kt_cuda_buffers_withheld() || !kt_launch_gate_close())
		return false;
	finalize_and_open_gate();
	return true;
}

/* Unfinished work would lose its times in the last flush, and finalizing would wait for it. */
static bool await_traced_work(void)
{
	for (int64_t until_ns = kt_now_ns() + KT_SECOND;
	     is_attached() && kt_cuda_buffers_withheld() && kt_now_ns() < until_ns;) {
		flush(false);
		if (kt_cuda_buffers_withheld())
			usleep(1000);
	}
	return is_attached() && !kt_cuda_buffers_withheld();
}

/* With graphs it is now or never: see kt_cuda_kinds_spare_graphs. */
static void finalize_while_tracing(void)
{
	if (!tracing || !kt_cuda_activity.has_graphs || !can_finalize() || !kt_launch_gate_close())
		return;
	kt_cuda_buffers_mark();
	if (await_traced_work())
		finalize_and_open_gate();
	else
		kt_launch_gate_open();
}

static void leave(void)
{
	if (is_attached())
		finalize_while_tracing();
	if (is_attached() && subscribed) {
		switch_tracing(false);
		await_traced_work();
		if (is_attached() && !finalize())
			flush(true);
	}
	detach();
}

static bool subscribe_for_window(void)
{
	struct kt_error err = { 0 };
	if (!kt_launch_gate_close())
		return false;
	enum kt_status status = subscribe(true, &err);
	if (status == KT_OK) {
		kt_cuda_tell_subscribed(true);
		return true; /* the gate stays closed until tracing is on */
	}
	kt_launch_gate_open();
	kt_agent_loss("kernels", KT_WIRE_NULL, "CUDA is traced no further: %s; %s", err.what,
		      err.hint);
	detach();
	return false;
}

/* Once a window's work has ended. */
static void leave_between_windows(void)
{
	struct kt_wire_step_control *control = &kt_agent_page->steps;
	if (control->leaves && !tracing && traced_ns && !kt_cuda_buffers_withheld()) {
		finalize();
		traced_ns = 0; /* a failure is not tried again before the next window */
	}
	control->has_graphs = kt_cuda_activity.has_graphs;
	control->cycle_count = can_finalize() ? (uint32_t)cycles + 1 : 0;
}

static void follow(enum kt_state state)
{
	bool was_tracing = tracing, subscribes = state == KT_STATE_RECORDING && !subscribed;
	if (subscribes && !subscribe_for_window())
		return;
	if (was_tracing)
		traced_ns = kt_now_ns();
	if (state == KT_STATE_STOPPED ||
	    (state == KT_STATE_PAUSED && kt_agent_page->steps.leaves)) {
		finalize_while_tracing();
		if (!is_attached())
			return;
	}
	CUptiResult result = switch_tracing(state == KT_STATE_RECORDING);
	if (subscribes) {
		/* Another thread's copy can lose its record as CUPTI goes or comes, outside any
		 * window. */
		kt_cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &(size_t){ 0 });
		kt_launch_gate_open();
	}
	if (result != CUPTI_SUCCESS)
		kt_agent_loss("kernels", KT_WIRE_NULL,
			      "CUPTI would not start or stop tracing (%s); run 'kerntap doctor'",
			      kt_cupti_message(result));
	/* Work in flight at the last pause has had its time by now. */
	if (subscribed && (was_tracing || !tracing))
		flush(false);
	if (detached)
		return;
	acknowledge(state);
	kt_cuda_hooks_renew();
	leave_between_windows();
}

static void *keep_flushing(void *unused)
{
	kt_cuda_activity.own_thread = gettid();
	bool goes_on = true;
	for (enum kt_state state = kt_agent_page->applied - 1; goes_on;) {
		kt_futex_wait(&kt_agent_page->state, state, FLUSH_EVERY_NS);
		state = kt_agent_state();
		kt_cuda_counters_flush(state == KT_STATE_RECORDING);
		if (!shut_down)
			kt_cuda_turns_tick(state);
		pthread_mutex_lock(&lock);
		if (is_attached()) {
			kt_observing_poll();
			follow(state);
		}
		if (state == KT_STATE_STOPPED && kt_cuda_calls_are_switched())
			leave();
		if (state == KT_STATE_STOPPED && traces && !detached)
			kt_cuda_calls_enable(false);
		if (state == KT_STATE_STOPPED)
			detach();
		goes_on = following = !detached;
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

/* A call to CUDA can hold the agent's thread for ever, as while a blocking copy hangs. */
static bool lock_unless_stuck(void)
{
	enum { MOST_IDLE_WAITS = 30 };
	for (int idle_waits = 0; idle_waits < MOST_IDLE_WAITS;) {
		size_t progress = kt_cuda_buffers_progress();
		struct timespec deadline = kt_timespec(kt_clock_ns(CLOCK_REALTIME) + 100 * KT_MS);
		if (pthread_mutex_timedlock(&lock, &deadline) == 0)
			return true;
		idle_waits = progress == kt_cuda_buffers_progress() ? idle_waits + 1 : 0;
	}
	return false;
}

static void flush_at_exit(void)
{
	if (attached_pid != getpid())
		return;
	kt_cuda_counters_flush(false);
	kt_replay_at_exit();
	if (!shut_down)
		kt_cuda_turns_end();
	if (!lock_unless_stuck()) {
		shut_down = true;
		return;
	}
	if (is_attached() && subscribed)
		flush(true);
	detach();
	pthread_mutex_unlock(&lock);
}

static void note_shutdown(const CUpti_StateData *state)
{
	const char *message = state->notification.message;
	if (!atomic_exchange(&shut_down, true))
		kt_agent_loss("kernels", KT_WIRE_NULL,
			      "CUPTI failed and shut itself down, so later GPU work is missing: %s",
			      message ? message : kt_cupti_message(state->notification.result));
}

static const CUpti_CallbackId instantiations[] = {
	CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags,
	CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams,
	CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz,
};

/* CUPTI gives no records of the kernels in a graph that the device may launch. */
static void note_instantiation(CUpti_CallbackId id, const CUpti_CallbackData *call)
{
	static _Atomic bool noted;
	const struct {
		CUgraphExec *made;
		CUgraph graph;
		union {
			unsigned long long flags;
			const CUDA_GRAPH_INSTANTIATE_PARAMS *options;
		};
	} *given = call->functionParams;
	kt_cuda_activity.has_graphs = true;
	if (call->callbackSite != CUPTI_API_EXIT || *(CUresult *)call->functionReturnValue)
		return;
	unsigned long long flags = id == instantiations[0] ? given->flags : given->options->flags;
	if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH && !atomic_exchange(&noted, true))
		kt_agent_loss(
			"kernels", KT_WIRE_NULL,
			"the program made a graph for launching from the device, and such launches are not recorded");
}

static void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
	const CUpti_CallbackData *call = data;
	if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
		kt_cuda_activity.context_count++;
	else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
		note_shutdown(data);
	else if (domain == CUPTI_CB_DOMAIN_DRIVER_API &&
		 (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart ||
		  id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop) &&
		 call->callbackSite == CUPTI_API_EXIT)
		kt_agent_steer(id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart);
	for (size_t i = 0; domain == CUPTI_CB_DOMAIN_DRIVER_API && i < KT_COUNT(instantiations);
	     i++)
		if (id == instantiations[i])
			note_instantiation(id, call);
}

/* Once in a process. */
static enum kt_status add_features(struct kt_error *err)
{
	static struct kt_cuda_listener listener = { on_callback };
	kt_cuda_listen(&listener);
	kt_cuda_callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, true);
	kt_cuda_callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, true);
	kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, true);
	kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop, true);
	for (size_t i = 0; i < KT_COUNT(instantiations); i++)
		kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, instantiations[i], true);
	kt_cuda_graph_launches_attach();

	if (traces) {
		kt_cuda_waits_attach();
		kt_cuda_blocking_attach();
		kt_cuda_local_memory_attach();
	}
	kt_cuda_memory_attach();
	kt_cuda_counters_attach();
	kt_cuda_launch_stacks_attach();
	kt_cuda_origins_attach();
	kt_cuda_replay_attach();
	kt_cuda_turns_attach();

	attached_pid = getpid();
	return kt_cuda_calls_choose(kt_agent_option_int("all_calls", 0)) &&
			       atexit(flush_at_exit) == 0
		       ? KT_OK
		       : kt_fail_memory(err);
}

static enum kt_status attach(bool late, struct kt_error *err)
{
	KT_TRY(kt_cuda_load(err));
	KT_TRY(kt_cupti_load(err));
	if (shut_down)
		return kt_fail_hint(err, KT_DRIVER, "restart the program",
				    "CUPTI has failed in this process, and shut itself down");
	bool is_new = !subscribed;
	detached = false;
	missed_canaries = 0;
	traces = kt_agent_option_int("trace", 1);
	if (is_new)
		KT_TRY(subscribe(late, err));
	if (!attached_pid)
		KT_TRY(add_features(err));
	if (is_new)
		kt_cuda_tell_subscribed(true);
	kt_cuda_hooks_start(late);

	if (traces && !kt_cuda_calls_are_switched())
		KT_TRY(check(kt_cuda_calls_enable(true), "trace calls", err));
	enum kt_state state = kt_agent_state();
	KT_TRY(check(switch_tracing(state == KT_STATE_RECORDING), "start tracing", err));
	kt_agent_page->applied = state + 1;
	if (!following && !(following = kt_agent_spawn(keep_flushing, "kerntap")))
		return kt_fail_hint(err, KT_NOMEM, "raise the limit on threads (ulimit -u)",
				    "no thread could be started");
	return KT_OK;
}

enum kt_status kt_cuda_attach(bool late, struct kt_error *err)
{
	pthread_mutex_lock(&lock);
	enum kt_status status = attach(late, err);
	if (status != KT_OK) {
		switch_tracing(false);
		if (late)
			finalize();
		detach();
	}
	pthread_mutex_unlock(&lock);
	return status;
}

void kt_cuda_leave(void)
{
	pthread_mutex_lock(&lock);
	leave();
	pthread_mutex_unlock(&lock);
}

KT_EXPORT int InitializeInjection(void)
{
	static atomic_flag called = ATOMIC_FLAG_INIT;
	int saved_errno = errno;
	struct kt_error err = { 0 };
	if (!atomic_flag_test_and_set(&called) && kt_agent_start() &&
	    kt_cuda_attach(false, &err) != KT_OK)
		kt_agent_loss("kernels", KT_WIRE_NULL, "CUDA is not recorded: %s; %s", err.what,
			      err.hint);
	errno = saved_errno;
	return 1;
}
