/* Kernels that mostly move memory, yet far more slowly than the device can. It needs counters. */
#include "analyze/findings.h"
#include "analyze/role.h"
#include "analyze/tally.h"
#include "base/text.h"
#include "capture/totals.h"

/* Shares of the peak bandwidth. Below the first, memory is not what the kernel is about. */
#define LEAST_SHARE 0.05
#define FAR_SHARE 0.5
#define REACHABLE_SHARE 0.85
#define BUSY_CORES_PERCENT 80
#define LEAST_KERNEL_NS (20 * KT_US)

enum counter { READ, WRITTEN, DURATION, CORES, COUNTER_COUNT };
static const char *const counter_names[COUNTER_COUNT] = {
	"dram__bytes_read.sum",
	"dram__bytes_write.sum",
	"gpu__time_duration.sum",
	"sm__throughput.avg.pct_of_peak_sustained_elapsed",
};

struct traffic { /* of a kernel on one device: means per dispatch, or NaN */
	int64_t kernel, device;
	double means[COUNTER_COUNT];
};
typedef KT_VEC(struct traffic) traffic_list;

static enum kt_status read_traffic(const struct kt_capture *capture, traffic_list *list,
				   struct kt_error *err)
{
	int64_t cells[COUNTER_COUNT];
	for (int counter = 0; counter < COUNTER_COUNT; counter++)
		cells[counter] = kt_capture_find_text(capture, counter_names[counter]);
	if (cells[READ] < 0 || cells[WRITTEN] < 0 || cells[DURATION] < 0)
		return KT_OK;
	KT_AUTO(kt_vec_free) kt_totals totals = { 0 };
	KT_AUTO(kt_pool_free) struct kt_pool keys = { 0 };
	KT_TRY(kt_totals_read(capture, &totals, err));
	for (size_t i = 0; i < totals.count; i++) {
		const struct kt_total *total = &totals.items[i];
		int64_t key[] = { total->kernel, total->device };
		uint32_t number;
		KT_TRY(kt_pool_add(&keys, key, sizeof key, &number, err));
		struct traffic fresh = { total->kernel, total->device, { NAN, NAN, NAN, NAN } };
		if (number == list->count)
			KT_TRY(kt_vec_push(list, fresh, err));
		for (int counter = 0; counter < COUNTER_COUNT; counter++)
			if (total->name == cells[counter])
				list->items[number].means[counter] =
					total->sum / (double)total->dispatches;
	}
	return KT_OK;
}

static enum kt_status judge(struct kt_summary *summary, const struct kt_device_time *device,
			    const struct traffic *traffic, struct kt_error *err)
{
	const double *means = traffic->means;
	double peak = (double)device->properties.memory_bytes_per_second;
	double achieved = (means[READ] + means[WRITTEN]) / means[DURATION] * 1e9,
	       share = achieved / peak;
	if (!(peak > 0 && share >= LEAST_SHARE && share < FAR_SHARE) ||
	    means[DURATION] < LEAST_KERNEL_NS || means[CORES] >= BUSY_CORES_PERCENT)
		return KT_OK;
	const struct kt_tally *tally = kt_tallies_named(&summary->kernels, traffic->kernel);
	if (!tally || tally->kind || kt_role_is_tiled(tally->name))
		return KT_OK;
	/* The device's own duration counter is free of the collection's cost. */
	double dispatches =
		(double)tally->count * (double)device->dispatches / (double)summary->kernels.count;
	double saving_ns = (device->dispatches ? dispatches : (double)tally->count) *
			   means[DURATION] * (1 - share / REACHABLE_SHARE);
	if (!kt_finding_matters(saving_ns, kt_finding_whole_ns(device)))
		return KT_OK;
	struct kt_finding finding = {
		.kind = "memory_bound",
		.subject = tally->label,
		.remedy = "Have neighbouring threads touch neighbouring addresses, 16 bytes each.",
		.saving_ns = (int64_t)saving_ns,
		.place = { device->start_ns, device->end_ns, device->device, KT_NULL, KT_NULL },
	};
	if (tally->timed) {
		finding.place.start_ns = tally->longest_start_ns;
		finding.place.end_ns = tally->longest_start_ns + tally->max_ns;
	}
	return kt_finding_add(summary, finding, err,
			      "%s moves %s a call at %s/s, only %.0f%% of the memory's peak.",
			      tally->label, kt_text_bytes(means[READ] + means[WRITTEN]).text,
			      kt_text_bytes(achieved).text, 100 * share);
}

enum kt_status kt_find_in_bandwidth(struct kt_summary *summary, struct kt_error *err)
{
	KT_AUTO(kt_vec_free) traffic_list list = { 0 };
	KT_TRY(read_traffic(summary->capture, &list, err));
	for (size_t i = 0; i < list.count; i++)
		for (size_t j = 0; j < summary->devices.count; j++)
			if (summary->devices.items[j].device == list.items[i].device)
				KT_TRY(judge(summary, &summary->devices.items[j], &list.items[i],
					     err));
	return KT_OK;
}
