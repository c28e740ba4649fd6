/* Reads perf events on a CPU device's worker threads, and sums them. */
#include <string.h>
#include <sys/ioctl.h>

#include "agent/opencl/counters.h"
#include "base/clock.h"
#include "base/scope.h"
#include "counters/perf_events.h"
#include "vendor/perf_event.h"

enum { MOST_WORKERS = 1024 };

struct group {
	int fds[KT_PERF_MOST_IN_GROUP];
	uint64_t id; /* of its leader; 0 if it is not open */
};

struct meter {
	const struct kt_pmc_plan *plan;
	size_t pass;
	size_t expected, worker_count;
	_Atomic size_t arrived;
	int64_t give_up_ns;
	pid_t workers[MOST_WORKERS];
	KT_VEC(struct group) groups; /* by worker */
	size_t open_pass;	     /* plus 1 */
};

/* Holds its thread until all have come, so that each worker takes one of these. */
static void report_worker(void *argument)
{
	struct meter *meter = *(struct meter **)argument;
	meter->workers[meter->arrived++] = gettid();
	while (meter->arrived < meter->expected && kt_now_ns() < meter->give_up_ns)
		usleep(100);
}

static void release_context(cl_context *context)
{
	if (*context)
		kt_cl.clReleaseContext(*context);
}

/* OpenCL does not say which threads run kernels, but a native kernel runs on one of them. */
static enum kt_status find_workers(struct meter *meter, cl_command_queue handle,
				   cl_device_id device, struct kt_error *err)
{
	cl_context context;
	cl_uint units = 0;
	kt_cl.clGetCommandQueueInfo(handle, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
	/* Its sub-devices share one meter, and their context need not hold the whole device. */
	KT_AUTO(release_context) cl_context own_context = NULL;
	if (kt_cl_whole_device(device) != device) {
		device = kt_cl_whole_device(device);
		own_context = kt_cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
		context = own_context;
	}
	kt_cl.clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
	meter->expected = KT_MIN(units, MOST_WORKERS);
	meter->give_up_ns = kt_now_ns() + 2 * KT_SECOND;

	cl_command_queue queues[MOST_WORKERS];
	size_t count = 0;
	for (; count < meter->expected &&
	       (queues[count] = kt_cl.clCreateCommandQueue(context, device, 0, NULL));
	     count++) {
		if (kt_cl.clEnqueueNativeKernel(queues[count], report_worker, &meter, sizeof meter,
						0, NULL, NULL, 0, NULL, NULL) != CL_SUCCESS)
			meter->give_up_ns = 0;
		kt_cl.clFlush(queues[count]);
	}
	while (count--) {
		kt_cl.clFinish(queues[count]);
		kt_cl.clReleaseCommandQueue(queues[count]);
	}
	for (size_t i = 0; i < meter->arrived; i++) {
		size_t same = 0;
		while (same < meter->worker_count && meter->workers[same] != meter->workers[i])
			same++;
		if (same == meter->worker_count)
			meter->workers[meter->worker_count++] = meter->workers[i];
	}
	if (!meter->worker_count || meter->worker_count < meter->expected)
		return kt_fail(err, KT_UNAVAILABLE,
			       "only %zu of the device's %u threads could be found",
			       meter->worker_count, units);
	return kt_vec_resize(&meter->groups, meter->worker_count, err);
}

void *kt_cl_meter_create(cl_command_queue queue, cl_device_id device,
			 const struct kt_pmc_plan *plan, struct kt_error *err)
{
	cl_device_type type = 0;
	kt_cl.clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
	KT_AUTOFREE struct meter *meter = calloc(1, sizeof *meter);
	if (!(type & CL_DEVICE_TYPE_CPU))
		kt_error_set(err, KT_UNAVAILABLE, 0, "OpenCL has counters only on CPU devices");
	else if (!meter)
		kt_error_set(err, KT_NOMEM, 0, "out of memory");
	else if (find_workers(meter, queue, device, err) == KT_OK)
		meter->plan = plan;
	return meter && meter->plan ? KT_TAKE(meter) : NULL;
}

/* The program may have closed the descriptors, and opened something else under their numbers. */
static bool still_ours(const struct group *group)
{
	uint64_t id;
	return group->id && ioctl(group->fds[0], PERF_EVENT_IOC_ID, &id) == 0 && id == group->id;
}

static void close_group(struct group *group)
{
	if (still_ours(group))
		for (size_t i = 0; i < KT_PERF_MOST_IN_GROUP && group->fds[i] >= 0; i++)
			close(group->fds[i]);
	group->id = 0;
}

static enum kt_status open_group(struct group *group, const struct kt_pass *pass, pid_t worker,
				 struct kt_error *err)
{
	memset(group->fds, -1, sizeof group->fds);
	for (size_t i = 0; i < pass->names.count; i++) {
		struct kt_perf_event raw;
		const struct kt_perf_event *event = kt_perf_event_find(pass->names.items[i], &raw);
		if ((group->fds[i] = kt_perf_open(event->type, event->config, worker,
						  i ? group->fds[0] : -1)) < 0 ||
		    (!i && ioctl(group->fds[0], PERF_EVENT_IOC_ID, &group->id) != 0))
			return kt_fail_errno(err, "cannot count %s", event->name);
	}
	return KT_OK;
}

/* Only one pass is open at a time, which bounds the descriptors taken from the program. */
static enum kt_status begin(void *self, size_t pass, size_t round, struct kt_error *err)
{
	(void)round;
	struct meter *meter = self;
	for (size_t i = 0; i < meter->worker_count; i++) {
		struct group *group = &meter->groups.items[i];
		if (meter->open_pass != pass + 1 || !still_ours(group)) {
			close_group(group);
			enum kt_status status = open_group(group, &meter->plan->passes.items[pass],
							   meter->workers[i], err);
			if (status != KT_OK) { /* the program may be out of descriptors */
				for (size_t j = 0; j < meter->worker_count; j++)
					close_group(&meter->groups.items[j]);
				return status;
			}
		}
	}
	meter->open_pass = pass + 1;
	meter->pass = pass;
	for (size_t i = 0; i < meter->worker_count; i++) {
		ioctl(meter->groups.items[i].fds[0], PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
		ioctl(meter->groups.items[i].fds[0], PERF_EVENT_IOC_ENABLE, 0);
	}
	return KT_OK;
}

static enum kt_status end(void *self, size_t dispatches, bool *again, struct kt_error *err)
{
	(void)dispatches, (void)err;
	struct meter *meter = self;
	for (size_t i = 0; i < meter->worker_count; i++)
		ioctl(meter->groups.items[i].fds[0], PERF_EVENT_IOC_DISABLE, 0);
	*again = false;
	return KT_OK;
}

static enum kt_status read_values(void *self, size_t dispatch, double *values, struct kt_error *err)
{
	(void)dispatch;
	struct meter *meter = self;
	size_t count = meter->plan->passes.items[meter->pass].names.count;
	memset(values, 0, count * sizeof *values);
	for (size_t worker = 0; worker < meter->worker_count; worker++) {
		struct {
			uint64_t count, enabled_ns, running_ns, values[KT_PERF_MOST_IN_GROUP];
		} group;
		if (!still_ours(&meter->groups.items[worker]) ||
		    read(meter->groups.items[worker].fds[0], &group, sizeof group) < 0)
			return kt_fail(err, KT_IO, "the program closed their descriptors");
		/* Its times only add up, so after any loss the group starts afresh. */
		if (group.running_ns < group.enabled_ns) {
			meter->open_pass = 0;
			return kt_fail(
				err, KT_UNAVAILABLE,
				"the CPU's counters were not free throughout: another profiler or the NMI watchdog "
				"held one, or a thread ran on a core of another type");
		}
		for (size_t i = 0; i < count; i++)
			values[i] += (double)group.values[i];
	}
	return KT_OK;
}

const struct kt_meter_ops kt_cl_meter_ops = { 1, begin, end, read_values };
