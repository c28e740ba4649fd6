/*
 * The driver's exported launches and waits, in the form that drivers 575 and 595 have on x86-64: a
 * check that it is still alive, and a call through a pointer. DOUBLE_OTHER_FORM leaves the pointers
 * leading out of the library, and the steps then go round them.
 */
#include <stdlib.h>
#include <unistd.h>

#include "double.h"
#include "internal.h"

#ifdef __x86_64__

#define ENTRY(name)                                                                 \
	__asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" \
		"cmpl $0x321cba00, driver_state(%rip)\npush %rax\ncall *" #name     \
		"_pointer(%rip)\npop %rcx\nret")

#define DEFINE(name, ...)                                                                \
	static int name##_body(void)                                                     \
	{                                                                                \
		__VA_ARGS__;                                                             \
		return 0;                                                                \
	}                                                                                \
	__attribute__((visibility("hidden"))) int (*name##_pointer)(void) = name##_body; \
	ENTRY(name)

__attribute__((visibility("hidden"))) int driver_state;

static void synchronize(void)
{
	CUpti_CallbackData call = { CUPTI_API_ENTER, .functionParams = (uintptr_t[]){ 1, 0 },
				    .functionReturnValue = &(CUresult){ CUDA_SUCCESS },
				    .correlationId = double_next_call() };
	CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize;
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
	usleep(10000);
	double_graph_runs = false;
	call.callbackSite = CUPTI_API_EXIT;
	double_tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}

DEFINE(cuLaunchKernel,
       double_launch(strtoll(getenv("DOUBLE_KERNEL_MS") ?: "0", NULL, 10) * 1000000));
DEFINE(cuGraphLaunch, double_graph_runs = true; double_launch_graph(7, 3));
DEFINE(cuCtxSynchronize, double_graph_runs = false);
DEFINE(cuStreamSynchronize, return double_synchronize_stream());
DEFINE(cuEventSynchronize, synchronize());

__attribute__((constructor)) static void choose_form(void)
{
	if (getenv("DOUBLE_OTHER_FORM"))
		cuLaunchKernel_pointer = (int (*)(void))abort;
}

void double_steps(int count)
{
	while (count--) {
		if (getenv("DOUBLE_OTHER_FORM"))
			double_launch(0);
		else
			cuLaunchKernel((CUfunction)64, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
		if (!getenv("DOUBLE_NO_GRAPHS"))
			cuGraphLaunch(NULL, NULL);
		cuEventSynchronize(NULL);
	}
}

#else

CUresult cuStreamSynchronize(__attribute__((unused)) CUstream stream)
{
	return double_synchronize_stream();
}

void double_steps(int count)
{
	exit(count ? 2 : 0);
}

#endif
