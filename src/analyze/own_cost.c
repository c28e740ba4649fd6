#include "analyze/own_cost.h"

#include <string.h>

static const struct {
	const char *backend;
	struct kt_own_cost cost;
} costs[] = {
	{ "cuda", { 50, 3500, 30 * KT_US, 30 * KT_US, 200, 800, 5 * KT_US } },
	{ "opencl", { 12, 0, 30 * KT_US } },
};

bool kt_is_own_recording(const struct kt_capture *capture)
{
	return kt_capture_meta(capture, "command") && !kt_capture_meta(capture, "source");
}

struct kt_own_cost kt_own_cost_of(const struct kt_capture *capture, const struct kt_device *device)
{
	const char *backend = kt_capture_text(capture, device->backend);
	bool recorded = kt_is_own_recording(capture);
	for (size_t i = 0; recorded && backend && i < KT_COUNT(costs); i++)
		if (strcmp(backend, costs[i].backend) == 0)
			return costs[i].cost;
	return (struct kt_own_cost){ 0 };
}
