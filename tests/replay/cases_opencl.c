#include "../../examples/opencl.h"
#include "cases.h"

static const char source[] = "kernel void advance(global uint *x, uint amount)"
			     "{ x[get_global_id(0)] = x[get_global_id(0)] * 3 + amount; }\n"
			     "kernel void histogram(global const uint *x, global uint *bins)"
			     "{ atomic_inc(bins + x[get_global_id(0)] % 16); }\n"
			     "struct wide { uint words[1000]; };\n"
			     "kernel void add_wide(global uint *x, struct wide wide)"
			     "{ x[get_global_id(0)] += wide.words[get_global_id(0)]; }\n"
			     "kernel void nothing() {}\n";

static struct cl_setup setup;
static cl_command_queue queues[2];
static cl_mem buffers[BUFFERS];

/* Each launch has a kernel of its own, which is released before any replay. */
static void launch(cl_command_queue queue, cl_program program, const char *name, size_t items,
		   const cl_mem *first, const void *second, size_t second_bytes)
{
	cl_kernel kernel = CL_MAKE(clCreateKernel, program, name);
	size_t block = items % 64 ? 1 : 64;
	if (first) {
		CL_CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), first));
		CL_CHECK(clSetKernelArg(kernel, 1, second_bytes, second));
	}
	CL_CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &block, 0, NULL, NULL));
	CL_CHECK(clReleaseKernel(kernel));
}

static void step_in(cl_command_queue queue, cl_mem buffer, unsigned amount, int items)
{
	launch(queue, setup.program, "advance", (size_t)items, &buffer, &amount, sizeof amount);
}

static cl_mem new_buffer(cl_context context, cl_mem_flags flags)
{
	static unsigned zeros[ITEMS];
	return CL_MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR | flags, sizeof zeros, zeros);
}

static void prepare(void)
{
	setup = cl_setup(source);
	for (int i = 0; i < 2; i++)
		queues[i] = CL_MAKE(clCreateCommandQueue, setup.context, setup.device, 0);
	for (int i = 0; i < BUFFERS; i++)
		buffers[i] = new_buffer(setup.context, 0);
}

static void step(int queue, int buffer, unsigned amount, int items)
{
	step_in(queues[queue], buffers[buffer], amount, items);
}

static void histogram(int from, int bins)
{
	launch(queues[0], setup.program, "histogram", ITEMS, &buffers[from], &buffers[bins],
	       sizeof(cl_mem));
}

static void add_wide(int buffer, const struct wide *wide)
{
	launch(queues[0], setup.program, "add_wide", WIDE_WORDS, &buffers[buffer], wide,
	       sizeof *wide);
}

static void do_nothing(void)
{
	launch(queues[0], setup.program, "nothing", 1, NULL, NULL, 0);
}

static void print_once(void)
{
	const char *text = "kernel void speak() { printf(\"once\\n\"); }";
	cl_program program = CL_MAKE(clCreateProgramWithSource, setup.context, 1, &text, NULL);
	CL_CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	launch(queues[0], program, "speak", 1, NULL, NULL, 0);
}

static void write_items(int buffer, const unsigned *from, int items)
{
	CL_CHECK(clEnqueueWriteBuffer(queues[0], buffers[buffer], CL_TRUE, 0,
				      (size_t)items * sizeof *from, from, 0, NULL, NULL));
}

static void read_from(cl_command_queue queue, cl_mem buffer, unsigned *to, int items)
{
	CL_CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, (size_t)items * sizeof *to, to, 0,
				     NULL, NULL));
}

static void read_items(int buffer, unsigned *to, int items)
{
	read_from(queues[0], buffers[buffer], to, items);
}

static void copy_items(int to, int from)
{
	CL_CHECK(clEnqueueCopyBuffer(queues[0], buffers[from], buffers[to], 0, 0,
				     ITEMS * sizeof(unsigned), 0, NULL, NULL));
}

static void fill_items(int buffer, unsigned char byte)
{
	CL_CHECK(clEnqueueFillBuffer(queues[0], buffers[buffer], &byte, 1, 0,
				     ITEMS * sizeof(unsigned), 0, NULL, NULL));
}

static cl_event marker_of(int queue)
{
	cl_event event;
	CL_CHECK(clEnqueueMarkerWithWaitList(queues[queue], 0, NULL, &event));
	return event;
}

static void order_after(int queue, int other)
{
	cl_event event = marker_of(other);
	CL_CHECK(clEnqueueBarrierWithWaitList(queues[queue], 1, &event, NULL));
}

static void wait_for(int queue)
{
	CL_CHECK(clFinish(queues[queue]));
}

static void allocate_and_free(void)
{
	CL_CHECK(clReleaseMemObject(new_buffer(setup.context, 0)));
}

static void add_one(cl_event event, cl_int status, void *count)
{
	(void)event, (void)status;
	__atomic_add_fetch((int *)count, 1, __ATOMIC_RELEASE);
}

static void count_in_callback(int *count)
{
	CL_CHECK(clSetEventCallback(marker_of(0), CL_COMPLETE, add_one, count));
}

static void expect_first(cl_command_queue queue, cl_mem buffer, unsigned wanted)
{
	unsigned first;
	read_from(queue, buffer, &first, 1);
	EXPECT(first, wanted);
}

static void case_second_device(void)
{
	struct cl_setup other = cl_setup(source);
	cl_command_queue queue = CL_MAKE(clCreateCommandQueue, other.context, other.device, 0);
	cl_mem buffer = new_buffer(other.context, 0);
	AROUND(launch(queue, other.program, "advance", 64, &buffer, &(unsigned){ 5 }, 4));
	expect_first(queue, buffer, 5);
}

static void case_host_changes(void)
{
	static _Alignas(4096) unsigned host[ITEMS];
	cl_mem buffer =
		CL_MAKE(clCreateBuffer, setup.context, CL_MEM_USE_HOST_PTR, sizeof host, host);
	AROUND(step_in(queues[0], buffer, 1, ITEMS), wait_for(0), host[0] = 100,
	       step_in(queues[0], buffer, 1, ITEMS));
	expect_first(queues[0], buffer, 301);
}

static void case_view(void)
{
	cl_mem whole = new_buffer(setup.context, CL_MEM_HOST_READ_ONLY);
	cl_buffer_region part = { 4096, 4096 };
	cl_mem view = CL_MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &part);
	CL_CHECK(clReleaseMemObject(whole));
	AROUND(step_in(queues[0], view, 4, 64));
	expect_first(queues[0], view, 4);
}

static void case_mapped(void)
{
	void *mapped = CL_MAKE(clEnqueueMapBuffer, queues[0], buffers[5], CL_TRUE, CL_MAP_READ, 0,
			       4, 0, NULL, NULL);
	AROUND();
	CL_CHECK(clEnqueueUnmapMemObject(queues[0], buffers[5], mapped, 0, NULL, NULL));
}

static void case_shared_memory(void)
{
	void *memory = clSVMAlloc(setup.context, CL_MEM_READ_WRITE, 4096, 0);
	EXPECT(memory != NULL, 1);
	AROUND();
	clSVMFree(setup.context, memory);
}

static void case_user_event(void)
{
	cl_event event = CL_MAKE(clCreateUserEvent, setup.context);
	CL_CHECK(clEnqueueBarrierWithWaitList(queues[0], 1, &event, NULL));
	AROUND();
	CL_CHECK(clSetUserEventStatus(event, CL_COMPLETE));
}

static void case_command_buffers(void)
{
	cl_platform_id platform;
	CL_CHECK(clGetDeviceInfo(setup.device, CL_DEVICE_PLATFORM, sizeof platform, &platform,
				 NULL));
	EXPECT(!clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR"), 0);
	AROUND();
}

static void case_released_queue(void)
{
	cl_command_queue queue = CL_MAKE(clCreateCommandQueue, setup.context, setup.device, 0);
	for (int i = 0; i < 200; i++) {
		step_in(queue, buffers[1], 1, ITEMS);
		model[1] = model[1] * 3 + 1;
	}
	CL_CHECK(clReleaseCommandQueue(queue));
	AROUND();
}

static void case_failed_launch(void)
{
	cl_kernel unset = CL_MAKE(clCreateKernel, setup.program, "advance");
	AROUND(EXPECT(clEnqueueTask(queues[0], unset, 0, NULL, NULL), CL_INVALID_KERNEL_ARGS));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		SHARED_CASES,	     CASE(second_device),   CASE(host_changes),
		CASE(view),	     CASE(mapped),	    CASE(shared_memory),
		CASE(user_event),    CASE(command_buffers), CASE(released_queue),
		CASE(failed_launch), { NULL, NULL },
	};
	return run_case(cases, argc, argv);
}
