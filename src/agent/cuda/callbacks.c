#include "agent/cuda/callbacks.h"

#include <pthread.h>

#include "agent/core/failure.h"
#include "base/clock.h"
#include "base/scope.h"

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

enum { MOST_IDS = 2048 };

__thread int kt_cuda_muted;
_Atomic int kt_cuda_captures;

static const struct {
	CUpti_CallbackId id;
	bool begins;
} capture_calls[] = {
	{ DRIVER(cuStreamBeginCapture), true },
	{ DRIVER(cuStreamBeginCapture_ptsz), true },
	{ DRIVER(cuStreamBeginCapture_v2), true },
	{ DRIVER(cuStreamBeginCapture_v2_ptsz), true },
	{ DRIVER(cuStreamBeginCaptureToGraph), true },
	{ DRIVER(cuStreamBeginCaptureToGraph_ptsz), true },
	{ DRIVER(cuStreamEndCapture), false },
	{ DRIVER(cuStreamEndCapture_ptsz), false },
};

static CUpti_SubscriberHandle subscriber;
static struct kt_cuda_listener *_Atomic listeners;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t users[CUPTI_CB_DOMAIN_SIZE][MOST_IDS];

enum phase { ABSENT, LISTENING, LEAVING, FINALIZING };
static _Atomic uint32_t phase;
static _Atomic int listening_threads;
static _Atomic uint32_t first_correlation; /* of this subscription */

/* Only the exit of a call is a safe place, and no listener may still be using CUPTI. */
static void finalize_in(CUpti_CallbackDomain domain, const CUpti_CallbackData *call)
{
	uint32_t expected = LEAVING;
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || call->callbackSite != CUPTI_API_EXIT ||
	    listening_threads || !kt_launch_gate_is_locked() ||
	    !atomic_compare_exchange_strong(&phase, &expected, FINALIZING))
		return;
	kt_cupti.cuptiFinalize();
	phase = ABSENT;
	kt_futex_wake(&phase);
}

static void follow_capture(bool is_beginning, const CUpti_CallbackData *call)
{
	bool begins = call->callbackSite == CUPTI_API_ENTER;
	if (begins) {
		if (!is_beginning)
			return;
		kt_cuda_captures++;
		kt_cuda_activity.has_graphs = true;
	} else {
		/* One that began before the subscription was not counted. */
		CUresult result = *(const CUresult *)call->functionReturnValue;
		if (!kt_cuda_captures ||
		    (is_beginning ? result == CUDA_SUCCESS : !kt_cuda_capture_ended(result)))
			return;
		kt_cuda_captures--;
	}
	for (const struct kt_cuda_listener *listener = listeners; listener;
	     listener = listener->next)
		if (listener->captures)
			listener->captures(call->context, begins);
}

static void tell_listeners(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
	for (size_t i = 0; domain == CUPTI_CB_DOMAIN_DRIVER_API && i < KT_COUNT(capture_calls); i++)
		if (capture_calls[i].id == id)
			follow_capture(capture_calls[i].begins, data);
	for (const struct kt_cuda_listener *listener = listeners; listener;
	     listener = listener->next)
		listener->call(domain, id, data);
}

static void pass_on(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *data)
{
	(void)unused;
	if (kt_cuda_muted && domain != CUPTI_CB_DOMAIN_STATE &&
	    !(domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED))
		return;
	int saved_errno = errno;
	kt_cuda_muted++;
	listening_threads++;
	bool listens = phase == LISTENING;
	if (listens)
		tell_listeners(domain, id, data);
	if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
		phase = ABSENT; /* it finalizes itself, and its subscriber with it */
	listening_threads--;
	if (phase != LISTENING) /* so the end of this thread's call will reach no listener */
		kt_open_call_end();
	if (phase == ABSENT && domain == CUPTI_CB_DOMAIN_DRIVER_API && !first_correlation)
		first_correlation = ((const CUpti_CallbackData *)data)->correlationId;
	if (!listens)
		finalize_in(domain, data);
	kt_cuda_muted--;
	errno = saved_errno;
}

static void enable_wanted(void)
{
	pthread_mutex_lock(&lock);
	phase = LISTENING;
	for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
		for (CUpti_CallbackId id = 0; id < MOST_IDS; id++)
			if (users[domain][id])
				kt_cupti.cuptiEnableCallback(1, subscriber, domain, id);
	pthread_mutex_unlock(&lock);
}

/* CUPTI numbers calls from 1 once it starts, and goes on counting until it is finalized. */
static bool was_used_before(void)
{
	enum { MOST_FIRST_CORRELATION = 16 };
	first_correlation = 0;
	kt_cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
				     DRIVER(cuDriverGetVersion));
	kt_cuda.cuDriverGetVersion(&(int){ 0 });
	kt_cupti.cuptiEnableCallback(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
				     DRIVER(cuDriverGetVersion));
	return first_correlation > MOST_FIRST_CORRELATION;
}

CUptiResult kt_cuda_subscribe(bool late)
{
	static bool follows_captures;
	for (size_t i = 0; !follows_captures && i < KT_COUNT(capture_calls); i++)
		kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, capture_calls[i].id, true);
	follows_captures = true;
	CUptiResult result = kt_cupti.cuptiSubscribe(&subscriber, pass_on, NULL);
	if (result != CUPTI_SUCCESS)
		return result;
	kt_cuda_activity.is_inherited = late && was_used_before();
	enable_wanted();
	return result;
}

void kt_cuda_tell_subscribed(bool on)
{
	for (const struct kt_cuda_listener *listener = listeners; listener;
	     listener = listener->next)
		if (listener->subscribed)
			listener->subscribed(on);
}

bool kt_cuda_finalize(void)
{
	enum { PATIENT_TRIES = 5, MOST_TRIES = 30 };
	kt_cupti.cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
	pthread_mutex_lock(&lock);
	phase = LEAVING;
	pthread_mutex_unlock(&lock);
	bool held = kt_launch_gate_lock();
	for (int tries = 0; held && tries < MOST_TRIES && phase == LEAVING; tries++) {
		if (tries >= PATIENT_TRIES) /* the program may never call again */
			kt_cuda.cuDriverGetVersion(&(int){ 0 });
		kt_futex_wait(&phase, LEAVING, 10 * KT_MS);
	}
	if (atomic_compare_exchange_strong(&phase, &(uint32_t){ LEAVING }, LISTENING)) {
		kt_cupti.cuptiEnableDomain(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
		enable_wanted();
		return false;
	}
	while (phase == FINALIZING)
		kt_futex_wait(&phase, FINALIZING, 10 * KT_MS);
	return true;
}

void kt_cuda_listen(struct kt_cuda_listener *listener)
{
	listener->next = listeners;
	listeners = listener;
}

void kt_cuda_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on)
{
	pthread_mutex_lock(&lock);
	if ((on ? users[domain][id]++ == 0 : --users[domain][id] == 0) && phase == LISTENING)
		kt_cupti.cuptiEnableCallback(on, subscriber, domain, id);
	pthread_mutex_unlock(&lock);
}

/* The parameters of cuLaunchKernel and cuLaunchCooperativeKernel begin alike. */
struct plain_parameters {
	CUfunction function;
	unsigned grid[3], block[3], shared_bytes;
	CUstream stream;
	void **arguments, **extra; /* a cooperative launch has no `extra` */
};

struct extended_parameters {
	const CUlaunchConfig *config;
	CUfunction function;
	void **arguments, **extra;
};

static const struct {
	CUpti_CallbackId id;
	bool extended, per_thread;
} launches[] = {
	{ DRIVER(cuLaunchKernel), false, false },
	{ DRIVER(cuLaunchKernelEx), true, false },
	{ DRIVER(cuLaunchCooperativeKernel), false, false },
	{ DRIVER(cuLaunchKernel_ptsz), false, true },
	{ DRIVER(cuLaunchKernelEx_ptsz), true, true },
	{ DRIVER(cuLaunchCooperativeKernel_ptsz), false, true },
};

void kt_cuda_launch_callbacks(bool on)
{
	for (size_t i = 0; i < KT_COUNT(launches); i++)
		kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, launches[i].id, on);
}

bool kt_cuda_launch_of(CUpti_CallbackDomain domain, CUpti_CallbackId id,
		       const CUpti_CallbackData *call, struct kt_cuda_launch *launch)
{
	size_t kind = 0;
	while (kind < KT_COUNT(launches) && launches[kind].id != id)
		kind++;
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || kind == KT_COUNT(launches))
		return false;
	if (launches[kind].extended) {
		const struct extended_parameters *from = call->functionParams;
		const CUlaunchConfig *config = from->config;
		if (!config)
			return false;
		*launch = (struct kt_cuda_launch){
			from->function,
			config->hStream,
			{ config->gridDimX, config->gridDimY, config->gridDimZ },
			{ config->blockDimX, config->blockDimY, config->blockDimZ },
			config->sharedMemBytes,
			from->arguments,
			from->extra,
			config->attrs,
			config->numAttrs
		};
	} else {
		const struct plain_parameters *from = call->functionParams;
		*launch =
			(struct kt_cuda_launch){ from->function,
						 from->stream,
						 { from->grid[0], from->grid[1], from->grid[2] },
						 { from->block[0], from->block[1], from->block[2] },
						 from->shared_bytes,
						 from->arguments };
		if (id == DRIVER(cuLaunchKernel) || id == DRIVER(cuLaunchKernel_ptsz))
			launch->extra = from->extra;
	}
	if (!launch->stream)
		launch->stream =
			launches[kind].per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
	return true;
}

void kt_cuda_graph_launch_callbacks(bool on)
{
	kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuGraphLaunch), on);
	kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuGraphLaunch_ptsz), on);
}

CUstream kt_cuda_graph_launch_stream(CUpti_CallbackDomain domain, CUpti_CallbackId id,
				     const CUpti_CallbackData *call)
{
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API ||
	    (id != DRIVER(cuGraphLaunch) && id != DRIVER(cuGraphLaunch_ptsz)))
		return NULL;
	CUstream given = ((const CUstream *)call->functionParams)[1];
	return given ?: id == DRIVER(cuGraphLaunch) ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD;
}

bool kt_cuda_is_captured(CUstream stream)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
	return stream != CU_STREAM_LEGACY &&
	       kt_cuda.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
	       status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* A capture that went wrong ends too; only these say that none ended. */
bool kt_cuda_capture_ended(CUresult result)
{
	return result != CUDA_ERROR_ILLEGAL_STATE &&
	       result != CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD &&
	       result != CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
}
