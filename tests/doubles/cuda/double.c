/*
 * GPUs, and the rare behaviour that CUPTI's headers describe. DOUBLE_CHIP names each one's chip, as
 * "GH100,GB202", and DOUBLE_SHARING is "vGPU", "MIG" or "MPS".
 * A kernel shares a buffer with its launch, which follows it. Other records but those of
 * sequences.c have one each, and no counter can be read. Only enabled callbacks are made.
 */
#include "double.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scope.h"
#include "internal.h"
#include "vendor/cupti_counters.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-*) */

enum { MOST_HELD = 1 << 16, MOST_IDS = 2048, PACKED_BYTES = 512, CLOCK_KHZ = 1500000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void unheard(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call)
{
}

static _Atomic CUpti_CallbackFunc subscriber = unheard;
static _Atomic int finalize_count;
_Atomic bool double_graph_runs;
static _Atomic bool traced_kernels, graph_would_fault; /* since the subscription; once it ends */
static bool from_start; /* the agent was there before the first call */
static _Atomic CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct held {
	uint8_t *data;
	size_t bytes, used_bytes;
	int64_t ready_ns;
	CUpti_ActivityKernel9 kernel; /* gets its kind and times when a flush finds it done */
} held[MOST_HELD];
static size_t held_count;
static _Atomic uint32_t last_call;
static _Atomic bool kinds[CUPTI_ACTIVITY_KIND_COUNT], finalised;
static _Atomic bool callbacks[CUPTI_CB_DOMAIN_SIZE][MOST_IDS];

static const char *kernel_name = "kernel";
static uint32_t current_device;
static _Atomic CUresult fault;
static _Atomic bool holds_driver, flush_is_held;
static int64_t busy_until_ns;

static const char *chip_of(size_t ordinal)
{
	static char chips[2][16];
	sscanf(getenv("DOUBLE_CHIP"), "%15[^,],%15s", chips[0], chips[1]);
	return chips[ordinal];
}

static bool is_shared_by(const char *how)
{
	return strcmp(getenv("DOUBLE_SHARING") ?: "", how) == 0;
}

void double_use_device(uint32_t ordinal)
{
	current_device = ordinal;
}

void double_name_kernels(const char *name)
{
	kernel_name = name;
}

static struct held early;
static int early_wait;

/* As for a kernel of another thread, which took its buffer before. */
void double_take_buffer_for(int launch)
{
	request(&early.data, &early.bytes, &(size_t){ 0 });
	early_wait = launch;
}

static void add(const void *record, size_t bytes, int64_t ready_ns, const CUpti_ActivityAPI *call)
{
	if (!request)
		return;
	struct held buffer = { .used_bytes = bytes, .ready_ns = ready_ns };
	if (ready_ns && early.data && !--early_wait)
		buffer.data = KT_TAKE(early.data), buffer.bytes = early.bytes;
	else
		request(&buffer.data, &buffer.bytes, &(size_t){ 0 });
	memcpy(buffer.data, record, bytes);
	if (call) {
		memcpy(buffer.data + PACKED_BYTES, call, sizeof *call);
		buffer.used_bytes = PACKED_BYTES + sizeof *call;
	}
	if (ready_ns) {
		CUpti_ActivityKernel9 *kernel = (CUpti_ActivityKernel9 *)buffer.data;
		buffer.kernel = *kernel;
		kernel->kind |= UINT32_C(1) << 31;
		kernel->start = kernel->end = 0;
		if (getenv("DOUBLE_OPAQUE"))
			memset(kernel, 0, sizeof *kernel);
		if (getenv("DOUBLE_WILD_NAMES"))
			kernel->name = (const char *)8;
	}
	pthread_mutex_lock(&lock);
	held[held_count++] = buffer;
	pthread_mutex_unlock(&lock);
}

void double_tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
	if (callbacks[domain][id])
		subscriber(NULL, domain, id, data);
}

static void enable_domain(CUpti_CallbackDomain domain, bool on)
{
	for (size_t id = 0; id < MOST_IDS; id++)
		callbacks[domain][id] = on;
}

uint32_t double_next_call(void)
{
	return ++last_call;
}

void double_add_packed(const void *record, size_t bytes)
{
	static struct held *open;
	pthread_mutex_lock(&lock);
	if (!held_count || open != &held[held_count - 1] || open->used_bytes % PACKED_BYTES ||
	    open->used_bytes + PACKED_BYTES > open->bytes) {
		*(open = &held[held_count++]) = (struct held){ 0 };
		request(&open->data, &open->bytes, &(size_t){ 0 });
	}
	memcpy(open->data + open->used_bytes, record, bytes);
	open->used_bytes += PACKED_BYTES;
	pthread_mutex_unlock(&lock);
}

static CUpti_ActivityAPI call_of(CUpti_CallbackId id)
{
	uint64_t now_ns = (uint64_t)kt_now_ns();
	return (CUpti_ActivityAPI){
		CUPTI_ACTIVITY_KIND_DRIVER, id,		now_ns, now_ns, (uint32_t)getpid(),
		(uint32_t)gettid(),	    ++last_call
	};
}

static uint32_t add_call(CUpti_CallbackId id)
{
	CUpti_ActivityAPI call = call_of(id);
	add(&call, sizeof call, 0, NULL);
	return call.correlationId;
}

void double_start(void)
{
	from_start = true;
	void *agent = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
	((int (*)(void))dlsym(agent, "InitializeInjection"))();
}

void double_skip_calls(uint32_t count)
{
	last_call += count;
}

void double_launch(int64_t duration_ns)
{
	struct {
		CUfunction function;
		unsigned grid[3], block[3], shared_bytes;
		void *stream, *arguments, *extra;
	} parameters = { NULL, { 1, 1, 1 }, { 1, 1, 1 } };
	CUpti_ActivityAPI record = call_of(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
	CUpti_CallbackData call = { CUPTI_API_ENTER,
				    .functionParams = &parameters,
				    .functionReturnValue = &(CUresult){ CUDA_SUCCESS },
				    .symbolName = kernel_name,
				    .context = (CUcontext)&held[current_device],
				    .correlationId = record.correlationId };
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &call);
	bool serial = kinds[CUPTI_ACTIVITY_KIND_KERNEL];
	CUpti_ActivityKernel9 kernel = { serial ? CUPTI_ACTIVITY_KIND_KERNEL
						: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
					 .name = getenv("DOUBLE_NAMES") ? kernel_name
						 : serial		? "serial"
									: "concurrent",
					 .correlationId = call.correlationId };
	kernel.gridX = kernel.gridY = kernel.gridZ = kernel.blockX = kernel.blockY = kernel.blockZ =
		1;
	if (duration_ns >= 0) {
		kernel.start = (uint64_t)kt_now_ns();
		kernel.end = kernel.start + (uint64_t)duration_ns;
		busy_until_ns = KT_MAX(busy_until_ns, (int64_t)kernel.end);
	}
	double_note_launch(kernel_name, duration_ns);
	if (kinds[kernel.kind])
		add(&kernel, sizeof kernel, (int64_t)kernel.end, &record);
	else
		add(&record, sizeof record, 0, NULL);
	call.callbackSite = CUPTI_API_EXIT;
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &call);
}

static void call_driver(CUpti_CallbackId id, uintptr_t first, uintptr_t second, CUresult result)
{
	CUpti_CallbackData call = { CUPTI_API_ENTER,
				    .functionParams = (uintptr_t[]){ first, second },
				    .functionReturnValue = &result, .context = (CUcontext)&held[0],
				    .correlationId = ++last_call };
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
	call.callbackSite = CUPTI_API_EXIT;
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}

/* As after a late subscription, its kernels do not have the launch's correlation id. */
void double_launch_graph(uint32_t graph, uint32_t node_count)
{
	CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch;
	CUpti_CallbackData call = { CUPTI_API_ENTER, .functionParams = (uintptr_t[]){ graph, 0 },
				    .functionReturnValue = &(CUresult){ CUDA_SUCCESS },
				    .context = (CUcontext)&held[0], .correlationId = add_call(id) };
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
	if (traced_kernels && !kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL])
		graph_would_fault = true;
	for (uint32_t node = 0; node < node_count; node++) {
		CUpti_ActivityKernel9 kernel = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
						 .name = "node", .graphId = graph,
						 .graphNodeId = (uint64_t)graph << 32 | node };
		kernel.start = kernel.end = (uint64_t)kt_now_ns();
		kernel.correlationId = from_start && !finalize_count ? call.correlationId : 0;
		if (kinds[kernel.kind])
			add(&kernel, sizeof kernel, 0, NULL);
	}
	call.callbackSite = CUPTI_API_EXIT;
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}

int double_finalize_count(void)
{
	return finalize_count;
}

void double_wait_across(uintptr_t stream)
{
	enum { EVENT = 4096 };
	call_driver(CUPTI_DRIVER_TRACE_CBID_cuEventRecord, EVENT, stream, CUDA_SUCCESS);
	call_driver(CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent, stream + 1, EVENT, CUDA_SUCCESS);
	call_driver(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize, stream + 1, 0,
		    stream < 100 ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void double_hold_driver(void)
{
	holds_driver = true;
}

void double_await_held_flush(void)
{
	for (holds_driver = true; !flush_is_held;)
		usleep(1000);
}

void double_fault(int error)
{
	fault = (CUresult)error;
}

void double_synchronize(void)
{
	enum { ID = CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize };
	CUresult result = fault;
	CUpti_CallbackData call = { CUPTI_API_ENTER, .functionParams = (uintptr_t[]){ 0, 0 },
				    .functionReturnValue = &result, .context = (CUcontext)&held[0],
				    .correlationId = ++last_call };
	CUpti_ActivityAPI record = { CUPTI_ACTIVITY_KIND_DRIVER, ID,
				     (uint64_t)kt_now_ns(),	 0,
				     (uint32_t)getpid(),	 (uint32_t)gettid(),
				     call.correlationId,	 result };
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, ID, &call);
	while (!result && kt_now_ns() < busy_until_ns)
		usleep(1000);
	call.callbackSite = CUPTI_API_EXIT;
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, ID, &call);
	record.end = (uint64_t)kt_now_ns();
	add(&record, sizeof record, 0, NULL);
}

void double_make_context(void)
{
	double_tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
		    &(CUpti_ResourceData){ (CUcontext)&held[current_device] });
}

void double_capture(int begins)
{
	CUpti_CallbackId begin = begins == 2 ? CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture
					     : CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2;
	double_capturing = 0;
	call_driver(begins ? begin : CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, 1, 0,
		    CUDA_SUCCESS);
	double_capturing = begins;
}

void double_copy_from(int memory_kind)
{
	uint64_t now_ns = (uint64_t)kt_now_ns();
	CUpti_ActivityMemcpy5 copy = { CUPTI_ACTIVITY_KIND_MEMCPY,
				       CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
				       (uint8_t)memory_kind,
				       CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
				       .start = now_ns,
				       .end = now_ns };
	add(&copy, sizeof copy, 0, NULL);
}

void double_load_cubin(const char *path)
{
	static char cubin[64 << 10];
	FILE *file = fopen(path, "rb");
	if (!file)
		abort();
	CUpti_ModuleResourceData module = { 1, fread(cubin, 1, sizeof cubin, file), cubin };
	fclose(file);
	double_note_cubin(cubin, module.cubinSize);
	double_tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
		    &(CUpti_ResourceData){ .resourceDescriptor = &module });
}

void double_incomplete_record(void)
{
	add(&(CUpti_ActivityAPI){ CUPTI_ACTIVITY_KIND_INVALID }, sizeof(CUpti_ActivityAPI), 0,
	    NULL);
}

void double_shut_down(void)
{
	cuptiActivityFlushAll(0);
	CUpti_StateData state = { .notification = { CUPTI_ERROR_OUT_OF_MEMORY, "no room" } };
	double_tell(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
	usleep(100000); /* for a flush that had already begun */
	finalised = true;
}

/* CUPTI's own thread, which stays for as long as CUPTI does. */
static void *work_until_finalized(void *unused)
{
	while (request)
		usleep(10000);
	return unused;
}

static void start_worker(void)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t worker;
	if (pthread_create(&worker, NULL, work_until_finalized, NULL) == 0)
		pthread_detach(worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

#define ANSWERS(type, name, parameters, ...) \
	type name parameters                 \
	{                                    \
		__VA_ARGS__;                 \
		return 0;                    \
	}
#define DRIVER(...) ANSWERS(CUresult, __VA_ARGS__)
#define CUPTI(...) ANSWERS(CUptiResult, __VA_ARGS__)

/* clang-format off */
DRIVER(cuInit, (unsigned flags))
DRIVER(cuDeviceGetCount, (int *count), *count = *chip_of(1) ? 2 : 1)
DRIVER(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active), *active = 1)
DRIVER(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = (CUcontext)&held[device])
DRIVER(cuDevicePrimaryCtxRelease, (CUdevice device))
DRIVER(cuCtxGetDevice, (CUdevice *device), call_driver(CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice, 0, 0, CUDA_SUCCESS))
DRIVER(cuDeviceGet, (CUdevice *device, int ordinal), *device = ordinal)
DRIVER(cuDeviceGetUuid, (CUuuid *uuid, CUdevice device), *uuid = (CUuuid){ { (char)(device + 1) } })
DRIVER(cuDeviceGetName, (char *name, int size, CUdevice device), 
      snprintf(name, (size_t)size, "Double %s%s", chip_of((size_t)device), is_shared_by("MIG") ? " MIG 1g.10gb" : ""))
DRIVER(cuDeviceTotalMem, (size_t *bytes, CUdevice device), *bytes = 1 << 30)
DRIVER(cuMemGetInfo, (size_t *left, size_t *total), *left = 1 << 20, *total = 1 << 30)
DRIVER(cuDeviceGetAttribute, (int *value, CUdevice_attribute name, CUdevice device),
       *value = name == CU_DEVICE_ATTRIBUTE_CLOCK_RATE ? CLOCK_KHZ : name == CU_DEVICE_ATTRIBUTE_MPS_ENABLED ? is_shared_by("MPS") : 8)
DRIVER(cuStreamGetCtx, (CUstream stream, CUcontext *context), *context = (CUcontext)&held[current_device])
DRIVER(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode))
DRIVER(double_synchronize_stream, (void), if (fault) return fault; if (!getenv("DOUBLE_LAZY")) cuptiActivityFlushAll(0))
DRIVER(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), *status = (uintptr_t)stream >= 100)
DRIVER(cuDriverGetVersion, (int *version),
       *version = CUDA_VERSION;
       if (!request) double_tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion,
				 &(CUpti_CallbackData){ .correlationId = getenv("DOUBLE_USED_BEFORE") ? 1000 : 1 });
       if (request) add_call(CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion))

CUPTI(cuptiSubscribe, (CUpti_SubscriberHandle *handle, CUpti_CallbackFunc call, void *data), subscriber = call)
CUPTI(cuptiEnableCallback, (uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id),
      if (finalised) abort(); callbacks[domain][id] = on)
CUPTI(cuptiGetCallbackName, (CUpti_CallbackDomain domain, uint32_t id, const char **name),
      *name = id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel ? "cuLaunchKernel" : id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch ? "cuGraphLaunch" :
	      id == CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize ? "cuStreamSynchronize" : NULL)
CUPTI(cuptiEnableDomain, (uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain), enable_domain(domain, on))
CUPTI(cuptiGetGraphExecId, (CUgraphExec graph, uint32_t *id), *id = (uint32_t)(uintptr_t)graph)
CUPTI(cuptiFinalize, (void), if (double_graph_runs || graph_would_fault) abort();
      traced_kernels = false; for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) kinds[kind] = false;
      if (getenv("DOUBLE_KEEPS_BUFFER")) double_take_buffer_for(0);
      cuptiActivityFlushAll(1); subscriber = unheard; request = NULL; finalize_count++;
      for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++) enable_domain(domain, false))
CUPTI(cuptiGetDeviceId, (CUcontext context, uint32_t *device), *device = (uint32_t)((struct held *)context - held))
CUPTI(cuptiGetStreamIdEx, (CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id), *id = (uint32_t)(uintptr_t)stream)
CUPTI(cuptiSetThreadIdType, (CUpti_ActivityThreadIdType type))
CUPTI(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock))
CUPTI(cuptiActivitySetAttribute, (CUpti_ActivityAttribute name, size_t *size, void *value))
CUPTI(cuptiActivityRegisterCallbacks, (CUpti_BuffersCallbackRequestFunc lend, CUpti_BuffersCallbackCompleteFunc take),
      request = lend; complete = take; if (getenv("DOUBLE_WORKER")) start_worker())
CUPTI(cuptiActivityEnable, (CUpti_ActivityKind kind),
      kinds[kind] = true; traced_kernels |= kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
CUPTI(cuptiActivityDisable, (CUpti_ActivityKind kind), if (subscriber == unheard) abort(); kinds[kind] = false)
CUPTI(cuptiActivityEnableDriverApi, (CUpti_CallbackId id, uint8_t on))
CUPTI(cuptiActivityEnableRuntimeApi, (CUpti_CallbackId id, uint8_t on))
CUPTI(cuptiActivityGetNumDroppedRecords, (CUcontext context, uint32_t stream, size_t *count), *count = 0)
CUPTI(cuptiProfilerInitialize, (CUpti_Profiler_Initialize_Params *given))
CUPTI(cuptiDeviceGetChipName, (CUpti_Device_GetChipName_Params *given), given->pChipName = chip_of(given->deviceIndex))
CUPTI(cuptiProfilerDeviceSupported, (CUpti_Profiler_DeviceSupported_Params *given),
      given->isSupported = given->vGpu = is_shared_by("vGPU") ? CUPTI_PROFILER_CONFIGURATION_DISABLED : CUPTI_PROFILER_CONFIGURATION_SUPPORTED)
CUPTI(cuptiRangeProfilerEnable, (CUpti_RangeProfiler_Enable_Params *given), given->pRangeProfilerObject = (void *)&lock)
CUPTI(cuptiRangeProfilerDisable, (CUpti_RangeProfiler_Disable_Params *given))
CUPTI(cuptiPmSamplingEnable, (CUpti_PmSampling_Enable_Params *given))
/* clang-format on */

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	if (finalised)
		abort();
	while (holds_driver) {
		flush_is_held = true;
		usleep(1000);
	}
	pthread_mutex_lock(&lock);
	size_t kept = 0;
	for (size_t i = 0; i < held_count; i++) {
		bool is_done = held[i].ready_ns <= kt_now_ns() && !(held[i].ready_ns && fault);
		if (held[i].ready_ns && (flags || is_done)) {
			CUpti_ActivityKernel9 *kernel = (CUpti_ActivityKernel9 *)held[i].data;
			*kernel = held[i].kernel;
			if (!is_done)
				kernel->start = kernel->end = 0;
		}
		if (flags || is_done)
			complete(NULL, 0, held[i].data, held[i].bytes, held[i].used_bytes);
		else
			held[kept++] = held[i];
	}
	held_count = kept;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *data, size_t bytes, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + PACKED_BYTES : data;
	if (next >= data + bytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return (*record)->kind ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult
cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *given)
{
	for (size_t i = 0; i < given->numMetrics; i++)
		fprintf(stderr, "GPU %u counts %s\n", current_device, given->pMetricNames[i]);
	return getenv("DOUBLE_SHARING") ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_HARDWARE_BUSY;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *given)
{
	bool timed = given->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
	fprintf(stderr, "a sample every %lu %s\n", given->samplingInterval,
		timed ? "ns" : "cycles");
	return CUPTI_ERROR_HARDWARE_BUSY;
}
/* NOLINTEND(misc-unused-parameters, readability-*) */
