/*
 * The rules that turn measurements into advice. Each adds its findings through kt_finding_add.
 * A rule speaks only if it could save a twentieth of the time that it concerns, so a healthy
 * program gets no advice.
 */
#pragma once

#include "analyze/pass.h"
#include "analyze/summary.h"

static inline bool kt_finding_matters(double saving_ns, int64_t whole_ns)
{
	return saving_ns >= KT_MS / 2.0 && saving_ns >= (double)whole_ns / 20 && saving_ns < 0x1p62;
}

/* From a device's first work to its last; only its busy time if counters stretched the gaps. */
static inline int64_t kt_finding_whole_ns(const struct kt_device_time *device)
{
	return device->busy_ns + (device->disturbed ? 0 : device->idle_ns);
}

/* Less than this between two calls may be a framework's way from one operator to the next. */
#define KT_LONG_HOST_NS KT_MS

enum {
	KT_TINY_COPY_BYTES = 16384,
	KT_PINNED_BYTES_PER_NS = 50, /* PCIe 5 x16 */
};

static inline int64_t kt_finding_steady_count(const struct kt_summary *summary)
{
	return KT_MAX(summary->steps.count - summary->steps.warm_up_count, 1);
}

/* The words after a time that was measured in the typical step. */
static inline const char *kt_finding_each(const struct kt_summary *summary)
{
	return !summary->steps.count   ? ""
	       : summary->steps.uneven ? " in the typical step"
				       : " a step";
}

/*
 * Whether launches, waits and copies are judged by replaying the typical step. If not, they are
 * judged by the gaps of the whole run, which say more than one step of a kernel or two does.
 */
bool kt_finding_goes_by_step(const struct kt_summary *summary);
kt_change_rule kt_finding_pin_memory;

/* As kt_finding_matters, of a saving in each step, however short the steps are. */
static inline bool kt_finding_matters_per_step(const struct kt_summary *summary, int64_t saving_ns)
{
	return saving_ns > summary->what_if.step_ns / 20 &&
	       (double)saving_ns * (double)kt_finding_steady_count(summary) >= KT_MS / 2.0;
}

/* Adds a kernel that a finding concerns, for kt_origin_where. If `ns` is KT_NULL all weigh alike.
 */
KT_MUST_CHECK enum kt_status kt_finding_kernels_add(struct kt_origin_sums *kernels,
						    struct kt_run *run,
						    const struct kt_event *kernel, int64_t ns,
						    struct kt_error *err);

/*
 * Set the saving of the run or that of a step, and the other follows; neither exceeds the steps.
 * The format makes its evidence. Devices work side by side, so of two findings with one kind and
 * subject only the larger stays.
 */
KT_MUST_CHECK KT_PRINTF(4) enum kt_status
	kt_finding_add(struct kt_summary *summary, struct kt_finding finding, struct kt_error *err,
		       const char *format, ...);
