#include "analyze/sweep.h"

#include "analyze/tally.h"
#include "capture/ordered.h"

static enum kt_status find_device(struct kt_summary *summary, int64_t number,
				  struct kt_device_time **out, struct kt_error *err)
{
	size_t i = 0;
	while (i < summary->devices.count && summary->devices.items[i].device != number)
		i++;
	struct kt_device_time device = { .device = number,
					 .properties = kt_device_null,
					 .start_ns = KT_NULL,
					 .end_ns = KT_NULL };
	if (i == summary->devices.count)
		KT_TRY(kt_vec_push(&summary->devices, device, err));
	*out = &summary->devices.items[i];
	return KT_OK;
}

static enum kt_status add_work(struct kt_summary *summary, int64_t number, bool copy,
			       int64_t start_ns, int64_t end_ns, struct kt_error *err)
{
	struct kt_device_time *device;
	KT_TRY(find_device(summary, number, &device, err));
	++*(copy ? &device->copies : &device->dispatches);
	if (!kt_span_is_sound(start_ns, end_ns))
		return KT_OK;
	if (device->start_ns == KT_NULL)
		device->start_ns = device->end_ns = start_ns;
	device->idle_ns += KT_MAX(start_ns - device->end_ns, 0);
	device->idle[KT_CAUSE_UNKNOWN] = (struct kt_idle){ device->idle_ns, KT_NOWHERE };
	device->end_ns = KT_MAX(device->end_ns, end_ns);
	device->busy_ns = device->end_ns - device->start_ns - device->idle_ns;
	return KT_OK;
}

enum kt_status kt_sweep(struct kt_summary *summary, struct kt_error *err)
{
	KT_AUTO(kt_ordered_drop) struct kt_ordered *kernels = NULL;
	KT_AUTO(kt_ordered_drop) struct kt_ordered *copies = NULL;
	KT_TRY(kt_ordered_open(summary->capture, KT_TABLE_kernels,
			       KT_BIT(kernel, end_ns) | KT_BIT(kernel, device), &kernels, err));
	KT_TRY(kt_ordered_open(summary->capture, KT_TABLE_copies,
			       KT_BIT(copy, end_ns) | KT_BIT(copy, device), &copies, err));
	struct kt_batch k = { 0 }, c = { 0 };
	for (size_t i = 0, j = 0;;) {
		if (i == k.rows && !(i = 0))
			KT_TRY(kt_ordered_next(kernels, &k, err));
		if (j == c.rows && !(j = 0))
			KT_TRY(kt_ordered_next(copies, &c, err));
		if (!k.rows && !c.rows)
			return KT_OK;
		if (!c.rows || (k.rows && k.kernels.start_ns[i] <= c.copies.start_ns[j])) {
			KT_TRY(add_work(summary, k.kernels.device[i], false, k.kernels.start_ns[i],
					k.kernels.end_ns[i], err));
			i++;
		} else {
			KT_TRY(add_work(summary, c.copies.device[j], true, c.copies.start_ns[j],
					c.copies.end_ns[j], err));
			j++;
		}
	}
}
