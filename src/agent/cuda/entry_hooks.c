/*
 * Hooks the driver's launches and waits, for the step clock and the gate, also while CUPTI is gone.
 *
 * Each exported function of the driver checks that it is still alive, and calls on through a
 * pointer in writable memory. The runtime calls those same functions, so replacing the pointers
 * catches every caller, changes no code, and is safe while other threads run. Where the functions
 * look otherwise, CUPTI's callbacks stand in, and CUPTI stays.
 */
#include <link.h>
#include <string.h>

#include "agent/core/failure.h"
#include "agent/core/step_clock.h"
#include "agent/cuda/callbacks.h"
#include "base/clock.h"
#include "base/scope.h"

enum role { LAUNCH, LAUNCH_EX, LAUNCH_GRAPH, UPLOAD_GRAPH, BEGIN_CAPTURE, END_CAPTURE, WAIT, COPY };
enum { CUPTI_DRIVER_TRACE_CBID_context_synchronize_v2 = KT_CBID_CONTEXT_SYNCHRONIZE_V2 };

#define FUNCTIONS(X)                                       \
	X(cuLaunchKernel, LAUNCH)                          \
	X(cuLaunchKernel_ptsz, LAUNCH)                     \
	X(cuLaunchCooperativeKernel, LAUNCH)               \
	X(cuLaunchCooperativeKernel_ptsz, LAUNCH)          \
	X(cuLaunchKernelEx, LAUNCH_EX)                     \
	X(cuLaunchKernelEx_ptsz, LAUNCH_EX)                \
	X(cuGraphLaunch, LAUNCH_GRAPH)                     \
	X(cuGraphLaunch_ptsz, LAUNCH_GRAPH)                \
	X(cuGraphUpload, UPLOAD_GRAPH)                     \
	X(cuGraphUpload_ptsz, UPLOAD_GRAPH)                \
	X(cuStreamSynchronize, WAIT)                       \
	X(cuStreamSynchronize_ptsz, WAIT)                  \
	X(cuEventSynchronize, WAIT)                        \
	X(cuCtxSynchronize, WAIT)                          \
	X(context_synchronize_v2, WAIT)                    \
	X(cuMemcpyDtoH_v2, WAIT)                           \
	X(cuMemcpyDtoH_v2_ptds, WAIT)                      \
	X(cuMemcpyDtoHAsync_v2, COPY)                      \
	X(cuMemcpyDtoHAsync_v2_ptsz, COPY)                 \
	X(cuStreamBeginCapture_v2, BEGIN_CAPTURE)          \
	X(cuStreamBeginCapture_v2_ptsz, BEGIN_CAPTURE)     \
	X(cuStreamBeginCaptureToGraph, BEGIN_CAPTURE)      \
	X(cuStreamBeginCaptureToGraph_ptsz, BEGIN_CAPTURE) \
	X(cuStreamEndCapture, END_CAPTURE)                 \
	X(cuStreamEndCapture_ptsz, END_CAPTURE)

/* None takes more than these, all integers or pointers, so one signature serves for all. */
#define WORDS(type) \
	type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k
typedef CUresult driver_function(WORDS(intptr_t));

#define PLACE(name, role) PLACE_##name,
enum { FUNCTIONS(PLACE) FUNCTION_COUNT };

static driver_function **slots[FUNCTION_COUNT], *_Atomic originals[FUNCTION_COUNT];
static struct driver {
	uintptr_t inside, code_start, code_end, data_start, data_end;
} driver;
static _Atomic bool wanted;
static bool hooked;

static inline bool is_gated(enum role role)
{
	return hooked && role <= BEGIN_CAPTURE;
}

static inline int64_t before(enum role role, intptr_t first, intptr_t second)
{
	bool counts = wanted && !kt_launch_gate_capturing();
	/* An engine has a graph for each batch size, so all graphs count as one. */
	if (counts && role <= LAUNCH_GRAPH)
		kt_step_clock_launch(role == LAUNCH	 ? (uint64_t)first
				     : role == LAUNCH_EX ? (uint64_t)second
							 : 1);
	if (is_gated(role))
		kt_launch_gate_enter();
	if (role >= LAUNCH_GRAPH && role <= BEGIN_CAPTURE)
		kt_cuda_activity.has_graphs = true;
	return counts && (role == WAIT || role == COPY) ? kt_now_ns() : 0;
}

static inline void after(enum role role, int64_t entered_ns, CUresult result)
{
	if (role == BEGIN_CAPTURE ? result == CUDA_SUCCESS
				  : role == END_CAPTURE && kt_cuda_capture_ended(result))
		kt_launch_gate_note_capture(role == BEGIN_CAPTURE);
	if (is_gated(role))
		kt_launch_gate_leave();
	if (role == WAIT || role == COPY) /* CUPTI may have left during it */
		kt_open_call_end();
	if (entered_ns && role == WAIT)
		kt_step_clock_wait(entered_ns);
	else if (entered_ns)
		kt_step_clock_add_wait(entered_ns);
}

#define HOOK(name, role)                                            \
	static CUresult hook_##name(WORDS(intptr_t))                \
	{                                                           \
		if (kt_cuda_muted)                                  \
			return originals[PLACE_##name](WORDS());    \
		int64_t entered_ns = before(role, a, b);            \
		CUresult result = originals[PLACE_##name](WORDS()); \
		after(role, entered_ns, result);                    \
		return result;                                      \
	}
FUNCTIONS(HOOK)

static const struct {
	const char *name;
	driver_function *hook;
	CUpti_CallbackId id;
	enum role role;
} functions[] = {
#define ROW(name, role) { #name, hook_##name, CUPTI_DRIVER_TRACE_CBID_##name, role },
	FUNCTIONS(ROW)
};

static int find_segments(struct dl_phdr_info *info, KT_UNUSED size_t size, KT_UNUSED void *unused)
{
	struct driver found = { driver.inside };
	uintptr_t read_only_end = 0;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uintptr_t start = info->dlpi_addr + segment->p_vaddr,
			  end = start + segment->p_memsz;
		if (segment->p_type == PT_GNU_RELRO)
			read_only_end = end;
		if (segment->p_type == PT_LOAD && start <= found.inside && found.inside < end)
			found.code_start = start, found.code_end = end;
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			found.data_start = start, found.data_end = end;
	}
	found.data_start = KT_MAX(found.data_start, read_only_end);
	if (found.code_end)
		driver = found;
	return found.code_end != 0;
}

static bool is_drivers(const void *code)
{
	return (uintptr_t)code >= driver.code_start && (uintptr_t)code < driver.code_end;
}

/* It looks for x86-64's `cmpl $0x321cba00, state(%rip)`, and then `call *pointer(%rip)`. */
static driver_function **find_slot(const uint8_t *code)
{
	enum { CHECK_WITHIN = 32, CALL_WITHIN = 96 };
	if (!is_drivers(code) || !is_drivers(code + CALL_WITHIN))
		return NULL;
	const uint8_t *check = memmem(code, CHECK_WITHIN, "\x00\xba\x1c\x32", 4);
	const uint8_t *call =
		check ? memmem(check, (size_t)(code + CALL_WITHIN - 4 - check), "\xff\x15", 2)
		      : NULL;
	if (!call)
		return NULL;
	int32_t displacement;
	memcpy(&displacement, call + 2, sizeof displacement);
	uintptr_t slot = (uintptr_t)call + 6 + (uintptr_t)(intptr_t)displacement;
	return slot % sizeof(void *) == 0 && slot >= driver.data_start && slot < driver.data_end &&
			       is_drivers(*(void **)slot)
		       ? (driver_function **)slot
		       : NULL;
}

static bool find_slots(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	driver.inside = library ? (uintptr_t)dlsym(library, "cuLaunchKernel") : 0;
	bool found = driver.inside && dl_iterate_phdr(find_segments, NULL);
	for (size_t i = 0; i < FUNCTION_COUNT && found; i++) {
		/* CUDA 12's headers lack this one. */
		const uint8_t *code =
			dlsym(library, i == PLACE_context_synchronize_v2 ? "cuCtxSynchronize_v2"
									 : functions[i].name);
		found = !code || (slots[i] = find_slot(code));
	}
	dlerror(); /* the program must not find an error that is not its own */
	return found;
}

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
	static __thread int64_t entered_ns;
	const CUpti_CallbackData *call = data;
	size_t i = 0;
	while (i < FUNCTION_COUNT && functions[i].id != id)
		i++;
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || i == FUNCTION_COUNT)
		return;
	enum role role = functions[i].role;
	const intptr_t *words = call->functionParams;
	if (call->callbackSite == CUPTI_API_ENTER)
		entered_ns = before(role, role == LAUNCH ? words[0] : 0,
				    role == LAUNCH_EX ? words[1] : 0);
	else
		after(role, entered_ns, *(const CUresult *)call->functionReturnValue);
}

void kt_cuda_hooks_start(bool late)
{
	static struct kt_cuda_listener listener = { on_call };
	static bool listens;
	wanted = kt_step_clock_wanted();
	hooked = hooked || ((wanted || late) && find_slots());
	if (wanted && !hooked && !listens) {
		listens = true;
		kt_cuda_listen(&listener);
		for (size_t i = 0; i < FUNCTION_COUNT; i++)
			kt_cuda_callback(CUPTI_CB_DOMAIN_DRIVER_API, functions[i].id, true);
	}
	kt_cuda_hooks_renew();
}

/* The driver may set its pointers anew. One that another tool has replaced leads here still. */
void kt_cuda_hooks_renew(void)
{
	for (size_t i = 0; hooked && i < FUNCTION_COUNT; i++) {
		driver_function *now =
			slots[i] ? __atomic_load_n(slots[i], __ATOMIC_RELAXED) : NULL;
		if (!is_drivers((const void *)now))
			continue;
		originals[i] = now;
		__atomic_compare_exchange_n(slots[i], &now, functions[i].hook, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	}
}

bool kt_cuda_hooks_work(void)
{
	return hooked;
}
