#include "agent/cuda/callbacks.h"

#include <pthread.h>

#include "base/scope.h"

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

enum { MOST_IDS = 2048 };

__thread int kt_cuda_muted;

static CUpti_SubscriberHandle subscriber;
static struct kt_cuda_listener *listeners;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t users[CUPTI_CB_DOMAIN_SIZE][MOST_IDS];

static void pass_on(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *data)
{
	(void)unused;
	if (kt_cuda_muted && domain != CUPTI_CB_DOMAIN_STATE &&
	    !(domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED))
		return;
	int saved_errno = errno;
	kt_cuda_muted++;
	for (const struct kt_cuda_listener *listener = listeners; listener;
	     listener = listener->next)
		listener->call(domain, id, data);
	kt_cuda_muted--;
	errno = saved_errno;
}

CUptiResult kt_cuda_subscribe(void)
{
	return kt_cupti.cuptiSubscribe(&subscriber, pass_on, NULL);
}

void kt_cuda_listen(struct kt_cuda_listener *listener)
{
	listener->next = listeners;
	listeners = listener;
}

void kt_cuda_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool on)
{
	pthread_mutex_lock(&lock);
	if (on ? users[domain][id]++ == 0 : --users[domain][id] == 0)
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

/* A capture that went wrong ends too; only these say that none ended. */
bool kt_cuda_capture_ended(CUresult result)
{
	return result != CUDA_ERROR_ILLEGAL_STATE &&
	       result != CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD &&
	       result != CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
}
